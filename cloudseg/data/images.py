"""Image files to pixels. One rule for all formats: RGB, 8 bits, as stored (EXIF orientation is not applied)."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError

from cloudseg.errors import CloudsegError, warn
from cloudseg.resize import MAX_PIXELS, Size

SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp", ".gif"}

_REDUCED = {2: cv2.IMREAD_REDUCED_COLOR_2, 4: cv2.IMREAD_REDUCED_COLOR_4, 8: cv2.IMREAD_REDUCED_COLOR_8}
_TOO_LARGE = f"it is over the limit of {MAX_PIXELS:,} pixels; cut it into parts"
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
    """The file with its header read. Whatever goes wrong with it becomes an error that names it."""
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
    """Both decoders turn a TIFF upright whatever they are asked, so its turn has to be undone."""
    return image.getexif().get(_ORIENTATION, 1) if image.format == "TIFF" else 1


def image_size(path: Path) -> Size:
    """From the header alone."""
    with _opened(path) as image:
        if image.format == "TIFF":
            tags = image.getexif()
            return tags[257], tags[256]
        return image.height, image.width


def read_image(path: Path, reduction: int = 1, white_level: int | None = None) -> np.ndarray:
    """(H, W, 3) uint8. A JPEG comes `reduction` times smaller; other formats ignore that."""
    with _opened(path) as image:
        if image.format in ("JPEG", "MPO") and image.mode != "CMYK":
            return _read_jpeg(path, reduction)
        turn = _tiff_turn(image)
        # Pillow cuts 16-bit colour to its high byte and has no way to say so; OpenCV keeps the depth.
        deep = image.mode[0] in "IF" or any(";16" in str(tile[3]) for tile in image.tile)  # type: ignore[attr-defined]
        if deep and image.format in ("PNG", "TIFF"):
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
    if white_level is None:
        warn(
            f"16-bit images in {path.parent} are scaled to 8 bits with 65535 as white. If they use less of the "
            "range, set data.white_level (4095 for 12 bits) to keep their contrast."
        )
    return np.minimum(np.rint(pixels * np.float32(255 / (white_level or 65535))), 255).astype(np.uint8)


def read_mask(path: Path) -> np.ndarray:
    """(H, W) values as stored: a palette gives its indices, and a JPEG is thresholded to 0/255."""
    with _opened(path) as image:
        turn = _tiff_turn(image)
        values = np.asarray(image.convert("L") if image.format == "JPEG" else image)
        if image.format == "JPEG":
            values = np.where(values > 127, np.uint8(255), np.uint8(0))
        elif values.ndim == 3:
            colours = values[..., : 3 if values.shape[2] > 2 else 1]
            if (colours != colours[..., :1]).any():
                raise CloudsegError(f"{path}: it is a colour picture; save masks as grey or palette PNGs")
            values = colours[..., 0]
        if values.dtype.kind == "f" or values.min() < 0:
            raise CloudsegError(f"{path}: a mask holds whole numbers from 0; save it as an 8-bit PNG")
        return _AS_STORED.get(turn, np.asarray)(values.astype(np.uint8) if values.dtype == bool else values)


def encode_image(image: np.ndarray, codec: str, quality: int = 95) -> bytes:
    """An RGB image as the bytes of a PNG or JPEG file."""
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if codec == "jpeg" else []
    return cv2.imencode(f".{codec}", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), options)[1].tobytes()
