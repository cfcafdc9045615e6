"""Counts under each candidate of a rule family, such as a threshold. With them, fitting a rule visits no pixel."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cloudseg.scoring.evidence import Evidence, Truth
from cloudseg.scoring.families import DefaultScore, RuleFamily
from cloudseg.scoring.matching import points_for_nothing
from cloudseg.scoring.metrics import DICE, Areas, Metric, points_of
from cloudseg.system.files import check_version, from_disk, reading, replacing, to_disk

VERSION = 1
Arrays = dict[str, np.ndarray]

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
    "object_points": "object_points",
}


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
    """(images, classes, candidates) predicted areas."""
    overlaps: np.ndarray
    """(images, classes, candidates)"""
    presence: np.ndarray
    """(images, classes) scores for the gate."""
    plain_dice: np.ndarray
    """(images, classes) Dice at a threshold of 0.5, with no rule."""
    plain_points: np.ndarray
    """(images, classes, 2) the points of the run's metric, likewise."""
    object_points: np.ndarray
    """(images, classes, candidates + 1, 2) if the metric counts objects, and else empty. The last is for no mask."""

    @staticmethod
    def of(
        row: int,
        evidence: Evidence,
        truth: Truth,
        metric: Metric,
        family: RuleFamily,
        plain: DefaultScore | None = None,
    ) -> "ThresholdCounts":
        """The counts of one image. `plain` is the result of `family.plain`, if that is known."""
        areas, points = plain or family.plain(evidence, truth, metric)
        tried = family.candidate_counts(evidence.within(truth.counted), truth, metric, len(family.candidates))
        object_points = np.zeros((len(truth.masks), 0, 2))
        if truth.objects and tried.object_points is not None:
            nothing = np.array([[points_for_nothing(metric, objects)] for objects in truth.objects])
            object_points = np.concatenate([tried.object_points, nothing], axis=1)
        values = (
            row,
            truth.masks[0].size,
            areas.true,
            tried.predicted,
            tried.overlaps,
            evidence.presence[: len(truth.masks)],
            points_of(DICE, areas)[:, 0],
            points,
            object_points,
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

    def points(self, metric: Metric) -> np.ndarray:
        """(images, classes, candidates, 2): the metric's points under each candidate."""
        if metric.by_objects:
            return self.object_points[:, :, :-1]
        return points_of(metric, Areas(self.overlaps, self.predicted, self.true[..., None]))

    def empty_points(self, metric: Metric) -> np.ndarray:
        """(images, classes, 2): its points when nothing is predicted."""
        return self.object_points[:, :, -1] if metric.by_objects else points_of(metric, self.nothing)

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            np.savez_compressed(file, format_version=VERSION, **to_disk(self, _ON_DISK))

    @staticmethod
    def load(path: Path, cure: str, upgrade: Callable[[Arrays], Arrays] = dict) -> "ThresholdCounts":
        """Read a file of counts. `upgrade` adds the arrays that an older file lacks."""
        with reading(path, cure), np.load(path) as file:
            check_version(path, int(file["format_version"]), VERSION)
            return ThresholdCounts(**from_disk(upgrade(dict(file)), _ON_DISK))


def dice_points(dice: np.ndarray) -> np.ndarray:
    """Each mask's Dice as points: that many, out of 1."""
    return np.stack([dice, np.ones_like(dice)], axis=-1)
