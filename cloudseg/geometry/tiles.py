"""Tiles: where they lie on an image or a volume, and how their predictions are joined into one map."""

import itertools
from collections.abc import Sequence
from functools import reduce

import numpy as np

from cloudseg.geometry.resize import Size
from cloudseg.system.errors import CloudsegError

Window = tuple[slice, ...]
"""A part of an image or a volume. The axes that it does not reach are whole."""
WHOLE: Window = (slice(None), slice(None))


def window_at(corner: Sequence[int], size: Size) -> Window:
    return tuple(slice(start, start + length) for start, length in zip(corner, size))


def cropped(planes: np.ndarray, window: Window) -> np.ndarray:
    """A window of each of some planes, which lie along the first axis."""
    return planes[(slice(None), *window)]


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
    """For each axis, where the tiles that cover a case begin. Patches overlap in depth as they do within slices."""
    deep = [step and max(1, step * side // min(tile[-2:])) for side in tile[:-2]]
    within = [starts(length, side, step) for length, side in zip(size[-2:], tile[-2:])]
    return [*map(starts, size, tile, deep), *within]


def corners(size: Size, tile: Size, step: int | None) -> list[tuple[int, ...]]:
    """The first pixel of each tile that covers a case. The first axis changes slowest."""
    return list(itertools.product(*lattice_of(size, tile, step)))


class Stitcher:
    """Joins the predictions of tiles into one map, blending them where they overlap.

    Tiles must come in order along the first axis, since only one layer of them is held as floats at a time.
    """

    def __init__(self, classes: int, size: Size, tile: Size, lattice: Sequence[Sequence[int]]) -> None:
        """`lattice` is from `lattice_of`."""
        lengths = np.minimum(tile, size).tolist()  # A tile may hang over a smaller image.
        # A tile counts most at its centre, where the model saw the most around a pixel.
        ramps = [np.minimum(np.arange(length), np.arange(length)[::-1]) + 1 for length in lengths]
        self.weight = reduce(np.multiply.outer, ramps).astype(np.float32)
        totals = [np.zeros(length, np.float32) for length in size]
        for total, ramp, own in zip(totals, ramps, lattice):
            for start in own:
                total[start : start + len(ramp)] += ramp
        self.down, self.across = totals[0], reduce(np.multiply.outer, totals[1:])
        """The weights that a pixel gets in all are the product of these two."""
        self.top = 0
        self.band = np.zeros((lengths[0], classes, *size[1:]), np.float32)
        """Row r of the image is summed in row r % len(band)."""

    def add(self, corner: Sequence[int], tile: np.ndarray) -> None:
        """Add a tile whose first row is `top`. `corner` is where it begins along the other axes."""
        height, *across = shape = self.weight.shape
        weighted = (cropped(tile, tuple(map(slice, shape))) * self.weight).swapaxes(0, 1)
        band, first = cropped(self.band, (slice(None), *window_at(corner, tuple(across)))), self.top % height
        band[first:] += weighted[: height - first]
        band[:first] += weighted[height - first :]

    def settle(self, top: int) -> np.ndarray:
        """Move down to `top`. Returns the rows above it, which no later tile touches, as uint8 (rows, classes, ...)."""
        settled = np.empty((top - self.top, *self.band.shape[1:]), np.uint8)
        for rows in bands_of((len(settled), self.band[0].size), 2**18):
            own = np.arange(self.top, top)[rows]
            sums = self.band[own % len(self.band)]
            self.band[own % len(self.band)] = 0
            sums /= np.multiply.outer(self.down[own], self.across)[:, None]
            settled[rows] = np.rint(sums, out=sums)
        self.top = top
        return settled
