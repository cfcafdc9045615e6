"""The Intake, which turns a file or an array into what a model was trained on: the same pixels, at the same tier."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from cloudseg.data.formats.images import encode_image, read_header
from cloudseg.data.formats.reading import Reading
from cloudseg.data.formats.stored import Header
from cloudseg.data.images.base import BadImage
from cloudseg.data.stores.live import resized
from cloudseg.data.stores.records import Record
from cloudseg.data.stores.selections import neighbours
from cloudseg.geometry.resize import Size, Tier, parse_size
from cloudseg.system.errors import CloudsegError

Image = str | os.PathLike[str] | np.ndarray


@dataclass(frozen=True)
class Decoder:
    """One image, which is decoded once for each way in which it is asked for."""

    size: Callable[[Reading], Size]
    pixels: Callable[[Reading, int], np.ndarray]
    """Takes a reading, and the factor by which a JPEG may come smaller."""

    @staticmethod
    def of(image: Any) -> "Decoder":
        if isinstance(image, str | os.PathLike):
            path = Path(image).expanduser()
            header = cache(partial(_header, path))
            return Decoder(lambda reading: reading.size_of(header()), cache(partial(_decoded, path)))
        array = np.asarray(image)
        if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "iuf":
            raise CloudsegError(
                "An image is a path, or an array of the shape (height, width) or (height, width, channels); got "
                f"{array.dtype} {array.shape}. Give several images as a list."
            )
        size = parse_size(array.shape[:2], "An image of")
        return Decoder(lambda _: size, lambda reading, _: reading.from_array(array))


def _decoded(path: Path, reading: Reading, reduction: int) -> np.ndarray:
    with _blaming(path):
        return reading.read(path, reduction)


def _header(path: Path) -> Header:
    with _blaming(path):
        return read_header(path)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Mark an error in reading a file, whose message names that file, as being about it."""
    try:
        yield
    except CloudsegError as error:
        raise BadImage(*error.args, file=path) from None


@dataclass(frozen=True)
class Intake:
    reading: Reading
    tier: Tier
    frames: int = 1
    frame_target: str = "centre"
    jpeg_quality: int | None = None
    """The quality of a lossy store. New images must lose what the training images lost."""

    def frame(self, image: Decoder) -> np.ndarray:
        source = image.size(self.reading)
        size = self.tier.size or source
        pixels = resized(image.pixels(self.reading, self.tier.method.reduction(source, size)), size, self.tier)
        if self.jpeg_quality:
            encoded = np.frombuffer(encode_image(pixels, "jpeg", self.jpeg_quality), np.uint8)
            return cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB)
        return pixels

    def reader(self, images: Sequence[Image]) -> Callable[[int, Decoder], Record]:
        """A function that gives the record of one of these images, from its position and its decoder."""
        if self.frames == 1:
            return lambda _, image: _record([self.frame(image)])
        stacks = self._stacks(images)
        frame = lru_cache(maxsize=4 * self.frames)(lambda index: self.frame(Decoder.of(images[index])))

        def stack(index: int, _: Decoder) -> Record:
            given = np.asarray(images[index])
            if given.ndim == 3 and given.shape[2] == self.frames * self.reading.channels:
                return _record([self.frame(Decoder.of(part)) for part in np.split(given, self.frames, axis=2)])
            return _record([frame(each) for each in stacks[index]])

        return stack

    def _stacks(self, images: Sequence[Image]) -> dict[int, list[int]]:
        """The positions of each image's frames. The files of one folder are a sequence, and so are all the arrays."""
        sequences = defaultdict(list)
        for index, image in enumerate(images):
            sequences[Path(image).parent if isinstance(image, str | os.PathLike) else None].append(index)
        return {
            index: neighbours(sequence, place, self.frames, self.frame_target)
            for sequence in sequences.values()
            for place, index in enumerate(sequence)
        }


def _record(frames: list[np.ndarray]) -> Record:
    if len({frame.shape for frame in frames}) > 1:
        raise CloudsegError("The frames of one sequence differ in size. Give frames of one size.")
    return Record(frames, np.empty((0, *frames[0].shape[:2]), np.uint8))
