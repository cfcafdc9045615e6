"""JPEG, PNG and the other everyday formats. Pillow reads their headers, and OpenCV decodes where it is better."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from cloudseg.data.formats.stored import GDAL_NODATA, TOO_LARGE, Header, check_size
from cloudseg.system.errors import CloudsegError
from cloudseg.system.memory import keep_freed_memory

JPEG = ("JPEG", "MPO")
_REDUCED = {2: cv2.IMREAD_REDUCED_COLOR_2, 4: cv2.IMREAD_REDUCED_COLOR_4, 8: cv2.IMREAD_REDUCED_COLOR_8}

# MAX_PIXELS is the limit that holds here. Pillow's warning starts lower.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            check_size(path, (image.height, image.width))
            yield image
    except Image.DecompressionBombError:
        raise CloudsegError(f"{path}: {TOO_LARGE}") from None
    except UnidentifiedImageError:
        raise CloudsegError(f"{path}: it is {'not an image' if path.stat().st_size else 'empty'}") from None


def has_16_bits(image: Any) -> bool:
    # Pillow calls 16-bit colour plain RGB, and only its raw mode tells.
    if image.format == "PPM":
        return _highest(image) > 255
    return image.format == "PNG" and (
        image.mode[0] == "I" or any(";16" in str(tile[3]) for tile in getattr(image, "tile", ()))
    )


def _highest(image: Any) -> int:
    """The highest value that a Netpbm file allows. Pillow scales to 8 or 16 bits by it, and OpenCV does not."""
    arguments: Any = image.tile[0][3] if getattr(image, "tile", None) else ()
    is_given = isinstance(arguments, tuple) and len(arguments) == 2 and image.mode != "1"
    return int(arguments[-1]) if is_given else 65535 if image.mode[0] == "I" else 255


def is_scaled_by_pillow(image: Image.Image) -> bool:
    """Whether Pillow would change its values: by cutting them to 8 bits, or by stretching a short range."""
    return has_16_bits(image) or (image.format == "PPM" and _highest(image) != 255)


def _orientation(image: Image.Image) -> int:
    tags = Image.Exif()  # `image.getexif` would decode a whole PNG to look for tags behind its pixels.
    with suppress(SyntaxError, ValueError, TypeError):  # Broken tags do the pixels no harm.
        tags.load(image.info.get("exif", b""))
        return int(tags.get(ExifTags.Base.Orientation, 1))
    return 1


def _tiff_tags(image: Image.Image) -> Any:
    return getattr(image, "tag_v2", {})


def header_of(image: Image.Image) -> Header:
    grey = Image.getmodebase(image.mode) == "L"
    dtype = "uint16" if has_16_bits(image) else "uint8"
    no_data = None
    with suppress(TypeError, ValueError):
        no_data = float(_tiff_tags(image).get(GDAL_NODATA))
    size = image.height, image.width
    return Header(size, 1 if grey else 3, dtype, _orientation(image), image.mode[-1] == "A", no_data=no_data)


def read_header(path: Path) -> Header:
    with opened(path) as image:
        return header_of(image)


def decode(path: Path, flags: int) -> np.ndarray:
    keep_freed_memory()  # Fresh pages for a large photo take as long as decoding it.
    # Unlike imread, imdecode refuses a cut file instead of filling it with grey.
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), flags | cv2.IMREAD_IGNORE_ORIENTATION)
    if pixels is None:
        raise CloudsegError(f"{path}: it is cut or damaged")
    return pixels


def read_unscaled(path: Path) -> np.ndarray:
    """(H, W, 1, 3 or 4)"""
    values = np.atleast_3d(decode(path, cv2.IMREAD_UNCHANGED))
    return values if values.shape[2] == 1 else values[..., [2, 1, 0, 3][: values.shape[2]]]


def read_image(path: Path, extras: bool, reduction: int = 1) -> np.ndarray:
    with opened(path) as image:
        if image.format in JPEG and image.mode != "CMYK":
            if reduction == 1:
                return decode(path, cv2.IMREAD_COLOR_RGB)
            return cv2.cvtColor(decode(path, _REDUCED[reduction]), cv2.COLOR_BGR2RGB)
        if has_16_bits(image):
            return read_unscaled(path)[..., : 4 if extras else 3]
        return values_of(image, extras)


def values_of(image: Image.Image, extras: bool) -> np.ndarray:
    """An open image as RGB, or as it is if it has more than 8 bits. With `extras`, it keeps its alpha."""
    if image.mode[0] in "IF":
        values = np.asarray(image)
        if _tiff_tags(image).get(ExifTags.Base.PhotometricInterpretation) == 0:  # Pillow turns only 8 bits round.
            values = 1 - values if values.dtype.kind == "f" else ~values
        is_png = image.format == "PNG"  # Older versions of Pillow open a 16-bit PNG as 32 bits.
        return values.astype(np.uint16 if is_png else values.dtype.newbyteorder("="), copy=False)
    if extras and image.mode in ("RGBA", "LA"):
        return np.asarray(image)
    if "transparency" in image.info:
        image = image.copy()
        del image.info["transparency"]
    return np.asarray(image.convert("RGB"))
