"""The stores behind `data.extra` and `data.pseudo`: one with other labels than its own, and several as one."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from cloudseg.data.catalog import Catalog
from cloudseg.data.stores.live import CatalogStore
from cloudseg.data.stores.records import Record, pack_bits
from cloudseg.data.stores.store import Store
from cloudseg.geometry.tiles import WHOLE, Window
from cloudseg.system.errors import CloudsegError


class Relabelled(CatalogStore):
    """A store's images, with masks that are drawn from another catalog of them at each read."""

    def __init__(self, images: Store, catalog: Catalog) -> None:
        super().__init__(catalog, images.tier, images.channels)
        self.images = images

    @property
    def pixel_store(self) -> Store:
        return self.images

    @cached_property
    def _volume_bits(self) -> list[np.ndarray]:
        """A volume is read once for each slice, so its masks are drawn once, into a temporary file."""
        with tempfile.TemporaryFile() as file:
            ends = [file.write(pack_bits(self.catalog.all_masks(row, self.tier)).data) for row in range(len(self))]
            file.flush()
            parts = np.split(np.asarray(np.memmap(file, np.uint8, "r")), np.cumsum(ends)[:-1])
        return [part.reshape(-1, *size) for part, size in zip(parts, self.sizes)]

    def read(self, index: int, window: Window = WHOLE) -> Record:
        if self.has_volumes:
            return Record(self.images.read(index).frames, self._volume_bits[index]).crop(window)
        masks = self.catalog.all_masks(index, self.tier)
        return Record(self.images.read(index, window).frames, pack_bits(masks[:, window[0], window[1]]))


def relabelled(store: Store, catalog: Catalog) -> Store:
    """The images of `store` that `catalog` lists, with its labels."""
    rows = {(entry.id, entry.digest): row for row, entry in enumerate(store.catalog.entries)}
    if missing := [entry.id for entry in catalog.entries if (entry.id, entry.digest) not in rows]:
        raise CloudsegError(f"{missing[0]} is not the image that was labelled. Give every node the same files.")
    images = store.subset([rows[entry.id, entry.digest] for entry in catalog.entries])
    unchanged = (images.target.planes, images.catalog.digest) == (catalog.target.planes, catalog.digest)
    return images if unchanged else Relabelled(images, catalog)


class Joined(Store):
    """The items of several stores, one after another. They have the same tier, channels and masks."""

    def __init__(self, parts: Sequence[Store]) -> None:
        self._parts = parts
        self.places = [(part, index) for part in parts for index in range(len(part))]
        self.ids = [name for part in parts for name in part.ids]
        self.sizes = [size for part in parts for size in part.sizes]
        self.channels = parts[0].channels
        self.tier = parts[0].tier
        self.target = parts[0].target
        self.has_volumes = parts[0].has_volumes

    @property
    def parts(self) -> Sequence[Store]:
        return self._parts

    @cached_property
    def catalog(self) -> Catalog:
        """A catalog for ids, classes and areas alone. The parts draw the masks, since their RLE may differ in order."""
        return replace(self.parts[0].catalog, entries=[entry for part in self.parts for entry in part.catalog.entries])

    def read(self, index: int, window: Window = WHOLE) -> Record:
        part, place = self.places[index]
        return part.read(place, window)

    def mask_point(self, index: int, random: np.random.Generator) -> np.ndarray | None:
        part, place = self.places[index]
        return part.mask_point(place, random)


def joined(parts: Sequence[Store]) -> Store:
    """These stores as one. If any has a mask of ignored pixels, the others get an empty one."""
    parts = [part for part in parts if len(part)]
    if any(part.target.ignores for part in parts):
        parts = [part if part.target.ignores else _with_ignored_plane(part) for part in parts]
    return parts[0] if len(parts) == 1 else Joined(parts)


def _with_ignored_plane(store: Store) -> Store:
    return Relabelled(store.pixel_store, replace(store.catalog, target=replace(store.target, ignores=True)))
