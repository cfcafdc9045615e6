"""The formats that list objects, by their value of `--format`."""

from cloudseg.inference.outputs.base import ObjectWriter
from cloudseg.inference.outputs.coco import CocoWriter
from cloudseg.inference.outputs.geojson import GeoJsonWriter
from cloudseg.inference.outputs.labelme import LabelMeWriter
from cloudseg.inference.outputs.yolo import YoloWriter

OBJECT_WRITERS: dict[str, type[ObjectWriter]] = {
    "coco": CocoWriter,
    "yolo": YoloWriter,
    "labelme": LabelMeWriter,
    "geojson": GeoJsonWriter,
}
