"""Pixel counts at every threshold. Pixels are visited once for these, and any rule is then scored without them."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from cloudseg.scoring.metrics import DICE, Areas, Metric, points_of
from cloudseg.scoring.predictions import HALF
from cloudseg.system.files import check_version, from_disk, reading, replacing, to_disk

VERSION = 1

# Thresholds lie in the order of preference among equal scores: nearest to 0.5 first.
THRESHOLDS = np.array(sorted(np.arange(15, 81, 5) / 100, key=lambda value: round(abs(value - 0.5), 2)))
LEVELS = (THRESHOLDS * 255).astype(int)

# Each field's name in the file. These are released: rename a field on the left only.
_ON_DISK = {
    "rows": "rows",
    "pixels": "pixels",
    "true": "truth",
    "predicted": "areas",
    "overlaps": "overlaps",
    "presence": "presence",
    "plain_dice": "plain",
    "plain_points": "plain_points",
}


class Evidence(NamedTuple):
    """What the decision rule is given for one image, at the scoring size."""

    maps: np.ndarray
    """(classes, H, W) probabilities, as uint8."""
    presence: np.ndarray
    """(classes,) the scores that the gate looks at."""
    allowed: np.ndarray | None = None
    """(H, W) uint8: 255 where a mask may be, and 0 elsewhere."""

    @property
    def allowed_maps(self) -> np.ndarray:
        return self.maps if self.allowed is None else self.maps & self.allowed


def histogram(plane: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """How many pixels of a uint8 plane have each of the 256 values, within `mask` if there is one."""
    # calcHist counts in float32, which is exact only up to 2 ** 24.
    rows = max(1, 2**24 // plane.shape[1])
    parts = [
        cv2.calcHist([plane[top : top + rows]], [0], None if mask is None else mask[top : top + rows], [256], [0, 256])
        for top in range(0, len(plane), rows)
    ]
    return np.sum(parts, axis=0, dtype=np.int64).ravel()


def _areas_over_levels(plane: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    # Many masks are empty and many maps are low throughout, and either is far quicker to see than to count.
    if (mask is not None and not cv2.hasNonZero(mask)) or plane.max() <= LEVELS.min():
        return np.zeros(len(LEVELS), np.int64)
    return histogram(plane, mask)[::-1].cumsum()[::-1][LEVELS + 1]


@dataclass(frozen=True)
class ThresholdCounts:
    """The counts of some images: all that is needed to score any rule on them."""

    rows: np.ndarray
    """(images,) each image's position in the catalog."""
    pixels: np.ndarray
    """(images,) each image's area."""
    true: np.ndarray
    """(images, classes) true areas."""
    predicted: np.ndarray
    """(images, classes, thresholds) predicted areas."""
    overlaps: np.ndarray
    """(images, classes, thresholds)"""
    presence: np.ndarray
    """(images, classes) scores for the gate."""
    plain_dice: np.ndarray
    """(images, classes) Dice at a threshold of 0.5, with no rule."""
    plain_points: np.ndarray
    """(images, classes, 2) the points of the run's metric, likewise."""

    @staticmethod
    def of(
        row: int, evidence: Evidence, truth: np.ndarray, metric: Metric, plain: Areas | None = None
    ) -> "ThresholdCounts":
        """The counts of one image. `plain` is its areas at a threshold of 0.5, if they are known."""
        maps = evidence.allowed_maps
        plain = plain or Areas.of(evidence.maps > HALF, truth)
        values = (
            row,
            truth[0].size,
            plain.true,
            [_areas_over_levels(plane) for plane in maps],
            [_areas_over_levels(plane, mask) for plane, mask in zip(maps, truth)],
            evidence.presence,
            points_of(DICE, plain)[:, 0],
            points_of(metric, plain),
        )
        return ThresholdCounts(*(np.array([value]) for value in values))

    @staticmethod
    def join(parts: list["ThresholdCounts"]) -> "ThresholdCounts":
        return ThresholdCounts(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in _ON_DISK})

    def __getitem__(self, chosen: np.ndarray) -> "ThresholdCounts":
        return ThresholdCounts(*(array[chosen] for array in vars(self).values()))

    @property
    def shares(self) -> np.ndarray:
        """The predicted areas as shares of their images."""
        return self.predicted / self.pixels[:, None, None]

    @property
    def nothing(self) -> Areas:
        """The areas when nothing is predicted."""
        return Areas(0 * self.true, 0 * self.true, self.true)

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            np.savez_compressed(file, format_version=VERSION, **to_disk(self, _ON_DISK))

    @staticmethod
    def load(path: Path, cure: str) -> "ThresholdCounts":
        with reading(path, cure), np.load(path) as file:
            check_version(path, int(file["format_version"]), VERSION)
            arrays = dict(file)
            arrays.setdefault("plain_points", dice_points(arrays["plain"]))  # A file without them is for Dice.
            return ThresholdCounts(**from_disk(arrays, _ON_DISK))


def dice_points(dice: np.ndarray) -> np.ndarray:
    """Each mask's Dice as points: that many, out of 1."""
    return np.stack([dice, np.ones_like(dice)], axis=-1)
