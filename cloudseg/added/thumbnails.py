"""An arm's own images as thumbnails, to find what looks like them in added data or in another run's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cloudseg.added.copies import THUMBNAIL, detail, find_copies
from cloudseg.added.leaks import check_no_leak, trained_on
from cloudseg.added.training_data import TrainingData
from cloudseg.config.schema import Config
from cloudseg.data.catalog import Catalog
from cloudseg.data.folds import grouped_by
from cloudseg.data.stores.shared import Stores
from cloudseg.data.stores.store import Store
from cloudseg.runs.fold import NOTHING_HELD_OUT, Fold
from cloudseg.runs.run import Run
from cloudseg.system.errors import CloudsegError, some, warn


@dataclass
class Thumbnails:
    """The thumbnails of an arm whose own images are `own`, split into `folds`. None is made until it is needed."""

    config: Config
    stores: Stores
    own: Catalog
    folds: np.ndarray

    @cached_property
    def added_copies(self) -> list[list[set[int]]]:
        """For each image of each added data set, the rows of `own` that it copies."""
        return [self._copies_in(store) for store in TrainingData.open(_as_thumbnails(self.config), self.stores).added]

    def leak_from(self, key: str, origin: Run, folds: Sequence[Fold]) -> str | None:
        """What to say if a run from other data was trained on what looks like an image that these folds hold out."""
        known = {entry.digest for entry in self.own.entries}
        if NOTHING_HELD_OUT in folds or all(entry.digest in known for entry in origin.catalog.entries):
            return None
        try:
            theirs = self.stores(_as_thumbnails(replace(origin.config, cache=self.config.cache)))
        except CloudsegError:
            warn(f"{key}: the images of {origin.path} are not here, so only exact copies were looked for.")
            return None
        copied = dict(zip(theirs.ids, self._copies_in(theirs)))
        for fold in folds:
            seen = trained_on(origin, origin.model_for(fold)).entries
            held_out = fold.holds_out(self.folds)
            foreign = (each for each in seen if each.digest not in known)
            if leaked := [each.id for each in foreign if held_out[list(copied.get(each.id, ()))].any()]:
                return f"{origin.path} was trained on copies of images that fold {fold} holds out ({some(leaked, 3)})"
        return None

    def _copies_in(self, thumbnails: Store) -> list[set[int]]:
        catalog = grouped_by(self.config.data.group_pattern, thumbnails.catalog)
        return find_copies(catalog, detail(thumbnails), self.own, self._own_detail)

    @cached_property
    def _own_detail(self) -> np.ndarray:
        return detail(self.stores(_as_thumbnails(self.config)))


def _as_thumbnails(config: Config) -> Config:
    """Copies are looked for at a tier of their own, so that every arm finds the same ones."""
    return replace(config, resize=f"{THUMBNAIL}x{THUMBNAIL}", downsample="area")


def check_start(origin: Run, thumbnails: Thumbnails, folds: Sequence[Fold]) -> None:
    """Refuse a certain leak from `model.init_from`, and warn of one that is judged by looks."""
    for fold in folds:
        check_no_leak("model.init_from", origin, thumbnails.own, thumbnails.folds, fold)
    if leak := thumbnails.leak_from("model.init_from", origin, folds):
        warn(f"model.init_from: {leak}, so the score will be too high. Start from a run that was trained without them.")
