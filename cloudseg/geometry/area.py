"""OpenCV's INTER_AREA for one size or several: the same bytes, in half the time.

OpenCV sums each output pixel on its own. A sparse matrix product makes the same float32 sums in the same order, but
for many rows at a time. It needs the image transposed and as floats, which costs once for all sizes.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import cv2
import numpy as np

from cloudseg.geometry.resize import METHODS, Size

_STRIP = 32  # Rows at a time. As floats they still fit in a core's own cache.
_LARGE = 1_000_000  # With fewer pixels, one size alone gains nothing once threads share the GIL.
_SLIVER = 1e-3  # OpenCV leaves out a pixel that is covered less than this.


def shrink_together(image: np.ndarray, sizes: Sequence[Size]) -> dict[Size, np.ndarray]:
    """The image at those of `sizes` that gain from being made this way. The others are left to OpenCV."""
    height, width, channels = image.shape
    # OpenCV has other arithmetic for enlarging, and for whole factors.
    sizes = [size for size in sizes if size[0] < height and size[1] < width and (height % size[0] or width % size[1])]
    if len(sizes) < (1 if height * width >= _LARGE else 2) or channels != 3 or not agrees_with_opencv():
        return {}
    return dict(zip(sizes, _shrink(image, sizes)))


def _shrink(image: np.ndarray, sizes: Sequence[Size]) -> list[np.ndarray]:
    height, width, channels = image.shape
    narrowed = [np.empty((height, size[1], channels), np.float32) for size in sizes]
    for top in range(0, height, _STRIP):
        columns = cv2.transpose(image[top : top + _STRIP]).reshape(width, -1).astype(np.float32)
        for out, (_, wanted) in zip(narrowed, sizes):
            cv2.transpose((_weights(width, wanted) @ columns).reshape(wanted, -1, channels), out[top : top + _STRIP])
    sums = (_weights(height, size[0]) @ rows.reshape(height, -1) for rows, size in zip(narrowed, sizes))
    return [cv2.convertScaleAbs(each).reshape(*size, channels) for each, size in zip(sums, sizes)]


@lru_cache(maxsize=64)
def _weights(source: int, target: int) -> Any:
    """(target, source): the share of each target pixel that each source pixel covers."""
    from scipy.sparse import csr_array

    scale = 1 / (target / source)
    starts = np.arange(target)[:, None] * scale
    pixels = starts.astype(int) + np.arange(int(scale) + 2)
    covered = np.minimum(starts + scale, pixels + 1) - np.maximum(starts, pixels)
    counts = (covered > _SLIVER) & (pixels < source)
    shares = (covered / np.minimum(scale, source - starts)).astype(np.float32)
    return csr_array((shares[counts], (counts.nonzero()[0], pixels[counts])), (target, source))


@cache
def agrees_with_opencv() -> bool:
    """Whether this machine's SciPy gives OpenCV's bytes.

    A build of either library that fuses its multiplies and adds would round a few pixels the other way.
    """
    # At these ratios many sums end in exactly a half, so their last bit decides.
    image = np.random.default_rng(0).integers(256, size=(200, 240, 3), dtype=np.uint8)
    size = (80, 200)
    return np.array_equal(_shrink(image, [size])[0], METHODS["area"].shrink(image, size))
