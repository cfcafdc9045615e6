"""Stores with no files of their own."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from cloudseg.config import DataConfig
from cloudseg.data.area import shrink_together
from cloudseg.data.catalog import Catalog
from cloudseg.data.sources import ArraySource, Source
from cloudseg.data.stores.base import WHOLE, Record, Store, Window, pack_bits
from cloudseg.resize import Tier


def shrink(source: Source, catalog: Catalog, index: int, tiers: Sequence[Tier]) -> list[Record]:
    """One image at each tier, decoded once for each scale that they ask of the decoder."""
    entry, records = catalog.entries[index], []
    decoded = cache(partial(source.image, entry))
    by_area = [tier.size for tier in tiers if tier.size and tier.downsample == "area"]
    made = {Tier(size): image for size, image in shrink_together(decoded(1), by_area).items()} if by_area else {}
    for tier in tiers:
        size = tier.size or entry.size
        image = made[tier] if tier in made else decoded(tier.method.reduction(entry.size, size))
        image = np.ascontiguousarray(image if image.shape[:2] == size else tier.method.shrink(image, size))
        records.append(Record([image], pack_bits(catalog.masks(index, size, tier.method))))
    return records


class CatalogStore(Store):
    """A store whose items are the entries of a catalog."""

    def __init__(self, catalog: Catalog, tier: Tier, channels: int) -> None:
        self._catalog, self.tier, self.channels = catalog, tier, channels
        self.ids, self.classes = catalog.ids, catalog.classes
        self.sizes = [tier.size or entry.size for entry in catalog.entries]

    @property
    def catalog(self) -> Catalog:
        return self._catalog


class LiveStore(CatalogStore):
    """`cache.format=none`: decodes and downsamples at every read."""

    def __init__(self, source: Source, catalog: Catalog, tier: Tier) -> None:
        super().__init__(catalog, tier, source.channels)
        self.source = source

    def read(self, index: int, window: Window = WHOLE) -> Record:
        return shrink(self.source, self.catalog, index, [self.tier])[0].crop(window)


class ArrayStore(Store):
    """Arrays at their own size, read in place."""

    def __init__(self, source: ArraySource) -> None:
        self.source, self.ids, self.classes = source, source.ids, source.classes
        self.sizes, self.channels = [source.size] * len(source.ids), source.channels

    @staticmethod
    def over(images: Any, masks: Any, classes: Sequence[str] | None) -> "ArrayStore":
        return ArrayStore(ArraySource(images, masks, DataConfig(classes=list(classes) if classes else None)))

    @property
    def catalog(self) -> Catalog:
        return self.source.catalog

    def read(self, index: int, window: Window = WHOLE) -> Record:
        image, masks = self.source.images[index][window], self.source.masks
        planes = np.empty((0, *image.shape[:2])) if masks is None else masks[index][:, window[0], window[1]]
        return Record([image], pack_bits(planes))
