"""The analysis of a comparison: each arm's difference from the baseline, the verdict, and the words for both."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from cloudseg.comparison import statistics
from cloudseg.comparison.arms import ScoredArm, group_arms
from cloudseg.comparison.brier_test import SmoothTest
from cloudseg.comparison.statistics import Difference
from cloudseg.geometry.resize import show_size
from cloudseg.runs.run import Run
from cloudseg.scoring.bootstrap import bootstrap
from cloudseg.scoring.metrics import DICE, score_of, show_score
from cloudseg.scoring.scores import paired_totals
from cloudseg.system.errors import CloudsegError, counted, unknown

MARGIN = 0.005
_FEW = 8
_SAME_COST = 1.2
"""Times within this factor differ by noise alone, so the better score decides."""

PROXY = (
    "These arms train on stored layers, so the verdict is about frozen features. docs/comparing-and-tuning.md says "
    "how far it carries over to a fine-tuned model."
)


class Analysis:
    """Runs grouped into arms, and each arm tested against the baseline, which is `arms[0]`."""

    def __init__(self, runs: Sequence[Run], baseline: str | None = None, margin: float = MARGIN) -> None:
        if not 0 < margin < 1:
            raise CloudsegError(f"The margin is a difference in score, between 0 and 1; got {margin}.")
        arms, self.dropped, self.notes = group_arms(runs, baseline)
        first = _named(arms, baseline) if baseline else arms[0]
        self.arms = [first, *(arm for arm in arms if arm is not first)]
        self.margin = margin
        self.classes = first.run.catalog.classes
        self.noun = first.run.catalog.noun
        self.folds = first.folds
        self.metric = first.run.metric
        self.seed_noise = statistics.seed_noise([[each.score for each in arm.seeds] for arm in arms])
        self.differences = self._against(first, self.arms[1:])

    def _against(self, reference: ScoredArm, others: Sequence[ScoredArm]) -> list[Difference]:
        by_fold = np.reshape([arm.by_fold - reference.by_fold for arm in others], (len(others), len(self.folds)))
        return statistics.judge(by_fold, reference.run.fold_count, self.margin, len(self.dropped))

    @cached_property
    def more_seeds(self) -> dict[str, int | None]:
        """For each arm that is too close to tell, how many more seeds would probably settle it. None if none would."""
        first = self.arms[0]
        found = {}
        for arm, difference in zip(self.arms[1:], self.differences):
            if difference.verdict == "cannot tell" and len(self.folds) > 1:
                by_seed = np.array([ours.by_fold - theirs.by_fold for ours, theirs in zip(arm.seeds, first.seeds)])
                total = statistics.seeds_to_settle(by_seed, first.run.fold_count, self.margin, len(self.differences))
                found[arm.name] = total and total - len(by_seed)
        return found

    @cached_property
    def smooth(self) -> SmoothTest:
        return SmoothTest(self.arms, list(self.more_seeds), len(self.dropped))

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """A row for each arm, the baseline first."""
        differences = [Difference(0.0, "baseline"), *self.differences]
        return [self._row(arm, difference) for arm, difference in zip(self.arms, differences)]

    def _row(self, arm: ScoredArm, difference: Difference) -> dict[str, Any]:
        resampled: tuple[float | None, float | None] = None, None
        if arm is not self.arms[0]:
            ours, baseline = paired_totals(arm.seeds, self.arms[0].seeds)
            resampled = bootstrap(self.metric, ours, baseline)
        dice = arm.dice_by_class
        return {
            "arm": arm.name,
            **arm.settings,
            "dice": float(dice.mean()),
            "dice_plain": float(np.mean([score_of(DICE, scores.dice[1]) for scores in arm.seeds])),
            **{f"dice[{name}]": float(value) for name, value in zip(self.classes, dice)},
            "difference": difference.mean,
            "low": difference.low,
            "high": difference.high,
            "p": difference.p,
            "verdict": difference.verdict,
            "bootstrap_low": resampled[0],
            "bootstrap_high": resampled[1],
            "seeds": len(arm.seeds),
            "prepare_minutes": arm.prepare_minutes,
            "train_minutes": arm.train_minutes,
            "score": arm.score,
            "more_seeds": self.more_seeds.get(arm.name),
            **self.smooth.row(arm.name),
        }

    @property
    def detectable(self) -> float | None:
        """The smallest true difference that would be found four times in five, for the noisiest arm."""
        return max((each.detectable for each in self.differences if each.detectable is not None), default=None)

    @cached_property
    def recommended(self) -> ScoredArm | None:
        """The top scorer, or the cheapest arm that is shown to be equivalent to it. One fold can show nothing."""
        if len(self.folds) < 2 or len(self.arms) < 2:
            return None
        tied = [self.top, *(arm for arm, found in self._against_the_top if found.verdict == "equivalent")]
        costs = [arm.minutes for arm in tied if arm.minutes is not None]
        if len(costs) < len(tied):
            return self.top
        affordable = [arm for arm, cost in zip(tied, costs) if cost <= _SAME_COST * min(costs)]
        return max(affordable, key=lambda arm: arm.score)

    @property
    def top(self) -> ScoredArm:
        return max(self.arms, key=lambda arm: arm.score)

    @property
    def _against_the_top(self) -> list[tuple[ScoredArm, Difference]]:
        rest = [arm for arm in self.arms if arm is not self.top]
        return list(zip(rest, self._against(self.top, rest)))

    @property
    def verdict(self) -> str:
        """The finding, in a sentence."""
        first = self.arms[0].name
        if len(self.arms) == 1 and self.dropped:
            return f"Use {first}: every other arm was dropped, since it could no longer be expected to win."
        if len(self.arms) == 1:
            return (
                f"There is one arm, with {self.metric.name} {self.arms[0].score:.4f}, and nothing to compare it with."
            )
        if self.recommended is None and self.arms[0].run.config.data.validation:
            return (
                "Cannot tell from one split whether any arm is better: use folds, with data.validation=null fold=all."
            )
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
                listed = f"{', '.join(names[:-1])} and {names[-1]} are" if len(names) > 1 else f"{names[0]} is"
                findings.append(f"{listed} {phrase}")
        if self.dropped:
            findings.append(f"{counted(len(self.dropped), 'other arm')} fell behind and got dropped")
        if self.recommended is not self.top:
            reason = f"which is cheaper than the top scorer, {self.top.name}, and equivalent to it"
        elif any(found.verdict == "cannot tell" for _, found in self._against_the_top):
            reason = "the top scorer, though its lead is not proven"
        else:
            reason = "the top scorer"
        return f"With {first} as the baseline, {', and '.join(findings)}; use {self.recommended.name}, {reason}."

    @property
    def setting(self) -> str:
        """What was compared, and on what."""
        first = self.arms[0]
        differ = f"{len(self.arms)} arms (sets of settings) that differ in: {', '.join(first.settings)}. "
        folds = (
            "The validation split"
            if first.run.config.data.validation
            else f"{len(self.folds)} of {first.run.fold_count} folds"
        )
        images = counted(len(first.seeds[0].folds), self.noun)
        return (
            f"{differ if first.settings else ''}{folds}, {images}, "
            f"{counted(len(first.seeds), 'seed')}, scored at {show_size(first.run.config.data.scoring_size)} size. "
            f"Predicting nothing scores {first.seeds[0].empty_score:.4f}."
        )

    @property
    def remarks(self) -> list[str]:
        remarks = list(self.notes)
        if self.dropped:
            remarks.append(
                "A dropped arm was not trained on every fold, and its score is from those that it has. It is not shown "
                "to be worse, and it still counts in Holm's adjustment."
            )
        if max(arm.score for arm in self.arms) <= self.arms[0].seeds[0].empty_score:
            remarks.append("No arm is better than predicting nothing, so this says little. Train for longer.")
        if self.detectable is not None:
            remarks.append(
                "Intervals (95%) and p come from the Nadeau-Bengio corrected t-test over folds; p and the verdicts "
                f"have Holm's adjustment. It assumes that the folds' errors correlate by at most 1/"
                f"{self.arms[0].run.fold_count}. Equivalent means within {self.margin:g} {self.metric.name}."
            )
            remarks.append(
                f"The smallest difference that this sweep could detect is {self.detectable:.4f} (80% power)."
            )
        if any(abs(row["score"] - self.arms[0].score - row["difference"]) > 1e-4 for row in self.rows):
            remarks.append("A difference is the mean over folds, so it need not equal that of the overall scores.")
        remarks += [self._seeds_remark(name, more) for name, more in self.more_seeds.items()]
        remarks += self.smooth.remarks
        if len(self.arms) > 1 and all(arm.run.config.backbone.stored for arm in self.arms):
            remarks.append(PROXY)
        if self.seed_noise is not None:
            spread = f"a standard deviation of {self.seed_noise:.4f}"
            remarks.append(f"Seed noise: a run's {self.metric.name} has {spread} over seeds.")
        if len(self.arms) > 1:
            remarks.append(
                f"The {self.noun} bootstrap (95%) holds for these trained models only: it omits training noise."
            )
        return remarks

    def _seeds_remark(self, name: str, more: int | None) -> str:
        if more is None:
            return (
                f"{name}: more seeds will probably not settle it, even {statistics.MOST_SEEDS}. Try more folds, "
                "more images or a wider --margin."
            )
        seeds = counted(more, "more seed")
        if len(self.arms[0].seeds) == 1:
            return f"{name}: {seeds} may settle it. That is the best case; a second seed would give a fair estimate."
        return f"{name}: {seeds} for it and the baseline would probably settle it."

    @property
    def many(self) -> bool:
        """Whether there are too many arms to take in at a glance."""
        return len(self.arms) > _FEW

    @property
    def order(self) -> list[int]:
        """The arms' positions, as tables show them: the baseline, and then the rest, best first if they are many."""
        rest = range(1, len(self.arms))
        return [0, *sorted(rest, key=lambda index: -self.arms[index].score if self.many else 0)]

    def verdict_table(self) -> tuple[list[str], list[list[str]]]:
        """The header and rows of each arm's difference and verdict."""

        def interval(low: float | None, high: float | None) -> str:
            return "-" if low is None else f"[{low:+.4f}, {high:+.4f}]"

        header = [
            "arm",
            "verdict",
            self.metric.name,
            "difference",
            "interval",
            "p",
            f"{self.noun} bootstrap",
        ]
        return header, [
            [
                *(row["arm"], row["verdict"], f"{row['score']:.4f}"),
                "-" if row["verdict"] == "baseline" else f"{row['difference']:+.4f}",
                interval(row["low"], row["high"]),
                "-" if row["p"] is None else f"{row['p']:.3f}",
                interval(row["bootstrap_low"], row["bootstrap_high"]),
            ]
            for row in (self.rows[index] for index in self.order)
        ] + [[name, "dropped", f"{score:.4f}", *["-"] * 4] for name, score in self.dropped.items()]

    def detail_table(self) -> tuple[list[str], list[list[str]]]:
        """The header and rows of each arm's scores by class, and its times."""
        header = ["arm", *self.classes, "plain 0.5", "prepare (min)", "train (min)"]
        return header, [
            [
                arm.name,
                *map(show_score, (*arm.by_class, arm.plain_score)),
                *("-" if minutes is None else f"{minutes:.2f}" for minutes in (arm.prepare_minutes, arm.train_minutes)),
            ]
            for arm in (self.arms[index] for index in self.order)
        ]


def _named(arms: Sequence[ScoredArm], wanted: str) -> ScoredArm:
    for arm in arms:
        in_folder = any(run.is_called(wanted) for run in arm.runs)
        if in_folder or set(wanted.split()) <= set(arm.name.split()):
            return arm
    raise unknown("baseline", wanted, [arm.name for arm in arms])
