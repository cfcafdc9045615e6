"""The store of scenes. Its items are blocks, but each scene is kept in one piece, so a window may lie anywhere.

`records.u8` holds each scene as a memmap store holds an image. `cells.npz` has a coarse map of each, with flags.
"""

import itertools
from collections.abc import Iterator
from enum import IntFlag
from functools import cached_property
from pathlib import Path
from typing import IO

import numpy as np

from cloudseg.config.mask_values import BACKGROUND
from cloudseg.config.schema import CacheConfig
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.problems import Problem, ProblemKind
from cloudseg.data.images.blank import CELL, blank_cells, by_cell
from cloudseg.data.sources.source import Source
from cloudseg.data.stores import disk
from cloudseg.data.stores.records import Record, moments, pack_bits, planes_for, record_bytes
from cloudseg.geometry.bands import BAND_PIXELS, Rows
from cloudseg.geometry.resize import Size, Tier
from cloudseg.geometry.tiles import WHOLE, Window
from cloudseg.kinds.scene.blocks import Blocks
from cloudseg.kinds.scene.entry import blocks_of
from cloudseg.system.errors import CloudsegError, result_or_error
from cloudseg.system.files import reading, synced
from cloudseg.system.progress import pixel_progress

_CELLS = "cells.npz"


class Cell(IntFlag):
    BLANK = 1
    IGNORED = 2
    """None of its pixels counts."""
    LABELLED = 4
    """Some pixel has a class other than the background."""


class SceneStore(disk.DiskStore):
    records_file = disk.MemmapStore.records_file
    writer = staticmethod(disk.MemmapStore.writer)
    can_be_relabelled = False

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        entries = blocks_of(self.catalog)
        self.boxes = [entry.box_at(self.tier) for entry in entries]
        sizes = {name: entries[rows[0]].case_size_at(self.tier) for name, rows in self.catalog.cases.items()}
        lengths = [record_bytes(height * width, self.channels, self.target.planes) for height, width in sizes.values()]
        with reading(path / self.records_file, self.cure):
            records = np.asarray(np.memmap(path / self.records_file, np.uint8, "r", shape=sum(lengths)))
        parts = np.split(records, np.cumsum(lengths)[:-1])
        self.scenes = {name: self.raw_record(size, part) for (name, size), part in zip(sizes.items(), parts)}
        """Each scene's pixels and masks, by its id."""

    @cached_property
    def cells(self) -> dict[str, np.ndarray]:
        """Each scene's map of `Cell` flags."""
        with reading(self.path / _CELLS, self.cure):
            return dict(zip(self.scenes, _load_cells(self.path)))

    def read(self, index: int, window: Window = WHOLE) -> Record:
        return self.scenes[self.catalog.entries[index].case].crop(self.boxes[index].window).crop(window)

    def overview(self, position: int) -> np.ndarray:
        whole = list(self.scenes.values())[position].image
        step = max(1, max(whole.shape) // 2048)
        return whole[::step, ::step]

    @classmethod
    def write(
        cls, source: Source, folders: dict[Tier, Path], faults: list[Problem], cache: CacheConfig
    ) -> tuple[list[int], np.ndarray]:
        """Write each tier's scenes, band by band. Returns the blocks that are kept, and the moments."""
        catalog = source.catalog
        sums = np.zeros((len(folders), 3, source.images.channels))
        good = catalog.cases
        for total, (tier, folder) in zip(sums, folders.items()):
            cells = []
            with synced(folder / cls.records_file) as file:
                for name, rows in list(good.items()):
                    start = file.tell()
                    written = result_or_error(_SceneWriter(source, catalog.take(rows), name, tier, file).write)
                    if isinstance(written, CloudsegError):
                        if tier != next(iter(folders)):  # Earlier tiers hold it, from other levels of its pyramid.
                            raise written
                        faults.append(Problem(ProblemKind.IMAGE, name, str(written)))
                        del good[name]
                        file.truncate(file.seek(start))
                    else:
                        total += written[0]
                        cells.append(written[1])
            with synced(folder / _CELLS) as file:
                np.savez_compressed(file, *cells)
        return [row for rows in good.values() for row in rows], sums


def _load_cells(folder: Path) -> list[np.ndarray]:
    with np.load(folder / _CELLS) as file:
        return [file[f"arr_{number}"] for number in range(len(file))]


class _SceneWriter:
    """Appends one scene to a file: its pixels, and then each plane of its masks."""

    def __init__(self, source: Source, blocks: Catalog, name: str, tier: Tier, file: IO[bytes]) -> None:
        assert isinstance(source.images, Blocks)
        self.images = source.images
        self.blocks = blocks
        self.name = name
        self.tier = tier
        self.file = file
        self.size: Size = blocks.entries[0].case_size_at(tier)

    def write(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns its moments, and its map of cells."""
        (height, width), file = self.size, self.file
        start, channels = file.tell(), self.images.channels
        pixels = Rows(self.images.scene(self.name).bands(self.size, self.tier.method))
        masks = Rows(self._mask_bands())
        total, cells = np.zeros((3, channels)), []
        step = max(1, BAND_PIXELS // width // CELL) * CELL
        with pixel_progress(height * width, f"Decoding {self.name}") as advance:
            for top in range(0, height, step):
                image, bits = (each.between(top, min(top + step, height)) for each in (pixels, masks))
                file.seek(start + top * width * channels)
                file.write(np.ascontiguousarray(image).data)
                for plane in range(bits.shape[1]):
                    file.seek(start + ((channels + plane) * height + top) * width)
                    file.write(np.ascontiguousarray(bits[:, plane]).data)
                total += moments(image)
                cells.append(self._cells(image, bits))
                advance(len(image) * width)
        return total, np.concatenate(cells)

    def _mask_bands(self) -> Iterator[np.ndarray]:
        """(rows, planes, W) for each row of blocks. Nothing trains where a block is missing, so that stays empty."""
        entries, tier = blocks_of(self.blocks), self.tier
        planes = planes_for(self.blocks.target.planes)
        cores = [each.region.core.scaled(each.region.size, self.size, tier.method) for each in entries]

        def nothing(rows: int) -> np.ndarray:
            return np.broadcast_to(np.uint8(0), (rows, planes, self.size[1]))

        done = 0
        for (top, bottom), row in itertools.groupby(range(len(cores)), lambda index: cores[index][::2]):
            yield nothing(top - done)
            band = np.zeros((bottom - top, planes, self.size[1]), np.uint8)
            for index in (index for index in row if min(cores[index].size)):
                down, across = cores[index].within(entries[index].box_at(tier))
                bits = pack_bits(self.blocks.all_masks(index, tier)[:, down, across])
                band[..., cores[index].window[1]] = bits.swapaxes(0, 1)
            yield band
            done = bottom
        yield nothing(self.size[0] - done)

    def _cells(self, image: np.ndarray, bits: np.ndarray) -> np.ndarray:
        target = self.blocks.target
        drawn = pack_bits(np.array([name != BACKGROUND for name in target.classes]).reshape(-1, 1, 1)).ravel()
        anywhere = by_cell(bits.swapaxes(1, 2), np.bitwise_or)[..., : len(drawn)]
        cells = Cell.BLANK * blank_cells(image) + Cell.LABELLED * (anywhere & drawn).any(axis=2)
        if target.ignores:
            cells += Cell.IGNORED * (by_cell(bits[:, -1], np.bitwise_and) >> (target.planes - 1) % 8)
        return np.asarray(cells, np.uint8)
