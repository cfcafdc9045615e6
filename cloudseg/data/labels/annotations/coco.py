"""COCO: one JSON file for many images, with polygons or RLE. Masks equal those of pycocotools."""

import re
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from cloudseg.data.files.listing import natural
from cloudseg.data.formats.tables import read_bytes
from cloudseg.data.labels.annotations.base import AnnotationFiles, Document, Sheet
from cloudseg.data.labels.annotations.documents import expecting, parse_json, read_json, size_from
from cloudseg.data.labels.annotations.shapes import Canvas, Role, Shape
from cloudseg.geometry import coco, polygons
from cloudseg.geometry.resize import Size, show_size
from cloudseg.system.errors import CloudsegError, result_or_error

_FILE_NAME = re.compile(rb'"file_name"\s*:\s*("(?:[^"\\]|\\.)*")')


class Coco(AnnotationFiles):
    key_name = "Coco"
    name = "coco"
    title = "COCO"
    suffixes = (".json",)
    shows_upright = False  # Many tools write it, so the sizes in the file decide.

    @staticmethod
    def recognises(text: str) -> bool:
        has_lists = re.search(r'"(images|annotations|categories)"\s*:\s*\[', text)
        return (
            bool(has_lists and re.search(r'"(file_name|category_id|image_id)"', text)) and "segments_info" not in text
        )

    def image_names(self) -> list[str]:
        """Every command needs these, and a search finds them many times faster than a parser."""
        names = _FILE_NAME.findall(read_bytes(self.path))
        return (
            list(dict.fromkeys(parse_json(b"[%b]" % b",".join(names))))
            if names
            else list(map(str, self.parse(self.path).sheets))
        )

    def parse(self, path: Path) -> Document:
        return self.document_of(read_json(path))

    @staticmethod
    def document_of(content: Any) -> Document:
        categories = _by_id(content.get("categories") or [], "name", "categories")
        for each in content["images"]:
            if "file_name" not in each and "coco_url" in each:  # As in LVIS. The address is never opened.
                each["file_name"] = "/".join(each["coco_url"].split("/")[-2:])
        names = _by_id(content["images"], "file_name", "images")
        sheets = {
            each["file_name"]: Sheet({}, size_from(each.get("height"), each.get("width"))) for each in content["images"]
        }
        for number, each in enumerate(content.get("annotations") or [], 1):
            place = f"annotation {number}"
            if "occluded" in (each.get("attributes") or ()):  # CVAT marks every mask that a brush drew as a crowd.
                each["iscrowd"] = 0
            image, category = (_id(each.get(key)) for key in ("image_id", "category_id"))
            if image not in names or (categories and category not in categories):
                lacking = f"image {image}" if image not in names else f"category {category}"
                raise CloudsegError(f"its {place} is of the {lacking}, which it does not list")
            sheets[names[image]].items[place] = str(categories.get(category, category)), each
        ordered = {number: str(categories[number]) for number in sorted(categories, key=natural)}
        return Document(sheets, list(ordered.values()), {n: name for n, name in ordered.items() if n.isdecimal()})

    @cached_property
    def _sizes(self) -> dict[tuple[Path, str | None], Size | None]:
        documents = {path: result_or_error(partial(expecting, partial(self.parse, path))) for path in self.files}
        whole = {path: each for path, each in documents.items() if isinstance(each, Document)}
        return {(path, name): sheet.size for path, each in whole.items() for name, sheet in each.sheets.items()}

    def drawn_size(self, name: str) -> Size | None:
        return next((self._sizes.get((file.path, file.name)) for file in self.pairs.files.get(name, ())), None)

    def shape(self, item: Any, canvas: Canvas) -> Shape:
        label, annotation = item
        outline = annotation.get("segmentation")
        role = Role.CROWD if annotation.get("iscrowd") in (1, "1") else Role.AREA
        if isinstance(outline, dict):
            if tuple(outline.get("size", canvas.size)) != canvas.size:
                raise CloudsegError(f"its RLE is for {outline['size']}, and its image is {show_size(canvas.size)}")
            return Shape(label, coco.decode(outline["counts"], canvas.size), role)
        if outline and any(outline):
            parts = outline if isinstance(outline[0], list) else [outline]
            return Shape(label, coco.fill_polygons(list(map(canvas.points, parts)), canvas.size), role)
        if not annotation.get("bbox"):
            return Shape(label, role=Role.MARK)
        corner, extent = canvas.points(annotation["bbox"])
        return Shape(
            label, coco.fill_polygons([polygons.rectangle(*corner, *(corner + extent))], canvas.size), Role.BOX
        )


def _id(value: Any) -> str:
    """An id as text, since files mix 7, 7.0 and "7"."""
    return str(value).removesuffix(".0")


def _by_id(rows: list[dict[str, Any]], key: str, what: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for row in rows:
        if found.setdefault(number := _id(row["id"]), row[key]) != row[key]:
            raise CloudsegError(f"its {what} {found[number]} and {row[key]} have the same id, {number}")
    return found
