"""Maps on disk: one array of (items, positions, channels), read in batches and flipped on the way.

The stored output of frozen layers is kept like this, and so are the masks that it is trained against.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cloudseg.geometry.flips import ALL_FLIPS, flipped
from cloudseg.geometry.resize import Size
from cloudseg.system.files import reading

_AS_INTEGERS = {2: np.int16, 4: np.int32}  # NumPy has no bfloat16, and it only moves the values.


@dataclass(frozen=True)
class MapLayout:
    """The shape of one item's map."""

    positions: int
    channels: int
    grid: Size | None
    """The rows and columns of the last positions. Any before those, such as a class token, have no place."""

    @property
    def values(self) -> int:
        return self.positions * self.channels

    @property
    def can_flip(self) -> bool:
        return self.grid is not None or self.positions == 1

    def orders(self) -> np.ndarray:
        """(flips, positions): the order of the positions under each flip."""
        orders = np.tile(np.arange(self.positions), (len(ALL_FLIPS), 1))
        if self.grid:
            first = self.positions - self.grid[0] * self.grid[1]
            places = orders[:1, None, first:].reshape(1, 1, *self.grid).copy()
            orders[:, first:] = [flipped(places, flip).ravel() for flip in ALL_FLIPS]
        return orders


def as_bytes(maps: torch.Tensor) -> memoryview:
    """A batch of maps as it lies in a file."""
    return maps.contiguous().view(-1).cpu().view(torch.uint8).numpy().data


class Maps:
    """A memory-mapped file of maps, or its copy on a GPU."""

    def __init__(self, path: Path, items: int, layout: MapLayout, dtype: torch.dtype, cure: str) -> None:
        self.layout = layout
        self.dtype = dtype
        shape = items, layout.positions, layout.channels
        with reading(path, cure):
            self.array: Any = np.asarray(np.memmap(path, _AS_INTEGERS[dtype.itemsize], "r", shape=shape))
        self.orders: Any = layout.orders()

    def upload(self, device: torch.device) -> None:
        copy = torch.empty(self.array.shape, dtype=self.dtype, device=device)
        for first in range(0, len(copy), 64):
            copy[first : first + 64] = torch.tensor(self.array[first : first + 64]).view(self.dtype)
        self.array = copy
        self.orders = torch.from_numpy(self.orders).to(device)

    def gather(self, rows: torch.Tensor, flips: torch.Tensor) -> torch.Tensor:
        """(B, positions, channels), from the copy on a device."""
        maps: torch.Tensor = self.array[rows[:, None], self.orders[flips]]
        return maps

    def copy_into(self, out: np.ndarray, rows: np.ndarray, flips: np.ndarray) -> None:
        """Copy some items, flipped, from the file into `out`: (B, values), perhaps some columns of a wider batch."""
        for values, row, flip in zip(out, rows, flips):
            # With any mode but "raise", NumPy writes straight into `out`.
            self.array[row].take(self.orders[flip], axis=0, out=values.reshape(-1, self.layout.channels), mode="clip")
