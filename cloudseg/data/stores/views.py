"""Stores that rearrange another store and cost no disk: subsets, tiles and frame stacks."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from cloudseg.data.catalog import Catalog
from cloudseg.data.digests import digest_of
from cloudseg.data.stores.base import WHOLE, Record, Store, Window
from cloudseg.errors import CloudsegError, unknown
from cloudseg.resize import Size


class View(Store):
    """Item i comes from item `rows[i]` of `parent`."""

    def __init__(self, parent: Store, rows: Iterable[int]) -> None:
        self.parent, self.rows = parent, [int(row) for row in rows]
        self.ids = [parent.ids[row] for row in self.rows]
        self.sizes = [parent.sizes[row] for row in self.rows]
        self.classes, self.channels = parent.classes, parent.channels
        self.tier, self.prepare_seconds = parent.tier, parent.prepare_seconds

    @cached_property
    def catalog(self) -> Catalog:
        return self.parent.catalog.take(self.rows)

    def read(self, index: int, window: Window = WHOLE) -> Record:
        return self.parent.read(self.rows[index], window)


class Subset(View):
    def __init__(self, parent: Store, indices: Any) -> None:
        try:
            rows = np.arange(len(parent))[indices if isinstance(indices, slice) else list(indices)]
        except (IndexError, TypeError) as error:
            raise CloudsegError(f"A subset takes positions among the {len(parent):,} items: {error}.") from None
        super().__init__(parent, rows)

    def for_epoch(self, random: np.random.Generator) -> Store:
        parent = self.parent.for_epoch(random)
        return self if parent is self.parent else Subset(parent, self.rows)


class Windows(View):
    """Windows of one size, at `corners` (top, left). Beyond a smaller image they are black and unlabelled."""

    def __init__(self, parent: Store, rows: Iterable[int], corners: np.ndarray, size: Size) -> None:
        super().__init__(parent, rows)
        self.corners, self.sizes = corners, [size] * len(self.rows)

    def read(self, index: int, window: Window = WHOLE) -> Record:
        (top, left), (height, width) = self.corners[index], self.sizes[index]
        frames, bits = self.parent.read(self.rows[index], (slice(top, top + height), slice(left, left + width)))
        if bits.shape[1:] != (height, width):
            short = (0, height - bits.shape[1]), (0, width - bits.shape[2])
            frames, bits = ([np.pad(frame, (*short, (0, 0))) for frame in frames], np.pad(bits, ((0, 0), *short)))
        return Record(frames, bits).crop(window)


def starts(length: int, window: int, step: int | None) -> list[int]:
    """Where windows begin along one axis. The last ends at the edge."""
    if step is not None and not 1 <= step <= window:
        raise CloudsegError(f"A step of {step} does not suit tiles of {window}. Set tiles.step from 1 to {window}.")
    last = max(length - window, 0)
    return [*range(0, last, step or max(window // 2, 1)), last]


def sliding_windows(store: Store, size: Size, step: int | None) -> Windows:
    places = np.array(
        [
            (row, top, left)
            for row, (height, width) in enumerate(store.sizes)
            for top in starts(height, size[0], step)
            for left in starts(width, size[1], step)
        ]
    ).reshape(-1, 3)
    return Windows(store, places[:, 0], places[:, 1:], size)


class RandomCrops(Windows):
    """Central windows when read directly; random ones in each epoch."""

    def __init__(self, parent: Store, size: Size, per_image: int) -> None:
        if per_image < 1:
            raise CloudsegError(f"per_image must be at least 1; got {per_image}.")
        rows = np.arange(len(parent)).repeat(per_image)
        self.room = np.maximum(np.reshape(parent.sizes, (-1, 2))[rows] - size, 0)
        super().__init__(parent, rows, self.room // 2, size)

    def for_epoch(self, random: np.random.Generator) -> Store:
        return Windows(self.parent, self.rows, random.integers(self.room + 1), self.size)


class FrameStacks(View):
    """Each labelled frame with its neighbours. At a sequence's ends, the end frame is repeated."""

    def __init__(self, parent: Store, count: int, target: str) -> None:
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
        self.target = count // 2 if target == "centre" else count - 1
        stacks = {}
        for (name, _), frames in sequences.items():
            if len({parent.sizes[row] for row in frames}) > 1:
                raise CloudsegError(f"The frames of sequence '{name}' differ in size. Choose a tier (resize=HxW).")
            for place, row in enumerate(frames):
                if entries[row].labelled or not parent.classes:
                    stacks[row] = np.take(frames, np.arange(count) + place - self.target, mode="clip").tolist()
        super().__init__(parent, sorted(stacks))
        self.stacks, self.channels = [stacks[row] for row in self.rows], count * parent.channels

    @cached_property
    def catalog(self) -> Catalog:
        """Stacks overlap, so each belongs to its sequence's group; and its content is that of all its frames."""
        frames = self.parent.catalog.entries
        entries = [
            replace(
                frames[row],
                group=frames[row].group or frames[row].sequence or ".",
                digest=digest_of([frames[each].digest for each in stack])[:24],
            )
            for row, stack in zip(self.rows, self.stacks)
        ]
        return replace(self.parent.catalog, entries=entries)

    def read(self, index: int, window: Window = WHOLE) -> Record:
        records = [self.parent.read(row, window) for row in self.stacks[index]]
        return Record([record.image for record in records], records[self.target].bits)
