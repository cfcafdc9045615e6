"""The label formats that cloudseg reads."""

from cloudseg.data.labels.annotations.base import AnnotationFiles
from cloudseg.data.labels.annotations.coco import Coco
from cloudseg.data.labels.annotations.cvat import Cvat
from cloudseg.data.labels.annotations.geojson import GeoJson, HubmapLines
from cloudseg.data.labels.annotations.imagescope import ImageScope
from cloudseg.data.labels.annotations.labelme import LabelMe
from cloudseg.data.labels.annotations.via import Via
from cloudseg.data.labels.annotations.yolo import Yolo
from cloudseg.data.labels.arrays import MaskArray
from cloudseg.data.labels.band_masks import BandMasks
from cloudseg.data.labels.base import LabelFormat
from cloudseg.data.labels.mask_folders import MaskFolders
from cloudseg.data.labels.object_arrays import ObjectArrays
from cloudseg.data.labels.path_table import PathTable
from cloudseg.data.labels.reader import ReaderLabels
from cloudseg.data.labels.rle_table import RleLabels

FORMATS: list[type[LabelFormat]] = [
    ReaderLabels,
    BandMasks,
    PathTable,
    MaskArray,
    RleLabels,
    MaskFolders,
]
"""The first one that detects its labels in a data set reads them. Formats that are surer of theirs come earlier."""

ANNOTATIONS: list[type[AnnotationFiles]] = [
    LabelMe,
    Via,
    GeoJson,
    Coco,
    HubmapLines,
    Cvat,
    ImageScope,
    Yolo,
    ObjectArrays,
]
"""These are found by their files' content, wherever those lie. The first one that recognises a file reads it."""
