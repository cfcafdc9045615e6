"""Scoring the blocks of scenes. A scene scores what it would as one image, since its blocks' counts are added first.

Those counts are *tallies*, (..., n + 2): what is matched at each of n thresholds, then what is predicted and true.
"""

from dataclasses import replace

import numpy as np

from cloudseg.scoring.caution import FEWEST, gains
from cloudseg.scoring.counts import ThresholdCounts
from cloudseg.scoring.families import RuleFamily
from cloudseg.scoring.metrics import Areas, Metric, points_of, totals_by
from cloudseg.scoring.rule import Rule


def tallies_of(metric: Metric, areas: Areas, points: np.ndarray) -> np.ndarray:
    """A block's `points` are its tallies already if the metric counts objects."""
    return points if metric.by_objects else np.stack(np.broadcast_arrays(*areas), axis=-1)


def shared_out(metric: Metric, tallies: np.ndarray, scenes: np.ndarray) -> np.ndarray:
    """Each block's part in its scene's points. `scenes` numbers the scene of each from 0.

    A block weighs as much as is predicted or true in it, and earns what it would alone, so resampling blocks shows the
    score's spread. Its earnings are then scaled, so that they add up to the scene's.
    """
    if metric.ranks_at:  # The objects of all blocks are ranked together, so these are points and add up.
        return tallies
    own, whole = _points(metric, tallies), _points(metric, totals_by(scenes, tallies))[scenes]

    def total(values: np.ndarray) -> np.ndarray:
        return totals_by(scenes, values)[scenes]

    def ratio(part: np.ndarray, all_of_it: np.ndarray, otherwise: np.ndarray | float = 0) -> np.ndarray:
        return np.where(all_of_it != 0, part / np.where(all_of_it != 0, all_of_it, 1), otherwise)

    if np.allclose(total(own), whole, rtol=1e-12, atol=0):  # The metric pools its counts.
        return own
    sizes = tallies[..., -2:].sum(axis=-1)
    possible = whole[..., 1] * ratio(sizes, total(sizes), 1 / total(np.ones_like(sizes)))
    earned = possible * ratio(own[..., 0], own[..., 1])
    lowered = earned * ratio(whole[..., 0], total(earned))
    raised = possible - (possible - earned) * ratio(whole[..., 1] - whole[..., 0], total(possible - earned))
    return np.stack([np.where(total(earned) >= whole[..., 0], lowered, raised.clip(0)), possible], axis=-1)


def _points(metric: Metric, tallies: np.ndarray) -> np.ndarray:
    counts = tallies if metric.by_objects else np.rint(tallies).astype(np.int64)
    return np.asarray(points_of(metric, Areas(counts[..., :-2], counts[..., -2:-1], counts[..., -1:])).mean(axis=-2))


def fit_on_blocks(counts: ThresholdCounts, metric: Metric, family: RuleFamily, caution: float) -> Rule:
    """The rule that scores best when all these blocks are taken as one image.

    It has no gate and no minimum area, since those would hang on a block's size.
    """
    labels = np.arange(counts.true.shape[1])
    choices = np.zeros(len(labels), int)
    if len(counts.rows) < (FEWEST if caution else 1):
        return Rule.plain(len(labels), family)
    areas = Areas(counts.overlaps, counts.predicted, counts.true[..., None])
    points = shared_out(
        metric, tallies_of(metric, areas, counts.object_points[:, :, :-1]), np.zeros(len(counts.rows), int)
    )
    totals = points.sum(axis=0)
    for taken in np.eye(len(labels), dtype=bool) if family.by_class else [labels >= 0]:
        tried = np.where(taken, np.arange(points.shape[2])[:, None], choices)
        best = tried[metric.score(totals[labels, tried]).round(12).argmax()]
        if not caution or gains(points[:, labels, best], points[:, labels, choices], metric, caution):
            choices = best
    return replace(Rule.plain(len(labels), family), choices=choices)
