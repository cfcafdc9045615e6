"""The check that starting from another run's weights leaks no held-out image."""

import numpy as np

from cloudseg.data.catalog import Catalog
from cloudseg.data.sources.locate import stem
from cloudseg.runs.run import Run
from cloudseg.system.errors import CloudsegError, counted, some


def check_no_leak(origin: Run, catalog: Catalog, folds: np.ndarray, fold: int) -> None:
    """Raise an error if the origin's model for `fold` was trained on an image that `fold` now holds out."""
    if fold not in origin.finished_folds:
        raise CloudsegError(f"model.init_from: {origin.path} has not finished fold {fold}. Train that fold first.")
    seen = origin.catalog.take(np.flatnonzero(origin.folds != fold)).entries
    marks = {mark for entry in seen for mark in (stem(entry.id), entry.digest, entry.group) if mark}
    held_out = catalog.take(np.flatnonzero(folds == fold)).entries
    if leaked := [entry.id for entry in held_out if marks & {stem(entry.id), entry.digest, entry.group}]:
        if origin.data_hash == catalog.digest and np.array_equal(origin.folds, folds):
            return  # The data has duplicates of its own, and this start adds no leak to theirs.
        raise CloudsegError(
            f"model.init_from would leak across folds: fold {fold} of {origin.path} was trained on "
            f"{counted(len(leaked), 'image')} that this fold holds out ({some(leaked, 3)}). "
            f"Use the same folds: data.folds_file={origin.folds_file}."
        )
    if origin.config.model.init_from and not {entry.id for entry in held_out} <= set(origin.catalog.ids):
        raise CloudsegError(
            f"model.init_from could leak across folds: {origin.path} itself started from another run, which may "
            "have seen the images that are new here. Start from a run that began with the backbone's weights."
        )
