"""Scenes and their blocks. A scene is an image that is read by window, such as a slide or a satellite's scene."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cloudseg.geometry.resize import DownsampleMethod, Size, centres
from cloudseg.geometry.tiles import Window

LARGEST_BLOCK = 2048
SMALLEST_BLOCK = 64
_FEWEST_BLOCKS = 25


class Box(NamedTuple):
    """A rectangle of pixels. It ends just before `bottom` and `right`."""

    top: int
    left: int
    bottom: int
    right: int

    @staticmethod
    def of(window: Window, size: Size) -> "Box":
        (top, bottom, _), (left, right, _) = (part.indices(length) for part, length in zip(window, size))
        return Box(top, left, bottom, right)

    @property
    def size(self) -> Size:
        return self.bottom - self.top, self.right - self.left

    @property
    def window(self) -> Window:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def grown(self, margin: int, size: Size) -> "Box":
        """With a margin all round, as far as an image of `size` goes."""
        top, left = max(self.top - margin, 0), max(self.left - margin, 0)
        return Box(top, left, min(self.bottom + margin, size[0]), min(self.right + margin, size[1]))

    def moved(self, down: int, across: int) -> "Box":
        return Box(self.top + down, self.left + across, self.bottom + down, self.right + across)

    def within(self, outer: "Box") -> Window:
        """Its rows and columns, counted from the corner of a box around it."""
        return self.moved(-outer.top, -outer.left).window

    def scaled(self, size: Size, target: Size, method: DownsampleMethod | None = None) -> "Box":
        """The pixels that are sampled from this box when the image is resized. There may be none."""
        if size == target:
            return self
        points = map(method.points if method else centres, size, target)
        (top, bottom), (left, right) = (np.searchsorted(each, self[axis::2]) for axis, each in enumerate(points))
        return Box(int(top), int(left), int(bottom), int(right))

    def filled(self, size: Size) -> "Box":
        """This box, or the nearest pixel of an image of `size` if it has none."""
        top, left = min(self.top, size[0] - 1), min(self.left, size[1] - 1)
        return Box(top, left, max(self.bottom, top + 1), max(self.right, left + 1))


@dataclass(frozen=True)
class Region:
    """Where a block lies in its scene."""

    scene: str
    """The scene's id."""
    size: Size
    """The scene's size."""
    core: Box
    """The block itself. The cores of a scene cover it, and none overlaps another."""
    box: Box
    """What is labelled and predicted for it: the core, and where objects are counted also its margin."""
    margin: int
    """While it is held out, no training window comes within so many pixels of its core."""

    def in_labels(self, size: Size) -> Box:
        """Its box in labels that were drawn at `size`."""
        return self.box if size == self.size else self.box.scaled(self.size, size).filled(size)

    @property
    def id(self) -> str:
        return f"{self.scene}@{self.core.top}_{self.core.left}"

    @staticmethod
    def from_dict(values: dict[str, Any]) -> "Region":
        return Region(
            values["scene"], tuple(values["size"]), Box(*values["core"]), Box(*values["box"]), values["margin"]
        )


def block_side(sizes: list[Size]) -> int:
    """The side of blocks that are many enough for folds and intervals, and small enough to hold in memory."""
    side = math.sqrt(sum(map(math.prod, sizes)) / _FEWEST_BLOCKS)
    return int(np.clip(side, SMALLEST_BLOCK, LARGEST_BLOCK))


def regions_of(scene: str, size: Size, side: int, margin: int, for_objects: bool) -> list[Region]:
    """A scene's blocks, row by row. They are as near to `side` as dividing it evenly allows."""
    counts = [max(1, round(length / side)) for length in size]
    rows, columns = ([length * each // count for each in range(count + 1)] for length, count in zip(size, counts))
    cores = [Box(top, left, bottom, right) for top, bottom in pairwise(rows) for left, right in pairwise(columns)]
    return [Region(scene, size, core, core.grown(margin, size) if for_objects else core, margin) for core in cores]
