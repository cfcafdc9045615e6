"""LabelMe: a JSON file for each image. Shapes are drawn with Pillow, as LabelMe's own export draws them."""

import base64
import io
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from cloudseg.data.labels.annotations.base import AnnotationFiles, Document, Sheet
from cloudseg.data.labels.annotations.documents import read_json, size_from
from cloudseg.data.labels.annotations.properties import text_of
from cloudseg.data.labels.annotations.shapes import Canvas, Role, Shape
from cloudseg.geometry import polygons
from cloudseg.system.errors import CloudsegError, some

_POINT_RADIUS = 5
_ROLES = {
    **dict.fromkeys(["polygon", "circle", "point", "oriented_rectangle", "rotation"], Role.AREA),
    **{"rectangle": Role.RECTANGLE, "line": Role.LINE, "linestrip": Role.LINE},
}


class LabelMe(AnnotationFiles):
    key_name = "LabelMe"
    name = "labelme"
    title = "LabelMe"
    suffixes = (".json",)
    settings = (*AnnotationFiles.settings, "line_width")
    is_stacked = True

    @staticmethod
    def recognises(text: str) -> bool:
        return bool(re.search(r'"shapes"\s*:\s*\[|"imagePath"\s*:', text))

    def parse(self, path: Path) -> Document:
        content = read_json(path)
        items = {f"shape {number}": each for number, each in enumerate(content["shapes"], 1)}
        return Document({None: Sheet(items, size_from(content.get("imageHeight"), content.get("imageWidth")))})

    def shape(self, item: Any, canvas: Canvas) -> Shape:
        label, group, kind = text_of(item["label"]), item.get("group_id"), item.get("shape_type") or "polygon"
        group = None if group is None else str(group)
        points = canvas.points(item["points"])
        if kind == "mask":
            left, top = points.min(axis=0).astype(int).tolist()
            return Shape(label, polygons.placed(_patch(item["mask"]), left, top, canvas.size), group=group)
        if kind == "points" or not len(points):
            return Shape(label, role=Role.MARK)
        if kind not in _ROLES:
            raise CloudsegError(f"its shape_type is {kind!r}, and cloudseg knows {some([*_ROLES, 'mask'], 20)}")
        if kind in ("circle", "point"):
            radius = math.dist(*points) if kind == "circle" else _POINT_RADIUS
            points = points[0] + [[-radius], [radius]]
        width = self.data.line_width

        def draw(blank: np.ndarray, corner: np.ndarray) -> Image.Image:
            image = Image.fromarray(blank).copy()
            pen = ImageDraw.Draw(image)
            moved = points - corner
            bounds = [*moved.min(axis=0).tolist(), *moved.max(axis=0).tolist()]
            if kind in ("circle", "point"):
                pen.ellipse(bounds, outline=1, fill=1)
            elif kind == "rectangle":
                pen.rectangle(bounds, outline=1, fill=1)
            elif _ROLES[kind] is Role.LINE:
                pen.line(moved.ravel().tolist(), fill=1, width=width)
            elif len(points) > 2:
                pen.polygon(moved.ravel().tolist(), outline=1, fill=1)
            return image

        return Shape(label, polygons.fill_drawn(points, width, canvas.size, draw), _ROLES[kind], group)


def _patch(text: str) -> np.ndarray:
    try:
        with Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"]) as image:
            return np.asarray(image.convert("L")) > 0
    except (OSError, Image.DecompressionBombError):
        raise CloudsegError("its mask is not a PNG in base64") from None
