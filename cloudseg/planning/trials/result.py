"""What a trial scored, and what that says of a whole run."""

import math
from dataclasses import dataclass

import numpy as np

from cloudseg.scoring.metrics import Metric, score_of

_SOME_OVERLAP = 0.25


@dataclass(frozen=True)
class Result:
    """The score on the judges, which are the same images for every trial, with no fitted rule."""

    metric: Metric
    points: np.ndarray
    """(groups, classes, 2)"""
    empty: float
    """The score of predicting nothing."""
    dice: float
    """Of all the foreground's pixels together."""

    @property
    def score(self) -> float:
        return score_of(self.metric, self.points)

    @property
    def has_learned(self) -> bool:
        """Where masks are often empty, a model that finds them may still need a fitted gate to beat `empty`."""
        return self.score > self.empty or self.dice > _SOME_OVERLAP

    def after(self, gain: float) -> float:
        """The score once its skill has gained so many log-odds. Skill is 0 at `empty`, and 1 at a perfect score."""
        won, left = self.score - self.empty, self.metric.perfect - self.score
        if won <= 0 or left <= 0:
            return self.score
        return self.empty + (won + left) / (1 + left / won * math.exp(-gain))

    def error_against(self, other: "Result") -> float:
        """The standard error of the difference, by the jackknife: it is large if one group makes most of the score."""
        if (count := len(self.points)) < 2:
            return math.inf
        return float(np.std(self._without_each() - other._without_each()) * math.sqrt(count - 1))

    def _without_each(self) -> np.ndarray:
        return np.array([score_of(self.metric, np.delete(self.points, group, 0)) for group in range(len(self.points))])
