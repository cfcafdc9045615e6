"""Aperio ImageScope's XML: a file for each image, with a layer of regions for each class.

A whole coordinate is a pixel's centre, as in scikit-image, with which these files are usually filled.
"""

import re
from itertools import compress
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from cloudseg.data.labels.annotations.base import AnnotationFiles, Document, Sheet
from cloudseg.data.labels.annotations.documents import read_xml
from cloudseg.data.labels.annotations.shapes import EVERY_CLASS, Canvas, Role, Shape
from cloudseg.geometry import polygons

_RECTANGLE, _ELLIPSE = "1", "2"
_OUTLINES = ("0", _RECTANGLE, _ELLIPSE)
"""The other types of region are arrows, rulers and counters."""
_FIRST_COLOUR = 65280


class ImageScope(AnnotationFiles):
    key_name = "ImageScope"
    name = "imagescope"
    title = "ImageScope"
    suffixes = (".xml",)

    @staticmethod
    def recognises(text: str) -> bool:
        return bool(re.search(r"<Annotations[\s>/]", text)) and "<ASAP_Annotations" not in text

    def parse(self, path: Path) -> Document:
        layers = enumerate(read_xml(path).iter("Annotation"), 1)
        items = {
            f"layer {position}, region {number}": item
            for position, layer in layers
            for number, item in enumerate(zip(_classes_in(layer), layer.iter("Region")), 1)
        }
        return Document({None: Sheet(items)})

    def shape(self, item: Any, canvas: Canvas) -> Shape:
        label, region = item
        kind = region.get("Type", "0")
        if kind not in _OUTLINES:
            return Shape(label, role=Role.MARK)
        points = canvas.points([(each.attrib["X"], each.attrib["Y"]) for each in region.iter("Vertex")])
        if kind == _ELLIPSE:
            points = polygons.ellipse(*points.mean(axis=0), *abs(points[1] - points[0]) / 2)
        elif kind == _RECTANGLE and len(points) == 2:
            points = polygons.rectangle(*points.ravel())
        role = Role.HOLE if region.get("NegativeROA") == "1" else Role.RECTANGLE if kind == _RECTANGLE else Role.AREA
        return Shape(label, polygons.fill_centres([points + 0.5], canvas.size), role)


def _classes_in(layer: Element) -> list[str]:
    """Each region's class: the layer's name, or else the regions' own texts if every outline has one, or its colour."""
    regions = list(layer.iter("Region"))
    name = _name_of(layer, "Name")
    texts = [_name_of(region, "Text") for region in regions]
    are_outlines = [each.get("Type", "0") in _OUTLINES and each.get("NegativeROA") != "1" for each in regions]
    if not name and any(are_outlines) and all(re.search(r"[^\W\d]", text) for text in compress(texts, are_outlines)):
        return [text if region.get("NegativeROA") != "1" else EVERY_CLASS for text, region in zip(texts, regions)]
    colour = int(layer.get("LineColor", _FIRST_COLOUR))
    return [name or ("" if colour == _FIRST_COLOUR else "#" + (colour % 2**24).to_bytes(3, "little").hex())] * len(
        regions
    )


def _name_of(element: Element, key: str) -> str:
    attributes = (each.get("Value") or each.get("Name") for each in element.iterfind("Attributes/Attribute"))
    return next((each for each in (element.get(key), *attributes) if each and each != "Description"), "")
