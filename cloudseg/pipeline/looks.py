"""An arm's own images as thumbnails, to find what looks like them in added data or in another run's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cloudseg.config.schema import Config
from cloudseg.data.catalog import Catalog
from cloudseg.data.copies import THUMBNAIL, detail, find_copies
from cloudseg.data.folds import grouped_by
from cloudseg.data.stores.shared import Stores
from cloudseg.data.stores.store import Store
from cloudseg.runs.fold import FULL
from cloudseg.runs.leaks import origin_fold
from cloudseg.runs.run import Run
from cloudseg.system.errors import CloudsegError, some, warn


@dataclass
class Looks:
    """For an arm whose own images are `own`, split into `folds`. No thumbnail is made until one is needed."""

    config: Config
    stores: Stores
    own: Catalog
    folds: np.ndarray

    @cached_property
    def added_copies(self) -> list[list[set[int]]]:
        """For each image of each added data set, the rows of `own` that it copies."""
        return [self._copies_in(store) for store in self.stores.added(_as_thumbnails(self.config))]

    def leak_from(self, key: str, origin: Run, folds: Sequence[int]) -> str | None:
        """What to say if a run from other data was trained on what looks like an image that these folds hold out."""
        known = {entry.digest for entry in self.own.entries}
        if FULL in folds or all(entry.digest in known for entry in origin.catalog.entries):
            return None
        try:
            theirs = self.stores(_as_thumbnails(replace(origin.config, cache=self.config.cache)))
        except CloudsegError:
            warn(f"{key}: the images of {origin.path} are not here, so only exact copies were looked for.")
            return None
        copied = dict(zip(theirs.ids, self._copies_in(theirs)))
        for fold in folds:
            seen = origin.trained_on(origin_fold(origin, fold)).entries
            foreign = (each for each in seen if each.digest not in known)
            if leaked := [each.id for each in foreign if fold in self.folds[list(copied.get(each.id, ()))]]:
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
