"""Tests of whether a difference between two arms is real. docs/comparing-and-tuning.md gives the reasoning."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import nctdtrinc, stdtr, stdtrit  # Student's t. scipy.stats takes a second to import.

from cloudseg.scoring.bootstrap import ALPHA

POWER = 0.8
MOST_SEEDS = 50
DROP_LEVEL = 0.02


@dataclass(frozen=True)
class Difference:
    """An arm minus the baseline. With one fold, only `mean` and `verdict` are known."""

    mean: float
    verdict: str = "cannot tell"
    low: float | None = None
    high: float | None = None
    p: float | None = None
    detectable: float | None = None


def holm(p_values: np.ndarray, untested: int = 0) -> np.ndarray:
    """The p-values after Holm's adjustment for testing several arms. `untested` more were tried, and dropped."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * (np.arange(len(order), 0, -1) + untested))
    return np.minimum(adjusted, 1)


def _correction(folds: int, fold_count: int) -> float:
    """The variance of a mean over folds, as a multiple of the variance between them.

    Folds share most of their training images, so their scores vary less than independent ones would. Nadeau and
    Bengio add the ratio of held-out to training images.
    """
    return 1 / folds + 1 / (fold_count - 1)


def _errors_needed(freedom: int, level: float) -> float:
    """The true difference, in standard errors, that a one-sided test at `level` finds with the wanted power.

    With a true difference, the statistic follows the noncentral t distribution, and not a shifted central one.
    """
    return float(nctdtrinc(freedom, 1 - POWER, stdtrit(freedom, 1 - level)))


def judge(differences: np.ndarray, fold_count: int, margin: float, dropped: int = 0) -> list[Difference]:
    """Nadeau and Bengio's corrected t-test with Holm's adjustment, on (arms, folds) paired differences."""
    arms, folds = differences.shape
    means = differences.mean(axis=1)
    if folds < 2 or not arms:
        return [Difference(float(mean)) for mean in means]
    variance = differences.var(axis=1, ddof=1) * _correction(folds, fold_count)
    errors = np.maximum(np.sqrt(variance), 1e-12)
    freedom = folds - 1
    p_different = holm(2 * stdtr(freedom, -np.abs(means) / errors), dropped)
    p_equivalent = holm(stdtr(freedom, (np.abs(means) - margin) / errors), dropped)  # Two one-sided tests.
    reach = stdtrit(freedom, 1 - ALPHA / 2) * errors
    detectable = _errors_needed(freedom, ALPHA / 2 / (arms + dropped)) * errors
    signs = np.where(means > 0, "better", "worse")
    verdicts = np.select([p_different < ALPHA, p_equivalent < ALPHA], [signs, "equivalent"], "cannot tell")
    columns = means, verdicts, means - reach, means + reach, p_different, detectable
    return [Difference(*row) for row in zip(*(column.tolist() for column in columns))]


def hopeless(scores: np.ndarray) -> np.ndarray:
    """Which arms can no longer be expected to win, from their (arms, folds so far) scores.

    The noise of one score is estimated from all the arms together, once each arm's and fold's own level is taken out.
    An arm is hopeless if a one-sided t-test puts it below the leader. Two folds are the least that can show noise.
    """
    arms, folds = scores.shape
    freedom = (arms - 1) * (folds - 1)
    if not freedom:
        return np.zeros(arms, bool)
    means = scores.mean(axis=1)
    noise = np.square(scores - means[:, None] - scores.mean(axis=0) + means.mean()).sum() / freedom
    return np.asarray(means.max() - means > stdtrit(freedom, 1 - DROP_LEVEL / (arms - 1)) * np.sqrt(2 * noise / folds))


def seeds_to_settle(differences: np.ndarray, fold_count: int, margin: float, arms: int) -> int | None:
    """How many seeds in all would give an arm a verdict four times in five, if its true difference is the one seen.

    `differences` is (seeds, folds). Seeds average away the part of its variance that comes from training, but not the
    part that comes from each fold's images. One seed cannot tell them apart, so all of it then counts as training's.
    The answer is None if `MOST_SEEDS` would not do.
    """
    seeds, folds = differences.shape
    between_folds = differences.mean(axis=0).var(ddof=1)
    from_training = differences.var(axis=0, ddof=1).mean() if seeds > 1 else between_folds
    from_images = max(between_folds - from_training / seeds, 0)
    size = abs(differences.mean())
    to_differ = size / _errors_needed(folds - 1, ALPHA / 2 / arms)
    to_be_equivalent = (margin - size) / _errors_needed(folds - 1, ALPHA / arms)
    totals = np.arange(seeds + 1, MOST_SEEDS + 1)
    errors = np.sqrt((from_images + from_training / totals) * _correction(folds, fold_count))
    return next(iter(totals[errors <= max(to_differ, to_be_equivalent)].tolist()), None)


def seed_noise(scores: Sequence[Sequence[float]]) -> float | None:
    """The pooled standard deviation of a run's score from seed to seed, given each arm's scores."""
    freedom = sum(len(arm) - 1 for arm in scores)
    return float(np.sqrt(sum(np.var(arm) * len(arm) for arm in scores) / freedom)) if freedom else None
