"""The stores behind `data.extra` and `data.pseudo`: one with other labels than its own, and several as one."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.stores.joined import Joined
from cloudseg.data.stores.live import CatalogStore
from cloudseg.data.stores.records import Record, pack_bits
from cloudseg.data.stores.store import Store
from cloudseg.geometry.tiles import WHOLE, Window, cropped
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
    def _drawn_bits(self) -> list[np.ndarray]:
        """A large case is read in many parts, so its masks are drawn once, into a temporary file."""
        with tempfile.TemporaryFile() as file:
            ends = [file.write(pack_bits(self.catalog.all_masks(row, self.tier)).data) for row in range(len(self))]
            file.flush()
            parts = np.split(np.asarray(np.memmap(file, np.uint8, "r")), np.cumsum(ends)[:-1])
        return [part.reshape(-1, *size) for part, size in zip(parts, self.sizes)]

    def read(self, index: int, window: Window = WHOLE) -> Record:
        if self.catalog.kind.is_large:
            return Record(self.images.read(index).frames, self._drawn_bits[index]).crop(window)
        masks = self.catalog.all_masks(index, self.tier)
        return Record(self.images.read(index, window).frames, pack_bits(cropped(masks, window)))


def relabelled(store: Store, catalog: Catalog) -> Store:
    """The images of `store` that `catalog` lists, with its labels."""
    rows = {(entry.id, entry.digest): row for row, entry in enumerate(store.catalog.entries)}
    if missing := [entry.id for entry in catalog.entries if (entry.id, entry.digest) not in rows]:
        raise CloudsegError(f"{missing[0]} is not the image that was labelled. Give every node the same files.")
    images = store.subset([rows[entry.id, entry.digest] for entry in catalog.entries])
    unchanged = (images.target.planes, images.catalog.digest) == (catalog.target.planes, catalog.digest)
    return images if unchanged else Relabelled(images, catalog)


def joined(parts: Sequence[Store]) -> Store:
    """These stores as one. If any has a mask of ignored pixels, the others get an empty one."""
    parts = [part for part in parts if len(part)]
    if any(part.target.ignores for part in parts):
        parts = [part if part.target.ignores else _with_ignored_plane(part) for part in parts]
    return parts[0] if len(parts) == 1 else Joined(parts)


def _with_ignored_plane(store: Store) -> Store:
    if not store.without_subsets()[0].can_be_relabelled:
        raise CloudsegError("Some added images have ignored pixels, and the scenes have none. Give both the same kind.")
    return Relabelled(store.pixel_store, replace(store.catalog, target=replace(store.target, ignores=True)))
