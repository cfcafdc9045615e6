"""The decision rule, which turns probabilities into masks: for each class a threshold, a gate and a minimum area."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cloudseg.scoring.counts import LEVELS, THRESHOLDS, Evidence, ThresholdCounts
from cloudseg.scoring.metrics import Areas, Metric, points_of, score_of

GATES = np.arange(0, 100, 2) / 100
AREAS = np.array([0, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1])

GATE_SMOOTHING = 2
"""A gate is judged with this many neighbours on each side, so that a lucky spike does not win."""


@dataclass(frozen=True)
class Rule:
    thresholds: np.ndarray
    """For each class, an index into THRESHOLDS."""
    gates: np.ndarray
    """For each class, the presence score below which its mask is dropped."""
    min_areas: np.ndarray
    """For each class, the share of the image below which its mask is dropped."""
    at_least_one: bool = False
    """Whether an image that would have no mask keeps the one that is nearest to its gate."""

    @staticmethod
    def plain(classes: int) -> "Rule":
        """A threshold of 0.5, and nothing else."""
        return Rule(np.zeros(classes, int), np.zeros(classes), np.zeros(classes))

    @staticmethod
    def mean_of(rules: list["Rule"]) -> "Rule":
        level = np.mean([THRESHOLDS[rule.thresholds] for rule in rules], axis=0)
        return replace(
            rules[0],
            thresholds=np.abs(THRESHOLDS - level[:, None]).round(6).argmin(axis=1),
            gates=np.mean([rule.gates for rule in rules], axis=0),
            min_areas=np.mean([rule.min_areas for rule in rules], axis=0),
        )

    def masks(self, evidence: Evidence) -> np.ndarray:
        """One image's masks, as booleans (classes, H, W)."""
        masks = evidence.allowed_maps > LEVELS[self.thresholds].astype(np.uint8)[:, None, None]
        shares = np.array([np.count_nonzero(mask) / mask.size for mask in masks])
        masks[~self._keeps(evidence.presence[None], shares[None])[0]] = False
        return masks

    def areas(self, counts: ThresholdCounts) -> Areas:
        """The areas, (images, classes), of the masks that this rule gives."""
        chosen = (slice(None), np.arange(len(self.gates)), self.thresholds)
        keep = self._keeps(counts.presence, counts.shares[chosen])
        return Areas(counts.overlaps[chosen] * keep, counts.predicted[chosen] * keep, counts.true)

    def _keeps(self, presence: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """(images, classes) booleans: whether each mask is kept."""
        keep = (presence >= self.gates) & (shares >= self.min_areas) & (shares > 0)
        if self.at_least_one:
            nearest = np.where(shares > 0, presence - self.gates, -np.inf).argmax(axis=1)
            bare = np.flatnonzero(~keep.any(axis=1))
            keep[bare, nearest[bare]] = True
        return keep

    def to_dict(self, classes: list[str]) -> dict[str, Any]:
        """The form that `summary.json` holds."""
        rows = zip(classes, THRESHOLDS[self.thresholds].tolist(), self.gates.tolist(), self.min_areas.tolist())
        by_class = {name: {"threshold": level, "gate": gate, "min_area": area} for name, level, gate, area in rows}
        return {"at_least_one": self.at_least_one, "classes": by_class}

    @staticmethod
    def from_dict(content: dict[str, Any]) -> "Rule":
        by_class = content["classes"].values()
        return Rule(
            thresholds=np.array([THRESHOLDS.tolist().index(each["threshold"]) for each in by_class]),
            gates=np.array([each["gate"] for each in by_class]),
            min_areas=np.array([each["min_area"] for each in by_class]),
            at_least_one=content["at_least_one"],
        )


def fit(counts: ThresholdCounts, metric: Metric, at_least_one: bool = False) -> Rule:
    """The rule on the grid that scores best, class by class. With no images, it is the plain rule."""
    best = [best_on_grid(_grid_scores(counts, metric, label)) for label in range(counts.true.shape[1])]
    thresholds, gates, areas = np.array(best).T
    rule = Rule(thresholds, GATES[gates], AREAS[areas])
    if not (at_least_one and counts.true.any(axis=1).all()):
        return rule
    candidates = rule, replace(rule, at_least_one=True)
    return max(candidates, key=lambda each: score_of(metric, points_of(metric, each.areas(counts))))


def _grid_scores(counts: ThresholdCounts, metric: Metric, label: int) -> np.ndarray:
    """One class's score under every rule, as (thresholds, gates, areas), times the number of images."""
    true = counts.true[:, label, None]
    kept = points_of(metric, Areas(counts.overlaps[:, label], counts.predicted[:, label], true))
    dropped = points_of(metric, Areas(0 * true, 0 * true, true))
    gate_bins = np.searchsorted(GATES, counts.presence[:, label, None], "right") - 1
    area_bins = np.searchsorted(AREAS, counts.shares[:, label], "right") - 1
    # What keeping each mask gains, binned by the strictest gate and area that it passes...
    gains = np.zeros((len(THRESHOLDS), len(GATES), len(AREAS), 2))
    np.add.at(gains, (np.arange(len(THRESHOLDS)), gate_bins, area_bins), kept - dropped)
    # ...so that summing from the strict end gives every rule's total at once.
    totals = gains[:, ::-1, ::-1].cumsum(1).cumsum(2)[:, ::-1, ::-1] + dropped.sum(axis=(0, 1))
    return metric.score(totals[..., None, :]) * len(true)


def best_on_grid(totals: np.ndarray) -> tuple[int, ...]:
    """The best position in a (thresholds, gates, areas) table of scores."""
    padded = np.pad(totals, ((0, 0), (GATE_SMOOTHING, GATE_SMOOTHING), (0, 0)), mode="edge")
    smooth = np.lib.stride_tricks.sliding_window_view(padded, 2 * GATE_SMOOTHING + 1, axis=1).mean(axis=-1)
    first_best = np.argmax(smooth >= smooth.max() - 1e-9)
    return tuple(map(int, np.unravel_index(first_best, smooth.shape)))
