"""The Summary of a run's or a blend's scores, which `summary.json` holds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cloudseg.geometry.resize import Size, show_size
from cloudseg.scoring.metrics import DICE, Metric, class_scores, score_of
from cloudseg.scoring.rule import Rule
from cloudseg.scoring.scores import Scores

_AS_THEY_ARE = ("standard_error", "images", "folds", "scoring_size", "by_fold", "absent", "unrelated")
"""The fields of a Summary that are written to the file unchanged."""


class ScoreSet(NamedTuple):
    """Dice and the run's metric, each under the fitted rule, with no rule, and for predicting nothing."""

    dice: float
    dice_plain: float
    dice_empty: float
    score: float
    score_plain: float
    score_empty: float

    @staticmethod
    def from_dict(values: Mapping[str, Any]) -> "ScoreSet":
        return ScoreSet(*(math.nan if values[name] is None else values[name] for name in ScoreSet._fields))

    def to_dict(self) -> dict[str, float | None]:
        """JSON has no NaN, so a score that does not exist is None."""
        return {name: None if math.isnan(score) else score for name, score in self._asdict().items()}


@dataclass(frozen=True)
class Summary:
    """Out-of-fold scores, and the rule for new images. The fields' names are also those in the file."""

    metric: str
    overall: ScoreSet
    standard_error: float
    images: int
    folds: list[int]
    scoring_size: str
    by_fold: dict[str, float]
    by_class: dict[str, ScoreSet]
    rule: Rule
    skipped: list[str] = field(default_factory=list)
    """The problems that `data.skip_bad` passed over."""
    absent: list[str] = field(default_factory=list)
    """The classes that no held-out image has. With any, the score is partial."""
    unrelated: dict[str, Any] | None = None
    """If some held-out images have relatives in training: the count and the score of the others."""

    @staticmethod
    def of(scores: Scores, metric_name: str, scoring_size: Size | None) -> "Summary":
        metric = scores.metric
        kinds: list[tuple[Metric, np.ndarray]] = [(DICE, points) for points in scores.dice]
        kinds += [(metric, points) for points in (scores.points, scores.plain_points, scores.empty_points)]
        by_class = map(ScoreSet, *(class_scores(*kind) for kind in kinds))
        folds = np.unique(scores.folds).tolist()
        return Summary(
            metric=metric_name,
            overall=ScoreSet(*(score_of(*kind) for kind in kinds)),
            standard_error=scores.standard_error,
            images=len(scores.folds),
            folds=folds,
            scoring_size=show_size(scoring_size),
            by_fold=dict(zip(map(str, folds), scores.by_fold.tolist())),
            by_class=dict(zip(scores.catalog.classes, by_class)),
            rule=scores.final_rule,
            skipped=scores.catalog.skipped,
            absent=scores.absent,
            unrelated=scores.unrelated,
        )

    @property
    def score(self) -> float:
        return self.overall.score

    def to_dict(self) -> dict[str, Any]:
        return {
            "metric": self.metric,
            **self.overall.to_dict(),
            **{name: getattr(self, name) for name in _AS_THEY_ARE},
            "by_class": {name: scores.to_dict() for name, scores in self.by_class.items()},
            "rule": self.rule.to_dict(list(self.by_class)),
            "skipped": self.skipped,
        }

    @staticmethod
    def from_dict(values: Mapping[str, Any]) -> "Summary":
        return Summary(
            metric=values["metric"],
            overall=ScoreSet.from_dict(values),
            by_class={name: ScoreSet.from_dict(each) for name, each in values["by_class"].items()},
            rule=Rule.from_dict(values["rule"]),
            skipped=values["skipped"],
            **{name: values[name] for name in _AS_THEY_ARE},
        )
