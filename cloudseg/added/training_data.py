"""The TrainingData: an arm's own images, together with those that are added to them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cloudseg.added.alike import fitted_to, moved_to, read_alike
from cloudseg.added.joined import joined, relabelled
from cloudseg.config.data_schema import DataConfig
from cloudseg.config.schema import Config
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.files import locate
from cloudseg.data.stores.shared import Stores
from cloudseg.data.stores.store import Store
from cloudseg.runs.fold import Fold
from cloudseg.runs.fold_folder import REMAKE
from cloudseg.runs.folder import RunFolder
from cloudseg.system.errors import CloudsegError


@dataclass(frozen=True)
class TrainingData:
    own: Store
    """The images of `data.root`, which the folds divide."""
    added: Sequence[Store] = ()
    """The data sets that are never held out: each of `data.extra`, and then the test images for `data.pseudo`."""

    @staticmethod
    def open(config: Config, stores: Stores) -> "TrainingData":
        data = config.data
        own = stores(config)
        if data.pseudo and not stores.layout(data).has_test_images:
            raise CloudsegError("data.pseudo labels the test images, and there are none. Give data.test_images=FOLDER.")
        added = [
            stores(each, split) if split == "test" else _extra_store(each, own.catalog, stores)
            for each, split in TrainingData.sources(config, stores)
        ]
        for store in (own, *added):
            store.catalog.kind.check_store(store)
        return TrainingData(own, added)

    @staticmethod
    def sources(config: Config, stores: Stores) -> list[tuple[Config, str]]:
        """The settings and the split that each of the added data sets is read by."""
        data = config.data
        extra = [(replace(config, data=extra_data(data, folder, stores)), "train") for folder in data.extra or ()]
        return [*extra, (config, "test")] if data.pseudo else extra

    def recorded_shares(self, run: RunFolder, fold: Fold) -> list[Catalog]:
        """For each added data set, the images and labels that the run folder gives to a fold."""
        return [Catalog.load(run.added(fold, number), REMAKE) for number in range(len(self.added))]

    def without(self, held_out: np.ndarray, shares: Sequence[Catalog]) -> Store:
        """What a fold trains on: the own images that are not `held_out`, and its `shares` of the added ones."""
        return joined([self.own.subset(~held_out), *map(relabelled, self.added, shares)])

    def most_images(self, data: DataConfig) -> int:
        """How many images there are to train on, before any is held out or left out as a copy."""
        counts = [len(store) for store in (self.own, *self.added)]
        if data.pseudo and data.pseudo_labels == "confident":
            counts[-1] = math.ceil(counts[-1] * data.pseudo_keep)
        return sum(counts)


def _extra_store(config: Config, own: Catalog, stores: Stores) -> Store:
    labels = stores.layout(config.data).labels
    return read_alike(config.data, labels, own, lambda data: stores(replace(config, data=data), "train", own.reading))


def extra_data(data: DataConfig, folder: str, stores: Stores) -> DataConfig:
    """The settings for one folder of `data.extra`. What was typed for `data.root` holds where it fits there too."""
    root = Path(folder)
    if not root.exists():
        several = " Several are written [A,B]." if "," in root.name else ""
        raise CloudsegError(f"data.extra: {folder} does not exist. Give a folder of images and their labels.{several}")
    extra = moved_to(root, data)
    layout = stores.layout(extra)
    if not (layout.has_labels or locate.find(extra, "labels")):
        raise CloudsegError(
            f"data.extra: found no labels in {folder}. Give the folder that holds both the images and their "
            "labels, such as train_images with train.csv or train_masks. For unlabelled images, use data.pseudo."
        )
    return fitted_to(layout.labels, extra)
