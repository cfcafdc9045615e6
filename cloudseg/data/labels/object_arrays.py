"""A NumPy file for each image, which holds its objects as (objects, H, W)."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.data.labels.annotations.base import AnnotationFiles, Document, Sheet
from cloudseg.data.labels.annotations.shapes import Canvas, Shape
from cloudseg.geometry import rle
from cloudseg.system.errors import CloudsegError

_MOST_BANDS = 64


class ObjectArrays(AnnotationFiles):
    key_name = "ObjectArrays"
    name = "masks"
    title = "NumPy"
    suffixes = (".npy",)
    shows_upright = False

    @staticmethod
    def recognises(text: str) -> bool:
        found = re.search(r"NUMPY.*'descr': '.[biuf]\d'.*'shape': \((\d+), (\d+), (\d+)\)", text[:300], re.DOTALL)
        return bool(
            found and int(found[3]) >= min(int(found[1]), int(found[2]), _MOST_BANDS)
        )  # Else it is (H, W, classes).

    def parse(self, path: Path) -> Document:
        try:
            array = np.load(path, mmap_mode="r")
        except (OSError, EOFError) as error:
            raise CloudsegError(f"it is not a whole NumPy file ({error})") from None
        planes = array[None] if array.ndim == 2 else array[None, ..., 0] if array.shape[2:] == (1,) else array
        _, height, width = planes.shape
        return Document({None: Sheet({f"plane {at}": each for at, each in enumerate(planes)}, (height, width))})

    def shape(self, item: Any, canvas: Canvas) -> Shape:
        mask = item != 0
        if mask.any() and item[mask].min() != item[mask].max():
            raise CloudsegError(
                "it has several values beside 0; save a mask of classes or of numbered objects as (H, W)"
            )
        return Shape("", rle.encode(mask))
