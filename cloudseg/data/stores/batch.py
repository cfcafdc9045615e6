"""The InputBatch: some images or tiles on their way to a network that predicts."""

from typing import NamedTuple

from cloudseg.data.stores.records import Record
from cloudseg.data.stores.store import Store
from cloudseg.geometry.resize import Size


class InputBatch(NamedTuple):
    """Some inputs, which are images or their tiles, in order."""

    records: list[Record]
    """The images or tiles, all of one size."""
    store: Store | None
    """The store that they are from, if any."""
    first: int
    """How many inputs came before these."""

    @property
    def size(self) -> Size:
        return self.records[0].bits.shape[1:]

    def halves(self) -> list["InputBatch"]:
        middle = (len(self.records) + 1) // 2
        return [
            InputBatch(self.records[:middle], self.store, self.first),
            InputBatch(self.records[middle:], self.store, self.first + middle),
        ]
