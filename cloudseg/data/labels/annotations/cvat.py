"""CVAT's XML, for images or for a video's frames. Polygons are filled by pycocotools, as in CVAT's own export."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from cloudseg.data.labels.annotations.base import AnnotationFiles, Document, Sheet
from cloudseg.data.labels.annotations.documents import read_xml, size_from
from cloudseg.data.labels.annotations.shapes import Canvas, Role, Shape
from cloudseg.geometry import coco, polygons, rle
from cloudseg.geometry.resize import parse_size
from cloudseg.system.errors import CloudsegError


class Cvat(AnnotationFiles):
    key_name = "Cvat"
    name = "cvat"
    title = "CVAT"
    suffixes = (".xml",)
    settings = (*AnnotationFiles.settings, "line_width")
    is_stacked = True

    @staticmethod
    def recognises(text: str) -> bool:
        return bool(re.search(r"<annotations[\s>]", text))

    def image_names(self) -> list[str]:
        return list(map(str, self.parse(self.path).sheets))

    def parse(self, path: Path) -> Document:
        root = read_xml(path)
        images = list(root.iter("image"))
        if len({image.get("subset") for image in images}) > 1:  # A project has a folder of images for each subset.
            for image in images:
                image.set("name", f"{image.get('subset', '')}/{image.attrib['name']}")
        sizes = {image.attrib["name"]: size_from(image.get("height"), image.get("width")) for image in images}
        if len(sizes) < len(images):
            name = Counter(image.attrib["name"] for image in images).most_common(1)[0][0]
            raise CloudsegError(f"it has two images that are both named {name}; export each task by itself")
        drawn: dict[str, list[Element]] = {name: [] for name in sizes}
        for image in images:
            drawn[image.attrib["name"]] += [each for each in image if each.tag != "tag"]
        for name, each in _tracked(list(root.iter("track"))):
            drawn.setdefault(name, []).append(each)
        sheets: dict[str | None, Sheet] = {}
        for name, shapes in drawn.items():
            stacked = sorted(enumerate(shapes, 1), key=lambda each: int(each[1].get("z_order", 0)))
            sheets[name] = Sheet({f"shape {number} of {name}": each for number, each in stacked}, sizes.get(name))
        return Document(sheets, [each.text for each in root.iterfind("meta//labels/label/name") if each.text])

    def shape(self, item: Any, canvas: Canvas) -> Shape:
        values = item.attrib
        shape = Shape(values["label"], group=None if values.get("group_id", "0") == "0" else values["group_id"])
        degrees = float(values.get("rotation", 0))

        def numbers(*keys: str) -> list[float]:
            return list(canvas.points([values[key] for key in keys]).ravel().tolist())

        if item.tag == "mask":
            left, top, width, height = map(int, numbers("left", "top", "width", "height"))
            counts = [int(each) for each in values["rle"].split(",")]
            size = parse_size((height, width), "its mask's size")
            patch = rle.decode(coco.decode(counts, size), size, "rows")
            return shape._replace(edges=polygons.placed(patch, left, top, canvas.size))
        if item.tag in ("polygon", "polyline"):
            points = canvas.points(re.split("[,;]", values["points"].strip(" ;")))
        elif item.tag == "box":
            x0, y0, x1, y1 = numbers("xtl", "ytl", "xbr", "ybr")
            points, shape = polygons.rectangle(x0, y0, x1, y1, degrees), shape._replace(role=Role.RECTANGLE)
        elif item.tag == "ellipse":
            x, y, across, down = numbers("cx", "cy", "rx", "ry")
            points = polygons.ellipse(x, y, across, down, degrees)
        else:
            return shape._replace(role=Role.MARK)
        if item.tag == "polyline":
            return shape._replace(edges=polygons.fill_line(points, self.data.line_width, canvas.size), role=Role.LINE)
        return shape._replace(edges=coco.fill_polygons([canvas.points(points)], canvas.size))


def _tracked(tracks: list[Element]) -> Iterator[tuple[str, Element]]:
    """Each shape of a video's tracks, with its frame's name. A project has a folder of frames for each subset."""
    has_subsets = len({track.get("subset") for track in tracks}) > 1
    tasks: dict[str, str | None] = {}
    for track in tracks:
        for each in track.findall("*[@frame]"):
            name = f"frame_{int(each.attrib['frame']):06d}"
            name = f"{track.get('subset', '')}/{name}" if has_subsets else name
            if tasks.setdefault(name, track.get("task_id")) != track.get("task_id"):
                raise CloudsegError(f"two of its videos both have a {name}; export each task by itself")
            each.attrib.update({key: track.attrib[key] for key in ("label", "group_id") if key in track.attrib})
            if each.get("outside") != "1":
                yield name, each
