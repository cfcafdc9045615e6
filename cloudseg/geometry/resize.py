"""Sizes, tiers and downsample methods.

A method owns one sampling grid, which it uses for the image, for the mask, and to take a prediction back up.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any

import cv2
import numpy as np

from cloudseg.geometry.spacing import METRES, Spacing, rounded, show_length, show_voxel, split_unit, voxel_from
from cloudseg.system.errors import CloudsegError, unknown
from cloudseg.system.plugins import call, is_import_path, subclass_of

Size = tuple[int, ...]
"""(height, width), or (depth, height, width)"""

MAX_PIXELS = 150_000_000
"""The most in an image that is held in memory whole."""
MAX_SCENE_PIXELS = 50_000_000_000
MAX_SCENE_SIDE = 500_000
"""These two limit an image that is read by window."""


def parse_size(value: Any, what: str = "size", limit: int = MAX_PIXELS, axes: int = 2) -> Size:
    """A size from "HxW" or a pair. With three `axes`, it is from "DxHxW" or a triple."""
    parts = re.split("[xX]", value.strip()) if isinstance(value, str) else value
    try:
        size = tuple(int(part) for part in parts)
        whole = list(size) == [float(part) for part in parts]
    except (TypeError, ValueError, OverflowError):
        whole = False
    if not whole or len(size) != axes or min(size) < 1:
        words = "height x width in pixels, written HxW" if axes == 2 else "depth x height x width, written DxHxW"
        raise CloudsegError(f"{what} must be {words}; got {value!r}.")
    if math.prod(size) > limit:
        raise CloudsegError(f"{what} {show_size(size)} is over the limit of {limit:,} pixels.")
    return size


def parse_tier(value: Any, what: str = "resize") -> Size | None:
    """A size, or None for each image's own."""
    if value is None or (isinstance(value, str) and value == "native"):
        return None
    return parse_size(value, f"{what} (unless 'native')")


def show_size(size: Any) -> str:
    """It also takes lengths that are not whole, such as a voxel's."""
    return "native" if size is None else "x".join(f"{each:g}" if each % 1 else str(int(each)) for each in size)


def in_rows(size: Size) -> Size:
    """The count and the length of the rows of a case of this size. RLE runs along those of each slice in turn."""
    return math.prod(size[:-1]), size[-1]


def as_rows(plane: np.ndarray) -> np.ndarray:
    """A plane of two or three axes with all its rows in one, for OpenCV's functions that take no account of shape."""
    return plane.reshape(-1, plane.shape[-1])


def middle_slice(pixels: np.ndarray) -> np.ndarray:
    """(H, W, channels) from pixels of two or three axes."""
    return pixels[tuple(length // 2 for length in pixels.shape[:-3])]


def centres(source: int, target: int) -> np.ndarray:
    """The source pixel under the centre of each target pixel."""
    return (2 * np.arange(target) + 1) * source // (2 * target)


class DownsampleMethod:
    """The base class of downsample methods. As it stands it is `nearest`: the pixel under each centre.

    A filter that is centred, as OpenCV's and Pillow's are, overrides `shrink` alone. A method that samples
    elsewhere overrides `points` and `restore` too, so that masks and predictions stay on the image's grid.
    """

    def points(self, source: int, target: int) -> np.ndarray:
        """Along one axis, the source pixel that each target pixel stands for. Masks are sampled here."""
        return centres(source, target)

    def reduction(self, source: Size, target: Size) -> int:
        """The factor by which the JPEG decoder may shrink the image before `shrink` sees it."""
        return 1

    def shrink(self, image: np.ndarray, target: Size) -> np.ndarray:
        """Resize an image.

        Args:
            image: uint8 (H, W, channels).
            target: the (height, width) of the result.
        """
        rows, columns = (self.points(*axis) for axis in zip(image.shape, target))
        return image.take(rows, axis=0).take(columns, axis=1)

    def restore(self, plane: np.ndarray, source: Size, target: Size) -> np.ndarray:
        """Resize a prediction.

        Args:
            plane: (h, w) probabilities on this method's grid.
            source: the size of the original image.
            target: the size of the result.
        """
        return cv2.resize(plane, target[::-1], interpolation=cv2.INTER_LINEAR)


class Stride(DownsampleMethod):
    """`image[::k, ::k]`, for any k. Its samples sit at the top left of each output pixel."""

    def points(self, source: int, target: int) -> np.ndarray:
        return np.arange(target) * source // target

    def restore(self, plane: np.ndarray, source: Size, target: Size) -> np.ndarray:
        maps = _stride_maps(source, plane.shape, target)
        return cv2.remap(plane, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


@lru_cache(maxsize=4)
def _stride_maps(source: Size, tier: Size, target: Size) -> list[np.ndarray]:
    def axis(length: int, sampled: int, wanted: int) -> np.ndarray:
        known = Stride().points(length, sampled) + 0.5
        return np.interp((np.arange(wanted) + 0.5) * length / wanted, known, np.arange(sampled))

    y, x = (axis(*lengths).astype(np.float32) for lengths in zip(source, tier, target))
    return list(np.meshgrid(x, y))


@dataclass(frozen=True)
class Filter(DownsampleMethod):
    """One of OpenCV's filters, all of which are centred."""

    interpolation: int

    def shrink(self, image: np.ndarray, target: Size) -> np.ndarray:
        # INTER_AREA takes four channels at most, and OpenCV drops a channel axis of one.
        parts = [
            cv2.resize(image[..., first : first + 4], target[::-1], interpolation=self.interpolation)
            for first in range(0, image.shape[2], 4)
        ]
        return parts[0].reshape(*target, -1) if len(parts) == 1 else np.dstack(parts)


class Dct(Filter):
    """Lets libjpeg-turbo decode at 1/2, 1/4 or 1/8 scale, then filters the rest of the way."""

    def reduction(self, source: Size, target: Size) -> int:
        # A factor that leaves a remainder would round the size up, and stretch the image against its mask.
        def fits(factor: int) -> bool:
            return all(have % factor == 0 and have // factor >= want for have, want in zip(source, target))

        return next(filter(fits, (8, 4, 2)), 1)


METHODS: dict[str, DownsampleMethod] = {
    "stride": Stride(),
    "nearest": DownsampleMethod(),
    "area": Filter(cv2.INTER_AREA),
    "linear": Filter(cv2.INTER_LINEAR),
    "cubic": Filter(cv2.INTER_CUBIC),
    "lanczos": Filter(cv2.INTER_LANCZOS4),
    "dct": Dct(cv2.INTER_AREA),
}


_one_of_each = cache(call)


def method_named(name: str) -> DownsampleMethod:
    """One of `METHODS`, or a user's own by its import path."""
    if is_import_path(name):
        return _one_of_each(subclass_of(DownsampleMethod, name, "downsample"), name)
    if name not in METHODS:
        raise unknown("downsample method", name, [*METHODS, "or your own as module.Class"])
    return METHODS[name]


@dataclass(frozen=True)
class Tier:
    """What size images are taken to, and by which method. With no size, scale or spacing, each keeps its own."""

    size: Size | None = None
    downsample: str = "area"
    scale: float | None = None
    """A factor on each image's own size."""
    spacing: float | None = None
    """The metres that a pixel is to cover."""
    voxel: tuple[float, ...] | None = None
    """For volumes: the metres along each of three axes, if those differ. `spacing` is then the last of them."""

    def __post_init__(self) -> None:
        self.method  # noqa: B018

    @staticmethod
    def parse(resize: Any, downsample: str = "area") -> "Tier":
        """A tier from a value of the key `resize`: a size, "native", a scale as "0.5x", or a spacing as "0.8mm"."""
        number, unit = split_unit(resize) if isinstance(resize, str) else (0, "")
        if number and unit == "x":
            return Tier(None, downsample, scale=None if number == 1 else number)
        if number and unit in METRES:
            return Tier(None, downsample, spacing=rounded(number * METRES[unit]))
        if voxel := isinstance(resize, str) and voxel_from(resize):
            return Tier(None, downsample, spacing=voxel[-1], voxel=voxel if len(set(voxel)) > 1 else None)
        if resize is None or (isinstance(resize, str) and resize == "native"):
            return Tier(None, downsample)
        return Tier(parse_size(resize, "resize (unless 'native', a scale as 0.5x, or a spacing as 0.8mm)"), downsample)

    @cached_property
    def method(self) -> DownsampleMethod:
        return method_named(self.downsample)

    @property
    def resize(self) -> str:
        """The inverse of `parse`."""
        if self.spacing:
            return show_voxel(self.voxel) if self.voxel else show_length(self.spacing)
        return f"{np.format_float_positional(self.scale, trim='-')}x" if self.scale else show_size(self.size)

    def size_for(self, size: Size, spacing: Spacing | None = None) -> Size:
        """The size that an image gets. One whose spacing is not known is taken to have the tier's."""
        if self.size:
            return self.size
        factors = [each / self.spacing for each in spacing] if spacing and self.spacing else [self.scale or 1] * 2
        height, width = (max(1, round(length * factor)) for length, factor in zip(size, factors))
        limit = MAX_PIXELS if size[0] * size[1] <= MAX_PIXELS else MAX_SCENE_PIXELS
        if height * width > limit:
            raise CloudsegError(
                f"resize={self.resize} makes {height}x{width} of a {show_size(size)} image, which is over the limit "
                f"of {limit:,} pixels. Check the number and its unit."
            )
        return height, width

    def __str__(self) -> str:
        return "native" if self.resize == "native" else f"{self.resize}-{self.downsample}"


def side_of(size: Sequence[float]) -> float:
    """The side of a square of that area."""
    return math.sqrt(size[0] * size[1])
