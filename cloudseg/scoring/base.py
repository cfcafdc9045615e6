"""The base class of metrics, and the arithmetic that several share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cloudseg.scoring.matching import Matches

IOU_THRESHOLDS = 10


class Areas(NamedTuple):
    """Pixel counts of predicted and true masks, as arrays that broadcast together."""

    overlap: np.ndarray
    predicted: np.ndarray
    true: np.ndarray

    @staticmethod
    def of(predicted: np.ndarray, true: np.ndarray) -> "Areas":
        """The counts for each class of two (classes, H, W) stacks of 0/1 masks."""
        counts = [[np.count_nonzero(each) for each in (a & b, a, b)] for a, b in zip(predicted, true)]
        return Areas(*np.transpose(counts))


class Metric(ABC):
    """The base class of metrics. Higher scores are better.

    Each mask earns some points out of some that are possible. Both add up over images, so one class covers metrics
    that average over images (a mask's own score, out of 1) and metrics that pool them (say, overlap out of union).
    """

    name = "score"
    """What tables and charts call it."""
    by_objects = False
    """Whether `count` is given numbers of objects in place of pixels: the matched, the predicted and the true ones.

    It is then called for each IoU threshold from 0.5 to 0.95, and the points are averaged.
    """
    skips_background = False
    """Whether the class `background` of `task=multiclass` has no objects, and so no score."""
    ranks_at: Sequence[float] = ()
    """The IoU thresholds of a metric that ranks the objects of all images by confidence. Others have none."""
    most_ranked: int | None = None
    """How many objects of an image and class take part in that, if not all."""
    by_volume = False
    """Whether it is a `VolumeMetric`, which measures the masks of a volume and counts nothing."""
    perfect = 1.0
    """The score of the true masks."""
    lower_is_better = False
    """It is true only of a distance `as_published`, which is shown and never ranked."""

    @property
    def as_published(self) -> "Metric":
        """This metric for a score that is only reported. It differs for a distance, where lower is better."""
        return self

    @abstractmethod
    def count(self, overlap: np.ndarray, predicted: np.ndarray, true: np.ndarray) -> tuple[ArrayLike, ArrayLike]:
        """The points earned and the points possible, element by element.

        Args:
            overlap, predicted, true: pixel counts, as arrays of one shape with an element for each mask.
        """

    def matched_objects(self, matches: Matches) -> np.ndarray:
        """For a metric that counts objects, the values that `count` is given as `overlap`: one for each threshold."""
        pairs = matches.over_a_half
        passed = thresholds_passed(matches.shared[pairs], matches.unions[pairs])
        return np.asarray((passed[:, None] > np.arange(IOU_THRESHOLDS)).sum(axis=0))

    def score(self, totals: np.ndarray) -> np.ndarray:
        """The score for points that were summed over images, (..., classes, 2). The result has the shape (...).

        By default it is each class's share of its possible points, averaged over the classes. A class with no
        possible points is left out.

        Args:
            totals: the points earned and the points possible, along the last axis.
        """
        return mean_of_present(totals)


def share_of(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """`part / whole`, and 1 where there is nothing."""
    return np.divide(part, whole, out=np.ones(np.shape(whole)), where=whole != 0)


def thresholds_passed(overlap: np.ndarray, union: np.ndarray) -> np.ndarray:
    """How many of the IoU thresholds 0.5, 0.55, ..., 0.95 are exceeded. Whole numbers keep that exact."""
    return np.asarray(np.clip((20 * overlap - 1) // np.maximum(union, 1) - 9, 0, IOU_THRESHOLDS), int)


def mean_of_present(totals: np.ndarray) -> np.ndarray:
    """The mean share of points, over the classes in which any are possible."""
    earned, possible = np.moveaxis(totals, -1, 0)
    return share_of((share_of(earned, possible) * (possible > 0)).sum(axis=-1), (possible > 0).sum(axis=-1))
