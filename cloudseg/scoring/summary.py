"""A summary of scores: the content of `summary.json`, and the table that is printed from it."""

from typing import Any

import numpy as np

from cloudseg.geometry.resize import Size, show_size
from cloudseg.scoring.counts import dice_points
from cloudseg.scoring.metrics import DICE, class_scores, points_of, score_of
from cloudseg.scoring.scores import Scores
from cloudseg.system.console import table

_FORMATS = {"min_area": ".2%", "min_pixels": "d"}


def summarise(scores: Scores, metric_name: str, scoring_size: Size | None) -> dict[str, Any]:
    """Scores by the run's metric, and Dice for the same masks whatever that metric is."""
    metric = scores.metric
    counts = scores.counts
    kinds = {
        "dice": (DICE, points_of(DICE, scores.areas)),
        "dice_plain": (DICE, dice_points(counts.plain_dice)),
        "dice_empty": (DICE, points_of(DICE, counts.nothing)),
        "score": (metric, scores.points),
        "score_plain": (metric, counts.plain_points),
        "score_empty": (metric, counts.empty_points(metric)),
    }
    by_class = {name: class_scores(*kind) for name, kind in kinds.items()}
    classes = scores.catalog.classes
    folds = np.unique(scores.folds).tolist()
    return {
        "metric": metric_name,
        **{name: score_of(*kind) for name, kind in kinds.items()},
        "standard_error": scores.standard_error,
        "images": len(scores.folds),
        "folds": folds,
        "scoring_size": show_size(scoring_size),
        "by_fold": dict(zip(map(str, folds), scores.by_fold.tolist())),
        "by_class": {
            label: {name: values[index] for name, values in by_class.items()} for index, label in enumerate(classes)
        },
        "rule": scores.final_rule.to_dict(classes),
    }


def with_scores(summary: dict[str, Any]) -> dict[str, Any]:
    """A stored summary with its `score` fields. One that names no metric has Dice alone, which is then its score."""
    if "metric" in summary:
        return summary

    def copied(values: dict[str, Any]) -> dict[str, Any]:
        return values | {f"score{kind}": values[f"dice{kind}"] for kind in ("", "_plain", "_empty")}

    by_class = {label: copied(values) for label, values in summary["by_class"].items()}
    return copied(summary) | {"metric": "dice", "by_class": by_class}


def show_summary(summary: dict[str, Any], metric_label: str) -> str:
    def scores(values: dict[str, float]) -> list[str]:
        return [f"{values[name]:.4f}" for name in ("score", "score_plain", "score_empty")]

    rules = summary["rule"]["classes"]
    shown = [key for key in next(iter(rules.values())) if "shares" not in summary["rule"] or key == "balance"]
    rows = [
        [name, *scores(summary["by_class"][name]), *(format(rule[key], _FORMATS.get(key, ".2f")) for key in shown)]
        for name, rule in rules.items()
    ]
    plain = "argmax" if "balance" in shown else "plain 0.5"
    header = ["class", metric_label, plain, "all empty", *(key.replace("_", " ") for key in shown)]
    folds = f"fold{'s' if len(summary['folds']) > 1 else ''} {', '.join(map(str, summary['folds']))}"
    useless = summary["score"] <= summary["score_empty"]
    return (
        f"Out-of-fold {metric_label} {summary['score']:.4f} (standard error {summary['standard_error']:.4f}) on "
        f"{summary['images']:,} images of {folds}, at {summary['scoring_size']} size, under a cross-fitted rule\n"
        + table(header, [*rows, ["all", *scores(summary), *[""] * len(shown)]])
        + (
            "\nThat is no better than predicting nothing. Train for more epochs or on more images, or lower trainer.lr."
            if useless
            else ""
        )
    )
