"""Boxes in a volume: the part of it where something can be."""

from collections.abc import Sequence

import numpy as np

from cloudseg.geometry.resize import Size
from cloudseg.geometry.tiles import Window

MARGIN = 8
"""The voxels that are predicted around the body, and around what a scout has found."""


def box_of(profiles: Sequence[np.ndarray]) -> Window | None:
    """The least box round some voxels. `profiles` say, for each axis, which slices have any."""
    used = list(map(np.flatnonzero, profiles))
    return tuple(slice(int(each[0]), int(each[-1]) + 1) for each in used) if all(map(len, used)) else None


def body_of(voxels: np.ndarray) -> Window | None:
    """The box of (slices, rows, columns, channels) outside which all voxels are alike, as air or padding is."""
    deep, flat = np.zeros(len(voxels), bool), np.zeros(voxels.shape[1:], bool)
    air = np.broadcast_to(voxels[0, 0, 0], flat.shape).copy()
    for index, image in enumerate(voxels):
        differs = image != air
        deep[index] = differs.any()
        flat |= differs
    return box_of([deep, flat.sum((1, 2)), flat.sum((0, 2))])


def grown(box: Window, shape: Size, margins: Sequence[int] = (0, 0, 0), least: Sequence[int] = (1, 1, 1)) -> Window:
    """The box with a margin on each side, and at least this long, as far as a volume of this shape allows."""
    sides = []
    for side, margin, shortest, whole in zip(box, margins, least, shape):
        start, stop = max(side.start - margin, 0), min(side.stop + margin, whole)
        length = min(max(stop - start, shortest), whole)
        start = min(max((start + stop - length) // 2, 0), whole - length)
        sides.append(slice(start, start + length))
    return tuple(sides)
