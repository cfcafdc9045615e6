"""TIFF files, through tifffile: any number of bands, at any depth."""

import logging
import math
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from cloudseg.data.formats.maps import GEOTIFF_TAGS
from cloudseg.data.formats.stored import GDAL_NODATA, MAX_BANDS, Header, check_scene_size, check_size
from cloudseg.data.formats.tiff_spacing import spacing_in
from cloudseg.geometry.resize import MAX_PIXELS, Size
from cloudseg.system.errors import CloudsegError
from cloudseg.system.extras import require

_decoding = threading.local()


def _note_complaint(record: logging.LogRecord) -> bool:
    """Keep what tifffile logs while this thread decodes pixels, and print nothing of it."""
    if record.levelno >= logging.WARNING and hasattr(_decoding, "complaints"):
        _decoding.complaints.append(record.getMessage())
    return False


logging.getLogger("tifffile").addFilter(_note_complaint)


@contextmanager
def complaints() -> Iterator[list[str]]:
    """Collect what tifffile logs meanwhile, on this thread."""
    _decoding.complaints = []
    try:
        yield _decoding.complaints
    finally:
        del _decoding.complaints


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


def header_in(path: Path, file: tifffile.TiffFile) -> Header:
    series = main_series(file)
    page = series.keyframe
    orientation = int(page.tags.valueof("Orientation", 1))
    dtype = "uint8" if page.bitspersample < 8 or page.photometric == PHOTOMETRIC.PALETTE else np.dtype(page.dtype).name
    declared = _declared(file, page)
    if (axis := bands_axis(series)) is not None:
        height, width = np.delete(series.shape, axis).tolist()
        _check_size(path, page, (height, width), series.shape[axis])
        return Header((height, width), series.shape[axis], dtype, orientation, **declared)
    size = page.imagelength, page.imagewidth
    samples = page.samplesperpixel
    _check_size(path, page, size, samples)
    alpha = samples in (2, 4) and bool({EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA} & set(page.extrasamples))
    bands = 3 if page.photometric in (PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED) else samples - alpha
    pages = sum(math.prod(each.shape) // math.prod(page.shape) for each in alike(file))
    return Header(size, bands, dtype, orientation, alpha, pages, **declared)


def _check_size(path: Path, page: Any, size: Size, bands: int) -> None:
    """A window costs whole tiles or strips, unless the pixels lie in the file as they are."""
    check_scene_size(path, size, bands)
    if size[0] * size[1] > MAX_PIXELS and not page.is_memmappable:
        check_size(path, (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth))


def _pictures(file: tifffile.TiffFile) -> list[Any]:
    """The series that the file marks neither as reduced copies nor as transparency masks."""
    return [each for each in file.series if not (each.keyframe.is_reduced or each.keyframe.is_mask)] or file.series


def main_series(file: tifffile.TiffFile) -> Any:
    return _pictures(file)[0]


def alike(file: tifffile.TiffFile) -> list[Any]:
    """The series whose pages are like the first picture's. The others are thumbnails."""
    return [each for each in _pictures(file) if each.keyframe.shape == main_series(file).keyframe.shape]


def _declared(file: tifffile.TiffFile, page: Any) -> dict[str, Any]:
    no_data = None
    with suppress(TypeError, ValueError):
        no_data = float(page.tags.valueof(GDAL_NODATA))
    is_for_gdal = any(code in page.tags for code in GEOTIFF_TAGS) or any(each.keyframe.is_mask for each in file.series)
    is_for_gdal |= no_data is not None and page.photometric == PHOTOMETRIC.PALETTE
    return {"no_data": no_data, "spacing": spacing_in(file, page), "is_for_gdal": is_for_gdal}


def is_cut(page: Any) -> bool:
    return bool(np.add(page.dataoffsets, page.databytecounts).max(initial=0) > page.parent.filehandle.size)


def decoded(part: Any, pages: Iterable[Any]) -> np.ndarray:
    """The values of a page or a series. tifffile would fill a cut strip or tile with zeros, and only log it."""
    if any(map(is_cut, filter(None, pages))):
        raise ValueError("its pixels end past the end of the file")
    if part.keyframe.compression not in tifffile.TIFF.DECOMPRESSORS:
        require("imagecodecs", "A TIFF file with this compression")
    with complaints() as heard:
        values: np.ndarray = part.asarray(maxworkers=1)
    if heard:
        raise ValueError(heard[0])
    return values


def _white_as_high(values: np.ndarray, bits: int, header: Header) -> np.ndarray:
    """The values of a WhiteIsZero image, turned round. Alpha and the mark for no data stay as they are."""
    if values.dtype.kind == "f":
        turned = 1 - values
    else:
        turned = ~values if values.dtype.kind == "i" or bits < 8 else (2**bits - 1) - values
    if header.alpha:
        turned[..., -1] = values[..., -1]
    return turned if header.no_data is None else np.where(values == header.no_data, values, turned)


def read_header(path: Path) -> Header:
    with tifffile.TiffFile(path) as file:
        return header_in(path, file)


def _stack(path: Path, file: tifffile.TiffFile, all_pages: bool) -> Stack:
    header = header_in(path, file)
    if header.is_too_large:
        raise CloudsegError(
            f"{path}: it is over the limit of {MAX_PIXELS:,} pixels for an image that is decoded whole; "
            "data.scenes=true reads training images by window"
        )
    series = main_series(file)
    page = series.keyframe
    if (axis := bands_axis(series)) is not None:
        return Stack(np.moveaxis(decoded(series, series.pages), axis, 2), False, None)
    if all_pages and header.pages > 1:
        check_size(path, (header.pages * header.size[0], header.size[1]), header.pages * page.samplesperpixel)
        pages = np.concatenate([decoded(each, each.pages).reshape(-1, *page.shaped) for each in alike(file)])
    else:
        pages = decoded(page, [page]).reshape(1, *page.shaped)
    # A page has the shape (separate samples, depth, H, W, interleaved samples).
    return stack_of(pages.transpose(3, 4, 0, 1, 2, 5).reshape(*header.size, -1), page, header)


def stack_of(values: np.ndarray, page: Any, header: Header) -> Stack:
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
        stack = _stack(path, file, all_pages=extras)
        return as_shown(stack, main_series(file).keyframe, header_in(path, file), extras)


def as_shown(stack: Stack, page: Any, header: Header, extras: bool) -> np.ndarray:
    """A page's stored values, as the colours or measurements that they stand for."""
    values, _, palette = stack
    if palette is not None:
        return palette[values[..., 0].astype(np.intp)]
    if page.bitspersample < 8:
        values = values.astype(np.uint8) * np.uint8(255 // (2**page.bitspersample - 1))
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        values = _white_as_high(values, page.bitspersample, header)
    if page.photometric == PHOTOMETRIC.SEPARATED:
        return _to_rgb(values[..., :4], "CMYK")
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression not in (COMPRESSION.JPEG, COMPRESSION.OJPEG):
        return _to_rgb(values[..., :3], "YCbCr")
    return values[..., :-1] if header.alpha and not extras else values


def _to_rgb(values: np.ndarray, mode: str) -> np.ndarray:
    return np.asarray(Image.frombytes(mode, values.shape[1::-1], values.tobytes()).convert("RGB"))
