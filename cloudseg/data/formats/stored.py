"""What the decoders of every image format share: the Header, and how a fault in a file is told."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cloudseg.geometry.map_grid import MapGrid
from cloudseg.geometry.resize import MAX_PIXELS, MAX_SCENE_PIXELS, MAX_SCENE_SIDE, Size
from cloudseg.geometry.spacing import Spacing
from cloudseg.system.errors import CloudsegError

MAX_BANDS = 128
GDAL_NODATA = 42113
"""The TIFF tag with the value for no data."""
TO_TILES = "`gdal_translate -of COG IN OUT.tif` or `vips tiffsave IN OUT.tif --tile --pyramid --bigtiff`"
TOO_LARGE = (
    f"it is over the limit of {MAX_PIXELS:,} pixels for an image that is decoded whole; a tiled TIFF is read by "
    f"window, and {TO_TILES} converts it to one"
)

# For each EXIF orientation, the turn that takes the pixels as stored to the upright picture.
_UPRIGHT: dict[int, Callable[[np.ndarray], np.ndarray]] = {
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: lambda pixels: np.rot90(pixels, -1),
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: np.rot90,
}


class PixelFormat(NamedTuple):
    """How an image is stored."""

    dtype: str
    bands: int
    pages: int = 1


class Header(NamedTuple):
    """What a file says of its image, before any pixel is decoded."""

    size: Size
    """The size as stored, before any EXIF turn."""
    bands: int = 3
    """The number of bands, not counting alpha."""
    dtype: str = "uint8"
    orientation: int = 1
    """The EXIF tag, where 1 is upright."""
    alpha: bool = False
    pages: int = 1
    no_data: float | None = None
    """The value that the file declares for pixels where nothing was measured."""
    spacing: Spacing | None = None
    """As stored, before any EXIF turn."""
    patient: str | None = None
    map: MapGrid | None = None
    has_mask: bool = False
    """Whether a mask or an alpha band says where it has no data."""
    is_for_gdal: bool = False
    """Whether the file has tags or pages that GDAL should read."""

    @property
    def is_too_large(self) -> bool:
        """Whether it can be read only by window."""
        return self.size[0] * self.size[1] > MAX_PIXELS

    @property
    def is_turned(self) -> bool:
        return self.orientation in _UPRIGHT

    @property
    def upright_size(self) -> Size:
        return self.size[::-1] if self.orientation in (5, 6, 7, 8) else self.size


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """(H, W, ...) pixels as a photo viewer would show them."""
    return np.require(_UPRIGHT.get(orientation, np.asanyarray)(pixels), requirements="C")


def check_size(path: Path, size: Size, bands: int = 1) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise CloudsegError(f"{path}: {TOO_LARGE}")
    check_scene_size(path, size, bands)


def check_scene_size(path: Path, size: Size, bands: int) -> None:
    """The limits for an image that can be read by window."""
    if size[0] * size[1] > MAX_SCENE_PIXELS or (max(size) > MAX_SCENE_SIDE and size[0] * size[1] > MAX_PIXELS):
        raise CloudsegError(
            f"{path}: its {size[0]:,}x{size[1]:,} pixels are over the limit of {MAX_SCENE_PIXELS:,} in all and "
            f"{MAX_SCENE_SIDE:,} along a side; cut it into parts"
        )
    if bands > MAX_BANDS:
        raise CloudsegError(f"{path}: its {bands:,} bands or pages are over the limit of {MAX_BANDS}; save fewer")


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Turn whatever a decoder raises into an error that names the file. Each library has exceptions of its own."""
    try:
        yield
    except CloudsegError:
        raise
    except MemoryError:
        raise CloudsegError(f"{path}: it is too large for this machine's memory; cut it into parts") from None
    except Exception as error:
        cause = getattr(error, "strerror", None) or f"it is cut or damaged ({str(error).strip()})"
        raise CloudsegError(f"{path}: {cause}") from None
