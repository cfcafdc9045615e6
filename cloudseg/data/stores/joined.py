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

    def for_epoch(self, random: np.random.Generator) -> Store:
        parts = [part.for_epoch(random) for part in self.parts]
        return self if all(new is old for new, old in zip(parts, self.parts)) else Joined(parts)
