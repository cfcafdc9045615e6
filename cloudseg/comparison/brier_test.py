"""A second opinion for arms that the metric cannot tell apart: the same test, on their Brier scores.

A mask's score jumps between 0 and 1 at the gate, and no number of seeds averages that away. The Brier score has no
such jump, and so shows a difference on far fewer images. But it judges the probabilities, and the metric the masks.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cloudseg.comparison import statistics
from cloudseg.comparison.arms import ScoredArm
from cloudseg.comparison.statistics import Difference
from cloudseg.runs.run import Run
from cloudseg.scoring.scores import Scores
from cloudseg.system.errors import CloudsegError, some

_DOES_NOT_APPLY = {
    ("loss.", "trainer.with_mask", "task"): "which change how sure a model is, whether or not its masks improve",
    ("rule.", "model.head"): "which act on the masks, and not on the probabilities",
}
"""The starts of the keys in which two arms must not differ, and the reason."""


class SmoothTest:
    """Each arm's Brier score against that of the baseline, which is `arms[0]`.

    Args:
        undecided: the names of the arms that the metric cannot tell from the baseline.
        dropped: how many more arms were tried.
    """

    def __init__(self, arms: Sequence[ScoredArm], undecided: Sequence[str], dropped: int) -> None:
        baseline, *others = arms
        self.baseline, self.undecided = baseline.name, undecided
        self.by_fold = {arm.name: _by_fold(arm, may_take_time=bool(undecided)) for arm in arms}
        self.objections = {arm.name: why for arm in others if (why := self._objection(arm, baseline))}
        tested = [arm.name for arm in others if arm.name not in self.objections]
        gains = np.reshape(
            [self.by_fold[baseline.name] - self.by_fold[name] for name in tested], (-1, len(baseline.folds))
        )
        self.gains = dict(zip(tested, statistics.judge(gains, baseline.run.fold_count, 0, dropped)))
        """By how much each tested arm's score is lower than the baseline's."""

    def _objection(self, arm: ScoredArm, baseline: ScoredArm) -> str | None:
        differing = [key for key, value in arm.settings.items() if value != baseline.settings[key]]
        for starts, reason in _DOES_NOT_APPLY.items():
            if keys := [key for key in differing if key.startswith(starts)]:
                return f"the two differ in settings ({some(keys, 3)}) {reason}"
        if np.isnan([self.by_fold[arm.name], self.by_fold[baseline.name]]).any():
            return "the held-out predictions of one of them cannot be read"
        return None

    def row(self, name: str) -> dict[str, Any]:
        """An arm's columns in the comparison's table."""
        score, gain = float(self.by_fold[name].mean()), self.gains.get(name)
        return {
            "brier": None if np.isnan(score) else score,
            "brier_p": gain and gain.p,
            "brier_verdict": gain and gain.verdict,
        }

    @property
    def verdict(self) -> str | None:
        """What it says of the arms that the metric left open, in a sentence. None if it judged none of them."""
        gains = {name: self.gains[name] for name in self.undecided if name in self.gains}
        if not gains:
            return None
        findings = [self._finding(name, gain) for name, gain in gains.items() if gain.verdict != "cannot tell"]
        if len(findings) < len(gains):
            findings.append("it cannot tell the rest either" if findings else "it cannot tell either")
        return f"By the Brier score, which is smoother than the metric and is not the metric: {'; '.join(findings)}."

    def _finding(self, name: str, gain: Difference) -> str:
        change = -gain.mean / self.by_fold[self.baseline].mean()
        return f"{name} is {gain.verdict} than {self.baseline} ({change:+.1%} error, p = {gain.p:.2g})"

    @property
    def remarks(self) -> list[str]:
        names: dict[str, list[str]] = {}
        for name in self.undecided:
            if name in self.objections:
                names.setdefault(self.objections[name], []).append(name)
        return [f"The Brier score cannot set {some(own, 3)} against the baseline: {why}." for why, own in names.items()]


def _by_fold(arm: ScoredArm, may_take_time: bool) -> np.ndarray:
    """The mean over seeds, and over each fold's images."""
    seeds = [(_of_images(run, scores, may_take_time), scores.folds) for run, scores in zip(arm.runs, arm.seeds)]
    return np.array([np.mean([images[folds == fold] for images, folds in seeds]) for fold in arm.folds])


def _of_images(run: Run, scores: Scores, may_take_time: bool) -> np.ndarray:
    """A run from an earlier release has kept none, so they have to be worked out from its predictions."""
    kept = scores.counts.brier
    try:
        return run.oof.brier_scores(scores.counts.rows) if may_take_time and np.isnan(kept).any() else kept
    except CloudsegError:
        return kept
