"""The Decoder: one image that is to be predicted, whether it came as a path, an array or a Pillow image."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import PIL.Image

from cloudseg.data.formats import pillow
from cloudseg.data.formats.images import is_volume_file
from cloudseg.data.formats.reading import Measured, Reading
from cloudseg.data.formats.stored import Header, upright
from cloudseg.data.images.base import BadImage
from cloudseg.data.images.scene import Scene
from cloudseg.geometry.resize import Size, parse_size
from cloudseg.system.errors import CloudsegError, counted, result_or_error

T = TypeVar("T")
Image = str | os.PathLike[str] | np.ndarray | PIL.Image.Image


class Decoder:
    """An image, which is decoded once for each way in which it is asked for.

    Only a model's `reading` tells how to open an image that is a folder of arrays.
    """

    def __init__(self, image: Any, reading: Reading | None = None) -> None:
        self.reading = reading or Reading()
        self.image = image
        self.path = Path(image).expanduser() if isinstance(image, str | os.PathLike) else None
        self._measured: dict[tuple[Reading, int], Measured] = {}

    def __str__(self) -> str:
        return str(self.path or "An image")

    @cached_property
    def header(self) -> Header:
        if path := self.path:
            if is_volume_file(path.name):
                raise CloudsegError(f"{path} is a volume, and this model takes {self.reading}. Train one on volumes.")
            return self._naming_the_file(lambda: self.reading.header_of(path))
        if isinstance(self.image, PIL.Image.Image):
            return pillow.header_of(self.image)._replace(dtype=self._array.dtype.name)
        array = self._array
        bands = 1 if array.ndim == 2 else array.shape[2]
        alpha = bands == 4 and array.dtype == np.uint8 and bool((array[::8, ::8, 3] == 255).mean() > 0.5)
        has_mask = bool(np.ma.is_masked(self.image))
        return Header(
            parse_size(array.shape[:2], "An image of"), bands - alpha, array.dtype.name, alpha=alpha, has_mask=has_mask
        )

    @cached_property
    def _array(self) -> np.ndarray:
        array = (
            pillow.values_of(self.image, True) if isinstance(self.image, PIL.Image.Image) else np.asarray(self.image)
        )
        if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "iuf":
            raise CloudsegError(
                "An image is a path, a Pillow image, or an array of the shape (height, width) or (height, width, "
                f"channels); got {array.dtype} {array.shape}. Give several images as a list."
            )
        return array

    def size(self, reading: Reading) -> Size:
        return reading.size_of(self.header)

    def measured(self, reading: Reading, reduction: int = 1) -> Measured:
        """Its values in the bands that `reading` takes. A JPEG may come `reduction` times smaller."""
        key = reading, reduction
        if key not in self._measured:
            self._measured[key] = self._naming_the_file(lambda: self._measure(reading, reduction))
        return self._measured[key]

    def pixels(self, reading: Reading, reduction: int = 1) -> np.ndarray:
        return reading.to_pixels(self.measured(reading, reduction))

    def scene(self, reading: Reading) -> Scene:
        """The image, to be read by window."""
        header = self.header
        if self.path:
            self._check_bands(reading)
            return Scene(self.path, reading, header)
        return Scene(np.atleast_3d(self._values(reading)), reading, header)

    def _measure(self, reading: Reading, reduction: int) -> Measured:
        if not self.path:
            return reading.measure(self._values(reading), self.header.no_data)
        self._check_bands(reading)
        return reading.measure_file(self.path, reduction)

    def _values(self, reading: Reading) -> np.ndarray:
        """Those of an image that is no file."""
        values = self._array
        if isinstance(self.image, PIL.Image.Image) and not reading.bands:
            values = pillow.values_of(self.image, False)
        values = self.image if np.ma.is_masked(self.image) else values
        return upright(values, self.header.orientation) if reading.upright else values

    def _check_bands(self, reading: Reading) -> None:
        if not reading.takes(bands := self.header.bands):  # Decoding it might take gigabytes.
            raise BadImage(
                f"{self.path}: it has {counted(bands, 'band')}, and this model takes {reading}", file=self.path
            )

    def _naming_the_file(self, work: Callable[[], T]) -> T:
        """Mark an error whose message names the file as being about that file."""
        result = result_or_error(work)
        if isinstance(result, CloudsegError):
            raise BadImage(*result.args, file=self.path) if self.path else result
        return result
