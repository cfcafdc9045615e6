"""TIFF files, through tifffile: any number of bands, at any depth."""

import logging
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from cloudseg.data.formats.stored import MAX_BANDS, Header, check_size

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # A fault that matters is raised.


class Stack(NamedTuple):
    """A TIFF's values as they are stored."""

    values: np.ndarray
    """(H, W, bands). Any further pages follow as bands."""
    colour: bool
    """Whether the bands are red, green, blue and perhaps alpha."""
    palette: np.ndarray | None
    """(entries, 3) uint8."""


def bands_axis(series: Any) -> int | None:
    """The axis of bands, for an image whose bands span several pages: named channels, or a saved (H, W, n) array."""
    if len(series.shape) != 3 or "S" in series.axes:
        return None
    if "C" in series.axes:
        return int(series.axes.index("C"))
    return 2 if series.kind == "shaped" and series.shape[2] < min(*series.shape[:2], MAX_BANDS) else None


def _header(path: Path, file: tifffile.TiffFile) -> Header:
    series = file.series[0]
    page = series.keyframe
    orientation = int(page.tags.valueof("Orientation", 1))
    dtype = "uint8" if page.bitspersample < 8 or page.photometric == PHOTOMETRIC.PALETTE else np.dtype(page.dtype).name
    if (axis := bands_axis(series)) is not None:
        height, width = np.delete(series.shape, axis).tolist()
        check_size(path, (height, width), series.shape[axis])
        return Header((height, width), series.shape[axis], dtype, orientation)
    size = page.imagelength, page.imagewidth
    samples = page.samplesperpixel
    check_size(path, size, samples)
    alpha = samples in (2, 4) and bool({EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA} & set(page.extrasamples))
    bands = 3 if page.photometric in (PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED) else samples - alpha
    pages = sum(math.prod(each.shape) // math.prod(page.shape) for each in _alike(file))
    return Header(size, bands, dtype, orientation, alpha, pages)


def _alike(file: tifffile.TiffFile) -> list[Any]:
    """The series whose pages are like the first. The others are thumbnails."""
    return [each for each in file.series if each.keyframe.shape == file.series[0].keyframe.shape]


def read_header(path: Path) -> Header:
    with tifffile.TiffFile(path) as file:
        return _header(path, file)


def _stack(path: Path, file: tifffile.TiffFile, all_pages: bool) -> Stack:
    header = _header(path, file)
    series = file.series[0]
    page = series.keyframe
    if (axis := bands_axis(series)) is not None:
        return Stack(np.moveaxis(series.asarray(maxworkers=1), axis, 2), False, None)
    if all_pages and header.pages > 1:
        check_size(path, (header.pages * header.size[0], header.size[1]), header.pages * page.samplesperpixel)
        pages = np.concatenate([each.asarray(maxworkers=1).reshape(-1, *page.shaped) for each in _alike(file)])
    else:
        pages = page.asarray(maxworkers=1).reshape(1, *page.shaped)
    # A page has the shape (separate samples, depth, H, W, interleaved samples).
    values = pages.transpose(3, 4, 0, 1, 2, 5).reshape(*header.size, -1)
    palette = None
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        palette = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
    colour = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) and values.shape[2] == 3 + header.alpha
    return Stack(values, colour, palette)


def read_stack(path: Path) -> Stack:
    """Every page's values, whatever the file says about how to show them. That suits a mask."""
    with tifffile.TiffFile(path) as file:
        return _stack(path, file, all_pages=True)


def read_image(path: Path, extras: bool) -> np.ndarray:
    with tifffile.TiffFile(path) as file:
        values, _, palette = _stack(path, file, all_pages=extras)
        page = file.series[0].keyframe
        alpha = _header(path, file).alpha
    if palette is not None:
        return palette[values[..., 0].astype(np.intp)]
    if page.bitspersample < 8:
        values = values.astype(np.uint8) * np.uint8(255 // (2**page.bitspersample - 1))
    if page.photometric == PHOTOMETRIC.MINISWHITE and values.dtype == np.uint8:
        return ~values
    if page.photometric == PHOTOMETRIC.SEPARATED:
        return _to_rgb(values[..., :4], "CMYK")
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression not in (COMPRESSION.JPEG, COMPRESSION.OJPEG):
        return _to_rgb(values[..., :3], "YCbCr")
    return values[..., :-1] if alpha and not extras else values


def _to_rgb(values: np.ndarray, mode: str) -> np.ndarray:
    return np.asarray(Image.frombytes(mode, values.shape[1::-1], values.tobytes()).convert("RGB"))
