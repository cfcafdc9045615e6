"""Arms. An arm is one set of settings in a comparison, with a run for each of its seeds."""

import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.added.names import name_added_data
from cloudseg.comparison.experiment import experiment_of
from cloudseg.config.contents import CODE_OWNERS
from cloudseg.config.keys import settings
from cloudseg.runs.comparable import largest_comparable, shared_folds
from cloudseg.runs.find import by_validation, folder_names
from cloudseg.runs.fold_folder import LogRow
from cloudseg.runs.run import Run
from cloudseg.scoring.metrics import DICE, class_scores, score_of
from cloudseg.scoring.scores import Scores
from cloudseg.system.errors import CloudsegError, some
from cloudseg.system.files import Damaged

# These keys are outside the hash, yet they can move a score. Runs that differ only in them are separate arms.
_CIRCUMSTANCES = [
    f"trainer.{name}"
    for name in ("precision", "cpu_bf16", "accumulate", "accelerator", "devices", "strategy", "cuda_graph", "compile")
]
_NO_SETTING = ("seed", "objects", "metric.objects")


@dataclass(frozen=True)
class ScoredArm:
    name: str
    settings: dict[str, Any]
    """Its values of the keys in which the arms differ."""
    runs: list[Run]
    """The arm's runs, one for each seed."""
    seeds: list[Scores]
    """Each run's scores, on the folds that are compared."""
    logs: list[list[LogRow]]
    """The training logs of the compared folds, less any that are missing or damaged."""

    @property
    def run(self) -> Run:
        return self.runs[0]

    @property
    def score(self) -> float:
        """The mean over seeds."""
        return float(np.mean([scores.score for scores in self.seeds]))

    @property
    def folds(self) -> list[int]:
        return np.unique(self.seeds[0].folds).tolist()

    @property
    def by_fold(self) -> np.ndarray:
        return np.mean([scores.by_fold for scores in self.seeds], axis=0)

    @property
    def by_class(self) -> np.ndarray:
        return np.mean([class_scores(scores.metric, scores.points) for scores in self.seeds], axis=0)

    @property
    def plain_score(self) -> float:
        """The score at a threshold of 0.5, with no rule."""
        return float(np.mean([score_of(scores.metric, scores.plain_points) for scores in self.seeds]))

    @property
    def dice_by_class(self) -> np.ndarray:
        """The Dice of the same masks, which every comparison gives whatever its metric."""
        return np.mean([class_scores(DICE, scores.dice[0]) for scores in self.seeds], axis=0)

    @property
    def train_minutes(self) -> float | None:
        """The training time of one seed, over the folds that are compared. None if no log is left."""
        seconds = [sum(epoch["seconds"] for epoch in log) for log in self.logs]
        return float(np.mean(seconds)) * len(self.folds) / 60 if seconds else None

    @property
    def prepare_minutes(self) -> float:
        """The time that its pixels, and the output of any stored layers, took to prepare."""
        return (self.run.identity.prepare_seconds + self.run.folder.feature_seconds) / 60

    @property
    def minutes(self) -> float | None:
        return None if self.train_minutes is None else self.prepare_minutes + self.train_minutes


def group_arms(runs: Sequence[Run], baseline: str | None = None) -> tuple[list[ScoredArm], dict[str, float], list[str]]:
    """The arms, on the folds and seeds that they share; each dropped arm's score; and notes on what is left out."""
    notes = []
    runs, full, unfinished = by_validation(runs)
    if not (runs or unfinished):
        raise CloudsegError("fold=full holds nothing out, so these runs have no scores. Compare them with fold=all.")
    if full:
        notes.append(f"Left out, since fold=full has no score: {folder_names(full)}.")
    if unfinished:
        notes.append(f"Left out, with no score yet: {folder_names(unfinished)}.")
    if not runs:
        raise CloudsegError(f"No run has a score yet ({folder_names(unfinished)}). Run their training commands again.")
    named = next((run for run in runs if baseline and run.is_called(baseline)), None)
    runs, unlike = largest_comparable(runs, named)
    runs, circumstances, repeats = _without_repeats(runs)
    notes += unlike + repeats
    dropped = [run for run in runs if run.dropped and run is not named and not all(each.dropped for each in runs)]
    trained = [run.scored_folds for run in runs if run not in dropped]
    folds = shared_folds(trained)
    if any(each != folds for each in trained):
        notes.append(f"The runs' trained folds differ. Only those that all share are compared: {some(folds, 20)}.")

    experiments = [experiment_of(run) | _values(run, circumstances) for run in runs]
    name_added_data(experiments)
    names = dict.fromkeys(name for experiment in experiments for name in experiment if name not in _NO_SETTING)
    keys = [name for name in names if _sets_apart(name, experiments)]
    if {"data.bands", "data.window"} & set(keys):  # These say why the hash of the reading differs.
        keys = [name for name in keys if name != "reading"]
    groups: dict[str, tuple[dict[str, Any], list[Run]]] = {}
    given_up: dict[str, list[float]] = {}
    for run, experiment in zip(runs, experiments):
        values = {name: experiment.get(name) for name in keys}
        label = " ".join(f"{name}={_show(value)}" for name, value in values.items()) or runs[0].path.name
        if run in dropped:
            given_up.setdefault(label, []).append(run.score or 0)
        else:
            groups.setdefault(label, (values, []))[1].append(run)

    if len({run.folder.epochs for run in runs if run.config.trainer.epochs == "auto"}) > 1:
        chosen = some(sorted({run.folder.epochs or 0 for run in runs}))
        notes.append(f"trainer.epochs=auto gave these runs different numbers of epochs: {chosen}.")
    seed_sets = [{run.config.seed for run in members} for _, members in groups.values()]
    paired = set.intersection(*seed_sets)
    if any(seeds != paired for seeds in seed_sets):
        used = f"Only those that all share are compared: {some(sorted(paired))}" if paired else "None is paired"
        notes.append(f"The arms' seeds differ. {used}.")
    arms = []
    lost_logs: list[Path] = []
    for label, (values, members) in groups.items():
        kept = [run for run in members if run.config.seed in paired or not paired]
        kept.sort(key=lambda run: run.config.seed)
        # The rule is fitted on the shared folds alone, so that a run with more folds has no advantage.
        seeds = [run.scores(folds) for run in kept]
        arms.append(ScoredArm(label, values, kept, seeds, _logs(kept, folds, lost_logs)))
    if lost_logs:
        notes.append(f"Missing or damaged, and left out of the times and curves: {some(lost_logs, 3)}.")
    return arms, {label: float(np.mean(each)) for label, each in given_up.items() if label not in groups}, notes


def _values(run: Run, keys: Sequence[str]) -> dict[str, Any]:
    found = settings(run.config)
    return {name: found[name].value for name in keys}


def _without_repeats(runs: Sequence[Run]) -> tuple[list[Run], list[str], list[str]]:
    """Of the runs with one hash, keep one for each set of circumstances. Returns them, those keys, and any note."""
    keys = [name for name in _CIRCUMSTANCES if _differs_under_one_hash(runs, name)]
    firsts: dict[str, Run] = {}
    repeats = []
    for run in runs:
        first = firsts.setdefault(json.dumps([run.identity.hash, _values(run, keys)]), run)
        if first is not run:
            repeats.append(f"{run.path} (as {first.path})")
    notes = [f"Left out, as the same experiment and seed again: {some(repeats)}."] if repeats else []
    if short := [run.path for run in firsts.values() if run.folder.cuts]:
        notes.append(f"A time limit cut short {some(short)}, so those arms have trained less. --resume finishes them.")
    return list(firsts.values()), keys, notes


def _differs_under_one_hash(runs: Sequence[Run], key: str) -> bool:
    return len({(run.identity.hash, _values(run, [key])[key]) for run in runs}) > len(
        {run.identity.hash for run in runs}
    )


def _logs(runs: Sequence[Run], folds: Sequence[int], lost: list[Path]) -> list[list[LogRow]]:
    logs = []
    for run, fold in itertools.product(runs, folds):
        try:
            logs.append(run.folder.fold(fold).read_log(None if run.folder.fold(fold).cut else run.folder.epochs))
        except Damaged:
            lost.append(run.folder.fold(fold).path / "log.csv")
    return logs


def _sets_apart(name: str, experiments: list[dict[str, Any]]) -> bool:
    """Whether runs differ in a key. The hash of a user's file counts only between runs that name the same class."""
    owner = CODE_OWNERS.get(name, "")
    firsts: dict[Any, Any] = {}
    return any(firsts.setdefault(_show(each.get(owner)), each.get(name)) != each.get(name) for each in experiments)


def _show(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), sort_keys=True)
