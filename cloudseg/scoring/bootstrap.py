"""The 95% interval of a score, from resampled images."""

import numpy as np

from cloudseg.scoring.metrics import Metric

ALPHA = 0.05
_DRAWS_AT_ONCE = 50


def bootstrap(
    metric: Metric, arm: np.ndarray, baseline: np.ndarray | None = None, draws: int = 2000
) -> tuple[float, float]:
    """The interval of an arm's score minus any baseline's, over resampled images. It leaves out training noise.

    Both arrays hold points as (seeds, units, classes, 2), where a unit is an image or a group of them.
    """
    units = arm.shape[1]
    random = np.random.default_rng(0)
    differences = []
    for first in range(0, draws, _DRAWS_AT_ONCE):
        picks = (random.integers(units, size=units) for _ in range(min(_DRAWS_AT_ONCE, draws - first)))
        weights = np.array([np.bincount(pick, minlength=units) for pick in picks], float)
        ours, theirs = (
            0 if each is None else metric.score(np.tensordot(weights, each, (1, 1))).mean(axis=1)
            for each in (arm, baseline)
        )
        differences.append(np.subtract(ours, theirs))
    low, high = np.quantile(np.concatenate(differences), [ALPHA / 2, 1 - ALPHA / 2])
    return float(low), float(high)
