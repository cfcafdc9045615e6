"""GeoJSON: a file for each image. It is in pixels, as QuPath imports it, unless the image is georeferenced."""

import json

from cloudseg.data.labels.annotations.maps import is_georeferenced, onto_the_map
from cloudseg.geometry.outlines import along_edges
from cloudseg.geometry.resize import Size
from cloudseg.inference.outputs.base import Found, ObjectWriter, Subject
from cloudseg.system.files import write_text


class GeoJsonWriter(ObjectWriter):
    suffix = ".geojson"

    def write_objects(self, image: Subject, size: Size, objects: list[Found]) -> None:
        geometries = [along_edges(each.patch) for each in objects]
        content: dict[str, object] = {"type": "FeatureCollection"}
        if is_georeferenced(image.path):
            geometries, crs = onto_the_map(geometries, image.path)
            if crs:
                content["crs"] = {"type": "name", "properties": {"name": crs}}
        content["features"] = [
            {
                "type": "Feature",
                "geometry": geometry.__geo_interface__,
                "properties": {
                    "class": label,
                    "confidence": confidence,
                    **{"objectType": "annotation", "classification": {"name": label}},  # These are QuPath's.
                    "measurements": {"confidence": confidence},
                },
            }
            for geometry, (label, _, confidence) in zip(geometries, objects)
        ]
        write_text(self.files(image.name)[0], json.dumps(content) + "\n")
