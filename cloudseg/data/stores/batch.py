"""The InputBatch: some images or tiles on their way to a network that predicts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cloudseg.data.stores.records import Record
from cloudseg.data.stores.selections import Place
from cloudseg.data.stores.store import Store
from cloudseg.geometry.resize import Size


class InputBatch(NamedTuple):
    """Some inputs, which are images or their tiles, in order."""

    records: list[Record]
    """The images or tiles, all of one size."""
    store: Store | None
    """The store that they are from, if any."""
    places: Sequence[Place | None]
    """Where each lies in that store's cases."""

    @property
    def size(self) -> Size:
        return self.records[0].size

    def halves(self) -> list["InputBatch"]:
        middle = (len(self.records) + 1) // 2
        return [InputBatch(self.records[part], self.store, self.places[part]) for part in np.s_[:middle, middle:]]
