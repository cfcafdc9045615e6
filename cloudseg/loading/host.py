"""The CPU back end: threads warp uint8 with OpenCV, and write each batch once."""

import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import reduce

import cv2
import numpy as np
import torch

from cloudseg.data.stores.records import Record, unpack_bits
from cloudseg.data.stores.store import Store
from cloudseg.loading.augment import Draws
from cloudseg.system.errors import CloudsegError
from cloudseg.system.threads import cores, parallel_map

Batch = tuple[torch.Tensor, torch.Tensor]
ReadRecord = Callable[[int], Record]


def ahead(work: Callable[[np.ndarray], Batch], batches: Sequence[np.ndarray], threads: int | None) -> Iterator[Batch]:
    """Run `work` on the batches, ahead of their use. Eight threads outrun any GPU; more would only hold memory."""
    threads = threads or min(cores(), 8)
    return parallel_map(work, batches, threads, ahead=threads + 1)


def read_batch(read: ReadRecord, indices: np.ndarray) -> list[Record]:
    records = [read(index) for index in indices.tolist()]
    if len({record.bits.shape for record in records}) > 1:
        raise CloudsegError("The albumentations pipeline gave images of different sizes. End it with a Resize or crop.")
    return records


class BufferPool:
    """A pool of memory for batches. A buffer is used again only when nothing refers to the batch that it held.

    Fresh pages would cost more to touch than a batch costs to warp.
    """

    def __init__(self) -> None:
        self.free: deque[np.ndarray] = deque(maxlen=16)

    def take(self, shape: tuple[int, ...], dtype: type) -> np.ndarray:
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        try:
            memory = self.free.pop()
        except IndexError:
            memory = np.empty(size, np.uint8)
        if len(memory) < size:
            memory = np.empty(size, np.uint8)
        array: np.ndarray = memory[:size].view(dtype).reshape(shape)
        # torch.from_numpy holds `array` for as long as any view of the tensor lives.
        weakref.finalize(array, self.free.append, memory)
        return array


class Scratch(threading.local):
    """Each thread's own uint8 arrays for OpenCV to write into. They stay in the core's cache, as new ones would not."""

    def __init__(self) -> None:
        self.arrays: dict[tuple[str, tuple[int, ...]], np.ndarray] = {}

    def __call__(self, use: str, shape: tuple[int, ...]) -> np.ndarray:
        if (use, shape) not in self.arrays:
            self.arrays[use, shape] = np.empty(shape, np.uint8)
        return self.arrays[use, shape]


class HostBackend:
    """Loads batches on the CPU, a batch to a thread."""

    def __init__(self, classes: int, scaling: np.ndarray | None, threads: int | None) -> None:
        self.classes = classes
        self.scaling = None if scaling is None else scaling.tolist()
        self.threads = threads
        self.images = BufferPool()
        self.masks = BufferPool()

    def load(self, items: Store, read: ReadRecord, draws: Draws, batches: Sequence[np.ndarray]) -> Iterator[Batch]:
        scratch = Scratch()
        return ahead(lambda each: self._batch(read_batch(read, each), each, draws, scratch), batches, self.threads)

    def maps_in(self, inputs: torch.Tensor) -> list[torch.Tensor]:
        return [inputs]

    def _batch(self, records: list[Record], indices: np.ndarray, draws: Draws, scratch: Scratch) -> Batch:
        count = len(records)
        size = records[0].bits.shape[1:]
        channels = sum(frame.shape[-1] for frame in records[0].frames)
        if self.scaling is None:
            memory = self.images.take((count, *size, channels), np.uint8)
            images = np.moveaxis(memory, -1, 1)
            batch = torch.from_numpy(memory).movedim(-1, 1)
        else:
            images = self.images.take((count, channels, *size), np.float32)
            batch = torch.from_numpy(images)
        masks = self.masks.take((count, self.classes, *size), images.dtype.type)
        for (frames, bits), index, image, mask in zip(records, indices, images, masks):
            warp = None if draws.warps is None else draws.warps[index]
            if draws.colours is not None:
                frames = _recoloured(frames, *draws.colours[index])
            if draws.shades:
                field = reduce(np.multiply.outer, (each[index] for each in draws.shades))[..., None]
                frames = [np.minimum(frame * field + 0.5, 255).astype(np.uint8) for frame in frames]
            write_image(frames, warp, self.scaling, image, scratch)
            for plane, first in zip(bits, range(0, self.classes, 8)):
                _write_masks(plane, warp, mask[first : first + 8], scratch)
        return batch, torch.from_numpy(masks)


def _write_masks(bits: np.ndarray, warp: np.ndarray | None, out: np.ndarray, scratch: Scratch) -> None:
    """Warp one plane of bits, and unpack it into `out`."""
    if bits.ndim == 3:
        for index, own in enumerate(bits):
            _write_masks(own, warp, out[:, index], scratch)
        return
    unpack_bits((bits if warp is None else _warped(bits, warp, cv2.INTER_NEAREST, scratch))[None], out)


def write_image(
    frames: list[np.ndarray],
    warp: np.ndarray | None,
    scaling: list[list[float]] | None,
    out: np.ndarray,
    scratch: Scratch,
) -> None:
    """Warp and normalise one item's frames into `out`, which is (channels, *size).

    `scaling` holds each channel's gain and offset. Without it, the pixels stay uint8.
    """
    if out.ndim == 4:
        for index in range(out.shape[1]):
            write_image([frame[index] for frame in frames], warp, scaling, out[:, index], scratch)
        return
    done = 0
    # OpenCV's fast warps take four channels at most.
    for pixels in (frame[..., first : first + 4] for frame in frames for first in range(0, frame.shape[2], 4)):
        channels = slice(done, done + pixels.shape[2])
        done = channels.stop
        if warp is not None:
            pixels = _warped(pixels, warp, cv2.INTER_LINEAR, scratch)
        if scaling is None:
            out[channels] = pixels.transpose(2, 0, 1)
            continue
        planes = cv2.split(pixels, list(scratch("planes", (pixels.shape[2], *pixels.shape[:2]))))
        for plane, place, (gain, offset) in zip(planes, out[channels], scaling[channels]):
            cv2.addWeighted(plane, gain, plane, 0, offset, place, cv2.CV_32F)  # One vectorised pass.


def _recoloured(frames: list[np.ndarray], gain: float, offset: float, power: float) -> list[np.ndarray]:
    levels = np.rint(np.arange(256) ** power * 255 ** (1 - power) * gain + offset).clip(0, 255).astype(np.uint8)
    return [cv2.LUT(frame.reshape(-1, *frame.shape[-2:]), levels).reshape(frame.shape) for frame in frames]


def _warped(pixels: np.ndarray, warp: np.ndarray, kind: int, scratch: Scratch) -> np.ndarray:
    """`pixels` under an affine warp, in scratch memory that this thread's next call overwrites."""
    # A slanted walk through cold memory stalls on every row. Copying first warms the cache, and saves 40%.
    warm = scratch("warm", pixels.shape)
    warm[:] = pixels
    return cv2.warpAffine(warm, warp, warm.shape[1::-1], scratch("warped", warm.shape), kind | cv2.WARP_INVERSE_MAP)
