"""Tiles back into one map, blended where they overlap."""

import numpy as np

from cloudseg.resize import Size


class Canvas:
    """Takes tiles row by row from the top. Only one row of them is held as floats at a time."""

    def __init__(self, classes: int, size: Size, tile: Size) -> None:
        self.maps = np.zeros((classes, *size), np.uint8)
        height, width = np.minimum(tile, size)  # A tile may hang over a smaller image.
        # A tile counts most at its centre, where the model saw the most around a pixel.
        ramps = [np.minimum(np.arange(length), np.arange(length)[::-1]) + 1 for length in (height, width)]
        self.weight = np.outer(*ramps).astype(np.float32)
        self.top = 0
        self.band = np.zeros((classes + 1, height, size[1]), np.float32)  # The last plane sums the weights.

    def add(self, top: int, left: int, tile: np.ndarray) -> None:
        self._settle(top - self.top)
        height, width = self.weight.shape
        self.band[:-1, :, left : left + width] += tile[:, :height, :width] * self.weight
        self.band[-1, :, left : left + width] += self.weight

    def finish(self) -> np.ndarray:
        self._settle(self.band.shape[1])
        return self.maps

    def _settle(self, rows: int) -> None:
        """No later tile touches the band's first `rows`: write them, and move the band down."""
        if rows:
            self.maps[:, self.top : self.top + rows] = np.rint(self.band[:-1, :rows] / self.band[-1, :rows])
            self.band[:, :rows] = 0
            self.band, self.top = np.roll(self.band, -rows, axis=1), self.top + rows
