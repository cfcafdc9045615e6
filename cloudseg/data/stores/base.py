"""The interface that the loader reads from."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np

from cloudseg.data.catalog import Catalog
from cloudseg.errors import CloudsegError
from cloudseg.resize import Size, Tier, parse_size, show_size
from cloudseg.threads import parallel_map

Window = tuple[slice, slice]
WHOLE: Window = (slice(None), slice(None))


class Record(NamedTuple):
    frames: list[np.ndarray]
    """(H, W, channels) uint8: one, or a stack's. The loader reads them apart, which spares a copy."""
    bits: np.ndarray
    """(planes, H, W) uint8. Class c is bit c % 8 of plane c // 8, so one warp moves eight masks."""

    @property
    def image(self) -> np.ndarray:
        return self.frames[0] if len(self.frames) == 1 else np.concatenate(self.frames, axis=2)

    def crop(self, window: Window) -> "Record":
        return Record([frame[window] for frame in self.frames], self.bits[:, window[0], window[1]])


def planes_for(classes: int) -> int:
    return -(-classes // 8)


def pack_bits(masks: np.ndarray) -> np.ndarray:
    bits = np.zeros((planes_for(len(masks)), *masks.shape[1:]), np.uint8)
    for label, mask in enumerate(masks):
        bits[label // 8] |= mask.astype(np.uint8, copy=False) * np.uint8(1 << label % 8)
    return bits


def unpack_bits(bits: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Fill `out`, (classes, H, W) of any dtype, with 0/1."""
    flags = out.view(bool) if out.dtype == np.uint8 else out  # That spares a cast.
    for first in range(0, len(out), 8):
        masks = flags[first : first + 8]
        np.not_equal(bits[first // 8] & _BITS[: len(masks)], 0, out=masks, casting="unsafe")
    return out


_BITS = (1 << np.arange(8)).astype(np.uint8).reshape(8, 1, 1)


def moments(image: np.ndarray) -> np.ndarray:
    """(3, channels): the count of pixels, their sum and the sum of their squares. Moments of images add up."""
    parts = [cv2.meanStdDev(image[..., first : first + 4]) for first in range(0, image.shape[2], 4)]
    mean, std = np.concatenate(parts, axis=1)[..., 0]
    return np.stack([np.ones_like(mean), mean, std**2 + mean**2]) * image.shape[0] * image.shape[1]


class Store(ABC):
    """Images with their masks. `store[i]` is a uint8 (H, W, 3) RGB image and uint8 (classes, H, W) masks.

    Make one with `cloudseg.prepare` or `Store.from_arrays`. The public members are those that docs/library.md
    lists; the others serve the loader.
    """

    ids: list[str]
    classes: list[str]
    sizes: list[Size]
    channels: int
    tier = Tier()
    prepare_seconds = 0.0

    @property
    @abstractmethod
    def catalog(self) -> Catalog:
        """An entry for each item: the image that it comes from."""

    @abstractmethod
    def read(self, index: int, window: Window = WHOLE) -> Record:
        """One item, or part of it, without a copy where that can be. Threads may call this at once."""

    def for_epoch(self, random: np.random.Generator) -> "Store":
        """The items that one epoch sees. Only random crops differ from epoch to epoch."""
        return self

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        record = self.read(range(len(self))[index])
        masks = np.empty((len(self.classes), *self.sizes[index]), np.uint8)
        return np.array(record.image), unpack_bits(record.bits, masks)

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        size = show_size(self.sizes[0]) if len(set(self.sizes)) == 1 else "mixed sizes"
        return f"<Store of {len(self):,} images, {size}, classes {self.classes}>"

    @property
    def size(self) -> Size:
        """The size that all items share."""
        sizes = set(self.sizes)
        if len(sizes) != 1:
            raise CloudsegError(
                f"The images have {len(sizes)} different sizes, so they cannot share a batch. "
                "Choose a tier (resize=HxW), or train on tiles (tiles=random)."
            )
        return self.sizes[0]

    @cached_property
    def moments(self) -> np.ndarray:
        return np.sum(list(parallel_map(lambda index: moments(self.read(index).image), range(len(self)))), axis=0)

    @property
    def mean(self) -> np.ndarray:
        """Each channel's mean, on a scale of 0 to 1."""
        return self.moments[1] / self.moments[0] / 255

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(np.maximum(self.moments[2] / self.moments[0] / 255**2 - self.mean**2, 0))

    # The stores below are built on this class, so they can be imported only once it exists.

    @staticmethod
    def from_arrays(images: Any, masks: Any = None, *, classes: Sequence[str] | None = None) -> "Store":
        """A store over uint8 images (N, H, W, channels) and 0/1 masks (N, classes, H, W), without a copy."""
        from cloudseg.data.stores.live import ArrayStore

        return ArrayStore.over(images, masks, classes)

    def subset(self, indices: Any) -> "Store":
        """A view of some items, chosen by position or by a boolean mask."""
        from cloudseg.data.stores.views import Subset

        return Subset(self, indices)

    def tiles(self, size: Size, step: int | None = None) -> "Store":
        """A view of sliding windows that cover every image. `step` is half a window unless given."""
        from cloudseg.data.stores.views import sliding_windows

        return sliding_windows(self, parse_size(size, "The tile size"), step)

    def crops(self, size: Size, per_image: int = 1) -> "Store":
        """A view of `per_image` windows of each image, which a Loader places anew in each epoch."""
        from cloudseg.data.stores.views import RandomCrops

        return RandomCrops(self, parse_size(size, "The crop size"), per_image)

    def frames(self, count: int, target: str = "centre") -> "Store":
        """A view of each labelled frame stacked with its neighbours in its folder, as 3 * `count` channels."""
        from cloudseg.data.stores.views import FrameStacks

        return FrameStacks(self, count, target)
