"""`rule.caution`: drop each part of a fitted rule whose gain is under a number of standard errors.

The best of thousands of rules gains on any few images, by chance. So each part of it has to gain by some standard
errors, or it gives way to the plain rule: a threshold of 0.5, and no gate.
"""

from dataclasses import replace

import numpy as np

from cloudseg.scoring.counts import ThresholdCounts
from cloudseg.scoring.metrics import Metric, influences
from cloudseg.scoring.rule import Rule

FEWEST = 3


def with_clear_gains(fitted: Rule, counts: ThresholdCounts, metric: Metric, caution: float) -> Rule:
    """From the plain rule, each class takes the best threshold if that gains, and then all of `fitted` if that does."""
    classes = np.arange(len(fitted.gates))
    rule = replace(Rule.plain(len(classes), fitted.family), family=fitted.family)
    if len(counts.rows) < FEWEST:
        return rule
    by_threshold = metric.score(counts.points(metric).sum(axis=0)[:, :, None]).round(12).argmax(axis=1)
    steps = [replace(rule, choices=by_threshold), fitted] if fitted.family.by_class else [fitted]
    for step in steps:
        for taken in np.eye(len(classes), dtype=bool) if fitted.family.by_class else [classes >= 0]:
            parts = {
                name: np.where(taken, getattr(step, name), getattr(rule, name))
                for name in ("choices", "gates", "min_areas")
            }
            tried = Rule(**parts, family=fitted.family)
            rule = tried if _gains(tried, rule, counts, metric, caution) else rule
    tried = replace(rule, at_least_one=fitted.at_least_one)
    return tried if _gains(tried, rule, counts, metric, 0) else rule


def _gains(tried: Rule, kept: Rule, counts: ThresholdCounts, metric: Metric, caution: float) -> bool:
    return gains(tried.points(counts, metric), kept.points(counts, metric), metric, caution)


def gains(ours: np.ndarray, theirs: np.ndarray, metric: Metric, caution: float) -> bool:
    """Whether some images' points beat their others by `caution` standard errors."""
    gain = metric.score(ours.sum(axis=0)) - metric.score(theirs.sum(axis=0))
    error = np.std(influences(metric, ours) - influences(metric, theirs), ddof=1) * np.sqrt(len(ours))
    return bool(gain > caution * error + 1e-12)
