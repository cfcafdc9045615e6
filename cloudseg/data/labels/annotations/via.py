"""The VGG Image Annotator, versions 1 and 2: a project or an export, as JSON or CSV, for many images."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.data.formats.tables import Table
from cloudseg.data.labels.annotations.base import AnnotationFiles, Document, Sheet
from cloudseg.data.labels.annotations.documents import parse_json, read_json
from cloudseg.data.labels.annotations.properties import class_property, text_of
from cloudseg.data.labels.annotations.shapes import Canvas, Role, Shape
from cloudseg.geometry import polygons
from cloudseg.system.errors import CloudsegError

_COLUMNS = ("filename", "region_shape_attributes", "region_attributes")


class Via(AnnotationFiles):
    key_name = "Via"
    name = "via"
    title = "VIA"
    suffixes = (".json", ".csv")
    settings = (*AnnotationFiles.settings, "class_column", "line_width")
    has_own_properties = False

    @staticmethod
    def recognises(text: str) -> bool:
        return (
            bool(re.search("shape.?attributes", text, re.IGNORECASE))
            or "_via_img_metadata" in text
            or ('"regions"' in text and '"filename"' in text)
        )

    def image_names(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in _regions(self.path)))

    def parse(self, path: Path) -> Document:
        found = list(_regions(path))
        attributes = [region.get("region_attributes") or {} for _, region in found if region]
        key = class_property(attributes, self.data.class_column, any_single=True)
        sheets: dict[str | None, Sheet] = {name: Sheet({}) for name, _ in found}
        for name, region in found:
            if region:
                items = sheets[name].items
                label = text_of((region.get("region_attributes") or {}).get(key))
                items[f"region {len(items) + 1} of {name}"] = label, region["shape_attributes"]
        return Document(sheets, properties=() if key else attributes)

    def shape(self, item: Any, canvas: Canvas) -> Shape:
        label, region = item
        kind = region["name"].strip().casefold()
        role = Role.AREA
        if kind in ("polygon", "polyline"):
            points = canvas.points(np.column_stack([region["all_points_x"], region["all_points_y"]]))
            # People outline objects with the line tool too, and then end where they began.
            if kind == "polyline" and len(points) > 1 and (len(points) < 4 or math.dist(points[0], points[-1]) > 3):
                return Shape(label, polygons.fill_line(points, self.data.line_width, canvas.size), Role.LINE)
        elif kind == "rect":
            corner, extent = canvas.points([region[key] for key in ("x", "y", "width", "height")])
            points, role = polygons.rectangle(*corner, *(corner + extent)), Role.RECTANGLE
        elif kind in ("circle", "ellipse"):
            radii = ("r", "r") if kind == "circle" else ("rx", "ry")
            x, y, across, down = canvas.points([region[key] for key in ("cx", "cy", *radii)]).ravel()
            points = canvas.points(polygons.ellipse(x, y, across, down, math.degrees(float(region.get("theta", 0)))))
        elif kind == "point":
            return Shape(label, role=Role.MARK)
        else:
            raise CloudsegError(f"its shape is {kind!r}, which VIA does not have")
        return Shape(label, polygons.fill_centres([points], canvas.size), role)


def _regions(path: Path) -> Iterator[tuple[str, dict[str, Any] | None]]:
    """Each region with the name of its image. An image without any comes with None."""
    if path.suffix.lower() == ".csv":
        table = Table.open(path, lambda header: "regionshapeattributes" in header, ", ".join(_COLUMNS))
        columns = list(map(table.column, _COLUMNS))
        faults = list[str]()
        for line, cells in table.rows(faults):
            name, shape, attributes = (cells[column] for column in columns)
            try:
                region = {
                    "shape_attributes": parse_json(shape or "{}"),
                    "region_attributes": parse_json(attributes or "{}"),
                }
            except CloudsegError as error:
                raise CloudsegError(f"in a cell of line {line}, {error}") from None
            yield name, region if region["shape_attributes"] else None
        if faults:
            raise CloudsegError(faults[0])
        return
    content = read_json(path)
    images = content.get("_via_img_metadata", content) if isinstance(content, dict) else content
    for image in images.values() if isinstance(images, dict) else images:
        regions = image.get("regions") or [None]
        for region in regions.values() if isinstance(regions, dict) else regions:
            yield str(image["filename"]), region
