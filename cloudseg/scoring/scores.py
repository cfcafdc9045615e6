"""Cross-fitted scores: no image is scored by a rule that was fitted on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from cloudseg.config.mask_values import BACKGROUND
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.groups.folds import make_folds
from cloudseg.data.groups.sets import Sets
from cloudseg.scoring.counts import ThresholdCounts, dice_points
from cloudseg.scoring.families import RuleFamily
from cloudseg.scoring.metrics import (
    DICE,
    Areas,
    Metric,
    absent_classes,
    influences,
    points_of,
    ranked_together,
    score_of,
    totals_by,
    without_absent,
)
from cloudseg.scoring.ranking import Ranked
from cloudseg.scoring.rule import Rule
from cloudseg.scoring.scorer import absent_from, of_entries

_PARTS = 5
"""A single fold is split into this many parts for cross-fitting."""


def cross_fitting_parts(catalog: Catalog, folds: np.ndarray) -> np.ndarray:
    """The part that each held-out image is scored in: its fold, or else a split of the one fold that was trained."""
    return folds if len(set(folds)) > 1 else make_folds(catalog, min(_PARTS, len(catalog.members)))


@dataclass(frozen=True)
class Scores:
    """The scores of some held-out images. Every array has a row for each of them."""

    counts: ThresholdCounts
    catalog: Catalog
    folds: np.ndarray
    metric: Metric
    at_least_one: bool
    """Whether a rule may give every image a class."""
    family: RuleFamily
    caution: float = 0
    leaked: np.ndarray | None = None
    """For each image, whether a relative of it was trained on."""

    @cached_property
    def parts(self) -> np.ndarray:
        return cross_fitting_parts(self.catalog, self.folds)

    @cached_property
    def part_rules(self) -> dict[int, Rule]:
        """For each part, the rule that was fitted on the other parts."""
        return {int(part): self._fit(self.counts[self.parts != part]) for part in np.unique(self.parts)}

    @cached_property
    def final_rule(self) -> Rule:
        """The rule that was fitted on all the images. It is for test images only."""
        return self._fit(self.counts)

    def _fit(self, counts: ThresholdCounts) -> Rule:
        rule = self.catalog.kind.fit_rule(counts, self.metric, self.family, self.caution, self.at_least_one)
        if not self.family.by_class:
            return rule
        is_known = ~absent_classes(self.counts.true)  # The best rule for the others would be never to predict them.
        return replace(
            rule, choices=rule.choices * is_known, gates=rule.gates * is_known, min_areas=rule.min_areas * is_known
        )

    @property
    def absent(self) -> list[str]:
        """The classes that none of these images has. They earn nothing."""
        return absent_from(self.catalog.classes, self.counts.true)

    @property
    def never_predicted(self) -> np.ndarray:
        """For each class, whether some of these images have it and none is given it."""
        found = (self.areas.true.sum(axis=0) > 0) & (self.areas.predicted.sum(axis=0) == 0)
        return np.asarray(found & (np.array(self.catalog.classes) != BACKGROUND))

    @property
    def unrelated(self) -> dict[str, Any] | None:
        """The count and the score of the images that have no relative in training, unless that is all of them."""
        if self.leaked is None or not self.leaked.any():
            return None
        rest = ~self.leaked
        points = without_absent(self.metric, self.points[rest], self.counts.true[rest])
        return {"images": int(rest.sum()), "score": score_of(self.metric, points) if rest.any() else None}

    @cached_property
    def areas(self) -> Areas:
        """The areas of each image's masks under its part's rule."""
        areas = np.zeros((3, *self.counts.true.shape), np.int64)
        for part, rule in self.part_rules.items():
            areas[:, self.parts == part] = rule.areas(self.counts[self.parts == part])
        return Areas(*areas)

    @cached_property
    def points(self) -> np.ndarray:
        """(images, classes, 2): the metric's points for those masks."""
        points = np.zeros(self.counts.plain_points.shape)
        ranked = dict[int, list[Ranked]]()
        for part, rule in self.part_rules.items():
            rows = np.flatnonzero(self.parts == part)
            points[rows] = rule.points(self.counts[rows], self.metric)
            ranked.update(zip(rows, rule.ranked(self.counts[rows])))
        points = ranked_together(points, [ranked[row] for row in sorted(ranked)])
        return of_entries(self.metric, self.catalog, self.areas, points)

    @property
    def plain_points(self) -> np.ndarray:
        """The same with no rule."""
        return of_entries(self.metric, self.catalog, self._plain_block_areas, self.counts.points_without_rule)

    @property
    def empty_points(self) -> np.ndarray:
        """The same for predicting nothing."""
        return of_entries(self.metric, self.catalog, self.counts.nothing, self.counts.empty_points(self.metric))

    @property
    def _plain_block_areas(self) -> Areas:
        """A block's first candidate is the plain one."""
        return Areas(self.counts.overlaps[..., 0], self.counts.predicted[..., 0], self.counts.true)

    @property
    def dice(self) -> list[np.ndarray]:
        """The points of Dice: under the rule, with no rule, and for predicting nothing."""
        fitted, nothing = self.areas, self.counts.nothing
        kinds = (
            (fitted, points_of(DICE, fitted)),
            (self._plain_block_areas, dice_points(self.counts.plain_dice)),
            (nothing, points_of(DICE, nothing)),
        )
        return [of_entries(DICE, self.catalog, *kind) for kind in kinds]

    @property
    def score(self) -> float:
        return score_of(self.metric, self.points)

    @property
    def empty_score(self) -> float:
        """The score for predicting nothing."""
        return score_of(self.metric, self.empty_points)

    @property
    def by_fold(self) -> np.ndarray:
        return self.metric.score(totals_by(self.folds, self.points))

    @cached_property
    def unit_totals(self) -> np.ndarray:
        """The points of each independent unit: an image, or a group of them."""
        return totals_by(self.catalog.units, self.points)

    @property
    def standard_error(self) -> float:
        """The score's standard error over units, by the delta method. For a mean, that is the usual formula."""
        units = self.unit_totals
        influence = influences(self.metric, units)
        return float(np.sqrt(influence.var() * len(units) ** 2 / max(len(units) - 1, 1)))


def paired_totals(*arms: Sequence[Scores]) -> list[np.ndarray]:
    """For each arm, its seeds' points in units that all share: images are joined if any of the runs groups them."""
    joined = Sets(len(arms[0][0].catalog))
    for scores in chain(*arms):
        for rows in scores.catalog.members.values():
            joined.join(rows)
    return [np.stack([totals_by(joined.labels, scores.points) for scores in arm]) for arm in arms]
