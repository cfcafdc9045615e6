"""Runs grouped into arms: the same settings under different seeds."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cloudseg.errors import CloudsegError, some
from cloudseg.evaluation.blend import check_comparable, shared_folds
from cloudseg.evaluation.rule import Tally
from cloudseg.evaluation.scores import Scores
from cloudseg.runs import RESCORE, Run


@dataclass(frozen=True)
class Arm:
    name: str
    settings: dict[str, Any]
    """Its values of the keys in which the arms differ."""
    seeds: list[Scores]

    @property
    def run(self) -> Run:
        return self.seeds[0].run

    @property
    def dice(self) -> np.ndarray:
        """(images, classes), averaged over seeds."""
        return np.mean([scores.dice for scores in self.seeds], axis=0)

    @property
    def folds(self) -> list[int]:
        return np.unique(self.seeds[0].folds).tolist()

    @property
    def by_fold(self) -> np.ndarray:
        dice = self.dice
        return np.array([dice[self.seeds[0].folds == fold].mean() for fold in self.folds])

    @property
    def logs(self) -> list[list[dict[str, Any]]]:
        return [scores.run.fold(fold).read_log() for scores in self.seeds for fold in self.folds]

    @property
    def train_minutes(self) -> float:
        """For one seed, over the folds compared."""
        return sum(epoch["seconds"] for log in self.logs for epoch in log) / len(self.seeds) / 60

    @property
    def prepare_minutes(self) -> float:
        return self.run.facts["prepare_seconds"] / 60

    @property
    def minutes(self) -> float:
        return self.prepare_minutes + self.train_minutes


def group_arms(runs: Sequence[Run]) -> tuple[list[Arm], list[str]]:
    """The arms, on the folds and seeds that they share, and a note for everything that was left out."""
    notes = []
    if unscored := [run.path.name for run in runs if not run.summary]:
        notes.append(f"Left out, with no score yet: {some(unscored)}.")
    runs = list({run.facts["key"]: run for run in runs if run.summary}.values())  # A copy is no new evidence.
    if not runs:
        raise CloudsegError(f"No run has a score yet ({some(unscored)}). Run their training commands again.")
    check_comparable(runs, "compare")
    trained = [(run.summary or {})["folds"] for run in runs]
    folds = shared_folds(trained, "compare")
    if any(each != folds for each in trained):
        notes.append(f"The runs' trained folds differ. Only those that all share are compared: {some(folds, 20)}.")

    experiments = [run.experiment for run in runs]
    names = dict.fromkeys(name for experiment in experiments for name in experiment if name != "seed")
    keys = [name for name in names if any(each.get(name) != experiments[0].get(name) for each in experiments)]
    groups: dict[str, tuple[dict[str, Any], list[Run]]] = {}
    for run, experiment in zip(runs, experiments):
        values = {name: experiment.get(name) for name in keys}
        label = " ".join(f"{name}={_show(value)}" for name, value in values.items()) or runs[0].path.name
        groups.setdefault(label, (values, []))[1].append(run)

    seed_sets = [{run.config.seed for run in members} for _, members in groups.values()]
    paired = set.intersection(*seed_sets)
    if any(seeds != paired for seeds in seed_sets):
        used = f"Only those that all share are compared: {some(sorted(paired))}" if paired else "None is paired"
        notes.append(f"The arms' seeds differ. {used}.")
    arms = [
        Arm(label, values, [_scores(run, folds) for run in members if run.config.seed in paired or not paired])
        for label, (values, members) in groups.items()
    ]
    return arms, notes


def _scores(run: Run, folds: list[int]) -> Scores:
    return Scores.on_folds(run, Tally.load(run.tally_file, f"Delete it. {RESCORE}"), folds)


def _show(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), sort_keys=True)
