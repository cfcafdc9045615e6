"""The Intake, which turns a file or an array into what a model was trained on: the same pixels, at the same tier."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from cloudseg.data.formats.images import encode_image
from cloudseg.data.formats.reading import Measured, Reading
from cloudseg.data.formats.stored import PixelFormat
from cloudseg.data.images.scene import Scene
from cloudseg.data.images.spacing import TypedSpacing, spacing_for
from cloudseg.data.inspection.profile import ImageProfile, Oddity
from cloudseg.data.stores.live import resized
from cloudseg.data.stores.records import Record
from cloudseg.data.stores.selections import neighbours
from cloudseg.geometry.resize import Tier
from cloudseg.geometry.spacing import Spacing
from cloudseg.inference.decoder import Decoder, Image
from cloudseg.inference.scale import Scale, Way
from cloudseg.inference.sliding import Slide
from cloudseg.system.errors import CloudsegError

_LOOKED_AT = 512


class Frame(NamedTuple):
    pixels: np.ndarray
    no_data: np.ndarray | None
    """Booleans at the image's own size: where nothing was measured, if anywhere."""
    oddities: list[Oddity]


class Taken(NamedTuple):
    """An image as a model takes it, with what is known of the frame that is predicted."""

    record: Record
    no_data: np.ndarray | None
    oddities: list[Oddity]


@dataclass(frozen=True)
class Intake:
    reading: Reading
    tier: Tier
    frames: int = 1
    frame_target: str = "centre"
    jpeg_quality: int | None = None
    """The quality of a lossy store. New images must lose what the training images lost."""
    profile: ImageProfile = field(default_factory=ImageProfile)
    spacing: TypedSpacing | None = None
    scale: Scale | None = None
    """A model of frames has none, and takes whole images alone."""

    def _spacing(self, image: Decoder) -> Spacing | None:
        return spacing_for(image.path, image.header, self.reading, self.spacing)

    def ways(self, image: Decoder) -> list[Way]:
        """The way to take an image, or the two that it may be."""
        return self.scale.ways(image.size(self.reading), self._spacing(image)) if self.scale else [Way.USUAL]

    def in_bands(self, image: Decoder, way: Way = Way.USUAL) -> bool:
        return bool(self.scale and self.scale.in_bands(image.size(self.reading), way))

    def slide(self, image: Decoder, way: Way) -> tuple[Scene, Slide, list[Oddity]]:
        """An image that is predicted in bands, how the model goes over it, and what is odd about it."""
        assert self.scale
        scene, spacing = image.scene(self.reading), self._spacing(image)
        corners = np.linspace(0, np.maximum(np.subtract(scene.size, _LOOKED_AT), 0), 5).astype(int)[[2, 1, 3]].tolist()
        windows = (scene.measured(np.s_[top : top + _LOOKED_AT, left : left + _LOOKED_AT]) for top, left in corners)
        odd_values = self._odd_values(image, next(windows))
        if any(each.is_refused for each in odd_values):  # The middle of a scene may just be a lake.
            odd_values = min([odd_values, *(self._odd_values(image, each) for each in windows)], key=len)
        oddities = [*self.profile.odd_spacing(spacing, self.tier), *odd_values]
        return scene, self.scale.slide(scene.size, spacing, way), oddities

    def _odd_values(self, image: Decoder, measured: Measured) -> list[Oddity]:
        header = image.header
        bands = header.bands + (header.alpha and self.reading.channels == 4 and not self.reading.bands)
        return self.profile.odd_values(PixelFormat(header.dtype, bands, header.pages), measured, self.reading)

    def frame(self, image: Decoder) -> Frame:
        source = image.size(self.reading)
        spacing = self._spacing(image) if self.tier.spacing else None
        size = self.tier.size_for(source, spacing or self.profile.spacing)
        measured = image.measured(self.reading, self.tier.method.reduction(source, size))
        pixels = resized(self.reading.to_pixels(measured), size, self.tier)
        if self.jpeg_quality:
            encoded = np.frombuffer(encode_image(pixels, "jpeg", self.jpeg_quality), np.uint8)
            pixels = cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB)
        odd_size = [*self.profile.odd_shape(source, self.tier), *self.profile.odd_spacing(spacing, self.tier)]
        return Frame(pixels, measured.no_data, [*odd_size, *self._odd_values(image, measured)])

    def reader(self, images: Sequence[Image]) -> Callable[[int, Decoder], Taken]:
        """A function that takes in one of these images, from its position and its decoder."""
        if self.frames == 1:
            return lambda _, image: self._stacked([self.frame(image)])
        stacks = self._stacks(images)
        frame = lru_cache(maxsize=4 * self.frames)(lambda index: self.frame(Decoder(images[index])))

        def stack(index: int, _: Decoder) -> Taken:
            given = np.asarray(images[index])
            if given.shape[2:] == (self.frames * self.reading.channels,):
                return self._stacked([self.frame(Decoder(part)) for part in np.split(given, self.frames, axis=2)])
            return self._stacked([frame(each) for each in stacks[index]])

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

    def _stacked(self, frames: list[Frame]) -> Taken:
        pixels = [frame.pixels for frame in frames]
        if len({each.shape for each in pixels}) > 1:
            raise CloudsegError("The frames of one sequence differ in size. Give frames of one size.")
        target = frames[len(frames) // 2 if self.frame_target == "centre" else -1]
        return Taken(Record.without_masks(*pixels), target.no_data, target.oddities)
