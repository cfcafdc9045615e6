"""Tiles: where they lie on an image, and how their predictions are joined into one map."""

from collections.abc import Sequence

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


def lattice_of(size: Size, tile: Size, step: int | None) -> list[list[int]]:
    """The tops and the lefts of the tiles that cover an image."""
    return [starts(length, side, step) for length, side in zip(size, tile)]


def corners(size: Size, tile: Size, step: int | None) -> list[tuple[int, int]]:
    """The (top, left) of each tile that covers an image, row by row."""
    return [(top, left) for top in starts(size[0], tile[0], step) for left in starts(size[1], tile[1], step)]


class Canvas:
    """Joins the predictions of tiles into one map, blending them where they overlap.

    Tiles must come row by row from the top, since only one row of them is held as floats at a time.
    """

    def __init__(self, classes: int, size: Size, tile: Size, lattice: Sequence[Sequence[int]]) -> None:
        """`lattice` has the tops of the tiles, and then their lefts."""
        lengths = np.minimum(tile, size).tolist()  # A tile may hang over a smaller image.
        # A tile counts most at its centre, where the model saw the most around a pixel.
        ramps = [np.minimum(np.arange(length), np.arange(length)[::-1]) + 1 for length in lengths]
        self.weight = np.outer(*ramps).astype(np.float32)
        self.totals = [np.zeros(length, np.float32) for length in size]
        """The weights that a pixel gets in all are its row's total times its column's."""
        for total, ramp, own in zip(self.totals, ramps, lattice):
            for start in own:
                total[start : start + len(ramp)] += ramp
        self.top = 0
        self.band = np.zeros((lengths[0], classes, size[1]), np.float32)
        """Row r of the image is summed in row r % len(band)."""

    def add(self, left: int, tile: np.ndarray) -> None:
        """Add a tile whose first row is `top`."""
        height, width = self.weight.shape
        weighted = (tile[:, :height, :width] * self.weight).swapaxes(0, 1)
        first = self.top % height
        self.band[first:, :, left : left + width] += weighted[: height - first]
        self.band[:first, :, left : left + width] += weighted[height - first :]

    def settle(self, top: int) -> np.ndarray:
        """Move down to `top`. Returns the rows above it, which no later tile touches, as uint8 (rows, classes, W)."""
        settled = np.empty((top - self.top, *self.band.shape[1:]), np.uint8)
        for rows in bands_of((len(settled), self.band[0].size), 2**18):
            own = np.arange(self.top, top)[rows]
            sums = self.band[own % len(self.band)]
            self.band[own % len(self.band)] = 0
            sums /= self.totals[0][own, None, None] * self.totals[1]
            settled[rows] = np.rint(sums, out=sums)
        self.top = top
        return settled
