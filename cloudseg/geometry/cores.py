"""Objects' cores, which keep touching objects apart. A core is an object less its rim."""

from collections.abc import Sequence

import cv2
import numpy as np

from cloudseg.geometry.objects import Objects
from cloudseg.geometry.resize import Size

_RIM_SHARE = 0.3
_WIDEST_RIM = 4


def cores_of(by_class: Sequence[Objects], size: Size) -> np.ndarray:
    """(H, W) 0/1."""
    cores = np.zeros(size, np.uint8)
    for pixels in (pixels for objects in by_class for pixels in objects.each):
        box, inside = cut_out(pixels, size)
        cores[box][core_of(cv2.distanceTransform(inside, cv2.DIST_L2, 3))] = 1
    return cores


def cut_out(pixels: np.ndarray, size: Size) -> tuple[tuple[slice, ...], np.ndarray]:
    """An object's box, and its 0/1 mask in that. The image's own border is no rim, so the margin ends there."""
    places = np.unravel_index(pixels, size)
    box = tuple(slice(max(each.min() - 1, 0), min(each.max() + 2, length)) for each, length in zip(places, size))
    inside = np.zeros([part.stop - part.start for part in box], np.uint8)
    inside[tuple(each - part.start for each, part in zip(places, box))] = 1
    return box, inside


def core_of(depth: np.ndarray) -> np.ndarray:
    """From how deep each pixel lies in one object. The rim is 1 to 4 pixels wide, by the object's size."""
    deepest = depth.max()
    return np.asarray((depth > min(max(_RIM_SHARE * deepest, 1), _WIDEST_RIM)) | (depth == deepest))
