"""Image files to the values that they store, each format by its own library. A Reading makes 8-bit pixels of them."""

import io
from contextlib import suppress
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image

from cloudseg.data.formats import arrays, dicom, maps, pillow
from cloudseg.data.formats.arrays import ARRAY_SUFFIXES, is_array_file
from cloudseg.data.formats.raster import ArrayRaster, Raster
from cloudseg.data.formats.stored import Header, decoding
from cloudseg.geometry.map_grid import MapGrid
from cloudseg.geometry.resize import Size
from cloudseg.system.digests import stamp_of
from cloudseg.system.errors import result_or_error

DICOM_SUFFIXES = {".dcm", ".dicom"}
TIFF_SUFFIXES = {".tif", ".tiff", ".svs", ".btf"}
VOLUME_SUFFIXES = (".nii.gz", ".nii", ".nrrd")
SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".ppm", ".pgm", ".pbm", ".pnm"}
SUFFIXES |= TIFF_SUFFIXES | DICOM_SUFFIXES | ARRAY_SUFFIXES


def decoder_of(path: Path) -> Any:
    """The module that reads a file. Its first bytes decide, so a wrong extension does no harm."""
    if is_array_file(path):
        return arrays
    with path.open("rb") as file:
        start = file.read(132)
    if start[128:] == b"DICM" or (path.suffix.lower() in DICOM_SUFFIXES and start[:2] in (b"\2\0", b"\x08\0")):
        return dicom
    if start[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"):
        return import_module("cloudseg.data.formats.tiff")  # tifffile takes a while to import.
    return pillow


def read_header(path: Path, array: str | None = None) -> Header:
    """`array` names the image in a file of several arrays."""
    if is_array_file(path):
        return arrays.read_header(path, array)
    with decoding(path):
        header: Header = decoder_of(path).read_header(path)
        if not (sidecars := maps.sidecars_of(path)) and not header.is_for_gdal:
            return header
        return _with_gdal(path, header, tuple(map(stamp_of, [path, *sidecars])))


@lru_cache(maxsize=1 << 14)
def _with_gdal(path: Path, header: Header, stamps: object) -> Header:
    return maps.completed(header, path)


def may_be_a_map(path: Path) -> bool:
    """This is quicker to tell than a header is to read."""
    return path.suffix.lower() in TIFF_SUFFIXES or (not is_array_file(path) and bool(maps.sidecars_of(path)))


def grid_of(path: Path) -> MapGrid | None:
    """Where an image lies on the map, if it is georeferenced and can be read."""
    header = result_or_error(partial(read_header, path)) if may_be_a_map(path) else None
    return header.map if isinstance(header, Header) else None


def read_image(path: Path, reduction: int = 1, extras: bool = False, array: str | None = None) -> np.ndarray:
    """(H, W, bands), as stored: not scaled, and not turned. A JPEG comes `reduction` times smaller.

    With `extras`, any alpha channel and further pages follow as bands.
    """
    with decoding(path):
        decoder = decoder_of(path)
        if decoder is arrays:
            return arrays.read_picture(path, array)
        return pillow.read_image(path, extras, reduction) if decoder is pillow else decoder.read_image(path, extras)


def is_tiff(path: Path) -> bool:
    with decoding(path):
        return decoder_of(path) not in (pillow, dicom, arrays)


def open_raster(path: Path, extras: bool = False, at_least: Size | None = None, array: str | None = None) -> Raster:
    """What `read_image` gives, by window. With `at_least`, it may be a pyramid's level that has that size."""
    if not is_tiff(path):
        return ArrayRaster(read_image(path, extras=extras, array=array))
    from cloudseg.data.formats.tiff_windows import TiffRaster

    return TiffRaster(path, extras, at_least)


def encode_image(image: np.ndarray, codec: str, quality: int = 95) -> bytes:
    """An RGB image as the bytes of a PNG or JPEG file."""
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if codec == "jpeg" else []
    return cv2.imencode(f".{codec}", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def encode_mask(values: np.ndarray, orientation: int = 1, palette: np.ndarray | None = None) -> bytes:
    """The bytes of a PNG file: grey for (H, W) uint8 or uint16, or RGB for (H, W, 3).

    `orientation` is its EXIF tag. A uint8 `palette` of the shape (256, 3) gives each value a colour.
    """
    if values.ndim == 2 and orientation == 1 and palette is None:
        return cv2.imencode(".png", values)[1].tobytes()  # This is the quicker encoder.
    tags = Image.Exif()
    if orientation != 1:
        tags[ExifTags.Base.Orientation] = orientation
    image, content = Image.fromarray(values), io.BytesIO()
    if palette is not None:
        image.putpalette(palette.tobytes())
    image.save(content, "png", exif=tags.tobytes() if tags else b"", compress_level=1)
    return content.getvalue()


def is_dicom(path: Path) -> bool:
    """Scanners often write files without an extension, so the content of those decides."""
    if path.suffix.lower() in SUFFIXES:
        return path.suffix.lower() in DICOM_SUFFIXES
    with suppress(OSError):
        return path.name.upper() != "DICOMDIR" and decoder_of(path) is dicom
    return False


def is_volume_file(name: str) -> bool:
    """Whether it is NIfTI or NRRD, which never holds an image."""
    return name.lower().endswith(VOLUME_SUFFIXES)
