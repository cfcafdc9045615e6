"""The selection that cuts a store's volumes into slices, each with its neighbours as channels."""

import copy

import numpy as np

from cloudseg.config.schema import SlicesConfig, TilesConfig
from cloudseg.data.stores.records import Record
from cloudseg.data.stores.selections import Parent, Selection
from cloudseg.geometry.grid import stack_at
from cloudseg.geometry.resize import Size
from cloudseg.geometry.tiles import WHOLE, Window, corners, cropped, window_at
from cloudseg.kinds.volume.entry import volumes_of
from cloudseg.system.errors import CloudsegError

_POINTS = 1000
"""How many labelled voxels of each class and volume are kept, for placing crops over them."""


class SliceStacks(Selection):
    """Every slice that has a mask, and the share `empty` of the others, which are drawn anew in each epoch.

    With tiles, each slice gives `per_image` random crops, and the share `with_mask` of those lie over a mask. If they
    are `is_fixed`, as stored layers need, it gives the tiles that cover it.

    Slices that are wholly ignored are left out. With `draws_unlabelled`, they are up to half of each epoch.
    """

    def __init__(
        self,
        parent: Parent,
        slices: SlicesConfig,
        tiles: TilesConfig,
        with_mask: float = 0.0,
        is_fixed: bool = False,
        draws_unlabelled: bool = False,
    ) -> None:
        volumes, classes, tier = volumes_of(parent.catalog), parent.catalog.classes, parent.tier
        window = None if tiles.mode == "none" else tiles.window
        self.axes = axes = slices.axes
        self.neighbours = neighbours = slices.neighbours
        self.is_fixed = is_fixed
        self.per_slice = tiles.per_image if window and not is_fixed else 1
        self.with_mask = with_mask if window and not is_fixed else 0
        self.channels = (2 * neighbours + 1) * parent.channels
        self.shapes = np.reshape(parent.sizes, (-1, 3)).astype(int)
        self.size = window or self._one_size()
        places, filled, labelled, points = [], [], [], [np.zeros((0, 4), int)]
        for row, shape in enumerate(self.shapes):
            solid, known = volumes[row].foreground(classes), volumes[row].labelled_voxels
            for axis in axes:
                across = tuple(np.delete(shape, axis).tolist())
                starts = corners(across, window, tiles.step) if window and is_fixed else [(0, 0)]
                places += [(row, axis, index, *start) for index in range(shape[axis]) for start in starts]
                shown = tier.method.points(solid.grid.shape[axis], shape[axis])
                filled += (solid.profiles[axis][shown] > 0).repeat(len(starts)).tolist()
                labelled += (known.profiles[axis][shown] > 0).repeat(len(starts)).tolist()
            for each in volumes[row].masks_3d(classes) if self.with_mask else ():
                if each.is_scored and each.voxels:
                    found = np.transpose(np.unravel_index(np.resize(each.sample(_POINTS), _POINTS), each.grid.shape))
                    points.append(np.insert(((found + 0.5) * shape / each.grid.shape).astype(int), 0, row, axis=1))
        table, is_labelled = np.array(places), np.array(labelled) | (not any(labelled))
        self.filled, self.blank = table[filled], table[is_labelled & np.logical_not(filled)]
        self.unlabelled = table[~is_labelled & draws_unlabelled]
        self.blanks = round(slices.empty * len(self.blank)) if len(self.filled) else len(self.blank)
        self.points = np.concatenate(points)
        self._draw(np.random.default_rng(0))
        self.sizes = [self.size] * len(self.rows)

    @property
    def offsets(self) -> list[list[int]]:
        return list(self.places.tolist())

    def has_mask(self, parent: Parent) -> np.ndarray:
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
        is_constant = self.is_fixed and self.blanks == len(self.blank)
        chosen = self.blank if is_constant else self.blank[random.permutation(len(self.blank))[: self.blanks]]
        if len(self.unlabelled):
            chosen = np.concatenate([chosen, random.permutation(self.unlabelled)[: len(self.filled) + len(chosen)]])
        table = np.concatenate([self.filled, chosen]).repeat(self.per_slice, axis=0)
        self.rows, self.places = table[:, 0].tolist(), table[:, 1:]
        """`places` has each item's axis, slice, top and left."""
        if not self.is_fixed:
            self._move(table, random)

    def _move(self, table: np.ndarray, random: np.random.Generator) -> None:
        rows, axes, indices = table.T[:3].copy()
        moved = np.flatnonzero(random.random(len(rows)) < self.with_mask) if len(self.points) else np.zeros(0, int)
        points = self.points[random.integers(max(len(self.points), 1), size=len(moved))]
        rows[moved], indices[moved] = points[:, 0], points[np.arange(len(moved)), 1 + axes[moved]]
        across = np.array([[1, 2], [0, 2], [0, 1]])[axes]
        room = np.maximum(np.take_along_axis(self.shapes[rows], across, 1) - self.size, 0)
        starts = random.integers(room + 1)
        starts[moved] = np.take_along_axis(points[:, 1:], across[moved], 1) - random.integers(
            self.size, size=(len(moved), 2)
        )
        self.rows = rows.tolist()
        self.places = np.column_stack([axes, indices, starts.clip(0, room)])

    def for_epoch(self, random: np.random.Generator) -> Selection:
        drawn = copy.copy(self)
        drawn._draw(random)
        return drawn

    def read(self, parent: Parent, index: int, window: Window) -> Record:
        axis, place, top, left = self.places[index].tolist()
        crop = window_at((top, left), self.size)
        volume = parent.read(self.rows[index], WHOLE)
        image = stack_at(volume.image, axis, place, self.neighbours, crop)
        bits = np.moveaxis(volume.bits, 1 + axis, 0)[place]
        return Record([image], np.ascontiguousarray(cropped(bits, crop))).padded(self.size).crop(window)
