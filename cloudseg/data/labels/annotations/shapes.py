"""The Shape, which is one thing that was drawn on an image, and how an image's shapes become its objects."""

from collections.abc import Hashable, Sequence
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cloudseg.geometry import rle
from cloudseg.geometry.resize import Size, show_size
from cloudseg.system.errors import CloudsegError

_FARTHEST = 100
"""How many image sizes away a point may lie."""


class Role(Enum):
    AREA = "area"
    RECTANGLE = "rectangle"
    """It is filled like any area, but a data set of nothing else is for detection."""
    BOX = "box"
    """An object's bounding box, where its outline is not given."""
    LINE = "line"
    CROWD = "crowd"
    """Many objects that were not told apart."""
    HOLE = "hole"
    """It is cut out of the shapes of its class that surround it."""
    ERASER = "eraser"
    """It is cut out of every shape that was drawn before it."""
    MARK = "mark"
    """A point, an arrow or the like, which has no area."""


class Shape(NamedTuple):
    label: str
    edges: np.ndarray = rle.NO_EDGES
    role: Role = Role.AREA
    group: Hashable | None = None
    """Shapes of one class and one group are parts of one object."""


class Canvas(NamedTuple):
    """The image that shapes are drawn on."""

    size: Size
    image: Path

    def points(self, numbers: Any) -> np.ndarray:
        """(n, 2) from a list of x and y, in pairs or flat."""
        flat = np.array(numbers, float).ravel()
        if len(flat) % 2 or not np.isfinite(flat).all():
            raise CloudsegError("its points are not pairs of numbers")
        if len(flat) and (far := np.abs(flat).max()) > _FARTHEST * max(self.size):
            raise CloudsegError(f"it has a point at {far:g}, far outside its image of {show_size(self.size)}")
        return flat.reshape(-1, 2)


def objects_of(shapes: Sequence[Shape]) -> list[Shape]:
    """An image's objects: its shapes with their holes cut out, and with each group's parts joined."""
    drawn = list[Shape]()
    for shape in shapes:
        if shape.role is Role.ERASER:
            drawn = [_cut(each, shape) for each in drawn]
        elif shape.role is not Role.HOLE:
            drawn.append(shape)
    for hole in (shape for shape in shapes if shape.role is Role.HOLE):
        cuts = (_cut(each, hole) if each.label == hole.label else each for each in drawn)
        drawn = [cut if len(cut.edges) else whole for whole, cut in zip(drawn, cuts)]  # An island in a hole stays.
    parts: dict[Hashable, list[Shape]] = {}
    for position, shape in enumerate(drawn):
        parts.setdefault(position if shape.group is None else (shape.label, shape.group), []).append(shape)
    joined = (each[0]._replace(edges=rle.union([part.edges for part in each])) for each in parts.values())
    return [shape for shape in (drawn if len(parts) == len(drawn) else joined) if len(shape.edges)]


def _cut(shape: Shape, hole: Shape) -> Shape:
    ours, theirs = shape.edges, hole.edges
    may_meet = len(ours) and len(theirs) and ours[0] < theirs[-1] and theirs[0] < ours[-1]
    return shape._replace(edges=rle.without(ours, theirs)) if may_meet else shape


def visible_parts(shapes: Sequence[Shape]) -> list[Shape]:
    """What is left of each shape when later ones cover earlier ones."""
    if len({shape.label for shape in shapes}) < 2:
        return list(shapes)
    places = np.unique(np.concatenate([shape.edges for shape in shapes]))  # No owner changes between two of these.
    owners = np.zeros(len(places), np.int32)
    for number, shape in enumerate(shapes, 1):
        owners[rle.pixels(np.searchsorted(places, shape.edges))] = number
    found = rle.encode_labels(owners[:, None])
    return [shape._replace(edges=places[found[number]]) for number, shape in enumerate(shapes, 1) if number in found]
