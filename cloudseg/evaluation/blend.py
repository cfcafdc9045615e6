"""Runs whose predictions are averaged. A single run is a blend of one."""

import shlex
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from cloudseg.console import progress
from cloudseg.data.catalog import Entry
from cloudseg.errors import CloudsegError
from cloudseg.evaluation.dice import HALF
from cloudseg.evaluation.predictions import Prediction, PredictionFile
from cloudseg.evaluation.rule import Evidence, Tally, peak
from cloudseg.resize import show_size
from cloudseg.runs import Run
from cloudseg.threads import few_cores, parallel_map


def check_comparable(runs: Sequence[Run], verb: str) -> None:
    first = runs[0]
    for run in runs[1:]:
        if reason := _difference(first, run):
            alike = shlex.join(str(each.path) for each in runs if not _difference(runs[-1], each))
            raise CloudsegError(
                f"Cannot {verb} {first.path} and {run.path}: {reason}. "
                f"Name only runs with the same data, folds and scoring size, such as: {alike}"
            )


def _difference(first: Run, second: Run) -> str | None:
    sizes = [show_size(each.config.data.scoring_size) for each in (first, second)]
    if first.facts["data"] != second.facts["data"]:
        return "their data differ (other images or labels)"
    if first.facts["split"] != second.facts["split"]:
        counts = first.fold_count, second.fold_count
        return "their folds differ" + (f" ({counts[0]} and {counts[1]} of them)" if counts[0] != counts[1] else "")
    return f"their scoring sizes differ ({' and '.join(sizes)})" if sizes[0] != sizes[1] else None


def shared_folds(folds: Sequence[Sequence[int]], verb: str) -> list[int]:
    shared = sorted(set(folds[0]).intersection(*folds))
    if not shared:
        raise CloudsegError(f"Cannot {verb} runs whose trained folds differ entirely. Train one fold in all of them.")
    return shared


class Blend:
    """`drawing` runs draw the masks. `deciding` runs, or else the same ones, say which classes are present."""

    def __init__(self, drawing: Sequence[Run], deciding: Sequence[Run] = ()) -> None:
        self.runs = list({run.path.resolve(): run for run in [*drawing, *deciding]}.values())
        place = {run.path.resolve(): index for index, run in enumerate(self.runs)}
        self.drawing = [place[run.path.resolve()] for run in drawing]
        self.deciding = [place[run.path.resolve()] for run in deciding or drawing]
        self.lead = self.runs[0]
        for run in self.runs:
            _check_whole(run)
        check_comparable(self.runs, "blend")
        self.folds = shared_folds([run.finished_folds for run in self.runs], "blend")

    def evidence(self, predictions: Sequence[Prediction], entry: Entry) -> Evidence:
        """From one prediction by each of `runs`. The lead run's options hold for the blend."""
        size = self.lead.config.data.scoring_size or entry.size
        members = [each.restore(run.config.tier.method, entry.size, size) for run, each in zip(self.runs, predictions)]
        maps = members[self.drawing[0]].maps
        if len(self.drawing) > 1:
            total = sum(members[index].maps.astype(np.uint32) for index in self.drawing)
            maps = np.asarray((total + len(self.drawing) // 2) // len(self.drawing), np.uint8)
        presence = np.mean([_presence(self.runs[index], members[index]) for index in self.deciding], axis=0)
        if not self.lead.config.rule.skip_black:
            return Evidence(maps, presence)
        return Evidence(maps, presence, (members[0].black <= HALF) * np.uint8(255))

    @cached_property
    def _files(self) -> dict[int, list[PredictionFile]]:
        return {fold: [PredictionFile(run.fold(fold).predictions) for run in self.runs] for fold in self.folds}

    def out_of_fold(self, row: int) -> Evidence:
        files = self._files[self.lead.folds[row]]
        return self.evidence([file[row] for file in files], self.lead.catalog.entries[row])

    def truth(self, row: int) -> np.ndarray:
        return self.lead.catalog.masks(row, self.lead.config.data.scoring_size)

    def tally(self) -> Tally:
        rows = np.flatnonzero(np.isin(self.lead.folds, list(self._files))).tolist()
        tallies = parallel_map(lambda row: Tally.of(row, self.out_of_fold(row), self.truth(row)), rows, few_cores())
        return Tally.join(list(progress(tallies, len(rows), "Scoring")))


def _presence(run: Run, prediction: Prediction) -> np.ndarray:
    """The score that the gate looks at, by class. `auto` averages the peak with the head, if there is one."""
    rule = run.config.rule
    if rule.gate == "none":
        return np.ones(len(prediction.maps))
    if rule.gate == "head":
        return np.array(prediction.head)
    peaks = np.array([peak(plane, rule.peak_share) for plane in prediction.maps])
    return (peaks + prediction.head) / 2 if rule.gate == "auto" and prediction.head else peaks


def _check_whole(run: Run) -> None:
    """Every fold that the run was scored on must still be there: a blend never shrinks unseen."""
    for fold in map(run.fold, (run.summary or {}).get("folds", [])):
        for file in (fold.model, fold.predictions):
            if not file.exists():
                raise CloudsegError(f"{file} is missing. Restore it, or run that fold's training command again.")
    if not run.finished_folds:
        raise CloudsegError(f"{run.path} has no finished fold. Run its training command again to finish it.")
