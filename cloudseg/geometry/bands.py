"""Working on an image that comes in bands of rows, from the top down. A band's first axis is its rows."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from cloudseg.geometry.regions import Box

BAND_PIXELS = 2**22
"""The pixels in a band, where nothing else decides that."""


class Rows:
    """Hands out any rows of such an image. Those above the last that were asked for are let go."""

    def __init__(self, bands: Iterable[np.ndarray]) -> None:
        self.bands = iter(bands)
        self.held = deque[np.ndarray]()
        self.top = self.bottom = 0

    def between(self, top: int, bottom: int, columns: slice = slice(None)) -> np.ndarray:
        """`columns` is taken along a band's second axis, before bands are joined."""
        assert self.top <= top < bottom
        while True:
            while self.held and self.top + len(self.held[0]) <= top:
                self.top += len(self.held.popleft())
            if self.bottom >= bottom:
                break
            self.held.append(next(self.bands))
            self.bottom += len(self.held[-1])
        starts = np.cumsum([self.top, *map(len, self.held)]).tolist()
        parts = [band[max(top - at, 0) : bottom - at, columns] for at, band in zip(starts, self.held) if at < bottom]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def cut_out(bands: Iterable[np.ndarray], boxes: Sequence[Box]) -> Iterator[np.ndarray]:
    """Each box of an image whose bands are (rows, planes, columns), as (planes, rows, columns).

    The boxes go down the image: none ends above an earlier one's end.
    """
    tops, bottoms = (np.array([box[side] for box in boxes]) for side in (0, 2))
    parts = dict[int, np.ndarray]()
    top = done = 0
    for band in bands:
        bottom = top + len(band)
        for index in np.flatnonzero((tops < bottom) & (bottoms > top)).tolist():
            box = boxes[index]
            if index not in parts:
                parts[index] = np.empty((band.shape[1], *box.size), band.dtype)
            first, last = max(top, box.top), min(bottom, box.bottom)
            shared = band[first - top : last - top, :, box.left : box.right]
            parts[index][:, first - box.top : last - box.top] = shared.swapaxes(0, 1)
        while done < len(boxes) and bottoms[done] <= bottom:
            yield parts.pop(done)
            done += 1
        if done == len(boxes):
            return
        top = bottom
