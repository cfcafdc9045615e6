"""`cloudseg tune`: a search with Optuna, whose trials are ordinary runs.

The best of many trials is flattered by luck. So the search sees only some folds, and the winner is then set against the
starting point on the others.
"""

import io
import math
import re
import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.trial import TrialState

from cloudseg.config.data_schema import OWN_SPLIT
from cloudseg.config.overrides import key_of
from cloudseg.config.schema import Config
from cloudseg.data.stores.shared import Stores
from cloudseg.experiments import sweep
from cloudseg.experiments.dropping import one_fold
from cloudseg.experiments.study import ended_trials, is_behind, open_study
from cloudseg.runs.comparable import check_comparable
from cloudseg.runs.run import Run
from cloudseg.runs.siblings import same_experiment
from cloudseg.scoring.bootstrap import bootstrap
from cloudseg.scoring.scores import paired_totals
from cloudseg.system.console import duration, say
from cloudseg.system.digests import digest_of
from cloudseg.system.errors import CloudsegError, counted, some
from cloudseg.system.files import locked

VERSION = 1
_SEARCHED_SHARE = 0.6
_RANDOM_TRIALS = 8


@dataclass
class Tuning:
    fixed: list[str]
    """The overrides of the starting point."""
    space: dict[str, Any]
    """An Optuna distribution for each key that is searched."""
    configure: Callable[[Sequence[str]], Config]

    def __post_init__(self) -> None:
        self.stores = Stores()
        self.fixed = (
            ["data.validation=null", *self.fixed]
            if self.configure(self.fixed).data.validation == OWN_SPLIT
            else self.fixed
        )
        self.start = self.configure(self.fixed)
        if self.start.data.named_validation or self.start.trainer.epochs == "auto":
            raise CloudsegError(
                "tune needs folds, and a number for trainer.epochs. Set data.validation=null, or that number."
            )
        if self.start.fold == "full":
            raise CloudsegError("tune needs held-out scores, and fold=full has none. Remove it.")
        for key, kind in self.space.items():  # A mistyped key is refused before any training.
            self.configure([*self.fixed, _setting(key, kind.choices[0] if hasattr(kind, "choices") else kind.low)])

    def run(self, trials: int) -> None:
        started = time.monotonic()
        say("Training the starting point")
        first = self._train(self.start, [0])
        searched = list(range(min(math.ceil(_SEARCHED_SHARE * first.fold_count), first.fold_count - 1)))
        kept = list(range(len(searched), first.fold_count))
        start = self._train(self.start, searched).scores(searched).score
        say(f"Searching on folds {some(searched, 20)}, where it scores {start:.4f}. Kept out: {some(kept, 20)}.")

        journal = self._journal(first)
        with locked(journal.with_suffix("")):
            study = open_study(journal)
            while (done := len(ended_trials(study))) < trials:
                self._trial(study, first, searched, f"trial {done + 1:>{len(str(trials))}}/{trials}")
            ended = ended_trials(study)
        states = [trial.state for trial in ended]
        if TrialState.COMPLETE not in states:
            raise CloudsegError("Every trial failed, as shown above. Narrow the ranges.")
        stopped, failed = states.count(TrialState.PRUNED), states.count(TrialState.FAIL)
        spent = duration(time.monotonic() - started)
        say(f"\n{counted(len(ended), 'trial')}: {stopped} stopped early and {failed} failed. The search took {spent}.")
        if study.best_value <= start:
            say(f"No trial beat the starting point ({study.best_value:.4f} against {start:.4f}). Keep it:")
            return self._say_command([])
        winner = _settings(study.best_params)
        say(f"The best is {' '.join(winner)}, with {study.best_value - start:+.4f} on the folds that chose it.")
        return self._confirm(winner, kept)

    def _journal(self, start: Run) -> Path:
        """The study's file. It is named for the starting point's run, or for another of that experiment and folds."""
        alike = [
            each for each in same_experiment(start.folder) if each.identity.split_hash == start.identity.split_hash
        ]
        space = {key: repr(kind) for key, kind in self.space.items()}
        names = (digest_of([each.identity.hash, space])[:10] for each in (start.folder, *alike))
        files = [Path(self.start.output, f"tune-v{VERSION}-{name}.jsonl") for name in names]
        return next(filter(Path.exists, files), files[0])

    def _arm(self, settings: list[str], label: str) -> Config:
        """The starting point with other settings. If that has a name, this has one that starts with it."""
        config = self.configure([*self.fixed, *settings])
        return replace(config, name=f"{config.name}-{label}") if config.name else config

    def _train(self, config: Config, folds: Sequence[int]) -> Run:
        with redirect_stdout(io.StringIO()):
            for fold in folds:
                outcome = sweep.train({"": one_fold(config, fold)}, stores=self.stores)
                if outcome.signal:
                    raise KeyboardInterrupt(outcome.signal)
                if outcome.stopped:
                    raise CloudsegError("trainer.max_minutes stopped a fold. Run the same command again to go on.")
        return outcome.runs[0]

    def _trial(self, study: optuna.Study, start: Run, folds: list[int], label: str) -> None:
        # A seed for each trial, so that a study that is resumed goes on as it would have.
        study.sampler = optuna.samplers.TPESampler(seed=len(ended_trials(study)), n_startup_trials=_RANDOM_TRIALS)
        trial = study.ask(self.space)
        settings = _settings(trial.params)
        try:
            config = self._arm(settings, f"trial-{trial.number + 1}")
            for count, fold in enumerate(folds, 1):
                run = self._train(config, [fold])
                check_comparable([start, run])
                score = run.scores(folds[:count]).score
                trial.report(score, count)
                if count < len(folds) and is_behind(study, count, score):
                    run.drop(folds[:count])  # So that `compare` does not shrink to these folds.
                    study.tell(trial, state=TrialState.PRUNED)
                    return say(f"{label}  behind  {' '.join(settings)}  (stopped after {counted(count, 'fold')})")
        except CloudsegError as error:
            study.tell(trial, state=TrialState.FAIL)
            return say(f"{label}  failed  {' '.join(settings)}  {error}")
        study.tell(trial, score)
        best = "  (the best so far)" if score >= study.best_value else ""
        return say(f"{label}  {score:.4f}  {' '.join(settings)}{best}")

    def _confirm(self, winner: list[str], kept: list[int]) -> None:
        configs = self._arm(winner, "best"), self.start
        ours, theirs = (self._train(config, kept).scores(kept) for config in configs)
        gain = ours.score - theirs.score
        totals, baseline = paired_totals([ours], [theirs])
        low, high = bootstrap(ours.metric, totals, baseline)
        by_fold = ", ".join(f"{each:+.4f}" for each in np.subtract(ours.by_fold, theirs.by_fold))
        say(
            f"On the folds that were kept out, it scores {ours.score:.4f} and the starting point {theirs.score:.4f}.\n"
            f"The honest gain is {gain:+.4f} (by fold: {by_fold}). Its 95% interval over images, which leaves out "
            f"training noise, is [{low:+.4f}, {high:+.4f}]."
        )
        finding = "The gain holds." if low > 0 else "That could be luck." if gain > 0 else "So keep the starting point."
        say(f"{finding} To finish it and write the submission:")
        self._say_command(winner if gain > 0 else [])

    def _say_command(self, settings: list[str]) -> None:
        left_out = ("fold", "name") if settings else ("fold",)  # The name is the starting point's.
        typed = [re.sub(r"='([\w/.-]+)'$", r"=\1", each) for each in self.fixed if key_of(each) not in left_out]
        say(shlex.join(["cloudseg", "train", *typed, *settings, "fold=all"]))


def _setting(key: str, value: Any) -> str:
    """Three digits are enough for a rate or a weight, and they keep the command short."""
    return f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}"


def _settings(params: dict[str, Any]) -> list[str]:
    return [_setting(key, value) for key, value in params.items()]
