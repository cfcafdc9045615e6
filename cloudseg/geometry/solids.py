"""Masks in 3-D, as the RLE edges of their voxels. Time and memory go with a mask's surface, not with its volume."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from cloudseg.geometry import rle
from cloudseg.geometry.grid import Grid, Millimetres, Size

_BLOCK = 1 << 24
"""The most voxels that are worked on at once."""


def blocks(voxels: int) -> Iterator[slice]:
    return (slice(first, first + _BLOCK) for first in range(0, voxels, _BLOCK))


def edges_where(inside: Callable[[slice], np.ndarray], voxels: int) -> np.ndarray:
    """The edges of a mask, from a function that gives the booleans of each block of its flattened voxels."""
    return rle.union([block.start + rle.encode(inside(block)[None], "rows") for block in blocks(voxels)])


def edges_of_values(values: np.ndarray) -> dict[Any, np.ndarray]:
    """The edges of each value in a volume."""
    area = values[0].size
    step = max(1, _BLOCK // area)
    parts: dict[Any, list[np.ndarray]] = {}
    for first in range(0, len(values), step):
        for value, edges in rle.encode_labels(values[first : first + step].reshape(1, -1), "rows").items():
            parts.setdefault(value, []).append(edges + first * area)
    return {value: rle.union(each) for value, each in parts.items()}


def numbered_runs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (runs, 2) spans of a volume's objects, cut wherever a row ends, and the number that each span holds."""
    starts = np.flatnonzero(np.diff(labels, prepend=np.int32(-1)))
    numbers = labels.ravel()[starts]
    return np.column_stack([starts, np.append(starts[1:], labels.size)])[numbers > 0], numbers[numbers > 0]


def booleans_of(edges: np.ndarray, start: int, stop: int) -> np.ndarray:
    """The booleans of the flattened voxels from `start` to `stop`."""
    first, last = np.searchsorted(edges, [start, stop], "right")
    lengths = np.diff(edges[first:last], prepend=start, append=stop)
    return np.asarray((np.arange(first, last + 1) % 2 == 1).repeat(lengths))


def shared(first: np.ndarray, second: np.ndarray) -> int:
    """How many voxels two masks have in common."""
    return rle.area(first) + rle.area(second) - rle.area(rle.union([first, second]))


def _ranges(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """The whole numbers of each range, one range after another."""
    return rle.pixels(np.column_stack([starts, stops]).ravel())


class Surface(NamedTuple):
    """The pieces that marching cubes makes of a mask's surface. Each lies at a corner that eight voxels share."""

    corners: np.ndarray
    """Their flat positions, in rising order, on a grid that is one longer each way than the voxels'."""
    areas: np.ndarray


@dataclass(frozen=True, eq=False)
class Mask3D:
    """One class's mask in one volume."""

    edges: np.ndarray
    grid: Grid
    is_scored: bool = True
    """It is false for the background."""

    @staticmethod
    def of(mask: np.ndarray, grid: Grid) -> "Mask3D":
        flat = mask.reshape(-1)
        return Mask3D(edges_where(lambda block: flat[block] > 0, flat.size), grid)

    @cached_property
    def voxels(self) -> int:
        return rle.area(self.edges)

    def mask(self) -> np.ndarray:
        return booleans_of(self.edges, 0, math.prod(self.grid.shape)).reshape(self.grid.shape)

    @cached_property
    def runs(self) -> np.ndarray:
        """(runs, 2): its spans, cut wherever a row ends."""
        width = self.grid.shape[2]
        starts, stops = self.edges[::2], self.edges[1::2]
        first, after = starts // width, (stops - 1) // width + 1
        rows, counts = _ranges(first, after) * width, after - first
        return np.column_stack(
            [np.maximum(starts.repeat(counts), rows), np.minimum(stops.repeat(counts), rows + width)]
        )

    @cached_property
    def profiles(self) -> list[np.ndarray]:
        """For each axis, how many voxels it has in each slice."""
        slices, rows, columns = self.grid.shape
        z, y, x = np.unravel_index(self.runs[:, 0], self.grid.shape)
        lengths = self.runs[:, 1] - self.runs[:, 0]
        changes = np.bincount(x, minlength=columns + 1) - np.bincount(x + lengths, minlength=columns + 1)
        return [np.bincount(z, lengths, slices), np.bincount(y, lengths, rows), changes.cumsum()[:-1]]

    @cached_property
    def parts(self) -> np.ndarray:
        """For each run, the number of its connected part. Voxels are connected if they share a corner."""
        from scipy.sparse import coo_matrix
        from scipy.sparse.csgraph import connected_components

        _, rows, columns = self.grid.shape
        z, y, x = np.unravel_index(self.runs[:, 0], self.grid.shape)
        starts = (z * (rows + 1) + y) * (columns + 1) + x  # A spare row and column keep the sides apart.
        stops = starts + self.runs[:, 1] - self.runs[:, 0]
        pairs = []
        for step in np.array([1, rows, rows + 1, rows + 2]) * (columns + 1):
            first, after = np.searchsorted(stops, starts + step), np.searchsorted(starts, stops + step, "right")
            pairs.append([np.arange(len(starts)).repeat(after - first), _ranges(first, after)])
        ours, theirs = np.concatenate(pairs, axis=1)
        links = coo_matrix((np.ones(len(ours), bool), (ours, theirs)), shape=(len(starts),) * 2)
        return np.asarray(connected_components(links, directed=False)[1])

    def without_small(self, share: float) -> "Mask3D":
        """Without the parts that are under `share` of the largest. If there are none, it is this very object."""
        if not (share and self.voxels):
            return self
        sizes = np.bincount(self.parts, self.runs[:, 1] - self.runs[:, 0])
        kept = (sizes >= share * sizes.max())[self.parts]
        return self if kept.all() else Mask3D(rle.union([self.runs[kept].ravel()]), self.grid)

    def numbered(self) -> np.ndarray:
        """Its parts, numbered from 1 in a volume of int32."""
        values = np.zeros(2 * len(self.runs) + 1, np.int32)
        values[1::2] = self.parts + 1 if self.voxels else 0
        lengths = np.diff(self.runs.ravel(), prepend=0, append=math.prod(self.grid.shape))
        return values.repeat(lengths).reshape(self.grid.shape)

    def sample(self, count: int) -> np.ndarray:
        """The flat positions of up to `count` of its voxels, evenly spread."""
        ends = (self.edges[1::2] - self.edges[::2]).cumsum()
        ranks = np.linspace(0, self.voxels - 1, min(count, self.voxels)).astype(np.int64)
        spans = np.searchsorted(ends, ranks, "right")
        return np.asarray(self.edges[1::2][spans] - (ends[spans] - ranks))

    @cached_property
    def border(self) -> np.ndarray:
        """The flat positions of the voxels that have a face outside it. They hold its nearest to any voxel outside."""
        _, rows, columns = self.grid.shape
        steps = (sign * step for step in (1, columns, rows * columns) for sign in (1, -1))
        return rle.pixels(rle.union([rle.without(self.edges, self.edges + step) for step in steps]))

    @cached_property
    def surface(self) -> Surface:
        z, y, x = (slice(used[0], used[-1] + 1) for used in map(np.flatnonzero, self.profiles))
        shape = self.grid.shape
        step = max(1, _BLOCK // (shape[1] * shape[2]))
        corners, codes = [], []
        for first in range(z.start, z.stop + 1, step):
            slab = self._slab(first - 1, min(first + step, z.stop + 1))[:, y, x]
            found = _corner_codes(np.pad(slab, ((0, 0), (1, 1), (1, 1))).view(np.uint8))
            places = np.nonzero((found > 0) & (found < 255))
            shifted = [each + start for each, start in zip(places, (first, y.start, x.start))]
            corners.append(np.ravel_multi_index(shifted, np.add(shape, 1)))
            codes.append(found[places])
        return Surface(np.concatenate(corners), _areas_by_code(self.grid.steps)[np.concatenate(codes)])

    def _slab(self, first: int, stop: int) -> np.ndarray:
        """Some of its slices as booleans. Those outside the volume are empty."""
        _, rows, columns = self.grid.shape
        return booleans_of(self.edges, first * rows * columns, stop * rows * columns).reshape(-1, rows, columns)


def _corner_codes(voxels: np.ndarray) -> np.ndarray:
    """For each cube of eight voxels, a byte with a bit for each."""
    codes = voxels[:, :, :-1] + 2 * voxels[:, :, 1:]
    codes = codes[:, :-1] + 4 * codes[:, 1:]
    return np.asarray(codes[:-1] + 16 * codes[1:])


@lru_cache(maxsize=1)
def _normals_by_code() -> list[np.ndarray]:
    """For each cube, its triangles' normals, whose lengths are the areas. Inside and outside count alike."""
    from skimage.measure import marching_cubes

    normals = [np.zeros((0, 3))] * 256
    for bits in itertools.product((0, 1), repeat=8):
        cube = np.reshape(bits, (2, 2, 2))
        if 0 < (inside := cube.sum()) < 8:
            points, faces, *_ = marching_cubes(cube if inside <= 4 else 1 - cube, 0.5, method="lorensen")
            first, second, third = points[faces].swapaxes(0, 1).astype(float)
            normals[_corner_codes(cube).item()] = np.cross(second - first, third - first) / 2
    return normals


@lru_cache(maxsize=64)
def _areas_by_code(steps: Millimetres) -> np.ndarray:
    stretch = math.prod(steps) / np.array(steps)
    return np.array([np.linalg.norm(each * stretch, axis=1).sum() for each in _normals_by_code()])


def distances(ours: np.ndarray, theirs: np.ndarray, shape: Size, steps: Any, most: float = np.inf) -> np.ndarray:
    """From each of our flat positions to the nearest of theirs. A distance over `most` comes as infinity."""
    from scipy.spatial import KDTree

    def points(flat: np.ndarray) -> np.ndarray:
        return np.asarray(np.column_stack(np.unravel_index(flat, shape)) * steps)

    apart = theirs.take(np.searchsorted(theirs, ours), mode="clip") != ours
    found = np.where(apart, np.inf, 0.0)
    if apart.any() and most >= min(steps):
        tree = KDTree(points(theirs), balanced_tree=False)
        found[apart] = tree.query(points(ours[apart]), distance_upper_bound=most)[0]
    return found
