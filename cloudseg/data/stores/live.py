"""Resizing a source's images to tiers, and the store that does so at every read."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.sources.source import Source
from cloudseg.data.stores.records import Record, pack_bits
from cloudseg.data.stores.store import Store
from cloudseg.geometry.area import shrunk_quickly
from cloudseg.geometry.resize import Size, Tier
from cloudseg.geometry.tiles import WHOLE, Window
from cloudseg.system.errors import NotTheImagesFault, explained
from cloudseg.system.plugins import is_import_path


class BadMethod(NotTheImagesFault):
    """A fault in a downsample method, which is not to be blamed on the image that showed it."""

    def __init__(self, name: str, fault: str = "") -> None:
        super().__init__(name + fault)
        self.name = name


def shrink(source: Source, catalog: Catalog, index: int, tiers: Sequence[Tier]) -> list[Record]:
    """One image at each tier, decoded once for each scale that they ask of the decoder."""
    entry = catalog.entries[index]
    records = []
    decoded = cache(partial(source.images.read, entry.id, WHOLE))
    for tier in tiers:
        pixels = decoded(tier.method.reduction(entry.size[-2:], entry.size_at(tier)[-2:]))
        image = entry.resized(pixels, tier, partial(resized, tier=tier))
        records.append(Record([image], pack_bits(catalog.all_masks(index, tier))))
    return records


def resized(image: np.ndarray, size: Size, tier: Tier) -> np.ndarray:
    """The method's result, checked: a user's method that gave another shape or type would scramble the store."""
    if image.shape[:2] == size:
        return np.ascontiguousarray(image)
    if tier.downsample in ("area", "dct") and (made := shrunk_quickly(image, size)) is not None:
        return made
    try:
        small = np.ascontiguousarray(tier.method.shrink(image, size))
    except Exception as error:
        if not is_import_path(tier.downsample):
            raise
        raise BadMethod(tier.downsample, f".shrink raised an error.\n{explained(error)}") from error
    shape = (*size, image.shape[2])
    if small.shape != shape or small.dtype != np.uint8:
        raise BadMethod(tier.downsample, f".shrink must return uint8 {shape}; got {small.dtype} {small.shape}.")
    return small


class CatalogStore(Store):
    """A store whose items are the entries of a catalog."""

    def __init__(self, catalog: Catalog, tier: Tier, channels: int) -> None:
        self._catalog = catalog
        self.tier = tier
        self.channels = channels
        self.ids = catalog.ids
        self.target = catalog.target
        self.sizes = [entry.size_at(tier) for entry in catalog.entries]

    @property
    def catalog(self) -> Catalog:
        return self._catalog


class LiveStore(CatalogStore):
    """`cache.format=none`: decodes and downsamples at every read."""

    def __init__(self, source: Source, catalog: Catalog, tier: Tier) -> None:
        super().__init__(catalog, tier, source.images.channels)
        self.source = source

    def read(self, index: int, window: Window = WHOLE) -> Record:
        return shrink(self.source, self.catalog, index, [self.tier])[0].crop(window)
