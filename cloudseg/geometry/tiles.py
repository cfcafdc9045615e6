"""Tiles: where they lie on an image, and how their predictions are joined into one map."""

import numpy as np

from cloudseg.geometry.resize import Size
from cloudseg.system.errors import CloudsegError

Window = tuple[slice, slice]
"""Some rows and columns of an image."""
WHOLE: Window = (slice(None), slice(None))


def bands_of(size: Size, pixels: int = 2**24) -> list[slice]:
    """An image's rows in bands of up to so many pixels, for work that would take too much memory on all at once."""
    rows = max(1, pixels // size[1])
    return [slice(top, top + rows) for top in range(0, size[0], rows)]


def starts(length: int, window: int, step: int | None) -> list[int]:
    """Where tiles begin along one axis. The last one ends at the edge, and the default step is half a tile."""
    if step is not None and not 1 <= step <= window:
        raise CloudsegError(f"A step of {step} does not suit tiles of {window}. Set tiles.step from 1 to {window}.")
    last = max(length - window, 0)
    return [*range(0, last, step or max(window // 2, 1)), last]


def corners(size: Size, tile: Size, step: int | None) -> list[tuple[int, int]]:
    """The (top, left) of each tile that covers an image, row by row."""
    return [(top, left) for top in starts(size[0], tile[0], step) for left in starts(size[1], tile[1], step)]


class Canvas:
    """Joins the predictions of tiles into one map, blending them where they overlap.

    Tiles must come row by row from the top, since only one row of them is held as floats at a time.
    """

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
        """Write the band's first `rows`, which no later tile touches, and move the band down."""
        if rows:
            self.maps[:, self.top : self.top + rows] = np.rint(self.band[:-1, :rows] / self.band[-1, :rows])
            self.band[:, :rows] = 0
            self.band = np.roll(self.band, -rows, axis=1)
            self.top = self.top + rows
