"""Clearing a run's damaged files out of the way, so that its training command makes them anew from what remains."""

from collections.abc import Callable
from pathlib import Path

from cloudseg.runs.fold import Fold
from cloudseg.runs.folder import RunFolder
from cloudseg.scoring.predictions import PredictionFile
from cloudseg.system.errors import warn
from cloudseg.system.files import is_whole, locked


def set_aside_damage(run: RunFolder, folds: list[Fold]) -> None:
    """Rename the damaged files of the run and of these folds. A fold that loses one is no longer finished."""
    with locked(run.path / "run"):
        _set_aside(run.summary_file, lambda: run.summary)
        own = list(map(run.fold, folds))
        for fold in [*own, *filter(None, (each.stretch for each in own))]:
            _set_aside(fold.model, fold.verify_model)
            _set_aside(fold.predictions, lambda: PredictionFile(fold.predictions).verify())  # noqa: B023


def _set_aside(file: Path, read: Callable[[], object]) -> None:
    if file.exists() and not is_whole(read):
        kept = file.replace(file.with_name(f"{file.name}.damaged"))
        warn(f"{file} is damaged, and will be made anew. It is kept as {kept.name}.")
