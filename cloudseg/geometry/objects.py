"""Single objects, and the connected parts of masks."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from cloudseg.geometry.resize import Size
from cloudseg.geometry.tiles import Window


class Objects(NamedTuple):
    """Some objects in one image, as lists of pixels, so that they may overlap."""

    pixels: np.ndarray
    """Positions in the flattened image, object after object."""
    areas: np.ndarray
    is_scored: bool = True
    """It is false for the parts of a background, under a metric that does not take those as objects."""
    core: Window | None = None
    """For a block of a scene: its own part. An object belongs to the block that has its first pixel."""
    owned: np.ndarray | None = None
    """Then, whether each of these belongs to the block."""

    @staticmethod
    def of(pixel_lists: Iterable[np.ndarray]) -> "Objects":
        lists = [each for each in pixel_lists if len(each)]
        return Objects(np.concatenate([np.zeros(0, int), *lists]), np.array([len(each) for each in lists], int))

    @staticmethod
    def in_labels(labels: np.ndarray) -> "Objects":
        """The objects of an image of their numbers, where 0 is the background."""
        flat = labels.ravel()
        pixels = np.flatnonzero(flat)
        areas = np.bincount(flat[pixels])
        return Objects(pixels[np.argsort(flat[pixels], kind="stable")], areas[areas > 0])

    def of_block(self, core: Window, size: Size) -> "Objects":
        firsts = np.minimum.reduceat(self.pixels, self.areas.cumsum() - self.areas) if len(self.areas) else self.pixels
        return self._replace(core=core, owned=lie_in(firsts, core, size))

    @property
    def each(self) -> list[np.ndarray]:
        return np.split(self.pixels, self.areas.cumsum())[:-1]

    @property
    def owners(self) -> np.ndarray:
        """For each of `pixels`, the position of its object."""
        return np.arange(len(self.areas)).repeat(self.areas)


def lie_in(pixels: np.ndarray, window: Window, size: Size) -> np.ndarray:
    """Whether each position in a flattened image is inside a window."""
    (top, bottom, _), (left, right, _) = (part.indices(length) for part, length in zip(window, size))
    rows, columns = np.divmod(pixels, size[1])
    return np.asarray((rows >= top) & (rows < bottom) & (columns >= left) & (columns < right))


def components(mask: np.ndarray) -> np.ndarray:
    """An int32 image of the numbers of a mask's connected parts. Parts that meet only at a corner are apart."""
    return np.asarray(cv2.connectedComponents(np.ascontiguousarray(mask).view(np.uint8), connectivity=4)[1])


def filled(mask: np.ndarray) -> np.ndarray:
    """A boolean mask with all that it encloses."""
    outside = components(np.pad(~mask, 1, constant_values=True))
    return np.asarray(outside[1:-1, 1:-1] != outside[0, 0])


def without_small(mask: np.ndarray, share: float) -> np.ndarray:
    """A boolean mask less the connected parts that have under this share of the largest one's area."""
    labels = components(mask)
    areas = np.bincount(labels[mask], minlength=1)
    return np.asarray(mask & (areas >= share * areas.max())[labels])
