"""The Shape, which is one thing that was drawn on an image, and how an image's shapes become its objects."""

import math
from collections import defaultdict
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


_LONGEST = 20_000_000
EVERY_CLASS = "\0every"
"""In place of a class, for a region, and for a hole that is cut out of whatever lies round it."""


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
    REGION = "region"
    """The part of the image that was labelled. Where an image has any, the rest of it is ignored."""
    MARK = "mark"
    """A point, an arrow or the like, which has no area."""


_CUTTING = (Role.HOLE, Role.ERASER)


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
        points = flat.reshape(-1, 2)
        self.check_length(np.abs(np.diff(points, axis=0)).sum())
        return points

    def check_length(self, pixels: float) -> None:
        """Filling takes memory for each pixel along an outline. No true one is longer than all its image's edges."""
        if pixels > (limit := min(4 * math.prod(self.size) + 10 * _FARTHEST * max(self.size), _LONGEST)):
            raise CloudsegError(f"its outline is {pixels:,.0f} pixels long, over the limit of {limit:,}; simplify it")


def objects_of(shapes: Sequence[Shape], size: Size) -> list[Shape]:
    """An image's objects: its shapes with their holes cut out, and with each group's parts joined."""
    shapes = [shape for shape in shapes if len(shape.edges)]
    cuts = _cuts(shapes, size)
    drawn = [
        shape._replace(edges=rle.without(shape.edges, rle.union(cuts[at]))) if at in cuts else shape
        for at, shape in enumerate(shapes)
        if shape.role not in _CUTTING
    ]
    parts: dict[Hashable, list[Shape]] = {}
    for position, shape in enumerate(drawn):
        parts.setdefault(position if shape.group is None else (shape.label, shape.group), []).append(shape)
    joined = (each[0]._replace(edges=rle.union([part.edges for part in each])) for each in parts.values())
    return [shape for shape in (drawn if len(parts) == len(drawn) else joined) if len(shape.edges)]


def _cuts(shapes: Sequence[Shape], size: Size) -> dict[int, list[np.ndarray]]:
    """What is cut out of each shape, by its position. Only those whose bounding boxes meet are compared."""
    cutters = [at for at, shape in enumerate(shapes) if shape.role in _CUTTING]
    if not cutters:
        return {}
    import shapely

    bounds = np.array([_bounds(shape.edges, size[0]) for shape in shapes])
    boxes = shapely.box(*bounds.T)
    found = defaultdict(list)
    for number, at in shapely.STRtree(boxes).query(boxes[cutters]).T.tolist():
        cutter, shape = shapes[cutters[number]], shapes[at]
        if shape.role in _CUTTING or (
            at > cutters[number] if cutter.role is Role.ERASER else cutter.label not in (shape.label, EVERY_CLASS)
        ):
            continue
        may_be_an_island = cutter.role is Role.HOLE and boxes[cutters[number]].covers(boxes[at])
        if not may_be_an_island or len(rle.without(shape.edges, cutter.edges)):  # An island in a hole stays.
            found[at].append(cutter.edges)
    return found


def _bounds(edges: np.ndarray, height: int) -> tuple[int, int, int, int]:
    (lefts, tops), (rights, bottoms) = np.divmod(edges[::2], height), np.divmod(edges[1::2] - 1, height)
    top, bottom = (tops.min(), bottoms.max()) if (lefts == rights).all() else (0, height - 1)
    return lefts[0], top, rights[-1] + 1, bottom + 1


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
