"""The selection that lays a store's volumes out for a 3-D network."""

from collections.abc import Sequence

import numpy as np

from cloudseg.data.stores.records import Record
from cloudseg.data.stores.selections import Parent, Selection
from cloudseg.geometry.tiles import WHOLE, Window


class AlongAxes(Selection):
    """Each volume once for each of `axes`, with that axis first. So a patch's depth lies along it."""

    def __init__(self, parent: Parent, axes: Sequence[int]) -> None:
        super().__init__(parent, np.arange(len(parent.sizes)).repeat(len(axes)))
        self.orders = [[axis, *(other for other in range(3) if other != axis)] for axis in axes] * len(parent.sizes)
        self.sizes = [tuple(size[axis] for axis in order) for size, order in zip(self.sizes, self.orders)]

    def read(self, parent: Parent, index: int, window: Window) -> Record:
        volume, axis = parent.read(self.rows[index], WHOLE), self.orders[index][0]
        patch = Record([np.moveaxis(volume.image, axis, 0)], np.moveaxis(volume.bits, 1 + axis, 1)).crop(window)
        return Record([np.ascontiguousarray(patch.image)], np.ascontiguousarray(patch.bits))

    def mask_point(self, parent: Parent, index: int, random: np.random.Generator) -> np.ndarray | None:
        point = super().mask_point(parent, index, random)
        return None if point is None else point[self.orders[index]]
