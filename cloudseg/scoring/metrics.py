"""Metrics: what is counted for each mask, and how those counts become a score."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cloudseg.system.errors import CloudsegError, unknown
from cloudseg.system.plugins import call, is_import_path, subclass_of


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

    @abstractmethod
    def count(self, overlap: np.ndarray, predicted: np.ndarray, true: np.ndarray) -> tuple[ArrayLike, ArrayLike]:
        """The points earned and the points possible, element by element, from arrays of pixel counts."""

    def score(self, totals: np.ndarray) -> np.ndarray:
        """The score for points that were summed over images, (..., classes, 2). The result has the shape (...).

        By default it is each class's share of its possible points, averaged over the classes. A class with no
        possible points scores 1.
        """
        earned, possible = np.moveaxis(totals, -1, 0)
        return np.divide(earned, possible, out=np.ones(earned.shape), where=possible != 0).mean(axis=-1)


class Dice(Metric):
    """The mean Dice of every (image, class) pair. A pair that is empty on both sides scores 1."""

    name = "Dice"

    def count(self, overlap: np.ndarray, predicted: np.ndarray, true: np.ndarray) -> tuple[ArrayLike, ArrayLike]:
        total = predicted + true
        return np.where(total == 0, 1.0, 2.0 * overlap / np.maximum(total, 1)), 1


DICE = Dice()
METRICS: dict[str, Metric] = {"dice": DICE}
_TRIAL = Areas(overlap=np.array([0, 0, 0, 1]), predicted=np.array([0, 2, 0, 2]), true=np.array([0, 0, 2, 2]))


def metric_named(name: str) -> Metric:
    """One of `METRICS`, or a user's own by its import path."""
    if is_import_path(name):
        metric = call(subclass_of(Metric, name, "metric"), name)
        points_of(metric, _TRIAL)  # A fault in it shows now, and not after an epoch.
        return metric
    if name not in METRICS:
        raise unknown("metric", name, [*METRICS, "or your own as module.Class"])
    return METRICS[name]


def points_of(metric: Metric, areas: Areas) -> np.ndarray:
    """`metric.count` as one array, whose last axis holds the points earned and the points possible."""
    overlap, predicted, true = np.broadcast_arrays(*areas)
    counted = metric.count(overlap, predicted, true)
    name = type(metric).__name__
    if not isinstance(counted, tuple) or len(counted) != 2:
        raise CloudsegError(f"{name}.count must return two values: the points earned, and the points possible.")
    points = np.stack([np.broadcast_to(np.asarray(each, float), overlap.shape) for each in counted], axis=-1)
    if not np.isfinite(points).all():
        raise CloudsegError(f"{name}.count gave NaN or infinity. It must handle empty masks, whose areas are 0.")
    return points


def score_of(metric: Metric, points: np.ndarray) -> float:
    """The score of some images, from their points: (images, classes, 2)."""
    return float(metric.score(points.sum(axis=0)))


def class_scores(metric: Metric, points: np.ndarray) -> list[float]:
    """The score of each class by itself."""
    return metric.score(points.sum(axis=0)[:, None]).tolist()


def totals_by(groups: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The points of each group of images, (groups, classes, 2), in the order of the groups' numbers."""
    names, members = np.unique(groups, return_inverse=True)
    totals = np.zeros((len(names), *points.shape[1:]))
    np.add.at(totals, members, points)
    return totals
