"""The scorer of masks that are already decided. Validation, `evaluate` and `score` all come here.

Each case gets CaseScore, from arrays or from RLE. `overall_score` makes one score of those.
"""

from collections.abc import Sequence
from itertools import compress, repeat
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from cloudseg.config.mask_values import BACKGROUND
from cloudseg.data.cases.catalog import Catalog
from cloudseg.geometry import rle
from cloudseg.geometry.numbered import Numbered
from cloudseg.geometry.objects import Objects
from cloudseg.geometry.solids import Mask3D, shared
from cloudseg.scoring.evidence import Truth
from cloudseg.scoring.matching import Matches
from cloudseg.scoring.metrics import (
    DICE,
    Areas,
    Metric,
    absent_classes,
    object_points,
    points_of,
    ranked_objects,
    ranked_together,
    score_of,
    without_absent,
)
from cloudseg.scoring.ranking import Ranked
from cloudseg.scoring.volume_metrics import VolumeMetric
from cloudseg.system.errors import warn


class Drawing(Protocol):
    """What was predicted for one image: masks, or objects with their confidences."""

    def masks(self) -> np.ndarray:
        """(classes, H, W) booleans."""

    def objects(self) -> list[Numbered]:
        """By class."""


class RleMask(NamedTuple):
    """One class's mask in one case, as RLE."""

    parts: Sequence[np.ndarray] = ()
    """The edges of the whole mask, or of each of its objects."""
    confidences: Sequence[float] = ()
    """Without any, all objects are as confident."""


def _areas(predicted: np.ndarray, true: np.ndarray) -> tuple[int, int, int]:
    """The fields of `Areas`, from two masks' edges."""
    return shared(predicted, true), rle.area(predicted), rle.area(true)


def _matches(predicted: RleMask, true: RleMask) -> Matches:
    ours, theirs = (Objects.of(map(rle.pixels, each.parts)) for each in (predicted, true))
    kept = [each for each, edges in zip(predicted.confidences or repeat(1), predicted.parts) if len(edges)]
    return Matches.between(ours, theirs, np.array(kept, float))


class CaseScore(NamedTuple):
    """How one image's masks compare with its truth."""

    areas: Areas
    points: np.ndarray
    """(classes, 2): the metric's points for this image alone. Use `points_of_all` for several."""
    ranked: Sequence[Ranked] = ()
    """Each class's objects, if the metric ranks them."""

    @staticmethod
    def of(drawing: Drawing, truth: Truth, metric: Metric) -> "CaseScore":
        """Ignored pixels are left out of the drawing."""

        def counted(plane: np.ndarray) -> np.ndarray:
            return plane if truth.counted is None else plane * (truth.counted > 0)

        found = [each.mapped(counted) for each in drawing.objects()] if truth.objects else []
        masks = np.stack([each.labels > 0 for each in found]) if found else counted(drawing.masks())
        if metric.by_volume and (true := truth.masks_3d):
            return CaseScore.in_3d([Mask3D.of(mask, each.grid) for mask, each in zip(masks, true)], true, metric)
        return CaseScore.from_counts(truth.areas(masks), list(map(Matches.of, found, truth.objects or ())), metric)

    @staticmethod
    def of_runs(predicted: Sequence[RleMask], true: Sequence[RleMask], metric: Metric) -> "CaseScore":
        """The same from each class's RLE. No mask is drawn, so its size need not be known."""
        areas = [_areas(rle.union(ours.parts), rle.union(theirs.parts)) for ours, theirs in zip(predicted, true)]
        matches = list(map(_matches, predicted, true)) if metric.by_objects else []
        return CaseScore.from_counts(Areas(*np.transpose(areas)), matches, metric)

    @staticmethod
    def in_3d(predicted: Sequence[Mask3D], true: Sequence[Mask3D], metric: Metric) -> "CaseScore":
        """The same from masks on a grid, where a metric can measure distances."""
        areas = Areas(*np.transpose([_areas(ours.edges, theirs.edges) for ours, theirs in zip(predicted, true)]))
        return CaseScore(
            areas, metric.points(predicted, true) if isinstance(metric, VolumeMetric) else points_of(metric, areas)
        )

    @staticmethod
    def from_counts(areas: Areas, matches: Sequence[Matches], metric: Metric) -> "CaseScore":
        """`matches` has an item for each class if the metric counts objects, and else none."""
        if not matches:
            return CaseScore(areas, points_of(metric, areas))
        return CaseScore(
            areas, np.array([object_points(metric, each) for each in matches]), ranked_objects(metric, matches)
        )


def points_of_all(case_scores: Sequence[CaseScore]) -> np.ndarray:
    """(images, classes, 2): the points of some images that are scored together."""
    return ranked_together(np.array([each.points for each in case_scores]), [each.ranked for each in case_scores])


def areas_of_all(case_scores: Sequence[CaseScore]) -> Areas:
    return Areas(*np.swapaxes([each.areas for each in case_scores], 0, 1))


def absent_from(classes: Sequence[str], true: np.ndarray) -> list[str]:
    """The names of the `absent_classes`."""
    return [name for name in compress(classes, absent_classes(true)) if name != BACKGROUND]


def image_dice(catalog: Catalog, areas: Areas) -> np.ndarray:
    """The column `dice` of every table of images: each one's Dice, as the metric of that name would score it."""
    points = without_absent(DICE, points_of(DICE, areas), areas.true)
    return DICE.score(points * catalog.kind.scored_masks(catalog.classes, areas)[..., None])


def of_entries(metric: Metric, catalog: Catalog, areas: Areas, points: np.ndarray) -> np.ndarray:
    """The points of a catalog's entries that are scored together, (entries, classes, 2)."""
    return without_absent(metric, catalog.kind.pooled(metric, catalog, areas, points), areas.true)


def points_in(catalog: Catalog, case_scores: Sequence[CaseScore], metric: Metric) -> np.ndarray:
    """`points_of_all` for the entries of a catalog, which may be the blocks of scenes."""
    return of_entries(metric, catalog, areas_of_all(case_scores), points_of_all(case_scores))


def overall_score(
    case_scores: Sequence[CaseScore], metric: Metric, catalog: Catalog | None = None, as_kaggle: bool = False
) -> float:
    """The score of some cases, or of a catalog's entries. `as_kaggle`, a class earns points for being empty in all."""
    if catalog is not None:
        return score_of(metric, points_in(catalog, case_scores, metric))
    points = points_of_all(case_scores)
    return score_of(metric, points if as_kaggle else without_absent(metric, points, areas_of_all(case_scores).true))


def warn_of_no_confidences(metric: Metric, path: Path) -> None:
    if metric.ranks_at:
        warn(
            f"{metric.name} ranks objects by their confidence, and {path} has none, so they are taken in its order. "
            "`cloudseg predict --format coco` writes confidences."
        )
