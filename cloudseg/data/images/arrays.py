"""Images in one NumPy array: in memory, or in a file."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.formats.arrays import array_of, arrays_in, loaded_array
from cloudseg.data.images.base import ImageHeader, ImageSet, pixel_digest
from cloudseg.geometry.resize import parse_size
from cloudseg.geometry.tiles import WHOLE, Window
from cloudseg.system.errors import CloudsegError
from cloudseg.system.threads import parallel_map

_MAX_CHANNELS = 128
TEST_ARRAY = "test_images"


class ImageArray(ImageSet):
    """uint8 images (N, H, W, channels). Their ids are their positions."""

    key_name = "ArraySource"
    settings = ("images", "test_images", "image_array")

    def __init__(self, images: Any, place: Path | str = "the arrays", contents: object = None) -> None:
        self.place = place
        self.pixels = _checked_images(stacked(images, "images"), place)
        self.size = parse_size(self.pixels.shape[1:3], "An image of")
        self.ids = [str(index) for index in range(len(self.pixels))]
        self._contents = contents

    @staticmethod
    def from_file(path: Path, data: DataConfig, hashes: FileHashes, is_test: bool = False) -> "ImageArray":
        name = TEST_ARRAY if is_test and TEST_ARRAY in arrays_in(path) else data.image_array
        images = loaded_array(path, array_of(path, name))
        if path.suffix.lower() == ".mat" and images.ndim == 4 and images.shape[2] <= 4:  # MATLAB counts images last.
            images = np.moveaxis(images, 3, 0)
        return ImageArray(images[..., None] if images.ndim == 3 else images, path, [name, hashes.of([path])[path]])

    @property
    def channels(self) -> int:
        return self.pixels.shape[3]

    def contents(self) -> object:
        return self._contents

    @cached_property
    def _digests(self) -> list[str]:
        return list(parallel_map(pixel_digest, self.pixels))

    def header(self, name: str) -> ImageHeader:
        return ImageHeader(self.size, self._digests[int(name)])

    def read(self, name: str, window: Window = WHOLE, reduction: int = 1) -> np.ndarray:
        return self.pixels[int(name)][window]


def stacked(values: Any, what: str) -> np.ndarray:
    try:
        return np.asarray(values)
    except ValueError:
        raise CloudsegError(f"The {what} differ in shape. Resize them to one size, or give them as files.") from None


def _checked_images(images: np.ndarray, place: object) -> np.ndarray:
    wanted = f"The images of {place} must have the shape (N, height, width, channels); got {images.shape}."
    if images.ndim != 4:
        raise CloudsegError(f"{wanted} Grey images need a last axis: images[..., None].")
    if not images.size:
        raise CloudsegError(f"{wanted} There are none.")
    if images.shape[3] > _MAX_CHANNELS or images.shape[1] <= 4 < images.shape[3]:
        raise CloudsegError(f"{wanted} If the channels come first, use images.transpose(0, 2, 3, 1).")
    if images.dtype != np.uint8:
        low, high = (images.min(), images.max()) if images.dtype.kind in "biuf" else ("?", "?")
        raise CloudsegError(
            f"The images of {place} must be uint8; got {images.dtype}, from {low} to {high}. Scale them to 0..255, "
            "then round and use .astype('uint8'), which alone would wrap larger values round."
        )
    return images
