"""A record: one item of a store, as its pixels and its bit-packed masks."""

from typing import NamedTuple

import cv2
import numpy as np

from cloudseg.geometry.resize import Size
from cloudseg.geometry.tiles import Window, cropped


class Record(NamedTuple):
    frames: list[np.ndarray]
    """(*size, channels) uint8: one, or a stack's. The loader reads them apart, which spares a copy."""
    bits: np.ndarray
    """(planes, *size) uint8. Class c is bit c % 8 of plane c // 8, so one warp moves eight masks."""

    @property
    def image(self) -> np.ndarray:
        return self.frames[0] if len(self.frames) == 1 else np.concatenate(self.frames, axis=-1)

    @property
    def size(self) -> Size:
        return self.bits.shape[1:]

    @staticmethod
    def without_masks(*frames: np.ndarray) -> "Record":
        return Record(list(frames), np.empty((0, *frames[0].shape[:-1]), np.uint8))

    def crop(self, window: Window) -> "Record":
        return Record([frame[window] for frame in self.frames], cropped(self.bits, window))

    def padded(self, size: Size) -> "Record":
        """This record, extended to `size` with black, unlabelled pixels at the end of each axis."""
        if self.size == size:
            return self
        short = [(0, wanted - length) for wanted, length in zip(size, self.size)]
        return Record([np.pad(frame, (*short, (0, 0))) for frame in self.frames], np.pad(self.bits, ((0, 0), *short)))


def planes_for(classes: int) -> int:
    """How many byte planes hold this many masks."""
    return -(-classes // 8)


def record_bytes(pixels: int, channels: int, classes: int) -> int:
    return pixels * (channels + planes_for(classes))


def pack_bits(masks: np.ndarray) -> np.ndarray:
    """Pack 0/1 masks (classes, *size) into the planes of `Record.bits`."""
    bits = np.zeros((planes_for(len(masks)), *masks.shape[1:]), np.uint8)
    for label, mask in enumerate(masks):
        bits[label // 8] |= mask.astype(np.uint8, copy=False) * np.uint8(1 << label % 8)
    return bits


def unpack_bits(bits: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Fill `out`, (classes, *size) of any dtype, with 0/1."""
    flags = out.view(bool) if out.dtype == np.uint8 else out  # That spares a cast.
    for first in range(0, len(out), 8):
        masks = flags[first : first + 8]
        np.not_equal(
            bits[first // 8] & _BITS[: len(masks)].reshape(-1, *[1] * (out.ndim - 1)), 0, out=masks, casting="unsafe"
        )
    return out


_BITS = (1 << np.arange(8)).astype(np.uint8)


def moments(image: np.ndarray) -> np.ndarray:
    """(3, channels): the count of pixels, their sum and the sum of their squares. Moments of images add up."""
    image = image.reshape(-1, *image.shape[-2:])
    parts = [cv2.meanStdDev(image[..., first : first + 4]) for first in range(0, image.shape[2], 4)]
    mean, std = np.concatenate(parts, axis=1)[..., 0]
    return np.stack([np.ones_like(mean), mean, std**2 + mean**2]) * image.shape[0] * image.shape[1]
