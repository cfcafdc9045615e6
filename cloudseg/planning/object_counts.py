"""How far a class's objects differ from the connected parts of its mask."""

import numpy as np

from cloudseg.geometry.objects import Objects, components

_OF_NOTE = 0.05
"""Of an object's area. Smaller overlaps and parts come from careless outlines."""


def object_counts(objects: Objects, mask: np.ndarray) -> tuple[int, int, int, int]:
    """How many there are, and how many of them touch another, overlap another, and lie in parts."""
    count, owners, pixels = len(objects.areas), objects.owners, objects.pixels
    if not len(pixels):
        return 0, 0, 0, 0
    numbers = np.zeros(mask.shape, np.int32)
    numbers.flat[pixels] = owners + 1
    touching = set[int]()
    for first, second in ((numbers[1:], numbers[:-1]), (numbers[:, 1:], numbers[:, :-1])):
        meet = (first != second) & (first > 0) & (second > 0)
        touching.update(first[meet].tolist(), second[meet].tolist())

    is_shared = np.zeros(mask.size, bool)
    is_shared[pixels[numbers.ravel()[pixels] != owners + 1]] = True
    overlapping = np.bincount(owners, is_shared[pixels], count) > _OF_NOTE * objects.areas

    parts = components(mask).ravel()[pixels].astype(np.int64)
    starts = np.flatnonzero(np.diff(codes := parts * count + owners, prepend=-1))
    pairs, places = np.unique(codes[starts], return_inverse=True)
    is_large = np.bincount(places, np.diff(starts, append=len(codes))) > _OF_NOTE * objects.areas[pairs % count]
    in_parts = np.bincount(pairs[is_large] % count) > 1
    return count, len(touching), int(overlapping.sum()), int(in_parts.sum())
