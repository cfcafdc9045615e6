"""An arm's own images as thumbnails, to find what looks like them in added data or in another run's."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cloudseg.added.copies import THUMBNAIL, find_copies, store_detail
from cloudseg.added.training_data import TrainingData
from cloudseg.config.schema import Config
from cloudseg.data.catalog import Catalog
from cloudseg.data.folds import grouped_by
from cloudseg.data.related.names import original_name
from cloudseg.data.stores.shared import Stores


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
        pattern = self.config.data.group_pattern
        versions = defaultdict(set)
        for row, name in enumerate(self.own.ids if self.config.data.groups == "auto" else ()):
            if original := original_name(name):
                versions[original].add(row)
        found = []
        for store in self._data.added:
            copies = find_copies(
                grouped_by(pattern, store.catalog).entries, store_detail(store), self.own, self.own_detail
            )
            found.append([rows | versions[original_name(name) or ""] for rows, name in zip(copies, store.ids)])
        return found

    @cached_property
    def own_detail(self) -> np.ndarray:
        return store_detail(self._data.own)

    @cached_property
    def _data(self) -> TrainingData:
        """A thumbnail's size would be that of a whole scene, so blocks are looked at in the arm's own stores."""
        data = TrainingData.open(self.config, self.stores)
        has_scenes = any(store.catalog.has_scenes for store in (data.own, *data.added))
        return data if has_scenes else TrainingData.open(as_thumbnails(self.config), self.stores)


def as_thumbnails(config: Config) -> Config:
    """Copies are looked for at a tier of their own, so that every arm finds the same ones."""
    return replace(config, resize=f"{THUMBNAIL}x{THUMBNAIL}", downsample="area")
