"""Selections: which pixels of a store a view shows. There are subsets, tiles, random crops and frame stacks."""

import copy
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from cloudseg.config.target import Target
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.stores.records import Record, unpack_bits
from cloudseg.geometry import tiles
from cloudseg.geometry.resize import Size, Tier
from cloudseg.geometry.tiles import WHOLE, Window, window_at
from cloudseg.system.digests import digest_of
from cloudseg.system.errors import CloudsegError, unknown
from cloudseg.system.threads import parallel_map

Place = tuple[Any, ...]
"""A case's id, and then the numbers that say where in it an item lies."""


class Parent(Protocol):
    """What a selection needs of the store that it selects from."""

    target: Target
    sizes: list[Size]
    channels: int
    tier: Tier

    @property
    def catalog(self) -> Catalog: ...

    def read(self, index: int, window: Window) -> Record: ...

    def mask_point(self, index: int, random: np.random.Generator) -> np.ndarray | None: ...


class Selection:
    """The base class of selections. Item i is item `rows[i]` of the parent."""

    def __init__(self, parent: Parent, rows: Iterable[int]) -> None:
        self.rows = [int(row) for row in rows]
        self.sizes = [parent.sizes[row] for row in self.rows]
        self.channels = parent.channels

    def catalog(self, parent: Parent) -> Catalog:
        return parent.catalog.take(self.rows)

    def read(self, parent: Parent, index: int, window: Window) -> Record:
        return parent.read(self.rows[index], window)

    @property
    def offsets(self) -> list[list[int]]:
        """For each item, where it lies in the parent's."""
        return [[]] * len(self.rows)

    def has_mask(self, parent: Parent) -> np.ndarray | None:
        """For each item, whether it has any mask. It is None if that of its whole case is to count."""
        return None

    def mask_point(self, parent: Parent, index: int, random: np.random.Generator) -> np.ndarray | None:
        return parent.mask_point(self.rows[index], random)

    def for_epoch(self, random: np.random.Generator) -> "Selection":
        return self


class Subset(Selection):
    """Whole items, chosen by position or by a boolean mask."""

    def __init__(self, parent: Parent, indices: Any) -> None:
        count = len(parent.sizes)
        try:
            rows = np.arange(count)[indices if isinstance(indices, slice) else list(indices)]
        except (IndexError, TypeError) as error:
            raise CloudsegError(f"A subset takes positions among the {count:,} items: {error}.") from None
        super().__init__(parent, rows)


class Windows(Selection):
    """Windows of one size, whose first pixels are at `corners`. Past a smaller image they are black."""

    def __init__(self, parent: Parent, rows: Iterable[int], corners: np.ndarray, size: Size) -> None:
        super().__init__(parent, rows)
        self.corners = corners
        self.sizes = [size] * len(self.rows)

    def read(self, parent: Parent, index: int, window: Window) -> Record:
        size = self.sizes[index]
        return parent.read(self.rows[index], window_at(self.corners[index].tolist(), size)).padded(size).crop(window)

    @property
    def offsets(self) -> list[list[int]]:
        return list(self.corners.tolist())

    def has_mask(self, parent: Parent) -> np.ndarray | None:
        def of_window(index: int) -> bool:
            bits, count = self.read(parent, index, WHOLE).bits, len(parent.target.classes)
            return bool(unpack_bits(bits, np.empty((count, *bits.shape[1:]), np.uint8)).any())

        return np.array(list(parallel_map(of_window, range(len(self.rows)))))


def sliding_windows(parent: Parent, size: Size, step: int | None) -> Windows:
    """Windows that cover every item of `parent`."""
    places = [(row, *corner) for row, each in enumerate(parent.sizes) for corner in tiles.corners(each, size, step)]
    table = np.array(places).reshape(-1, 1 + len(size))
    return Windows(parent, table[:, 0], table[:, 1:], size)


class RandomCrops(Windows):
    """Windows that are central when they are read directly, and random in each epoch."""

    def __init__(self, parent: Parent, size: Size, per_image: int, with_mask: float = 0.0) -> None:
        if per_image < 1:
            raise CloudsegError(f"per_image must be at least 1; got {per_image}.")
        rows = np.arange(len(parent.sizes)).repeat(per_image)
        self.room = np.maximum(np.reshape(parent.sizes, (-1, len(size)))[rows] - size, 0)
        super().__init__(parent, rows, self.room // 2, size)
        self.with_mask = with_mask
        self.point_in = parent.mask_point
        self.image_sizes = parent.sizes

    def has_mask(self, parent: Parent) -> None:
        """They lie elsewhere in each epoch."""

    def for_epoch(self, random: np.random.Generator) -> Selection:
        moved = copy.copy(self)
        moved.corners = random.integers(self.room + 1)
        if self.with_mask:
            for index in np.flatnonzero(random.random(len(self.rows)) < self.with_mask):
                row = self.rows[index]
                if (point := self.point_in(row, random)) is not None:
                    corner = (point * self.image_sizes[row]).astype(int) - random.integers(self.sizes[index])
                    moved.corners[index] = corner.clip(0, self.room[index])
        return moved


def _target_place(count: int, target: str) -> int:
    return count // 2 if target == "centre" else count - 1


def neighbours(sequence: list[int], place: int, count: int, target: str) -> list[int]:
    """The `count` frames of the stack whose target is at `place` in a sequence."""
    return np.take(sequence, np.arange(count) + place - _target_place(count, target), mode="clip").tolist()


class FrameStacks(Selection):
    """Each labelled frame with its neighbours. At a sequence's ends, the end frame is repeated."""

    def __init__(self, parent: Parent, count: int, target: str) -> None:
        if target not in ("centre", "last"):
            raise unknown("frame target", target, ("centre", "last"))
        if count < 1:
            raise CloudsegError(f"A stack needs at least 1 frame; got {count}.")
        entries = parent.catalog.entries
        sequences = defaultdict(list)
        groups = defaultdict(set)
        for entry in entries:
            groups[entry.sequence].add(entry.group)
        for row, entry in enumerate(entries):
            shared = len(groups[entry.sequence] - {None}) > 1  # The folder holds several sequences.
            if shared and entry.group is None:
                raise CloudsegError(
                    f"{entry.id} has no row, so it could belong to any group in its folder. "
                    "Give each sequence a folder of its own."
                )
            sequences[entry.group if shared else entry.sequence, entry.sequence].append(row)
        self.target = _target_place(count, target)
        stacks = {}
        for (name, _), frames in sequences.items():
            if len({parent.sizes[row] for row in frames}) > 1:
                raise CloudsegError(f"The frames of sequence '{name}' differ in size. Choose one size (resize=HxW).")
            for place, row in enumerate(frames):
                if entries[row].labelled or not parent.target.classes:
                    stacks[row] = neighbours(frames, place, count, target)
        super().__init__(parent, sorted(stacks))
        self.stacks = [stacks[row] for row in self.rows]
        self.channels = count * parent.channels

    def catalog(self, parent: Parent) -> Catalog:
        """An entry for each stack, hashed over all its frames. Its group is its sequence, since stacks overlap."""
        frames = parent.catalog.entries
        entries = [
            replace(
                frames[row],
                group=frames[row].group or frames[row].sequence or ".",
                digest=digest_of([frames[each].digest for each in stack])[:24],
            )
            for row, stack in zip(self.rows, self.stacks)
        ]
        return replace(parent.catalog, entries=entries)

    def read(self, parent: Parent, index: int, window: Window) -> Record:
        records = [parent.read(row, window) for row in self.stacks[index]]
        return Record([record.image for record in records], records[self.target].bits)
