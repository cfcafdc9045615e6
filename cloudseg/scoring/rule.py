"""The decision rule, which turns probabilities into masks: for each class a threshold, a gate and a minimum area."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cloudseg.geometry.numbered import Numbered
from cloudseg.scoring.counts import ThresholdCounts
from cloudseg.scoring.evidence import Evidence
from cloudseg.scoring.families import RuleFamily
from cloudseg.scoring.family_choice import family_from
from cloudseg.scoring.metrics import Areas, Metric, Pooled, points_of, score_of
from cloudseg.scoring.ranking import Ranked

GATES = np.arange(0, 100, 2) / 100
AREAS = np.array([0, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1])

GATE_SMOOTHING = 2
"""A gate is judged with this many neighbours on each side, so that a lucky spike does not win."""


@dataclass(frozen=True)
class Rule:
    choices: np.ndarray
    """For each class, a position among the family's candidates."""
    gates: np.ndarray
    """For each class, the presence score below which its mask is dropped."""
    min_areas: np.ndarray
    """For each class, the share of the image below which its mask is dropped."""
    family: RuleFamily
    at_least_one: bool = False
    """Whether an image that would have no mask keeps the one that is nearest to its gate."""

    @staticmethod
    def plain(classes: int, family: RuleFamily) -> "Rule":
        """The family's first candidate, such as a threshold of 0.5, and nothing else."""
        return Rule(np.zeros(classes, int), np.zeros(classes), np.zeros(classes), family=family.without_rule)

    @staticmethod
    def mean_of(rules: list["Rule"]) -> "Rule":
        """The mean of those rules that are of the first one's kind. A relative threshold is no absolute one."""
        rules = [rule for rule in rules if rule.family.name == rules[0].family.name]
        candidates = np.array([list(each.values()) for each in rules[0].family.candidates])
        mean = np.mean([candidates[rule.choices] for rule in rules], axis=0)
        return replace(
            rules[0],
            choices=np.abs(candidates - mean[:, None]).sum(axis=2).round(6).argmin(axis=1),
            gates=np.mean([rule.gates for rule in rules], axis=0),
            min_areas=np.mean([rule.min_areas for rule in rules], axis=0),
        )

    @property
    def reads_presence(self) -> bool:
        return bool(self.gates.any() or self.at_least_one or any(step.reads_presence for step in self.family.steps))

    def masks(self, evidence: Evidence) -> np.ndarray:
        """One image's masks, as booleans (classes, H, W)."""
        masks = self.family.masks(evidence, self.choices.tolist())
        masks[~self._passes(masks, evidence)] = False
        return masks

    def objects(self, evidence: Evidence) -> list[Numbered]:
        """One image's objects, by class."""
        found = self.family.objects(evidence, self.choices.tolist())
        passes = self._passes([each.labels for each in found], evidence)
        return [each if is_kept else Numbered.none(each.labels.shape) for each, is_kept in zip(found, passes)]

    def _passes(self, planes: Iterable[np.ndarray], evidence: Evidence) -> np.ndarray:
        """For each class, whether it gets through its gate and its minimum area."""
        if evidence.in_bands:
            return np.ones(len(self.gates), bool)
        shares = np.array([np.count_nonzero(plane) / plane.size for plane in planes])
        return np.asarray(self._keeps(evidence.presence[None, : len(shares)], shares[None])[0])

    def areas(self, counts: ThresholdCounts) -> Areas:
        """The areas, (images, classes), of the masks that this rule gives."""
        chosen = (slice(None), np.arange(len(self.gates)), self.choices)
        keep = self._keeps(counts.presence, counts.shares[chosen])
        return Areas(counts.overlaps[chosen] * keep, counts.predicted[chosen] * keep, counts.true)

    def points(self, counts: ThresholdCounts, metric: Metric) -> np.ndarray:
        """The metric's points, (images, classes, 2), for those masks."""
        areas = self.areas(counts)
        if not (metric.by_objects or metric.by_volume):
            return points_of(metric, areas)
        kept = counts.points(metric)[:, np.arange(len(self.gates)), self.choices]
        if not (metric.by_volume or self.gates.any() or self.min_areas.any()):
            return np.asarray(kept)  # A block's objects may lie in its margin, where no pixel is counted.
        return np.where(areas.predicted[..., None] > 0, kept, counts.empty_points(metric))

    def ranked(self, counts: ThresholdCounts) -> list[list[Ranked]]:
        """The objects of those masks, by image and class, if the metric ranks them."""
        is_open = not (self.gates.any() or self.min_areas.any())
        return counts.ranked_under(self.choices, (self.areas(counts).predicted > 0) | is_open)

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
        rows = zip(classes, self.choices, self.gates.tolist(), self.min_areas.tolist())
        by_class = {
            name: self.family.candidates[at] | {"gate": gate, "min_area": area} for name, at, gate, area in rows
        }
        return {"at_least_one": self.at_least_one, "classes": by_class, **self.family.to_dict()}

    @staticmethod
    def from_dict(content: dict[str, Any]) -> "Rule":
        by_class = content["classes"].values()
        family = family_from(content)
        chosen = [{name: each[name] for name in family.candidates[0]} for each in by_class]
        return Rule(
            choices=np.array([family.candidates.index(each) for each in chosen]),
            gates=np.array([each["gate"] for each in by_class]),
            min_areas=np.array([each["min_area"] for each in by_class]),
            at_least_one=content["at_least_one"],
            family=family,
        )


@dataclass(frozen=True)
class Decision:
    """A rule, and the evidence for one image that it is applied to. It is a `Drawing`."""

    rule: Rule
    evidence: Evidence

    def masks(self) -> np.ndarray:
        return self._masks

    @cached_property
    def _masks(self) -> np.ndarray:
        return self.rule.masks(self.evidence)

    def objects(self) -> list[Numbered]:
        return self._objects

    @cached_property
    def _objects(self) -> list[Numbered]:
        return self.rule.objects(self.evidence)


def fit(counts: ThresholdCounts, metric: Metric, family: RuleFamily, at_least_one: bool = False) -> Rule:
    """The rule on the grid that scores best, class by class. With no images, it is the plain rule."""
    classes = counts.true.shape[1]
    points = counts.points(metric)
    if not family.by_class:
        best = int(metric.score(points.sum(axis=0).swapaxes(0, 1)).round(12).argmax())
        return replace(Rule.plain(classes, family), choices=np.full(classes, best))
    empty = counts.empty_points(metric)
    grids = [_grid_totals(counts, label, points[:, label], empty[:, label]) for label in range(classes)]
    places = [best_on_grid(metric.score(grid[..., None, :]) * len(points)) for grid in grids]
    if isinstance(metric, Pooled) and classes > 1:  # There a class's best depends on the others' points.
        for label, grid in [*enumerate(grids)] * 2:
            others = sum(grids[other][place] for other, place in enumerate(places) if other != label)
            places[label] = best_on_grid(metric.score((grid + others)[..., None, :]) * len(points))
    choices, gates, areas = np.array(places).T
    rule = Rule(choices, GATES[gates], AREAS[areas], family=family)
    if not (at_least_one and counts.true.any(axis=1).all()):
        return rule
    candidates = rule, replace(rule, at_least_one=True)
    return max(candidates, key=lambda each: score_of(metric, each.points(counts, metric)))


def _grid_totals(counts: ThresholdCounts, label: int, kept: np.ndarray, dropped: np.ndarray) -> np.ndarray:
    """One class's points under every rule, as (candidates, gates, areas, 2), from those of its masks and of none."""
    gate_bins = np.searchsorted(GATES, counts.presence[:, label, None], "right") - 1
    area_bins = np.searchsorted(AREAS, counts.predicted[:, label] / counts.pixels[:, None], "right") - 1
    # What keeping each mask gains, binned by the strictest gate and area that it passes...
    gains = np.zeros((kept.shape[1], len(GATES), len(AREAS), kept.shape[2]))
    np.add.at(gains, (np.arange(kept.shape[1]), gate_bins, area_bins), kept - dropped[:, None])
    # ...so that summing from the strict end gives every rule's total at once.
    return np.asarray(gains[:, ::-1, ::-1].cumsum(1).cumsum(2)[:, ::-1, ::-1] + dropped.sum(axis=0))


def best_on_grid(totals: np.ndarray) -> tuple[int, ...]:
    """The best position in a (candidates, gates, areas) table of scores."""
    padded = np.pad(totals, ((0, 0), (GATE_SMOOTHING, GATE_SMOOTHING), (0, 0)), mode="edge")
    smooth = np.lib.stride_tricks.sliding_window_view(padded, 2 * GATE_SMOOTHING + 1, axis=1).mean(axis=-1)
    first_best = np.argmax(smooth >= smooth.max() - 1e-9)
    return tuple(map(int, np.unravel_index(first_best, smooth.shape)))
