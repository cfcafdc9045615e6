"""The label formats that cloudseg reads."""

from cloudseg.data.labels.arrays import MaskArray
from cloudseg.data.labels.base import LabelFormat
from cloudseg.data.labels.mask_folders import MaskFolders
from cloudseg.data.labels.path_table import PathTable
from cloudseg.data.labels.reader import ReaderLabels
from cloudseg.data.labels.rle_table import RleLabels

FORMATS: list[type[LabelFormat]] = [
    ReaderLabels,
    PathTable,
    MaskArray,
    RleLabels,
    MaskFolders,
]
"""The first one that detects its labels in a data set reads them. Formats that are surer of theirs come earlier."""
