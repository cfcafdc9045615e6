"""`cloudseg compare`: arms side by side, each with a verdict against the baseline."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cloudseg.console import table
from cloudseg.errors import CloudsegError, counted, unknown
from cloudseg.evaluation import statistics
from cloudseg.evaluation.arms import Arm, group_arms
from cloudseg.evaluation.statistics import Difference
from cloudseg.files import csv_text
from cloudseg.resize import show_size
from cloudseg.runs import Run, find_runs

if TYPE_CHECKING:
    import pandas as pd

MARGIN = 0.005
_SAME_COST = 1.2
"""Times within this factor differ by noise alone, so the better score decides."""
Place = str | os.PathLike[str] | Run


def compare(*folders: Place | Iterable[Place], baseline: str | None = None, margin: float = MARGIN) -> "Comparison":
    """Compare the runs at or below `folders`.

    The baseline is the oldest arm of the first folder, unless `baseline` names another: by a setting such as
    "downsample=area", or by a run folder. Arms within `margin` Dice of it count as equivalent.
    """
    places: list[Any] = []
    for given in folders or ["runs"]:
        places += given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return Comparison(find_runs(each.path if isinstance(each, Run) else each for each in places), baseline, margin)


class Comparison:
    """`table`, `verdict`, `to_dict`, `to_csv` and `write_report` are public."""

    def __init__(self, runs: Sequence[Run], baseline: str | None = None, margin: float = MARGIN) -> None:
        if not 0 < margin < 1:
            raise CloudsegError(f"The margin is a difference in Dice, between 0 and 1; got {margin}.")
        arms, self.notes = group_arms(runs)
        first = _named(arms, baseline) if baseline else arms[0]
        self.arms, self.margin = [first, *(arm for arm in arms if arm is not first)], margin
        self.classes, self.folds = first.run.catalog.classes, first.folds
        self.seed_noise = statistics.seed_noise([[each.dice.mean() for each in arm.seeds] for arm in arms])
        self.differences = self._against(first, self.arms[1:])

    def _against(self, reference: Arm, others: Sequence[Arm]) -> list[Difference]:
        by_fold = np.reshape([arm.by_fold - reference.by_fold for arm in others], (len(others), len(self.folds)))
        return statistics.judge(by_fold, reference.run.fold_count, self.margin)

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        first = self.arms[0]
        units = first.seeds[0].units
        rows = []
        for arm, found in zip(self.arms, [Difference(0.0, "baseline"), *self.differences]):
            by_image = (arm.dice - first.dice).mean(axis=1)
            resampled = (None, None) if arm is first else statistics.bootstrap(by_image, units)
            rows.append(
                {
                    "arm": arm.name,
                    **arm.settings,
                    "dice": float(arm.dice.mean()),
                    "dice_plain": float(np.mean([scores.tally.plain for scores in arm.seeds])),
                    **{f"dice[{name}]": float(value) for name, value in zip(self.classes, arm.dice.mean(axis=0))},
                    **{"difference": found.mean, "low": found.low, "high": found.high, "p": found.p},
                    "verdict": found.verdict,
                    **{"bootstrap_low": resampled[0], "bootstrap_high": resampled[1], "seeds": len(arm.seeds)},
                    **{"prepare_minutes": arm.prepare_minutes, "train_minutes": arm.train_minutes},
                }
            )
        return rows

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each arm, the baseline first."""
        import pandas as pd

        return pd.DataFrame(self.rows)

    @property
    def detectable(self) -> float | None:
        """The smallest true difference that would be found four times in five, for the noisiest arm."""
        return max((each.detectable for each in self.differences if each.detectable is not None), default=None)

    @cached_property
    def recommended(self) -> Arm | None:
        """The cheapest arm that is tied with the top scorer. One fold cannot show a tie."""
        if len(self.folds) < 2 or len(self.arms) < 2:
            return None
        verdicts = {arm.name: found.verdict for arm, found in zip(self.arms[1:], self.differences)}
        # Once an arm has beaten the baseline, only those that score as much are in the running.
        least = min((arm.dice.mean() for arm in self.arms if verdicts.get(arm.name) == "better"), default=0)
        pool = [arm for arm in self.arms if verdicts.get(arm.name) != "worse" and arm.dice.mean() >= least]
        top = max(pool, key=lambda arm: arm.dice.mean())
        rest = [arm for arm in pool if arm is not top]
        tied = [arm for arm, found in zip(rest, self._against(top, rest)) if found.verdict != "worse"]
        affordable = _SAME_COST * min(arm.minutes for arm in [top, *tied])
        return max((arm for arm in [top, *tied] if arm.minutes <= affordable), key=lambda arm: arm.dice.mean())

    @property
    def verdict(self) -> str:
        """The finding, in a sentence."""
        first = self.arms[0].name
        if len(self.arms) == 1:
            return f"There is one arm, with Dice {self.rows[0]['dice']:.4f}, and nothing to compare it with."
        if self.recommended is None:
            return "Cannot tell from one fold whether any arm is better: train more of them, with fold=all."
        phrases = {
            "better": "better than it",
            "worse": "worse than it",
            "equivalent": f"equivalent to it within {self.margin:g}",
            "cannot tell": "too close to tell from it",
        }
        findings = []
        for verdict, phrase in phrases.items():
            if names := [row["arm"] for row in self.rows if row["verdict"] == verdict]:
                findings.append(f"{' and '.join(names)} {'is' if len(names) == 1 else 'are'} {phrase}")
        return (
            f"With {first} as the baseline, {', and '.join(findings)}; "
            f"use {self.recommended.name}, the cheapest of the arms that tie for the best."
        )

    @property
    def setting(self) -> str:
        first = self.arms[0]
        arms = f"{len(self.arms)} arms that differ in: {', '.join(first.settings)}" if first.settings else "1 arm"
        return (
            f"{arms}. {len(self.folds)} of {first.run.fold_count} folds, {counted(len(first.dice), 'image')}, "
            f"{counted(len(first.seeds), 'seed')}, scored at {show_size(first.run.config.data.scoring_size)} size. "
            f"Predicting nothing scores {first.seeds[0].tally.empty.mean():.4f}."
        )

    @property
    def remarks(self) -> list[str]:
        remarks = list(self.notes)
        if max(arm.dice.mean() for arm in self.arms) <= self.arms[0].seeds[0].tally.empty.mean():
            remarks.append("No arm is better than predicting nothing, so this says little. Train for longer.")
        if self.detectable is not None:
            remarks.append(
                "Intervals (95%) and p come from the Nadeau-Bengio corrected t-test over folds; p and the verdicts "
                f"have Holm's adjustment. Equivalent means within {self.margin:g} Dice."
            )
            remarks.append(
                f"The smallest difference that this sweep could detect is {self.detectable:.4f} (80% power)."
            )
        if self.seed_noise is not None:
            remarks.append(f"Seed noise: a run's Dice has a standard deviation of {self.seed_noise:.4f} over seeds.")
        if len(self.arms) > 1:
            remarks.append("The image bootstrap (95%) holds for these trained models only: it omits training noise.")
        return remarks

    def verdict_table(self) -> tuple[list[str], list[list[str]]]:
        def interval(low: float | None, high: float | None) -> str:
            return "-" if low is None else f"[{low:+.4f}, {high:+.4f}]"

        header = ["arm", "verdict", "Dice", "difference", "interval", "p", "image bootstrap"]
        return header, [
            [
                *(row["arm"], row["verdict"], f"{row['dice']:.4f}"),
                "-" if row["verdict"] == "baseline" else f"{row['difference']:+.4f}",
                interval(row["low"], row["high"]),
                "-" if row["p"] is None else f"{row['p']:.3f}",
                interval(row["bootstrap_low"], row["bootstrap_high"]),
            ]
            for row in self.rows
        ]

    def detail_table(self) -> tuple[list[str], list[list[str]]]:
        scores = [*(f"dice[{name}]" for name in self.classes), "dice_plain"]
        return ["arm", *self.classes, "plain 0.5", "prepare (min)", "train (min)"], [
            [row["arm"], *(f"{row[name]:.4f}" for name in scores)]
            + [f"{row[name]:.2f}" for name in ("prepare_minutes", "train_minutes")]
            for row in self.rows
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": 1,
            "verdict": self.verdict,
            "keys": list(self.arms[0].settings),
            "baseline": self.arms[0].name,
            "recommended": self.recommended and self.recommended.name,
            **{"folds": self.folds, "margin": self.margin, "detectable": self.detectable},
            **{"seed_noise": self.seed_noise, "notes": self.notes},
            "arms": [
                {**row, "by_fold": arm.by_fold.tolist(), "runs": [str(scores.run.path) for scores in arm.seeds]}
                for row, arm in zip(self.rows, self.arms)
            ],
        }

    def to_csv(self) -> str:
        return csv_text([self.rows[0].keys(), *(row.values() for row in self.rows)])

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page."""
        from cloudseg.evaluation.report import write_report

        write_report(self, Path(path))

    def __repr__(self) -> str:
        tables = table(*self.verdict_table(), text_columns=2), table(*self.detail_table())
        return "\n\n".join(filter(None, [self.setting, *tables, "\n".join(self.remarks), self.verdict]))

    def _repr_html_(self) -> str:
        from cloudseg.evaluation.report import summary_html

        return summary_html(self)


def _named(arms: Sequence[Arm], wanted: str) -> Arm:
    for arm in arms:
        in_folder = any(scores.run.path.name == Path(wanted).name for scores in arm.seeds)
        if in_folder or set(wanted.split()) <= set(arm.name.split()):
            return arm
    raise unknown("baseline", wanted, [arm.name for arm in arms])
