"""TIFF files by window: tiles or strips, at any level of a pyramid. tifffile finds and decodes each of those."""

import threading
import weakref
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from cloudseg.data.formats import tiff
from cloudseg.data.formats.raster import Raster
from cloudseg.data.formats.stored import decoding
from cloudseg.geometry.regions import Box
from cloudseg.geometry.resize import Size
from cloudseg.geometry.tiles import Window
from cloudseg.system.threads import cores, parallel_map

_PIXELS_FOR_THREADS = 2**21


class TiffRaster(Raster):
    """The values that `tiff.read_image` would give.

    Args:
        extras: whether any alpha channel and further pages follow as bands.
        at_least: a size. The smallest level of a pyramid that has it is read, in place of the full image.
    """

    def __init__(self, path: Path, extras: bool, at_least: Size | None = None) -> None:
        self.path = path
        self.extras = extras
        self._lock = threading.Lock()
        self._strips_lock = threading.Lock()
        self._strips: tuple[Box, np.ndarray] | None = None
        with decoding(path):
            self.file = file = tifffile.TiffFile(path)
            weakref.finalize(self, file.close)
            self.header = tiff.header_in(path, file)
            series = tiff.main_series(file)
            self.axis = tiff.bands_axis(series)
            parts = tiff.alike(file) if extras and self.axis is None else [series]
            level = _level(parts, at_least) if at_least and not self.axis else 0
            self._open([each.levels[level] for each in parts])

    def _open(self, parts: list[Any]) -> None:
        self.page = page = parts[0].keyframe
        self.size = self.header.size if self.axis else (page.imagelength, page.imagewidth)
        self.pages = [each for part in parts for each in part.pages]
        self.mapped = None
        if len(parts) == 1 and page.is_memmappable and parts[0].dataoffset is not None:
            shape = parts[0].size // page.size, *page.shaped
            dtype = np.dtype(self.file.byteorder + page.dtype.char)
            self.mapped = np.asarray(np.memmap(self.path, dtype, "r", parts[0].dataoffset, shape))
        if self.axis is None and not self.extras:
            self.pages, self.mapped = self.pages[:1], None if self.mapped is None else self.mapped[:1]
        self.chunk = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
        self.chunk_rows = self.chunk[0] if self.mapped is None and not self.axis else 1
        if None in self.pages or any(tiff.is_cut(each) for each in self.pages):
            raise ValueError("its pixels end past the end of the file")

    def check(self) -> None:
        self.read(np.s_[-1:, -1:])

    def read(self, window: Window) -> np.ndarray:
        return tiff.as_shown(self.stack(window), self.page, self.header, self.extras)

    def stack(self, window: Window) -> tiff.Stack:
        """A window's values as they are stored, whatever the file says about how to show them."""
        box = Box.of(window, self.size)
        with decoding(self.path):
            if self.axis:
                return tiff.Stack(self._from_pages_as_rows(box), False, None)
            if self.mapped is not None:
                pages = self.mapped[:, :, :, box.window[0], box.window[1]]
                values = pages.transpose(3, 4, 0, 1, 2, 5).reshape(*box.size, -1).astype(self.page.dtype, order="C")
            else:
                values = self._from_chunks(box) if self.page.is_tiled else self._from_strips(box)
        return tiff.stack_of(values, self.page, self.header) if self.axis is None else tiff.Stack(values, False, None)

    def _from_pages_as_rows(self, box: Box) -> np.ndarray:
        """An array that was saved as (H, W, bands) or (H, bands, W) has a page for each of its rows."""
        if self.mapped is not None:
            rows = self.mapped[box.top : box.bottom].reshape(-1, *self.page.shape)
        else:
            with self._lock:
                rows = np.stack([each.asarray(maxworkers=1) for each in self.pages[box.top : box.bottom]])
        return np.array(np.moveaxis(rows, self.axis or 0, 2)[:, box.left : box.right], self.page.dtype, order="C")

    def _from_strips(self, box: Box) -> np.ndarray:
        """A strip is as wide as the image, so the last rows are kept for the windows beside this one."""
        with self._strips_lock:
            if not (self._strips and self._strips[0].top <= box.top and box.bottom <= self._strips[0].bottom):
                self._strips = None
                rows = self.chunk[0]
                whole = Box(box.top // rows * rows, 0, min(-(-box.bottom // rows) * rows, self.size[0]), self.size[1])
                self._strips = whole, self._from_chunks(whole)
            whole, values = self._strips
        return values[box.within(whole)]

    def _from_chunks(self, box: Box) -> np.ndarray:
        planes, _, _, _, samples = self.page.shaped
        values = np.empty((*box.size, len(self.pages), planes, samples), self.page.dtype)
        down, across = (-(-length // side) for length, side in zip(self.size, self.chunk))
        jobs: list[Callable[[], None]] = [
            partial(self._paste, page, (plane * down + row) * across + column, box, values[:, :, number, plane])
            for number, page in enumerate(self.pages)
            for plane in range(planes)
            for row in range(box.top // self.chunk[0], (box.bottom - 1) // self.chunk[0] + 1)
            for column in range(box.left // self.chunk[1], (box.right - 1) // self.chunk[1] + 1)
        ]
        threads = cores() if box.size[0] * box.size[1] >= _PIXELS_FOR_THREADS else 1
        shares = (jobs[first::threads] for first in range(threads))
        list((parallel_map if threads > 1 else map)(lambda share: [job() for job in share], shares))
        return values.reshape(*box.size, -1)

    def _paste(self, page: Any, index: int, box: Box, out: np.ndarray) -> None:
        """Decode one tile or strip into `out`, which holds the box."""
        with self._lock:
            self.file.filehandle.seek(page.dataoffsets[index])
            data = self.file.filehandle.read(page.databytecounts[index]) or None
        key = page.keyframe
        chunk, (_, _, top, left, _), (_, height, width, _) = key.decode(data, index, jpegtables=page.jpegtables)
        bottom, right = min(top + height, box.bottom), min(left + width, box.right)
        shared = Box(max(top, box.top), max(left, box.left), bottom, right)
        # A sparse file leaves out the tiles that have no data.
        out[shared.within(box)] = key.nodata if chunk is None else chunk[0][shared.moved(-top, -left).window]


def _level(parts: list[Any], at_least: Size) -> int:
    levels = (each.keyframe for each in parts[0].levels[: min(len(part.levels) for part in parts)])
    sizes = [(page.imagelength, page.imagewidth) for page in levels]
    # A level's size is rounded, so it may be a pixel short.
    return max((at for at, size in enumerate(sizes) if np.all(np.add(size, 1) >= at_least)), default=0)
