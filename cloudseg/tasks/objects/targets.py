"""What a store holds of the objects. Their numbers are kept as bits, so they follow any augmentation as masks do."""

import numpy as np

from cloudseg.geometry.cores import cores_of
from cloudseg.geometry.objects import Objects
from cloudseg.geometry.resize import Size
from cloudseg.tasks.objects.decoding import DIRECTIONS, LONG, SHORT

BITS = 14
_SIDE = 2 ** (BITS // 2)
_BY_CLASS = 4099


def object_masks(by_class: list[Objects], size: Size, corner: Size) -> list[np.ndarray]:
    """The cores, where a class's objects overlap, and the bits of the number of each pixel's object.

    A number follows from where the object begins in its case, in which these masks start at `corner`. So the blocks of
    a scene agree on it, and two objects seldom share one, even when CutMix brings in those of another image.
    """
    cores, overlaps = cores_of(by_class, size), np.zeros(size, np.uint8)
    for objects in filter(lambda each: len(each.areas), by_class):
        overlaps |= np.bincount(objects.pixels, minlength=cores.size).reshape(size) > 1
    numbers = np.zeros(size, np.uint16)
    for label, pixels in _largest_first(by_class):
        row, column = np.add(divmod(pixels.min(), size[1]), corner) // 2 % _SIDE
        numbers.flat[pixels] = 1 + (row * _SIDE + column + _BY_CLASS * label) % (2**BITS - 1)
    return [cores, overlaps, *((numbers >> bit & 1).astype(np.uint8) for bit in range(BITS))]


def true_reach(by_class: list[Objects], size: Size) -> np.ndarray:
    """uint8 (8, H, W): the maps of how far each pixel's object reaches."""
    reach = np.zeros((len(DIRECTIONS), np.prod(size)), np.float32)
    for _, pixels in _largest_first(by_class):
        along = DIRECTIONS @ np.divmod(pixels, size[1])
        reach[:, pixels] = along.max(axis=1, keepdims=True) + 0.5 - along
    return np.asarray(np.rint(255 * np.log1p(reach / SHORT) / LONG).clip(0, 255), np.uint8).reshape(-1, *size)


def _largest_first(by_class: list[Objects]) -> list[tuple[int, np.ndarray]]:
    """Each object's class and pixels. Drawn in this order, a small one is never lost under a large one."""
    objects = ((label, pixels) for label, own in enumerate(by_class) for pixels in own.each if len(pixels))
    return sorted(objects, key=lambda each: -len(each[1]))
