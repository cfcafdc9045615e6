"""The CPU back end: threads warp uint8 with OpenCV, and write each batch once."""

import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence

import cv2
import numpy as np
import torch

from cloudseg.data.stores.base import Record, unpack_bits
from cloudseg.errors import CloudsegError
from cloudseg.loading.augment import Draws
from cloudseg.threads import cores, parallel_map

Batch = tuple[torch.Tensor, torch.Tensor]
Reader = Callable[[int], Record]


def ahead(work: Callable[[np.ndarray], Batch], batches: Sequence[np.ndarray], threads: int | None) -> Iterator[Batch]:
    """`work` on each batch, a batch to a thread. Eight threads outrun any GPU; more would only hold memory."""
    threads = threads or min(cores(), 8)
    return parallel_map(work, batches, threads, ahead=threads + 1)


def read_batch(read: Reader, indices: np.ndarray) -> list[Record]:
    records = [read(index) for index in indices.tolist()]
    if len({record.bits.shape for record in records}) > 1:
        raise CloudsegError("The albumentations pipeline gave images of different sizes. End it with a Resize or crop.")
    return records


class Recycler:
    """Memory for batches. Fresh pages cost more to touch than a batch costs to warp, so it is used again,
    but only when nothing refers to the batch that it last held.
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


class HostBackend:
    def __init__(self, classes: int, scaling: np.ndarray | None, threads: int | None) -> None:
        self.classes, self.scaling, self.threads = classes, scaling, threads
        self.images, self.masks = Recycler(), Recycler()

    def load(self, read: Reader, draws: Draws, batches: Sequence[np.ndarray]) -> Iterator[Batch]:
        return ahead(lambda indices: self._batch(read_batch(read, indices), indices, draws), batches, self.threads)

    def _batch(self, records: list[Record], indices: np.ndarray, draws: Draws) -> Batch:
        count, size = len(records), records[0].bits.shape[1:]
        channels = sum(frame.shape[2] for frame in records[0].frames)
        if self.scaling is None:
            images = self.images.take((count, *size, channels), np.uint8)
        else:
            images = self.images.take((count, channels, *size), np.float32)
        masks = self.masks.take((count, self.classes, *size), images.dtype.type)
        for record, index, image, mask in zip(records, indices, images, masks):
            record = augment(record, draws, index)
            unpack_bits(record.bits, mask)
            if self.scaling is None:
                image[:] = record.image
                continue
            planes = (plane for frame in record.frames for plane in cv2.split(frame))
            for plane, out, (gain, offset) in zip(planes, image, self.scaling.tolist()):
                cv2.addWeighted(plane, gain, plane, 0, offset, out, cv2.CV_32F)  # One vectorised pass.
        batch = torch.from_numpy(images)
        return batch.permute(0, 3, 1, 2) if self.scaling is None else batch, torch.from_numpy(masks)


def augment(record: Record, draws: Draws, index: int) -> Record:
    frames, bits = record
    if draws.colours is not None:
        gain, offset = draws.colours[index]
        levels = np.rint(np.arange(256) * gain + offset).clip(0, 255).astype(np.uint8)
        frames = [cv2.LUT(frame, levels).reshape(frame.shape) for frame in frames]
    if draws.warps is not None:
        matrix, extent = draws.warps[index], bits.shape[:0:-1]
        # OpenCV's fast warps take four channels at most.
        parts = [frame[..., first : first + 4] for frame in frames for first in range(0, frame.shape[2], 4)]
        linear, nearest = (kind | cv2.WARP_INVERSE_MAP for kind in (cv2.INTER_LINEAR, cv2.INTER_NEAREST))
        # A slanted walk through cold memory stalls on every row. Copying first warms the cache, and saves 40%.
        frames = [cv2.warpAffine(part.copy(), matrix, extent, flags=linear).reshape(part.shape) for part in parts]
        planes = [cv2.warpAffine(plane.copy(), matrix, extent, flags=nearest) for plane in bits]
        bits = np.array(planes, np.uint8).reshape(bits.shape)
    return Record(frames, bits)
