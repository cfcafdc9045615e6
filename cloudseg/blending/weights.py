"""Fitting a blend's weights, and the scores of a blend whose weights were cross-fitted.

Weights are chosen so that the blended probabilities correlate best with the true masks. A correlation ignores their
scale, which the decision rule sets afterwards. It is also far less noisy than a score that hangs on thresholds, and
one pass over the pixels gives it for any weights.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cloudseg.scoring.counts import ThresholdCounts
from cloudseg.scoring.evidence import Truth
from cloudseg.scoring.rule import Rule
from cloudseg.scoring.scores import Scores

Weights = tuple[int, ...]
"""A whole number for each member."""

_ROUNDS = 24
_WORTH_IT = 1e-4
"""What more rounds must add to the squared correlation. Every member costs time in prediction."""


def products(maps: np.ndarray, truth: Truth) -> np.ndarray:
    """One image's sums over pixels of each pair of: the members' maps, the truth, and 1. Those of images add up.

    `maps` is uint8 (members, classes, H, W), and the result is (classes, members + 2, members + 2).
    """
    values = np.concatenate([maps / 255, truth.masks[None], np.ones_like(truth.masks)[None]])
    values = values.reshape(*values.shape[:2], -1) if truth.counted is None else values[..., truth.counted > 0]
    by_class = values.swapaxes(0, 1)
    return np.asarray(by_class @ by_class.swapaxes(1, 2))


def fit_weights(sums: np.ndarray) -> Weights:
    """Greedy selection with replacement (Caruana et al., 2004): each round adds 1 to the weight that helps most."""
    pixels = np.maximum(sums[:, -1:, -1:], 1)
    means = sums[:, :-1, -1:] / pixels
    covariance = sums[:, :-1, :-1] / pixels - means * means.swapaxes(1, 2)

    def explained(weights: np.ndarray) -> np.ndarray:
        """For each row of weights, the share of the truth's variance that the blend explains, averaged over classes."""
        with_truth = np.maximum(covariance[:, -1, :-1] @ weights.T, 0)
        variance = ((weights @ covariance[:, :-1, :-1]) * weights).sum(axis=2)
        return np.asarray((with_truth**2 / (variance * covariance[:, -1, -1:] + 1e-12)).mean(axis=0))

    members = sums.shape[1] - 2
    weights = best = np.zeros(members, int)
    best_share = -np.inf
    for _ in range(_ROUNDS):
        candidates = weights + np.eye(members, dtype=int)
        shares = explained(candidates)
        weights = candidates[shares.round(9).argmax()]
        if shares.max() > best_share + _WORTH_IT:
            best, best_share = weights, shares.max()
    return tuple((best // np.gcd.reduce(best)).tolist())


@dataclass(frozen=True, kw_only=True)
class WeightedScores(Scores):
    """Each part is scored under weights, and a rule, that were both fitted on the other parts."""

    under_part_weights: dict[int, ThresholdCounts]
    """For each part, the counts of all the images under the weights that were fitted without it."""
    under_final_weights: ThresholdCounts

    @cached_property
    def part_rules(self) -> dict[int, Rule]:
        return {part: self._fit(counts[self.parts != part]) for part, counts in self.under_part_weights.items()}

    @cached_property
    def final_rule(self) -> Rule:
        return self._fit(self.under_final_weights)
