"""Honest scores: no image is scored by a rule that was fitted on it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cloudseg.console import table
from cloudseg.data.folds import make_folds
from cloudseg.evaluation.rule import Rule, Tally, fit
from cloudseg.resize import show_size
from cloudseg.runs import Run

_PARTS = 5


@dataclass(frozen=True)
class Scores:
    run: Run
    tally: Tally
    parts: np.ndarray
    """For each image, the part that it was scored in."""
    part_rules: dict[int, Rule]
    """For each part, the rule fitted on the other parts."""
    dice: np.ndarray
    """(images, classes)"""

    @staticmethod
    def of(run: Run, tally: Tally) -> "Scores":
        """The parts are the folds, or else a split of the one fold that was trained."""
        parts = run.folds[tally.rows]
        if len(set(parts)) == 1:
            held_out = run.catalog.take(tally.rows)
            parts = make_folds(held_out, min(_PARTS, held_out.units.max() + 1))
        rules = {int(part): fit(tally[parts != part], run.config.rule.at_least_one) for part in np.unique(parts)}
        dice = np.zeros(tally.truth.shape)
        for part, rule in rules.items():
            dice[parts == part] = rule.score(tally[parts == part])
        return Scores(run, tally, parts, rules, dice)

    @staticmethod
    def on_folds(run: Run, tally: Tally, folds: list[int]) -> "Scores":
        """The rule is fitted on these folds alone, so that runs with more folds have no advantage."""
        return Scores.of(run, tally[np.isin(run.folds[tally.rows], folds)])

    @property
    def folds(self) -> np.ndarray:
        return self.run.folds[self.tally.rows]

    @property
    def units(self) -> np.ndarray:
        return self.run.catalog.take(self.tally.rows).units

    @property
    def final_rule(self) -> Rule:
        """Fitted on every out-of-fold prediction: for test images only."""
        return fit(self.tally, self.run.config.rule.at_least_one)

    def summary(self) -> dict[str, Any]:
        classes, folds = self.run.catalog.classes, np.unique(self.folds).tolist()
        kinds = {"dice": self.dice, "dice_plain": self.tally.plain, "dice_empty": self.tally.empty}
        by_image = self.dice.mean(axis=1)
        # Images of one group move together, so their deviations are summed before they are squared.
        deviations = np.bincount(self.units, by_image - by_image.mean())
        variance = deviations.var() * len(deviations) ** 2 / max(len(deviations) - 1, 1)
        return {
            **{name: float(values.mean()) for name, values in kinds.items()},
            "standard_error": float(np.sqrt(variance) / len(by_image)),
            "images": len(by_image),
            "folds": folds,
            "scoring_size": show_size(self.run.config.data.scoring_size),
            "by_fold": {str(fold): float(by_image[self.folds == fold].mean()) for fold in folds},
            "by_class": {
                label: {name: float(values[:, index].mean()) for name, values in kinds.items()}
                for index, label in enumerate(classes)
            },
            "rule": self.final_rule.describe(classes),
        }


def show_summary(summary: dict[str, Any]) -> str:
    def scores(values: dict[str, float]) -> list[str]:
        return [f"{values[name]:.4f}" for name in ("dice", "dice_plain", "dice_empty")]

    rows = [
        [name, *scores(summary["by_class"][name]), f"{r['threshold']:.2f}", f"{r['gate']:.2f}", f"{r['min_area']:.2%}"]
        for name, r in summary["rule"]["classes"].items()
    ]
    header = ["class", "Dice", "plain 0.5", "all empty", "threshold", "gate", "min area"]
    folds = f"fold{'s' if len(summary['folds']) > 1 else ''} {', '.join(map(str, summary['folds']))}"
    useless = summary["dice"] <= summary["dice_empty"]
    return (
        f"Out-of-fold Dice {summary['dice']:.4f} (standard error {summary['standard_error']:.4f}) on "
        f"{summary['images']:,} images of {folds}, at {summary['scoring_size']} size, under a cross-fitted rule\n"
        + table(header, [*rows, ["all", *scores(summary), "", "", ""]])
        + ("\nThat is no better than predicting nothing. Train for more epochs, or on more images." if useless else "")
    )
