"""Several stores as one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.stores.records import Record
from cloudseg.data.stores.store import Store
from cloudseg.geometry.tiles import WHOLE, Window


class Joined(Store):
    """The items of several stores, one after another. They have the same tier, channels and masks."""

    def __init__(self, parts: Sequence[Store]) -> None:
        self._parts = parts
        self.owners = [(part, index) for part in parts for index in range(len(part))]
        self.ids = [name for part in parts for name in part.ids]
        self.sizes = [size for part in parts for size in part.sizes]
        self.channels = parts[0].channels
        self.tier = parts[0].tier
        self.target = parts[0].target

    @property
    def parts(self) -> Sequence[Store]:
        return self._parts

    @cached_property
    def catalog(self) -> Catalog:
        """A catalog for ids, classes and areas alone. The parts draw the masks, since their RLE may differ in order."""
        return replace(self.parts[0].catalog, entries=[entry for part in self.parts for entry in part.catalog.entries])

    def read(self, index: int, window: Window = WHOLE) -> Record:
        part, place = self.owners[index]
        return part.read(place, window)

    def has_mask(self) -> np.ndarray:
        return np.concatenate([part.has_mask() for part in self.parts])

    def for_epoch(self, random: np.random.Generator) -> Store:
        parts = [part.for_epoch(random) for part in self.parts]
        return self if all(new is old for new, old in zip(parts, self.parts)) else Joined(parts)
