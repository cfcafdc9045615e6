"""Counting one prediction in a single pass, where thresholds decide the masks and the metric counts pixels.

A histogram of each map, split by the truth and by where a mask may be, holds all that is kept of a held-out image.
`ThresholdCounts.of` gives the same counts for any rule and metric, in about ten passes.
"""

from typing import NamedTuple

import cv2
import numpy as np

from cloudseg.geometry.tiles import WHOLE
from cloudseg.scoring.counts import ThresholdCounts
from cloudseg.scoring.evidence import Evidence, Truth
from cloudseg.scoring.families import RuleFamily
from cloudseg.scoring.metrics import DICE, Areas, Metric, points_of
from cloudseg.scoring.predictions import HALF, Prediction
from cloudseg.scoring.scorer import CaseScore

_MOST_PIXELS = 2**24  # calcHist counts in float32.
_SQUARED_ERRORS = np.stack([np.arange(256), np.arange(256) - 255]) ** 2
"""For each level, where the truth is 0 and where it is 1."""


class LevelCounts(NamedTuple):
    pixels: np.ndarray
    """(classes, ignored, black, true, 256): how many pixels have each level. The middle three axes are no and yes."""

    @staticmethod
    def can_count(family: RuleFamily, truth: Truth) -> bool:
        is_plain = not truth.objects and truth.core == WHOLE
        return family.only_thresholds and is_plain and truth.masks[0].size <= _MOST_PIXELS

    @staticmethod
    def of(prediction: Prediction, truth: Truth) -> "LevelCounts":
        """The prediction is at the scoring size."""
        kinds = cv2.threshold(prediction.black, HALF, 2, cv2.THRESH_BINARY)[1]
        if truth.counted is not None:
            kinds |= ~truth.counted & 4
        found = [
            cv2.calcHist([kind, plane], [0, 1], None, [8, 256], [0, 8, 0, 256])
            for kind, plane in zip(truth.masks | kinds, prediction.maps)
        ]
        return LevelCounts(np.array(found, np.int64).reshape(-1, 2, 2, 2, 256))

    @property
    def histograms(self) -> np.ndarray:
        """(classes, 256), over all the pixels."""
        return np.asarray(self.pixels.sum((1, 2, 3)))

    def plain(self, metric: Metric) -> CaseScore:
        """The score at a threshold of 0.5, with no rule."""
        over = self.pixels[:, 0, :, :, HALF + 1 :].sum((1, 3))
        areas = Areas(over[:, 1], over.sum(1), self.pixels[:, :, :, 1].sum((1, 2, 3)))
        return CaseScore(areas, points_of(metric, areas))

    def counts(self, row: int, evidence: Evidence, family: RuleFamily, plain: CaseScore) -> ThresholdCounts:
        counted = self.pixels[:, 0].sum(1)
        allowed = counted if evidence.allowed is None else self.pixels[:, 0, 0]
        at_least = allowed[..., ::-1].cumsum(2)[..., ::-1]
        over = np.take_along_axis(at_least, family.levels(evidence)[:, None] + 1, axis=2)
        errors = (counted * _SQUARED_ERRORS).sum((1, 2))
        return ThresholdCounts.of_one(
            rows=row,
            pixels=evidence.maps[0].size,
            true=plain.areas.true,
            predicted=over.sum(1),
            overlaps=over[:, 1],
            presence=evidence.presence,
            plain_dice=points_of(DICE, plain.areas)[:, 0],
            plain_points=plain.points,
            object_points=np.zeros((len(over), 0, 2)),
            ranked=b"",
            brier=errors.mean() / 255**2 / max(counted[0].sum(), 1),
        )
