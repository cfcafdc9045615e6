"""GeoJSON: a file for each image. It is in pixels, as QuPath imports it, unless the image is georeferenced."""

import json
from collections.abc import Iterable
from typing import Any

from cloudseg.config.mask_values import BACKGROUND
from cloudseg.data.formats.images import grid_of
from cloudseg.data.labels.annotations.maps import onto_the_map
from cloudseg.geometry.map_grid import DEGREES, is_on_a_globe
from cloudseg.geometry.outlines import along_edges
from cloudseg.geometry.resize import Size
from cloudseg.inference.band_objects import whole_objects
from cloudseg.inference.bands import Bands
from cloudseg.inference.outputs.base import FoundObject, ObjectWriter
from cloudseg.inference.outputs.subject import Subject
from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import replacing

_Feature = tuple[Any, str, float]
"""An object's outline in pixels, its class and its confidence."""


class GeoJsonWriter(ObjectWriter):
    suffix = ".geojson"
    takes_bands = True

    def write_objects(self, image: Subject, size: Size, objects: list[FoundObject]) -> None:
        self._write(image, [[(along_edges(patch), label, confidence) for label, patch, confidence in objects]])

    def write_bands(self, image: Subject, bands: Bands) -> None:
        import shapely

        if self.orientation_of(image) != 1:
            return super().write_bands(image, bands)

        def joined(pieces: list[Any]) -> Any:
            return pieces[0] if len(pieces) == 1 else shapely.union_all(pieces).simplify(0)

        names = self.model.classes
        lots = whole_objects(bands, self.model.rule, self.model.target, along_edges, skipped=[BACKGROUND])
        self._write(
            image, ([(joined(each.pieces), names[each.label], each.confidence) for each in lot] for lot in lots)
        )

    def _write(self, image: Subject, lots: Iterable[list[_Feature]]) -> None:
        """Features are written lot by lot, since a scene may have millions."""
        grid = grid_of(image.path)
        head: dict[str, object] = {"type": "FeatureCollection"}
        if self.crs != DEGREES:
            if not (grid and is_on_a_globe(grid.crs)):
                raise CloudsegError(
                    f"--crs is for images on a map, and {image.path} has no coordinate system. Remove it."
                )
            head["crs"] = {"type": "name", "properties": {"name": f"urn:ogc:def:crs:{self.crs.replace(':', '::')}"}}
        with replacing(self.files(image)[0]) as file:
            file.write(json.dumps(head)[:-1].encode() + b', "features": [')
            for number, lot in enumerate(filter(None, lots)):
                outlines, labels, confidences = zip(*lot)
                placed = onto_the_map(outlines, grid, self.crs) if grid else outlines
                features = json.dumps(list(map(_feature, placed, labels, confidences)))[1:-1]
                file.write(f"{', ' if number else ''}{features}".encode())
            file.write(b"]}\n")


def _feature(geometry: Any, label: str, confidence: float) -> dict[str, Any]:
    return {
        "type": "Feature",
        "geometry": geometry.__geo_interface__,
        "properties": {
            "class": label,
            "confidence": confidence,
            **{"objectType": "annotation", "classification": {"name": label}},  # These are QuPath's.
            "measurements": {"confidence": confidence},
        },
    }
