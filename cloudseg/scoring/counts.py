"""Counts under each candidate of a rule family, such as a threshold. With them, fitting a rule visits no pixel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import zstandard

from cloudseg.scoring.brier import brier
from cloudseg.scoring.evidence import Evidence, Truth
from cloudseg.scoring.families import RuleFamily
from cloudseg.scoring.matching import Matches
from cloudseg.scoring.metrics import DICE, Areas, Metric, object_points, points_of, ranked_objects, ranked_together
from cloudseg.scoring.ranking import Ranked
from cloudseg.scoring.scorer import CaseScore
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
    "ranked": "ranked",
    "brier": "brier",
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
    """(images, classes, candidates + 1, 2) if the metric counts objects or is by volume. The last is for no mask."""
    ranked: np.ndarray
    """(images,) bytes. If the metric ranks objects: each class's under each candidate, and then under no rule."""
    brier: np.ndarray
    """(images,) Brier scores. They are NaN where the file has none."""

    @staticmethod
    def of(
        row: int,
        evidence: Evidence,
        truth: Truth,
        metric: Metric,
        family: RuleFamily,
        plain: CaseScore | None = None,
    ) -> "ThresholdCounts":
        """The counts of one image. `plain` is the result of `family.plain`, if that is known."""
        areas, points, ranked = plain or family.plain(evidence, truth, metric)
        tried = family.candidate_counts(evidence.within(truth.counted), truth, metric, len(family.candidates))
        distinct = {id(each): each for own in tried.matches for each in own}  # Many candidates find the same objects.
        earned = {key: object_points(metric, each) for key, each in distinct.items()}
        by_objects = [
            [*(earned[id(each)] for each in own), object_points(metric, Matches.none(objects))]
            for own, objects in zip(tried.matches, truth.objects or ())
        ]
        ranks = dict(zip(distinct, ranked_objects(metric, list(distinct.values()))))
        tables = [
            table for own, last in zip(tried.matches, ranked) for table in (*(ranks[id(each)] for each in own), last)
        ]
        return ThresholdCounts.of_one(
            rows=row,
            pixels=truth.masks[0].size,
            true=areas.true,
            predicted=tried.predicted,
            overlaps=tried.overlaps,
            presence=evidence.presence[: len(truth.masks)],
            plain_dice=points_of(DICE, areas)[:, 0],
            plain_points=points,
            object_points=(by_objects or np.zeros((len(truth.masks), 0, 2))) if tried.points is None else tried.points,
            ranked=_packed(tables),
            brier=brier(evidence.maps, truth),
        )

    @staticmethod
    def of_one(**values: object) -> "ThresholdCounts":
        """From one image's value for each field."""
        return ThresholdCounts(**{name: np.array([value]) for name, value in values.items()})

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
        if metric.by_objects or metric.by_volume:
            return self.object_points[:, :, :-1]
        return points_of(metric, Areas(self.overlaps, self.predicted, self.true[..., None]))

    def empty_points(self, metric: Metric) -> np.ndarray:
        """(images, classes, 2): its points when nothing is predicted."""
        is_kept = metric.by_objects or metric.by_volume
        return self.object_points[:, :, -1] if is_kept else points_of(metric, self.nothing)

    def ranked_under(self, choices: Sequence[int] | np.ndarray, kept: np.ndarray) -> list[list[Ranked]]:
        """The objects by image and class, under a candidate for each class, in the masks that are `kept`."""
        options = max(self.object_points.shape[2], 1)
        places = np.arange(len(choices)) * options + np.mod(choices, options)
        return [
            [tables[place] if is_kept else tables[place][:0] for place, is_kept in zip(places, row)] if tables else []
            for tables, row in zip(map(_unpacked, self.ranked), kept)
        ]

    @property
    def points_without_rule(self) -> np.ndarray:
        """`plain_points`, for scoring these images together."""
        last = [-1] * self.true.shape[1]
        return ranked_together(self.plain_points, self.ranked_under(last, np.ones(self.true.shape, bool)))

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            np.savez_compressed(file, format_version=VERSION, **to_disk(self, _ON_DISK))

    @staticmethod
    def load(path: Path, cure: str, upgrade: Callable[[Arrays], Arrays] = dict) -> "ThresholdCounts":
        """Read a file of counts. `upgrade` adds the arrays that an older file lacks."""
        with reading(path, cure), np.load(path) as file:
            check_version(path, int(file["format_version"]), VERSION)
            images = len(file["rows"])
            arrays = {"ranked": np.zeros(images, "S1"), "brier": np.full(images, np.nan)} | upgrade(dict(file))
            return ThresholdCounts(**from_disk(arrays, _ON_DISK))


def _packed(tables: Sequence[Ranked]) -> bytes:
    """Tables of one width: their count and lengths, and then their rows. NumPy would strip a zero from the end."""
    if not tables:
        return b""
    numbers = [len(tables), tables[0].shape[1], *map(len, tables)]
    return zstandard.compress(np.append(numbers, np.concatenate(tables)).astype("<f4").tobytes(), 1) + b"."


def _unpacked(packed: bytes) -> list[Ranked]:
    if not packed:
        return []
    numbers = np.frombuffer(zstandard.decompress(packed[:-1]), "<f4")
    count, width = map(int, numbers[:2])
    lengths, rows = numbers[2 : 2 + count].astype(int), numbers[2 + count :].reshape(-1, width)
    return [table.astype(float) for table in np.split(rows, lengths.cumsum()[:-1])]


def dice_points(dice: np.ndarray) -> np.ndarray:
    """Each mask's Dice as points: that many, out of 1."""
    return np.stack([dice, np.ones_like(dice)], axis=-1)
