"""The selection that cuts a store's volumes into slices, each with its neighbours as channels."""

import copy
from collections.abc import Sequence

import numpy as np

from cloudseg.data.stores.records import Record
from cloudseg.data.stores.selections import Parent, Selection
from cloudseg.geometry.grid import stack_at
from cloudseg.geometry.resize import Size, Tier
from cloudseg.geometry.tiles import WHOLE, Window
from cloudseg.system.errors import CloudsegError

_POINTS = 1000
"""How many labelled voxels of each class and volume are kept, for placing crops over them."""


class SliceStacks(Selection):
    """Every slice that has a mask, and the share `empty` of the others, which are drawn anew in each epoch.

    With a `window`, each slice gives `per_slice` random crops, and the share `with_mask` of those lie over a mask.
    """

    def __init__(
        self,
        parent: Parent,
        tier: Tier,
        axes: Sequence[int],
        neighbours: int,
        empty: float,
        window: Size | None = None,
        per_slice: int = 1,
        with_mask: float = 0.0,
    ) -> None:
        catalog = parent.catalog
        self.axes = axes
        self.neighbours = neighbours
        self.per_slice = per_slice
        self.with_mask = with_mask if window else 0
        self.channels = (2 * neighbours + 1) * parent.channels
        self.shapes = np.array([entry.grid.shape_at(tier) for entry in catalog.entries if entry.grid]).reshape(-1, 3)
        self.size = window or self._one_size()
        places, filled, points = [], [], [np.zeros((0, 4), int)]
        for row, shape in enumerate(self.shapes):
            solid = catalog.foreground(row)
            for axis in axes:
                places += [(row, axis, index) for index in range(shape[axis])]
                filled += (solid.profiles[axis][tier.method.points(solid.grid.shape[axis], shape[axis])] > 0).tolist()
            for each in catalog.solids(row) if self.with_mask else ():
                if each.is_scored and each.voxels:
                    found = np.transpose(np.unravel_index(np.resize(each.sample(_POINTS), _POINTS), each.grid.shape))
                    points.append(np.insert(((found + 0.5) * shape / each.grid.shape).astype(int), 0, row, axis=1))
        self.filled, self.blank = np.array(places)[filled], np.array(places)[np.logical_not(filled)]
        self.blanks = round(empty * len(self.blank)) if len(self.filled) else len(self.blank)
        self.points = np.concatenate(points)
        self._draw(np.random.default_rng(0))
        self.sizes = [self.size] * len(self.rows)

    @property
    def has_mask(self) -> np.ndarray:
        """For each item, whether its slice has a mask. Those come first."""
        return np.arange(len(self.rows)) < len(self.filled) * self.per_slice

    def _one_size(self) -> Size:
        sizes = {tuple(np.delete(shape, axis).tolist()) for shape in self.shapes for axis in self.axes}
        if len(sizes) != 1:
            cure = "" if list(self.axes) != [0] else ", or resize each slice (resize=HxW)"
            raise CloudsegError(
                f"The slices have {len(sizes)} different sizes, so they cannot share a batch. Train on crops "
                f"(tiles=random tiles.size=HxW){cure}."
            )
        return sizes.pop()

    def _draw(self, random: np.random.Generator) -> None:
        chosen = self.blank[random.permutation(len(self.blank))[: self.blanks]]
        rows, axes, indices = np.concatenate([self.filled, chosen]).repeat(self.per_slice, axis=0).T.copy()
        moved = np.flatnonzero(random.random(len(rows)) < self.with_mask) if len(self.points) else np.zeros(0, int)
        points = self.points[random.integers(max(len(self.points), 1), size=len(moved))]
        rows[moved], indices[moved] = points[:, 0], points[np.arange(len(moved)), 1 + axes[moved]]
        across = np.array([[1, 2], [0, 2], [0, 1]])[axes]
        room = np.maximum(np.take_along_axis(self.shapes[rows], across, 1) - self.size, 0)
        corners = random.integers(room + 1)
        corners[moved] = np.take_along_axis(points[:, 1:], across[moved], 1) - random.integers(
            self.size, size=(len(moved), 2)
        )
        self.rows = rows.tolist()
        self.places = np.column_stack([axes, indices, corners.clip(0, room)])

    def for_epoch(self, random: np.random.Generator) -> Selection:
        drawn = copy.copy(self)
        drawn._draw(random)
        return drawn

    def read(self, parent: Parent, index: int, window: Window) -> Record:
        axis, place, top, left = self.places[index].tolist()
        shape = self.shapes[self.rows[index]].tolist()
        crop = slice(top, top + self.size[0]), slice(left, left + self.size[1])
        volume = parent.read(self.rows[index], WHOLE)
        image = stack_at(volume.image.reshape(*shape, -1), axis, place, self.neighbours, crop)
        bits = np.moveaxis(volume.bits.reshape(-1, *shape), 1 + axis, 0)[place][:, crop[0], crop[1]]
        return Record([image], np.ascontiguousarray(bits)).padded(self.size).crop(window)
