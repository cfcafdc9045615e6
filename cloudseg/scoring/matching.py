"""Matching predicted objects to true ones, for the metrics that count objects."""

from typing import NamedTuple

import numpy as np

from cloudseg.geometry.objects import Objects
from cloudseg.scoring.metrics import IOU_THRESHOLDS, Areas, Metric, points_of, thresholds_passed


class Matches(NamedTuple):
    """The pairs of a predicted and a true object whose IoU is over 0.5, in one image and class."""

    areas: np.ndarray
    """The area of every predicted object, by its number. A number that is not used has 0."""
    true_count: int
    predicted: np.ndarray
    """For each pair, the predicted object's number."""
    passed: np.ndarray
    """For each pair, how many thresholds it passes."""

    @staticmethod
    def of(labels: np.ndarray, true: Objects) -> "Matches":
        """`labels` holds each pixel's predicted object, and 0 for none."""
        areas = np.bincount(labels.ravel())
        areas[0] = 0
        return Matches.under(labels.ravel()[true.pixels], areas, true)

    @staticmethod
    def under(numbers: np.ndarray, areas: np.ndarray, true: Objects) -> "Matches":
        """`numbers` holds the predicted object at each of the true objects' pixels."""
        pairs, overlaps = np.unique((true.owners * len(areas) + numbers)[numbers > 0], return_counts=True)
        owners, predicted = np.divmod(pairs, len(areas))
        passed = thresholds_passed(overlaps, true.areas[owners] + areas[predicted] - overlaps)
        # True objects may overlap, so that one prediction matches two. It counts once, for the better.
        best = np.zeros(len(areas), int)
        np.maximum.at(best, predicted, passed)
        return Matches(areas, len(true.areas), np.flatnonzero(best), best[best > 0])

    def points(self, metric: Metric, least_area: int = 0) -> np.ndarray:
        """The points earned and possible, if predicted objects of fewer pixels than `least_area` are dropped."""
        kept = self.areas >= max(least_area, 1)
        matched = (self.passed[kept[self.predicted], None] > np.arange(IOU_THRESHOLDS)).sum(axis=0)
        return np.asarray(points_of(metric, Areas(matched, kept.sum(), np.array(self.true_count))).mean(axis=0))


def points_for_nothing(metric: Metric, true: Objects) -> np.ndarray:
    return points_of(metric, Areas(np.array(0), np.array(0), np.array(len(true.areas))))
