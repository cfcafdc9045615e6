"""Decoding by a threshold for each class, and then by any steps."""

import itertools
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from cloudseg.geometry.tiles import WHOLE
from cloudseg.scoring.base import Metric
from cloudseg.scoring.evidence import Evidence, Truth
from cloudseg.scoring.families import CandidateCounts, RuleFamily, histogram
from cloudseg.scoring.steps import Step, levels_under, threshold_name

# They lie in the order of preference among equal scores: nearest to 0.5 first.
THRESHOLDS: list[float] = sorted((np.arange(15, 81, 5) / 100).tolist(), key=lambda value: round(abs(value - 0.5), 2))


class Thresholds(RuleFamily):
    """Its candidates are each threshold with each choice of the steps' options."""

    def __init__(self, steps: Sequence[Step] = ()) -> None:
        self.steps = steps
        self.name = "+".join(step.name for step in steps) or "multilabel"
        self.editing = [step for step in steps if step.options != [{}]]
        self.only_thresholds = not self.editing
        self.thresholds = next((step.thresholds for step in steps if step.thresholds), THRESHOLDS)
        self.candidates = [{threshold_name(steps): threshold} for threshold in self.thresholds]
        for step in self.editing:
            self.candidates = [earlier | option for earlier in self.candidates for option in step.options]

    @property
    def without_rule(self) -> RuleFamily:
        return Thresholds([step for step in self.steps if not step.needs_fitting])

    def levels(self, evidence: Evidence) -> np.ndarray:
        levels = levels_under(self.steps, self.thresholds, evidence)
        return levels.repeat(len(self.candidates) // len(self.thresholds), axis=1)

    def masks(self, evidence: Evidence, choices: Sequence[int]) -> np.ndarray:
        levels = self.levels(evidence)[np.arange(len(choices)), list(choices)].astype(np.uint8)
        masks = np.asarray(evidence.allowed_maps > levels.reshape(-1, *[1] * (evidence.maps.ndim - 1)))
        for step, (label, choice) in itertools.product(self.editing, enumerate(choices)):
            masks[label] = step.edited(masks[label], self.candidates[choice], evidence.allowed)
        return masks

    def candidate_counts(self, evidence: Evidence, truth: Truth, metric: Metric, count: int) -> CandidateCounts:
        if truth.objects or count == 1 or truth.core != WHOLE or len(self.editing) > 1:
            return super().candidate_counts(evidence, truth, metric, count)
        maps, levels = evidence.allowed_maps, levels_under(self.steps, self.thresholds, evidence)
        if self.only_thresholds:  # Two histograms give every threshold's areas.
            overlaps = list(map(_areas_over, levels, maps, truth.masks))
            return CandidateCounts(np.array(overlaps), np.array(list(map(_areas_over, levels, maps))), [])
        (step,) = self.editing
        areas = [
            [pair for level in own for pair in step.areas(plane > level, evidence.allowed, true)]
            for plane, own, true in zip(maps, levels.tolist(), truth.masks)
        ]
        overlap, predicted = np.transpose(areas, (2, 0, 1))
        return CandidateCounts(overlap, predicted, [])

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() if self.steps else {}


def _areas_over(levels: np.ndarray, plane: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    # Many masks are empty and many maps are low throughout, and either is far quicker to see than to count.
    if (mask is not None and not cv2.hasNonZero(mask)) or plane.max() <= levels.min():
        return np.zeros(len(levels), np.int64)
    return histogram(plane, mask)[::-1].cumsum()[::-1][levels + 1]
