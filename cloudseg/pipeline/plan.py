"""All that comes before training: the store, the folds, the run folder, and the checks that should fail early."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cloudseg.config import CacheConfig, Config, DataConfig
from cloudseg.console import say
from cloudseg.data import locate
from cloudseg.data.folds import make_folds, read_folds
from cloudseg.data.prepare import store_for
from cloudseg.data.sources import Source, has_test_images, open_source
from cloudseg.data.stores.base import Store
from cloudseg.data.submission_rows import SubmissionRows
from cloudseg.errors import CloudsegError, warn
from cloudseg.runs import Run
from cloudseg.training.start import check_no_leak


class Stores:
    """Opens stores for one command. Arms share its sources, so a sweep parses and decodes its data once."""

    def __init__(self, arms: Iterable[Config] = ()) -> None:
        self.arms = list(arms)
        self.sources: list[tuple[tuple[DataConfig, str, CacheConfig], Source]] = []

    def __call__(self, config: Config, split: str = "train") -> Store:
        source = self._source(config, split)
        alike = [arm.tier for arm in self.arms if _decoding(arm) == _decoding(config)]
        return store_for(source, config.tier, config.cache, along_with=alike)

    def _source(self, config: Config, split: str) -> Source:
        wanted = config.data, split, config.cache
        source = next((source for key, source in self.sources if key == wanted), None)
        if source is None:
            source = open_source(config.data, split, config.cache.folder)
            self.sources.append((wanted, source))
        return source


def _decoding(config: Config) -> object:
    """`dct` has a cheaper decode of its own, which its arm's cost should show."""
    return config.data, config.cache, config.downsample == "dct"


@dataclass(eq=False)
class Plan:
    """One arm of a command."""

    config: Config
    name: str
    """The overrides that set it apart in a sweep; else empty."""
    store: Store
    run: Run
    folds: list[int]
    pending: list[int] = field(default_factory=list)

    def job(self, fold: int) -> "Job":
        return Job(self.config, self.run.path.absolute(), fold, f"{self.name} fold {fold}".strip())


@dataclass(frozen=True)
class Job:
    """One fold to train: all that another process needs to know."""

    config: Config
    run: Path
    fold: int
    label: str


def make_plan(config: Config, name: str, stores: Stores) -> Plan:
    store = stores(config)
    catalog = store.catalog
    if config.tiles.mode == "none":
        store.size  # noqa: B018 - mixed sizes are refused here, before a run folder is made.
    for note in catalog.notes:
        say(note)
    for doubt in filter(None, [*catalog.doubts, catalog.twins, catalog.turned(config.tier.size)]):
        warn(doubt)
    own_folds = locate.find(config.data, "folds_file")
    assigned = read_folds(own_folds, catalog) if own_folds else make_folds(catalog, config.folds)
    folds = _chosen_folds(config.fold, assigned)
    if config.model.init_from:
        for fold in folds:
            check_no_leak(Run(config.model.init_from), store, assigned, fold)
    if has_test_images(config.data):  # Better to hear of a bad test image now than after the training.
        sample = locate.find(config.data, "sample")
        SubmissionRows.of(sample, config.data, stores(config, "test").catalog, catalog.classes, catalog.order)
    run = Run.create(config, catalog, assigned, store.prepare_seconds)
    pending = [fold for fold in folds if not run.fold(fold).finished]
    done = f" ({len(folds) - len(pending)} of {len(folds)} folds already finished)" if pending != folds else ""
    say(f"Run: {run.path}{done}")
    return Plan(config, name, store, run, folds, pending)


def _chosen_folds(choice: str, assigned: np.ndarray) -> list[int]:
    count = int(assigned.max()) + 1
    if choice != "all" and int(choice) >= count:
        raise CloudsegError(f"fold={choice}, but there are {count} folds. Choose 0 to {count - 1}, or all.")
    return list(range(count)) if choice == "all" else [int(choice)]
