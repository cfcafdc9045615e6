"""Image files to pixels. One rule for all formats: RGB, 8 bits, as stored (EXIF orientation is not applied)."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError

from cloudseg.geometry.resize import MAX_PIXELS, Size
from cloudseg.system.errors import CloudsegError

SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp", ".gif"}

_REDUCED = {2: cv2.IMREAD_REDUCED_COLOR_2, 4: cv2.IMREAD_REDUCED_COLOR_4, 8: cv2.IMREAD_REDUCED_COLOR_8}
_TOO_LARGE = f"it is over the limit of {MAX_PIXELS:,} pixels; cut it into parts"
_WIDTH = 256  # TIFF tags.
_HEIGHT = 257
_ORIENTATION = 274
# For each EXIF orientation, the turn that takes an upright image back to the pixels as stored.
_AS_STORED: dict[int, Callable[[np.ndarray], np.ndarray]] = {
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: np.rot90,
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: lambda pixels: np.rot90(pixels, -1),
}

# MAX_PIXELS is the limit that holds here. Pillow's warning starts lower.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    """Open an image and read its header. Any fault in the file becomes an error that names it."""
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise CloudsegError(f"{path}: {_TOO_LARGE}")
            yield image
    except Image.DecompressionBombError:
        raise CloudsegError(f"{path}: {_TOO_LARGE}") from None
    except UnidentifiedImageError:
        raise CloudsegError(f"{path}: it is {'not an image' if path.stat().st_size else 'empty'}") from None
    except (OSError, ValueError, SyntaxError, EOFError, cv2.error) as error:
        cause = getattr(error, "strerror", None) or f"it is cut or damaged ({str(error).strip()})"
        raise CloudsegError(f"{path}: {cause}") from None


def _tiff_turn(image: Image.Image) -> int:
    """A TIFF's orientation tag. Both decoders always apply it, so it has to be undone."""
    return image.getexif().get(_ORIENTATION, 1) if image.format == "TIFF" else 1


class Header(NamedTuple):
    size: Size
    deep: bool
    """More than 8 bits a channel?"""
    pages: int


def read_header(path: Path) -> Header:
    with _opened(path) as image:
        if image.format == "TIFF":
            tags = image.getexif()
            return Header((tags[_HEIGHT], tags[_WIDTH]), _is_deep(image), getattr(image, "n_frames", 1))
        return Header((image.height, image.width), _is_deep(image), 1)


def _is_deep(image: Any) -> bool:
    # Pillow calls 16-bit colour plain RGB, and only its raw mode tells.
    sixteen = image.mode[0] in "IF" or any(";16" in str(tile[3]) for tile in image.tile)
    return sixteen and image.format in ("PNG", "TIFF")


def read_image(path: Path, reduction: int = 1, white_level: int | None = None) -> np.ndarray:
    """(H, W, 3) uint8. A JPEG comes `reduction` times smaller; other formats ignore that."""
    with _opened(path) as image:
        if image.format in ("JPEG", "MPO") and image.mode != "CMYK":
            return _read_jpeg(path, reduction)
        turn = _tiff_turn(image)
        if _is_deep(image):  # Pillow would cut it to its high byte.
            pixels = _read_deep(path, white_level)
        else:
            image.info.pop("transparency", None)
            pixels = np.asarray(image.convert("RGB"))
        return np.ascontiguousarray(_AS_STORED.get(turn, np.asarray)(pixels))


def _decode(path: Path, flags: int) -> np.ndarray:
    # Unlike imread, imdecode refuses a cut file instead of filling it with grey.
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), flags | cv2.IMREAD_IGNORE_ORIENTATION)
    if pixels is None:
        raise CloudsegError(f"{path}: it is cut or damaged")
    return pixels


def _read_jpeg(path: Path, reduction: int) -> np.ndarray:
    if reduction == 1:
        return _decode(path, cv2.IMREAD_COLOR_RGB)
    return cv2.cvtColor(_decode(path, _REDUCED[reduction]), cv2.COLOR_BGR2RGB)


def _read_deep(path: Path, white_level: int | None) -> np.ndarray:
    pixels = _decode(path, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)[..., ::-1]
    if pixels.dtype != np.uint16:
        raise CloudsegError(f"{path}: its pixels are {pixels.dtype}; save it with 8 or 16 unsigned bits")
    return np.minimum(np.rint(pixels * np.float32(255 / (white_level or 65535))), 255).astype(np.uint8)


def read_mask(path: Path) -> np.ndarray:
    """(H, W) values as stored: a palette of classes gives its indices, and a JPEG is thresholded to 0/255."""
    with _opened(path) as image:
        turn = _tiff_turn(image)
        # Encoders order a palette of just black and white as they like, so its indices mean nothing.
        two_tone = image.mode == "P" and set(image.getpalette() or ()) <= {0, 255} and _greys_only(image)
        values = np.asarray(image.convert("L") if two_tone or image.format == "JPEG" else image)
        if image.format == "JPEG":
            if 0 < values.max() <= 127:
                raise CloudsegError(f"{path}: JPEG cannot keep small mask values; save masks as PNG")
            values = np.where(values > 127, np.uint8(255), np.uint8(0))
        elif values.ndim == 3:
            values = _one_channel(path, values, image.mode.endswith("A"))
        if values.dtype.kind == "f" or values.min() < 0:
            raise CloudsegError(f"{path}: a mask holds whole numbers from 0; save it as an 8-bit PNG")
        return _AS_STORED.get(turn, np.asarray)(values.astype(np.uint8) if values.dtype == bool else values)


def _greys_only(image: Image.Image) -> bool:
    return not np.ptp(np.reshape(image.getpalette() or (), (-1, 3)), axis=1).any()


def _one_channel(path: Path, values: np.ndarray, has_alpha: bool) -> np.ndarray:
    colours = values[..., :-1] if has_alpha else values
    if has_alpha and (colours == colours[0, 0]).all() and values[..., -1].min() < 255:
        return values[..., -1]  # It was drawn in the alpha channel.
    if (colours != colours[..., :1]).any():
        raise CloudsegError(f"{path}: it is a colour picture; save masks as grey or palette PNGs")
    return colours[..., 0]


def encode_image(image: np.ndarray, codec: str, quality: int = 95) -> bytes:
    """An RGB image as the bytes of a PNG or JPEG file."""
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if codec == "jpeg" else []
    return cv2.imencode(f".{codec}", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def encode_mask(values: np.ndarray) -> bytes:
    """An (H, W) array of uint8 or uint16 as the bytes of a grey PNG file."""
    return cv2.imencode(".png", values)[1].tobytes()
