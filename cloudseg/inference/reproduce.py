"""Whether a run's model, built from the code that is here now, gives the predictions that the run has stored."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cloudseg.data.stores.store import Store
from cloudseg.inference.from_saved import segmenter_of
from cloudseg.runs.run import Run
from cloudseg.runs.saved import SavedMember, SavedModel
from cloudseg.scoring.predictions import PredictionFile
from cloudseg.scoring.rule import Rule
from cloudseg.system.errors import CloudsegError

_IMAGES = 4
_LEVELS_APART = 0.5
"""The mean difference, in steps of 1/255, that another device or precision can explain."""


def same_predictions(path: Path, store: Store) -> bool:
    try:
        run = Run(path)
        return bool(run.finished_folds) and _mean_difference(run, store) <= _LEVELS_APART
    except (CloudsegError, RuntimeError):  # The weights do not fit it.
        return False


def _mean_difference(run: Run, store: Store) -> float:
    fold = run.finished_folds[0]
    member = SavedMember.of(run.folder)
    classes = run.catalog.classes
    alone = SavedModel(classes, [replace(member, weights=member.weights[:1])], Rule.plain(len(classes)), "columns")
    (predictor,) = segmenter_of(alone.on_any_machine()).predictors
    rows = np.flatnonzero(run.folds == fold)[:_IMAGES].tolist()
    stored = PredictionFile(run.folder.fold(fold).predictions)
    differences = []
    for row, again in zip(rows, predictor.stream(predictor.inputs(store.read(row)) for row in rows)):
        source = run.catalog.entries[row].size
        size = run.config.data.scoring_size or source
        ours, theirs = (each.restore(run.tier.method, source, size).maps for each in (again, stored[row]))
        differences.append(np.abs(ours.astype(int) - theirs).mean())
    return float(np.mean(differences))
