"""The GPU back end: uint8 goes to the device, where one batched warp augments it.

Nothing here reads a value back from the device, so the host never waits for it.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch.nn import functional as F

from cloudseg.data.stores.records import planes_for, record_bytes
from cloudseg.data.stores.store import Store
from cloudseg.loading.augment import Draws
from cloudseg.loading.host import Batch, ReadRecord, ahead, read_batch

_RESIDENT_SHARE = 0.4
"""The share of a device's free memory that a store may take. The model needs the rest."""

# The store that was uploaded last. Its subsets, and so every fold, gather from this one copy.
_uploaded: WeakKeyDictionary[Store, tuple[torch.device, Batch]] = WeakKeyDictionary()


def forget_uploads() -> None:
    _uploaded.clear()


def to_device(values: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy from the host. Only CUDA keeps the source alive for a copy that does not wait, so other devices wait."""
    return values.to(device, non_blocking=device.type == "cuda")


def room_on(device: torch.device) -> float:
    """The bytes that a store may take on a device."""
    if device.type != "cuda":
        return 0
    torch.cuda.empty_cache()
    return _RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]


class Unpacker:
    """(B, planes, *size) bits to (B, classes, *size) uint8 masks, on a device."""

    def __init__(self, classes: int, device: torch.device) -> None:
        labels = torch.arange(classes, device=device)
        self.plane_of = labels // 8
        self.bit_of = (labels % 8).to(torch.uint8)

    def __call__(self, bits: torch.Tensor) -> torch.Tensor:
        return (bits.index_select(1, self.plane_of) >> self.bit_of.view(-1, *[1] * (bits.ndim - 2))) & 1


class DeviceBackend:
    """Loads batches on a device: from a copy of the store there if it fits, and else streamed from the host."""

    def __init__(
        self,
        store: Store,
        device: torch.device,
        scaling: np.ndarray | None,
        threads: int | None,
        resident: bool | None,
        masks: int,
    ) -> None:
        self.device = device
        self.threads = threads
        self.classes = masks
        self.scaling = None if scaling is None else self._send(scaling.T.astype(np.float32))
        self.unpack = Unpacker(self.classes, device)
        store, self.rows = store.without_subsets()
        # Tiles and stacks overlap, so a copy of them would be many times the store's size. Crops change. They stream.
        can_stay = (
            not any(each.without_subsets()[0].is_a_selection for each in store.parts) and len(set(store.sizes)) == 1
        )
        self.resident = self._upload(store, forced=bool(resident)) if can_stay and resident is not False else None

    def _empty(self, shape: tuple[int, ...], dtype: torch.dtype = torch.uint8) -> torch.Tensor:
        """A tensor in pinned host memory, which torch reuses only after the device has copied it."""
        cuda = self.device.type == "cuda"
        with torch.cuda.device(self.device) if cuda else nullcontext():
            return torch.empty(shape, dtype=dtype, pin_memory=cuda)

    def _send(self, array: np.ndarray) -> torch.Tensor:
        values = torch.from_numpy(np.ascontiguousarray(array))
        return to_device(self._empty(array.shape, values.dtype).copy_(values), self.device)

    def _stream(self, read: ReadRecord, batches: Sequence[np.ndarray]) -> Iterator[Batch]:
        def stage(indices: np.ndarray) -> Batch:
            records = read_batch(read, indices)
            images = [record.image for record in records]
            bits = [record.bits for record in records]
            staged = (self._empty((len(records), *images[0].shape)), self._empty((len(records), *bits[0].shape)))
            for tensor, arrays in zip(staged, (images, bits)):
                np.stack(arrays, out=tensor.numpy())
            return staged

        for images, bits in ahead(stage, batches, self.threads):
            yield to_device(images, self.device), to_device(bits, self.device)

    def _upload(self, store: Store, forced: bool) -> Batch | None:
        if store in _uploaded and _uploaded[store][0] == self.device:
            return _uploaded[store][1]
        _uploaded.clear()
        count = len(store)
        size = store.size
        if not forced and record_bytes(count * math.prod(size), store.channels, store.target.planes) > room_on(
            self.device
        ):
            return None
        images = torch.empty((count, *size, store.channels), dtype=torch.uint8, device=self.device)
        bits = torch.empty((count, planes_for(store.target.planes), *size), dtype=torch.uint8, device=self.device)
        chunks = np.array_split(np.arange(count), -(-count // 32))
        for chunk, batch in zip(chunks, self._stream(store.read, chunks)):
            images[chunk[0] : chunk[-1] + 1], bits[chunk[0] : chunk[-1] + 1] = batch
        _uploaded[store] = self.device, (images, bits)
        return images, bits

    def load(self, items: Store, read: ReadRecord, draws: Draws, batches: Sequence[np.ndarray]) -> Iterator[Batch]:
        for indices, (images, bits) in zip(
            batches, self._gather(batches) if self.resident else self._stream(read, batches)
        ):
            yield self._finish(images.movedim(-1, 1), bits, draws, indices)

    def maps_in(self, inputs: torch.Tensor) -> list[torch.Tensor]:
        return [inputs]

    def _gather(self, batches: Sequence[np.ndarray]) -> Iterator[Batch]:
        assert self.resident
        images, bits = self.resident
        for indices in batches:
            rows = self._send(self.rows[indices])
            yield images.index_select(0, rows), bits.index_select(0, rows)

    def _finish(self, images: torch.Tensor, bits: torch.Tensor, draws: Draws, indices: np.ndarray) -> Batch:
        images, ones = images.float(), [1] * (images.ndim - 2)
        if draws.colours is not None:
            gain, offset, power = self._send(draws.colours[indices].T.astype(np.float32)).view(3, -1, 1, *ones)
            images = images if (draws.colours[:, 2] == 1).all() else 255 * (images / 255) ** power
            images = torch.addcmul(offset, images, gain).clamp_(0, 255)
        if draws.shades:
            for axis, shade in enumerate(draws.shades):
                images = images * self._send(shade[indices]).view(len(images), 1, *ones[:axis], -1, *ones[axis + 1 :])
            images.clamp_(max=255)
        if draws.warps is not None:
            axes = draws.warps.shape[1]
            grid = self._grid(draws.warps[indices], images.shape[-axes:])

            def warped(maps: torch.Tensor, mode: str) -> torch.Tensor:
                """Under a warp with two axes, slices are more channels."""
                return F.grid_sample(maps.flatten(1, -1 - axes), grid, mode, align_corners=False).view(maps.shape)

            images = warped(images, "bilinear")
            if self.classes:
                bits = warped(bits.float(), "nearest").to(torch.uint8)
        masks = self.unpack(bits)
        if self.scaling is None:
            return images.round().to(torch.uint8), masks
        gain, offset = self.scaling.view(2, -1, *ones)
        return torch.addcmul(offset, images, gain).contiguous(), masks.float()

    def _grid(self, warps: np.ndarray, size: Sequence[int]) -> torch.Tensor:
        """The coordinates for `grid_sample`.

        They are built element-wise, since the matrix product in `affine_grid` loses up to 1.5 pixels under autocast.
        """
        extent = np.array(size[::-1])[:, None]
        scaled = 2 * warps / extent
        scaled[..., -1:] += 1 / extent - 1
        columns = self._send(scaled.transpose(2, 0, 1).astype(np.float32))
        *steps, grid = columns.view(*columns.shape[:2], *[1] * len(size), len(size))
        for axis, (step, length) in enumerate(zip(steps, size[::-1]), 1):
            grid = grid + step * torch.arange(length, dtype=torch.float32, device=self.device).view(-1, *[1] * axis)
        return grid
