"""An image's label and its held-out prediction, at one small size, so that any label fits on any prediction."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cloudseg.config.mask_values import BACKGROUND
from cloudseg.data.cases.catalog import Catalog
from cloudseg.geometry.grid import resampled
from cloudseg.geometry.resize import METHODS

_SIZES = {2: (1, 80, 80), 3: (24, 24, 24)}
"""By the number of axes."""
_DRAWN_AT = (240, 240)


class SmallLabel(NamedTuple):
    masks: np.ndarray
    """(classes, *size) float32: the share of each cell that a class covers. A background class is left out."""
    counted: np.ndarray
    """(*size) float32: the share of each cell that is not ignored."""


def drawn_classes(catalog: Catalog) -> list[int]:
    return [label for label, name in enumerate(catalog.classes) if name != BACKGROUND]


def thumbnail(planes: Sequence[np.ndarray] | np.ndarray, catalog: Catalog, row: int) -> np.ndarray:
    """uint8 planes of one image or volume, as floats from 0 to 1."""
    shape = _SIZES[catalog.kind.axes]
    voxels = (plane.reshape(-1, *plane.shape[-2:], 1) for plane in planes)
    return np.stack([resampled(each, shape, METHODS["area"].shrink).squeeze() for each in voxels]) / np.float32(255)


def label_of(catalog: Catalog, row: int) -> SmallLabel:
    size = catalog.entries[row].size_near(_DRAWN_AT)
    masks = catalog.masks(row, size)
    planes = [masks[label] * np.uint8(255) for label in drawn_classes(catalog)]
    small = thumbnail([*planes, catalog.ignored(row, size) - np.uint8(1)], catalog, row)
    return SmallLabel(small[:-1], small[-1])


def dice(one: np.ndarray, other: np.ndarray) -> float:
    """Of two soft masks. Two empty ones agree."""
    return float((2 * np.minimum(one, other).sum() + 1) / (one.sum() + other.sum() + 1))
