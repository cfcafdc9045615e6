"""GeoJSON: in pixels, as QuPath and HuBMAP write it, or in map coordinates beside GeoTIFF files.

A pixel is filled if its centre lies inside, as in QuPath and GDAL.
"""

import re
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.data.formats.tables import read_bytes, read_text
from cloudseg.data.labels.annotations.base import AnnotationFiles, Document, Sheet
from cloudseg.data.labels.annotations.documents import parse_json, read_json
from cloudseg.data.labels.annotations.maps import MapFeatures
from cloudseg.data.labels.annotations.properties import class_property, text_of
from cloudseg.data.labels.annotations.qupath import as_qupath_means
from cloudseg.data.labels.annotations.shapes import Canvas, Role, Shape
from cloudseg.geometry import polygons, rle
from cloudseg.system.errors import CloudsegError

_ALL = "features"
_FEW_POINTS = 200


class GeoJson(AnnotationFiles):
    key_name = "GeoJson"
    name = "geojson"
    title = "GeoJSON"
    suffixes = (".geojson", ".json")
    settings = (*AnnotationFiles.settings, "class_column", "line_width")

    @staticmethod
    def recognises(text: str) -> bool:
        return bool(re.search(r'"type"\s*:\s*"Feature(Collection)?"', text)) or text.strip()[:2] == "[]"

    @cached_property
    def _uses(self) -> Counter[Path]:
        return Counter(file.path for files in self.pairs.files.values() for file in files)

    def parse(self, path: Path) -> Document:
        content = read_json(path)
        crs = (content.get("crs") or {}).get("properties", {}).get("name") if isinstance(content, dict) else None
        features = content if isinstance(content, list) else content.get("features", [content])
        drawn = {number: each for number, each in enumerate(features, 1) if each["geometry"]}
        properties = [each.get("properties") or {} for each in drawn.values()]
        key = class_property(properties, self.data.class_column)
        places = [f"feature {number}" for number in drawn]
        geometries = [_geometry(each["geometry"], place) for each, place in zip(drawn.values(), places)]
        shapes = as_qupath_means([Shape(text_of(each.get(key))) for each in properties], properties, geometries)
        found = MapFeatures(geometries, crs, is_shared=self._uses[path] > 1)
        return Document({None: Sheet({_ALL: (places, shapes, found)})}, properties=() if key else properties)

    def items_on(self, sheet: Sheet, canvas: Canvas) -> dict[str, Any]:
        places, shapes, features = sheet.items[_ALL]
        return {places[at]: (shapes[at], geometry) for at, geometry in features.on(canvas).items()}

    def shape(self, item: Any, canvas: Canvas) -> Shape:
        import shapely

        shape, geometry = item
        if geometry.is_empty or not shapely.get_dimensions(geometry):
            return Shape(shape.label, role=Role.MARK)
        if shapely.get_num_coordinates(geometry) > _FEW_POINTS:  # A map's shape may reach far beyond a tile.
            for each in shapely.get_parts(geometry):
                canvas.check_length(
                    np.abs(np.diff(shapely.get_coordinates(each).clip(0, canvas.size[::-1]), axis=0)).sum()
                )
        if shapely.get_dimensions(geometry) == 2:
            return Shape(shape.label, polygons.fill_geometry(geometry, canvas.size), shape.role)
        lines = (shapely.get_coordinates(each) for each in shapely.get_parts(geometry))
        bands = [polygons.fill_line(each, self.data.line_width, canvas.size) for each in lines if len(each) > 1]
        return Shape(shape.label, rle.union(bands), Role.LINE)


class HubmapLines(AnnotationFiles):
    """The `polygons.jsonl` of HuBMAP's vasculature: a line for each image, with GeoJSON's rings of whole pixels."""

    key_name = "HubmapLines"
    name = "geojson"
    title = "HuBMAP"
    suffixes = (".jsonl",)

    @staticmethod
    def recognises(text: str) -> bool:
        return '"annotations"' in text and '"coordinates"' in text

    def image_names(self) -> list[str]:
        return list(dict.fromkeys(re.findall(r'"id"\s*:\s*"?([^",}]+)', read_text(self.path))))

    def parse(self, path: Path) -> Document:
        sheets: dict[str | None, Sheet] = {}
        for number, line in enumerate(read_bytes(path).splitlines(), 1):
            if line.strip():
                try:
                    image = parse_json(line)
                except CloudsegError as error:
                    raise CloudsegError(f"on line {number}, {error}") from None
                items = sheets.setdefault(str(image["id"]), Sheet({})).items
                items.update({f"line {number}, polygon {at}": each for at, each in enumerate(image["annotations"], 1)})
        return Document(sheets)

    def shape(self, item: Any, canvas: Canvas) -> Shape:
        rings = [polygons.fill_with_border(canvas.points(ring), canvas.size) for ring in item["coordinates"]]
        return Shape(text_of(item["type"]), rle.union(rings))


def _geometry(content: Any, place: str) -> Any:
    import shapely

    try:
        geometry = shapely.geometry.shape(content)
    except (shapely.errors.ShapelyError, ValueError, TypeError, KeyError) as error:
        raise CloudsegError(f"its {place} has no whole geometry ({str(error)[:100]})") from None
    if not np.isfinite(shapely.get_coordinates(geometry)).all():
        raise CloudsegError(f"the points of its {place} are not pairs of numbers")
    return geometry
