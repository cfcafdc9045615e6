"""OpenCV's INTER_AREA for large images: the same bytes, in less than half the time.

OpenCV sums each output pixel on its own, in floats. Here whole rows are summed at once, in integers. The two can differ
only where a mean ends in almost exactly a half, so those few values are worked out again in OpenCV's way.
"""

import math
from functools import cache, lru_cache

import cv2
import numpy as np

from cloudseg.geometry.resize import Size

_LARGE = 500_000  # With fewer pixels, little is gained once threads share the GIL.
_LEAST_FACTOR = 2
_LONGEST_PERIOD = 999  # With a longer one a pixel may be covered less than a thousandth, which OpenCV leaves out.
_MOST_DOUBTFUL = 0.02


def shrunk_quickly(image: np.ndarray, size: Size) -> np.ndarray | None:
    """The image at `size`, or None if it is better left to OpenCV."""
    height, width, channels = image.shape
    is_worth_it = height * width >= _LARGE and min(height / size[0], width / size[1]) >= _LEAST_FACTOR
    return _shrink(image, size) if is_worth_it and channels == 3 and agrees_with_opencv() else None


def _shrink(image: np.ndarray, size: Size) -> np.ndarray | None:
    (down, rows), (across, columns) = map(_period, image.shape, size)
    # OpenCV has other arithmetic for whole factors. The speed comes from the first sums fitting in 16 bits.
    if not 1 < max(rows, columns) <= _LONGEST_PERIOD or 255 * down >= 2**16 or 255 * down * across >= 2**31:
        return None
    narrowed = _summed(image, size[0], np.uint16)
    means = _summed(cv2.transpose(narrowed), size[1], np.int32).astype(np.float32)
    means *= np.float32(1 / (down * across))
    rounded = np.rint(means)
    error = 1e-5 * (12 + down / rows + across / columns)  # The most that float32 can lose, here and in OpenCV.
    doubtful = np.flatnonzero(cv2.absdiff(means, rounded) > 0.5 - error)
    if len(doubtful) > _MOST_DOUBTFUL * means.size:
        return None
    if len(doubtful):
        rounded.flat[doubtful] = np.rint(_as_opencv_sums(image, size, *np.unravel_index(doubtful, means.shape)))
    return np.asarray(cv2.transpose(cv2.convertScaleAbs(rounded)))


def _period(source: int, target: int) -> tuple[int, int]:
    """The fewest source pixels that make a whole number of target pixels, and that number."""
    periods = math.gcd(source, target)
    return source // periods, target // periods


def _summed(image: np.ndarray, count: int, dtype: type) -> np.ndarray:
    """`count` rows, each the mean of those that it covers, times the source rows of a period."""
    source, target = _period(len(image), count)
    periods = image.reshape(-1, source, image[0].size)
    starts, remainders = np.divmod(np.arange(target + 1) * source, target)
    sums: np.ndarray = np.empty((len(periods), target, periods.shape[2]), dtype)
    for row in range(target):
        np.add.reduce(periods[:, starts[row] : starts[row + 1]], axis=1, dtype=dtype, out=sums[:, row])
    sums *= target  # It may wrap round here, and comes back below.
    # A row that lies across a border has been counted after it. Move the part that lies before.
    parts = periods.take(starts[1:-1], axis=1) * remainders[1:-1, None].astype(dtype)
    sums[:, :-1] += parts
    sums[:, 1:] -= parts
    return sums.reshape(count, *image.shape[1:])


def _as_opencv_sums(image: np.ndarray, size: Size, x: np.ndarray, y: np.ndarray, channel: np.ndarray) -> np.ndarray:
    """Some values of the result, from the same float32 sums in the same order. `cumsum` keeps to that order."""
    (rows, down), (columns, across) = map(_shares, image.shape, size)
    patches = image[rows[y, :, None], columns[x, None], channel[:, None, None]]
    by_row = (patches * across[x, None]).cumsum(axis=2)[..., -1]
    return np.asarray((by_row * down[y]).cumsum(axis=1)[:, -1])


@lru_cache(maxsize=64)
def _shares(source: int, target: int) -> tuple[np.ndarray, np.ndarray]:
    """For each target pixel: the source pixels that it may cover, and the share of it that each is."""
    scale = 1 / (target / source)
    starts = np.arange(target)[:, None] * scale
    pixels = starts.astype(int) + np.arange(int(scale) + 2)
    covered = np.minimum(starts + scale, pixels + 1) - np.maximum(starts, pixels)
    counts = (covered > 1e-3) & (pixels < source)
    return np.minimum(pixels, source - 1), (counts * covered / np.minimum(scale, source - starts)).astype(np.float32)


@cache
def agrees_with_opencv() -> bool:
    """Whether this machine's OpenCV sums in that way. A build that fuses its multiplies and adds does not."""
    # At these ratios many sums end in exactly a half, so their last bit decides.
    image = np.random.default_rng(0).integers(256, size=(200, 240, 3), dtype=np.uint8)
    theirs = cv2.resize(image, (200, 80), interpolation=cv2.INTER_AREA)
    y, x, channel = np.indices(theirs.shape).reshape(3, -1)
    return np.array_equal(np.rint(_as_opencv_sums(image, (80, 200), x, y, channel)), theirs.ravel())
