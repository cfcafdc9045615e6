"""The cores of objects in 3-D."""

from collections.abc import Sequence

import numpy as np

from cloudseg.geometry.cores import core_of, cut_out
from cloudseg.geometry.objects import Objects
from cloudseg.geometry.resize import Size


def solid_cores(by_class: Sequence[Objects], size: Size, steps: np.ndarray) -> np.ndarray:
    """0/1. A rim is measured in a voxel's shortest side, so `steps` need no unit."""
    from scipy import ndimage

    cores, taken = np.zeros(size, np.uint8), np.zeros(size, bool)
    for objects in by_class:
        taken.flat[objects.pixels] = True
    for pixels in (pixels for objects in by_class for pixels in objects.each):
        box, inside = cut_out(pixels, size)
        depth = ndimage.distance_transform_edt(inside, steps / steps.min())
        # A slice may be thicker than any rim. So a voxel that lies on another object is taken only as a last resort.
        depth[ndimage.binary_dilation(taken[box] > inside)] /= 1000
        cores[box][core_of(depth)] = 1
    return cores
