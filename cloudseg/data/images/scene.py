"""The Scene: one image as a model sees it, read by window or in bands."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from cloudseg.data.formats.no_data import may_have_gaps
from cloudseg.data.formats.raster import ArrayRaster, Raster
from cloudseg.data.formats.reading import Measured, Reading, range_of
from cloudseg.data.formats.stored import Header
from cloudseg.geometry.resampling import shrunk_bands
from cloudseg.geometry.resize import METHODS, DownsampleMethod, Size
from cloudseg.geometry.tiles import Window
from cloudseg.system.errors import CloudsegError
from cloudseg.system.threads import parallel_map

_LIKE_A_PYRAMID = METHODS["area"], METHODS["dct"]
"""A pyramid's levels are averages, so they may stand in for these methods. The others sample the full image."""


class Scene:
    """A file, or an (H, W, bands) array of stored values. Threads may read windows at once."""

    def __init__(self, image: Path | np.ndarray, reading: Reading, header: Header | None = None) -> None:
        self.image = image
        self.given = reading
        if isinstance(image, Path):
            self.header = header or reading.header_of(image)
            self.size = reading.size_of(self.header)
        else:
            self.size = image.shape[:2]
            self.header = header or Header(self.size, image.shape[2], image.dtype.name)

    @cached_property
    def raster(self) -> Raster:
        return self._level(None)

    def _level(self, at_least: Size | None) -> Raster:
        return self.given.raster_of(self.image, at_least) if isinstance(self.image, Path) else ArrayRaster(self.image)

    @cached_property
    def reading(self) -> Reading:
        """Where each image has its own range as its window, that is found first, so that all bands share it."""
        if not self.given.own_window:
            return self.given
        sample = self._measure(self.raster.sampled(max(1, max(self.size) // 512))).sample(1)
        return replace(self.given, own_window=False, window=tuple(map(range_of, sample.T)))

    def _measure(self, values: np.ndarray) -> Measured:
        try:
            return self.given.measure(values, self.header.no_data)
        except CloudsegError as error:
            raise CloudsegError(f"{self.image}: {error}" if isinstance(self.image, Path) else error) from None

    def measured(self, window: Window) -> Measured:
        return self._measure(self.raster.read(window))

    def pixels(self, window: Window) -> np.ndarray:
        """uint8 (rows, columns, channels)"""
        return self.reading.to_pixels(self.measured(window))

    @property
    def may_have_gaps(self) -> bool:
        return may_have_gaps(self.header)

    def no_data(self, window: Window) -> np.ndarray | None:
        """Booleans for the pixels of a window where nothing was measured, if it has any."""
        return self.measured(window).no_data if self.may_have_gaps else None

    def bands(self, size: Size, method: DownsampleMethod) -> Iterator[np.ndarray]:
        """Its pixels at `size`, in bands of rows from the top. One band is decoded ahead."""
        is_smaller = method in _LIKE_A_PYRAMID and 2 * size[0] <= self.size[0] + 1
        raster = self._level(size) if is_smaller else self.raster
        reading = self.reading
        bands = parallel_map(lambda band: reading.to_pixels(self._measure(raster.read(band))), raster.bands, 1, 1)
        return shrunk_bands(bands, raster.size, size, method)

    def overview(self, size: Size) -> np.ndarray:
        """All of it at a small size."""
        return np.concatenate(list(self.bands(size, METHODS["area"])))
