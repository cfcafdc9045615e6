"""The marks for masks that are already decided, where no rule is left to fit."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple, Protocol

import numpy as np

from cloudseg.config.mask_values import BACKGROUND
from cloudseg.data.cases.catalog import Catalog
from cloudseg.geometry.solids import Solid, shared
from cloudseg.scoring.blocks import of_entries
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
    without_absent,
)
from cloudseg.scoring.ranking import Ranked
from cloudseg.scoring.volume_metrics import VolumeMetric


class Drawing(Protocol):
    """What was predicted for one image: masks, or objects with their confidences."""

    def masks(self) -> np.ndarray:
        """(classes, H, W) booleans."""

    def objects(self) -> np.ndarray:
        """(classes, H, W) numbers of the objects, with 0 for the background."""

    def confidences(self, label: int, objects: np.ndarray) -> np.ndarray | None:
        """That of each of a class's objects, by its number. It is None if they have none."""


class Marks(NamedTuple):
    """How one image's masks compare with its truth."""

    areas: Areas
    points: np.ndarray
    """(classes, 2): the metric's points for this image alone. Use `points_of_all` for several."""
    ranked: Sequence[Ranked] = ()
    """Each class's objects, if the metric ranks them."""

    @staticmethod
    def of(drawing: Drawing, truth: Truth, metric: Metric) -> "Marks":
        """Ignored pixels are left out of the drawing."""
        planes = drawing.objects() if truth.objects else drawing.masks()
        planes = planes if truth.counted is None else planes * (truth.counted > 0)
        if truth.solids and isinstance(metric, VolumeMetric):
            solids = [Solid.of(plane, each.grid) for plane, each in zip(planes, truth.solids)]
            counts = [(shared(a.edges, b.edges), a.voxels, b.voxels) for a, b in zip(solids, truth.solids)]
            return Marks(Areas(*np.transpose(counts)), metric.points(solids, truth.solids))
        matches = [
            Matches.of(planes[label], objects, drawing.confidences(label, planes[label]) if metric.ranks_at else None)
            for label, objects in enumerate(truth.objects or ())
        ]
        return Marks.from_counts(truth.areas(planes > 0), matches, metric)

    @staticmethod
    def from_counts(areas: Areas, matches: Sequence[Matches], metric: Metric) -> "Marks":
        """`matches` has an item for each class if the metric counts objects, and else none."""
        if not matches:
            return Marks(areas, points_of(metric, areas))
        return Marks(
            areas, np.array([object_points(metric, each) for each in matches]), ranked_objects(metric, matches)
        )


def points_of_all(marks: Sequence[Marks]) -> np.ndarray:
    """(images, classes, 2): the points of some images that are scored together."""
    return ranked_together(np.array([each.points for each in marks]), [each.ranked for each in marks])


def areas_of_all(marks: Sequence[Marks]) -> Areas:
    return Areas(*np.swapaxes([each.areas for each in marks], 0, 1))


def absent_from(classes: Sequence[str], true: np.ndarray) -> list[str]:
    """The names of the `absent_classes`."""
    return [name for name in compress(classes, absent_classes(true)) if name != BACKGROUND]


def image_dice(catalog: Catalog, areas: Areas) -> np.ndarray:
    """The column `dice` of every table of images: each one's Dice, as the metric of that name would score it."""
    points = without_absent(DICE, points_of(DICE, areas), areas.true)
    if catalog.has_volumes:  # There the background is never scored, nor is a class that is empty on both sides.
        is_scored = (areas.predicted + areas.true > 0) & np.not_equal(catalog.classes, BACKGROUND)
        points = points * is_scored[..., None]
    return DICE.score(points)


def points_in(catalog: Catalog, marks: Sequence[Marks], metric: Metric) -> np.ndarray:
    """`points_of_all` for the entries of a catalog, which may be the blocks of scenes."""
    return of_entries(metric, catalog, areas_of_all(marks), points_of_all(marks))
