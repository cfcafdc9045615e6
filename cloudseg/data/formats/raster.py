"""The Raster: an image's stored values, read by window. A format that has no windows is decoded once, and kept."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cloudseg.geometry.bands import BAND_PIXELS
from cloudseg.geometry.resize import Size
from cloudseg.geometry.tiles import Window, bands_of


class Raster(ABC):
    """The base class of rasters. Threads may call `read` at once."""

    size: Size
    chunk_rows = 1
    """How many rows are decoded together."""

    @abstractmethod
    def read(self, window: Window) -> np.ndarray:
        """(rows, columns, bands)"""

    def check(self) -> None:  # noqa: B027
        """Raise an error for what is wrong with it, as far as that shows without decoding all of it."""

    @property
    def bands(self) -> list[Window]:
        """Windows of whole rows that cover it, such that nothing is decoded twice."""
        rows = max(1, BAND_PIXELS // self.size[1] // self.chunk_rows) * self.chunk_rows
        return [(each, slice(None)) for each in bands_of(self.size, rows * self.size[1])]

    def sampled(self, step: int) -> np.ndarray:
        """Every `step`th row and column."""
        rows = [each[:, ::step].copy() for each in self.rows(range(0, self.size[0], step))]
        return (np.ma if np.ma.isMA(rows[0]) else np).concatenate(rows)

    def rows(self, numbers: range) -> Iterator[np.ndarray]:
        """Some whole rows, a few at a time."""
        for band, columns in self.bands:
            if own := [row for row in numbers if band.start <= row < band.stop]:
                yield self.read((slice(own[0], own[-1] + 1), columns))[:: numbers.step]


@dataclass
class ArrayRaster(Raster):
    values: np.ndarray

    def __post_init__(self) -> None:
        self.size = self.values.shape[:2]

    def read(self, window: Window) -> np.ndarray:
        return self.values[window]
