"""What a model and its ancestors have learned from. A run records it, since the folders that it read may change."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.groups.folds import excluded
from cloudseg.data.groups.traces import Traces
from cloudseg.runs.fold import Fold
from cloudseg.runs.fold_folder import REMAKE, RESTORE
from cloudseg.runs.folder import RunFolder
from cloudseg.runs.migrations.seen import unrecorded_traces, upgraded_traces, was_complete
from cloudseg.system.files import is_whole


def _recorded(path: Path, catalog: Catalog | None = None) -> Traces:
    return upgraded_traces(path, catalog) or Traces.load(path, RESTORE)


def record(path: Path, traces: Callable[[], Traces], catalog: Catalog | None = None) -> None:
    """Write one of the files of `seen/`, unless it is there and whole."""
    if not is_whole(lambda: _recorded(path, catalog)):
        traces().save(path)


def own_seen(run: RunFolder, folds: Iterable[Fold]) -> Traces:
    """Those of a run's own images that any of these folds' models learns from."""
    trained = np.any([run.holdout.trained_on(fold.number) for fold in folds], axis=0)
    trained &= ~excluded(run.config.trainer.exclude, run.catalog)
    traces = _recorded(run.seen(), run.catalog) if run.seen().exists() else unrecorded_traces(run.config, run.catalog)
    return traces.grouped_by(run.config.data.group_pattern).where(trained)


def other_seen(run: RunFolder, fold: Fold) -> Traces:
    """What else a fold's model has learned from: `data.extra`, and all that its teacher and its starting model had."""
    if run.seen(fold).exists():
        return _recorded(run.seen(fold))
    files = (run.added(fold, number) for number, _ in enumerate(run.config.data.extra or ()))
    shares = [Traces.of(Catalog.load(file, REMAKE)) for file in files if file.exists()]
    return Traces.join(shares).grouped_by(run.config.data.group_pattern)


def knows_all_it_saw(run: RunFolder, fold: Fold) -> bool:
    """It is false for a model that builds on other data or runs, and has no record of those."""
    contents = run.identity.contents
    if not run.seen(fold).exists():
        return not (contents.extra or contents.pseudo or contents.init_from)
    return was_complete(run.seen(fold))


def all_seen(run: RunFolder) -> Traces:
    """All that the run's final models have learned from."""
    seen = own_seen(run, map(run.unseen_by, run.finished))
    for fold in run.finished:
        seen = Traces.join([seen, other_seen(run, fold).without(seen)])
    return seen
