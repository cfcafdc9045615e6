"""A record: one item of a store, as its pixels and its bit-packed masks."""

from typing import NamedTuple

import cv2
import numpy as np

from cloudseg.geometry.resize import Size
from cloudseg.geometry.tiles import Window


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

    def padded(self, size: Size) -> "Record":
        """This record, extended to `size` with black, unlabelled pixels below and to the right."""
        if self.bits.shape[1:] == size:
            return self
        short = (0, size[0] - self.bits.shape[1]), (0, size[1] - self.bits.shape[2])
        return Record([np.pad(frame, (*short, (0, 0))) for frame in self.frames], np.pad(self.bits, ((0, 0), *short)))


def planes_for(classes: int) -> int:
    """How many byte planes hold this many masks."""
    return -(-classes // 8)


def record_bytes(pixels: int, channels: int, classes: int) -> int:
    return pixels * (channels + planes_for(classes))


def pack_bits(masks: np.ndarray) -> np.ndarray:
    """Pack 0/1 masks (classes, H, W) into the planes of `Record.bits`."""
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
