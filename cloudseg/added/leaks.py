"""The check that building on another run, by `model.init_from` or `data.pseudo`, leaks no held-out image."""

import numpy as np

from cloudseg.data.catalog import Catalog
from cloudseg.data.folds import grouped_by
from cloudseg.data.listing import stem
from cloudseg.runs.fold import Fold
from cloudseg.runs.run import Run
from cloudseg.system.errors import CloudsegError, counted, some

_OTHER_SOURCES = {
    "model.init_from": "itself started from another run, which may have seen",
    "data.pseudo": "itself learned from another run, which may have seen",
    "data.extra": "was also trained on data.extra, which may hold",
}


def trained_on(run: Run, fold: Fold) -> Catalog:
    """Those of a run's own images that one of its models learns from."""
    return run.catalog.take(np.flatnonzero(~fold.holds_out(run.folds)))


def check_no_leak(key: str, origin: Run, catalog: Catalog, folds: np.ndarray, fold: Fold) -> None:
    """Raise an error if the origin's model for `fold` was trained on an image that `fold` now holds out."""
    theirs = origin.model_for(fold)
    if theirs not in origin.folder.finished:
        raise CloudsegError(f"{key}: {origin.path} has not finished fold {theirs}. Train that fold first.")
    seen = grouped_by(origin.config.data.group_pattern, trained_on(origin, theirs))
    marks = {mark for entry in seen.entries for mark in (stem(entry.id), entry.digest, entry.group) if mark}
    held_out = catalog.take(np.flatnonzero(fold.holds_out(folds))).entries
    if leaked := [entry.id for entry in held_out if marks & {stem(entry.id), entry.digest, entry.group}]:
        if origin.holds_out and origin.identity.data_hash == catalog.digest and np.array_equal(origin.folds, folds):
            return  # The data has duplicates of its own, and the origin adds no leak to theirs.
        same_folds = f"Use the same folds: data.folds_file={origin.folder.folds_file}."
        raise CloudsegError(
            f"{key} would leak across folds: fold {theirs} of {origin.path} was trained on "
            f"{counted(len(leaked), 'image')} that this fold holds out ({some(leaked, 3)}). "
            f"{same_folds if origin.holds_out else 'Name a run that was trained with fold=all.'}"
        )
    # The images that the origin held out were checked against its other sources when it was trained. New ones were not.
    new_names = not {entry.id for entry in held_out} <= set(origin.catalog.ids)
    new_files = not {entry.digest for entry in held_out} <= {entry.digest for entry in origin.catalog.entries}
    for name, fault in _OTHER_SOURCES.items():
        if name in origin.identity.contents.to_dict() and (new_names if name == "model.init_from" else new_files):
            raise CloudsegError(
                f"{key} could leak across folds: {origin.path} {fault} the images that are new here. "
                f"Name a run that was trained without {name}."
            )
