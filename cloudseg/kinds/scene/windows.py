"""The windows that a fold trains on in scenes. None comes near a block that is held out, and few are blank."""

import copy
import itertools
import math
from functools import cached_property

import numpy as np

from cloudseg.config.limits import WITH_TILES
from cloudseg.config.schema import TilesConfig
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.images.blank import CELL
from cloudseg.data.stores.records import Record
from cloudseg.data.stores.selections import Place
from cloudseg.data.stores.store import Store
from cloudseg.geometry import tiles
from cloudseg.geometry.resize import Size, show_size
from cloudseg.geometry.tiles import WHOLE, Window
from cloudseg.kinds.scene.entry import blocks_of
from cloudseg.kinds.scene.store import Cell, SceneStore
from cloudseg.system.errors import CloudsegError
from cloudseg.system.sampling import spread

_FILTER_REACH = 4
"""Resizing mixes each pixel with up to so many of its neighbours, which widens the margin."""
_MOST_STARTS = 1000
"""Random windows are drawn around the points of a lattice, which has at most this many along a side."""


_BLANK_SHARE = 0.03
"""So many blank windows are kept for each other one, since the network has to learn what they hold."""


def _any_within(flags: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Whether a map has a flag in each of some ranges of its rows and columns, which are (n, 2) starts and stops."""
    sums = np.pad(flags.cumsum(0, np.int32).cumsum(1, np.int32), ((1, 0), (1, 0)))
    (top, bottom), (left, right) = rows.T.clip(0, len(flags)), columns.T.clip(0, flags.shape[1])
    return np.asarray(sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left] > 0)


class _Ground:
    """One scene's windows of one size: which are allowed, and what they hold. `rows` are its blocks that train."""

    def __init__(self, store: SceneStore, name: str, rows: list[int], window: Size) -> None:
        self.window = np.array(window)
        self.cells = store.cells[name]
        self.size = store.scenes[name].bits.shape[1:]
        regions = [each.region for each in blocks_of(store.catalog.take(rows))]
        self.scale = np.divide(regions[0].size, self.size)
        self.margin = regions[0].margin + (_FILTER_REACH * self.scale.clip(1) if regions[0].size != self.size else 0)
        cores = np.array([region.core for region in regions])
        self.borders = [np.unique([0, length, *cores[:, axis::2].flat]) for axis, length in enumerate(regions[0].size)]
        self.blocks = np.full([len(each) - 1 for each in self.borders], -1)
        """The catalog's row for each block that trains, and -1 between those."""
        self.blocks[tuple(map(np.searchsorted, self.borders, cores.T[:2]))] = rows

    def is_free(self, corners: np.ndarray) -> np.ndarray:
        """Whether each window, with the margin around it, lies within the blocks that train."""
        first, stop = corners * self.scale - self.margin, (corners + self.window) * self.scale + self.margin
        ranges = (
            np.column_stack([np.searchsorted(borders, low, "right") - 1, np.searchsorted(borders, high)])
            for borders, low, high in zip(self.borders, first.T, stop.T)
        )
        return ~_any_within(self.blocks < 0, *ranges)

    def holds(self, corners: np.ndarray, flags: np.ndarray) -> np.ndarray:
        """Whether each window meets any cell that is set in a map of booleans."""
        return _any_within(
            flags, *np.stack([corners // CELL, -(-(corners + self.window) // CELL)], axis=2).swapaxes(0, 1)
        )

    def block_at(self, corners: np.ndarray) -> np.ndarray:
        centres = (corners + np.minimum(self.window, self.size) / 2) * self.scale
        return np.asarray(
            self.blocks[tuple(np.searchsorted(each, at) - 1 for each, at in zip(self.borders, centres.T))]
        )


class SceneWindows(Store):
    """Windows of the scenes, within some of their blocks. A window may lie across several blocks.

    With `tiles=grid` they are a fixed lattice. With `tiles=random` each epoch draws `per_image` for each block.
    Without tiles, each scene is one window.
    """

    is_a_selection = True

    def __init__(
        self, blocks: Store, settings: TilesConfig, skip_blank: bool, with_mask: float, is_fixed: bool = False
    ) -> None:
        """With `is_fixed`, the windows are some of those that all the blocks would give, as stored layers need."""
        store, rows = blocks.without_subsets()
        assert isinstance(store, SceneStore)
        self.store, self.settings, self.with_mask = store, settings, with_mask
        self.target, self.channels, self.tier = store.target, store.channels, store.tier
        self.window = settings.window if settings.mode != "none" else store.tier.size or (1, 1)
        by_scene = {name: rows[own].tolist() for name, own in blocks.catalog.cases.items()}
        self.names = list(by_scene)
        self.grounds = [_Ground(store, name, own, self.window) for name, own in by_scene.items()]
        self.lattice = np.concatenate(
            [self._lattice(number, skip_blank, is_fixed) for number in range(len(self.grounds))]
        )
        """For each window: its scene's position, its top and left, its block's row, and 1 if it has a mask."""
        if not len(self.lattice):
            raise CloudsegError(self._why_none())
        count = len(np.unique(self.lattice[:, 3])) * settings.per_image
        self.table = self._drawn(np.random.default_rng(0), count) if settings.mode == "random" else self.lattice
        self.ids = [store.ids[row] for row in self.table[:, 3]]
        self.sizes = [self.window] * len(self.table)

    def _steps(self, size: Size) -> list[int | None]:
        if self.settings.mode != "random":
            return [self.settings.step if self.settings.mode == "grid" else None] * 2
        return [min(max(side // 4, length // _MOST_STARTS, 1), side) for side, length in zip(self.window, size)]

    def _lattice(self, number: int, skip_blank: bool, is_fixed: bool) -> np.ndarray:
        ground = self.grounds[number]
        corners = np.array(
            list(itertools.product(*map(tiles.starts, ground.size, self.window, self._steps(ground.size))))
        )
        corners = corners[
            (is_fixed | ground.is_free(corners)) & ground.holds(corners, ground.cells & Cell.IGNORED == 0)
        ]
        has_mask = ground.holds(corners, ground.cells & Cell.LABELLED > 0)
        if skip_blank:
            kept = has_mask | ground.holds(corners, ground.cells & (Cell.IGNORED | Cell.BLANK) == 0)
            kept[spread(np.flatnonzero(~kept).tolist(), math.ceil(_BLANK_SHARE * kept.sum()))] = True
            corners, has_mask = corners[kept], has_mask[kept]
        if is_fixed:
            is_free = ground.is_free(corners)
            corners, has_mask = corners[is_free], has_mask[is_free]
        return np.column_stack([np.full(len(corners), number), corners, ground.block_at(corners), has_mask])

    def _why_none(self) -> str:
        if self.settings.mode == "none":
            return (
                f"Folds by region need tiles, since a whole scene would hold the held-out blocks too. Use {WITH_TILES}."
            )
        block = show_size(self.store.sizes[0])
        return (
            f"No window of {show_size(self.window)} fits between the held-out blocks, which are {block} at this size, "
            "and shows more than blank or ignored pixels. Lower tiles.size or data.margin, or raise resize or "
            "data.block."
        )

    def _drawn(self, random: np.random.Generator, count: int) -> np.ndarray:
        """Points of the lattice, each moved at random unless that takes it too near a held-out block."""
        places = self.lattice[random.integers(len(self.lattice), size=count)]
        favoured, replaced = self.lattice[self.lattice[:, 4] > 0], random.random(count) < self.with_mask
        if len(favoured):
            places[replaced] = favoured[random.integers(len(favoured), size=replaced.sum())]
        for number, ground in enumerate(self.grounds):
            own = np.flatnonzero(places[:, 0] == number)
            steps = np.array(self._steps(ground.size))
            moved = places[own, 1:3] + random.integers(-steps // 2, steps // 2 + 1, (len(own), 2))
            moved = moved.clip(0, np.maximum(ground.size - ground.window, 0))
            is_free = ground.is_free(moved)
            places[own[is_free], 1:3] = moved[is_free]
        return places

    def for_epoch(self, random: np.random.Generator) -> Store:
        if self.settings.mode != "random":
            return self
        drawn = copy.copy(self)
        drawn.table = self._drawn(random, len(self))
        return drawn

    @cached_property
    def catalog(self) -> Catalog:
        return self.store.catalog.take(self.table[:, 3].tolist())

    @property
    def places(self) -> list[Place]:
        return [(self.names[number], top, left) for number, top, left in self.table[:, :3].tolist()]

    def has_mask(self) -> np.ndarray:
        """Random windows are drawn over masks already, so the loader is to favour none."""
        return np.asarray((self.table[:, 4] > 0) & (self.settings.mode != "random"))

    def read(self, index: int, window: Window = WHOLE) -> Record:
        number, top, left, *_ = self.table[index].tolist()
        place = np.s_[top : top + self.window[0], left : left + self.window[1]]
        return self.store.scenes[self.names[number]].crop(place).padded(self.window).crop(window)
