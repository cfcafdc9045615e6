"""The decision rule for scenes: a threshold for each class. A gate or a minimum area would hang on a block's size."""

from dataclasses import replace

import numpy as np

from cloudseg.scoring.blocks import shared_out, tallies_of
from cloudseg.scoring.caution import FEWEST, gains
from cloudseg.scoring.counts import ThresholdCounts
from cloudseg.scoring.families import RuleFamily
from cloudseg.scoring.metrics import Areas, Metric
from cloudseg.scoring.rule import Rule


def fit_on_blocks(counts: ThresholdCounts, metric: Metric, family: RuleFamily, caution: float) -> Rule:
    """The rule that scores best when all these blocks are taken as one image."""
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
