"""Tracing objects' outlines, so that filling them gives the same pixels again. Points are (x, y)."""

from collections.abc import Iterator
from functools import reduce
from itertools import zip_longest
from typing import Any, NamedTuple

import cv2
import numpy as np


class Patch(NamedTuple):
    """One object, as a uint8 mask of just its bounding box."""

    number: int
    mask: np.ndarray
    left: int
    top: int


def patches(*layers: np.ndarray) -> Iterator[Patch]:
    """The objects in one or more images of their numbers, where 0 is the background."""
    from scipy.ndimage import find_objects

    for number, found in enumerate(zip_longest(*map(find_objects, layers)), 1):
        if boxes := list(filter(None, found)):
            box = tuple(slice(min(each.start for each in own), max(each.stop for each in own)) for own in zip(*boxes))
            mask = reduce(np.logical_or, (layer[box] == number for layer in layers))
            yield Patch(number, np.ascontiguousarray(mask, np.uint8), box[1].start, box[0].start)


def along_edges(patch: Patch) -> Any:
    """A valid shapely Polygon or MultiPolygon, with holes, that runs along the outer edges of the object's pixels."""
    import shapely

    # In a mask of twice the size, each border pixel lies in the corner of a pixel that the outline passes through.
    contours, tree = cv2.findContours(_enlarged(patch.mask, 2), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    parts: dict[int, list[np.ndarray]] = {}
    for position, (contour, parent) in enumerate(zip(contours, tree[0, :, 3].tolist())):
        ring = _corners((contour[:, 0] + 1) // 2) + np.array([patch.left, patch.top])
        parts.setdefault(position if parent < 0 else parent, []).append(ring)  # A part comes before its holes.
    polygons = [shapely.Polygon(shell, holes) for shell, *holes in parts.values()]
    whole = polygons[0] if len(polygons) == 1 else shapely.MultiPolygon(polygons)
    return whole if whole.is_valid else shapely.make_valid(whole)  # A ring touches itself where pixels meet corner on.


def through_pixels(patch: Patch) -> list[np.ndarray]:
    """For each part of the object, one ring through its border's pixels, for tools that fill the border too.

    Such tools have no holes, so the ring goes to each hole and back along one line.
    """
    mask, scale = patch.mask, 1
    count, background, boxes, _ = cv2.connectedComponentsWithStats(
        np.pad(1 - mask, 1, constant_values=1), connectivity=4
    )
    if count > 2:  # The first two are the object, and what lies outside it.
        mask, scale = _enlarged(mask, 3), 3
        for hole in range(2, count):
            row = boxes[hole, cv2.CC_STAT_TOP]
            column = np.argmax(background[row] == hole)
            top = np.flatnonzero(background[:row, column])[-1]
            mask[3 * top : 3 * row - 3, 3 * column - 2] = 0  # A slit, a third of a pixel wide, up to the background.
    contours, tree = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rings = (_corners(each[:, 0] // scale) for each, parent in zip(contours, tree[0, :, 3]) if parent < 0)
    return [np.resize(ring, (max(len(ring), 3), 2)) + np.array([patch.left, patch.top]) for ring in rings]


def _enlarged(mask: np.ndarray, scale: int) -> np.ndarray:
    return mask.repeat(scale, axis=0).repeat(scale, axis=1)


def _corners(ring: np.ndarray) -> np.ndarray:
    """A ring without any point that repeats the one before it."""
    moves = (ring != np.roll(ring, 1, axis=0)).any(axis=1)
    return np.asarray(ring[moves] if moves.any() else ring[:1])
