"""The Loader: which items go into which batch, and with which drawn parameters."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import torch

from cloudseg.data.stores.records import Record
from cloudseg.data.stores.store import Store
from cloudseg.loading import albumentations
from cloudseg.loading.augment import Draws, as_policy, draw, is_warped_in_depth
from cloudseg.loading.cutmix import CutMix
from cloudseg.loading.device import DeviceBackend
from cloudseg.loading.host import Batch, HostBackend, ReadRecord
from cloudseg.loading.streams import Stream, generator
from cloudseg.system.errors import CloudsegError

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class LoaderBackend(Protocol):
    """What reads a batch's items, and applies the parameters that were drawn for them."""

    def load(self, items: Store, read: ReadRecord, draws: Draws, batches: Sequence[np.ndarray]) -> Iterator[Batch]: ...

    def maps_in(self, inputs: torch.Tensor) -> list[torch.Tensor]:
        """The parts of a batch's inputs that have rows and columns, as views (B, channels, rows, columns)."""


class Loader:
    """Batches of (images, masks) on `device`: float32, normalised (B, 3, H, W) and 0/1 (B, classes, H, W).

    Items of three axes have (D, H, W).

    Each pass is a new epoch. Order and augmentation depend only on the seed, the epoch and the item.

    Args:
        store: from `cloudseg.prepare` or `Store.from_arrays`, or a view of one.
        batch_size: the items in a batch.
        augment: True for the default policy, a dict of its settings, or an albumentations pipeline.
        device: where the batches are delivered.
        seed: decides the order and the augmentation.
        shuffle, drop_last: as for torch's DataLoader.
        mean, std: on a scale of 0 to 1. Three values serve for a stack of frames too.
        normalize: False leaves images and masks as uint8.
        with_mask: the share of each epoch's items that are replaced by ones that have a mask.
        extra_masks: whether any objects' cores, and then any ignored pixels, follow the classes' masks.
        resident: keep the store on the GPU? By default it stays there if it fits.
        threads: by default, one for each core, up to eight.
    """

    def __init__(
        self,
        store: Store,
        batch_size: int = 16,
        augment: Any = False,
        device: str | torch.device = "cpu",
        seed: int | Sequence[int] = 0,
        *,
        shuffle: bool = True,
        drop_last: bool = False,
        mean: Any = IMAGENET_MEAN,
        std: Any = IMAGENET_STD,
        normalize: bool = True,
        with_mask: float = 0.0,
        extra_masks: bool = False,
        resident: bool | None = None,
        threads: int | None = None,
    ) -> None:
        if not isinstance(store, Store):
            raise CloudsegError("A Loader reads a Store. Make one with cloudseg.prepare or Store.from_arrays.")
        if batch_size < 1 or np.min(seed) < 0:
            raise CloudsegError(f"batch_size must be at least 1 and seed at least 0; got {batch_size} and {seed}.")
        self.store = store
        self.batch_size = batch_size
        self.shuffle = shuffle
        self.drop_last = drop_last
        self.seed = seed
        self.epoch = 0
        self.with_mask = with_mask
        self.favoured = np.flatnonzero(store.has_mask() if with_mask else [])
        self.size = store.size if len(store) else (1, 1)
        self.policy = as_policy(augment)
        self.pipeline = None
        if self.policy.albumentations:
            augment = albumentations.build({"name": "Compose", "transforms": self.policy.albumentations})
        if callable(augment):
            self.pipeline = albumentations.Pipeline(augment, store.target.planes)

        scaling = scaling_for(mean, std, store.channels) if normalize else None
        device = torch.device(device)
        if device.type == "cuda":
            if not torch.cuda.is_available():
                raise CloudsegError("torch sees no CUDA device here. Use device='cpu'.")
            device = torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index)
        self.backend: LoaderBackend
        masks = store.target.planes if extra_masks else len(store.classes)
        if device.type == "cpu" and not (resident or is_warped_in_depth(self.policy, self.size)):  # OpenCV cannot.
            self.backend = HostBackend(masks, scaling, threads)
        else:
            self.backend = DeviceBackend(store, device, scaling, threads, False if self.pipeline else resident, masks)

    def __len__(self) -> int:
        whole, rest = divmod(len(self.store), self.batch_size)
        return whole + (rest > 0 and not self.drop_last)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[Batch]:
        epoch = self.epoch
        self.epoch = self.epoch + 1
        return self.load(epoch, self.batches(epoch))

    def batches(self, epoch: int) -> list[np.ndarray]:
        """The items of each batch of an epoch."""
        order = np.arange(len(self.store))
        if self.shuffle:
            generator(self.seed, Stream.ORDER, epoch).shuffle(order)
        if len(self.favoured):
            random = generator(self.seed, Stream.WITH_MASK, epoch)
            replaced = random.random(len(order)) < self.with_mask
            order[replaced] = np.resize(random.permutation(self.favoured), replaced.sum())
        return [order[step * self.batch_size :][: self.batch_size] for step in range(len(self))]

    def load(self, epoch: int, batches: Sequence[np.ndarray]) -> Iterator[Batch]:
        """Load these batches with that epoch's augmentation: a rank's share, or what is left after a resume."""
        store = self.store.for_epoch(generator(self.seed, Stream.CROPS, epoch))
        size = self.size

        def read(index: int) -> Record:
            record = store.read(index)
            if self.pipeline:
                record = self.pipeline(record, draws.seeds[index])
                if draws.warps is not None and record.bits.shape[1:] != size:
                    raise CloudsegError(
                        "augment.albumentations changed the image's size, so cloudseg's own warp cannot follow it. "
                        "Start from augment=none, or crop with tiles=random."
                    )
            return record

        draws = draw(self.policy, generator(self.seed, Stream.AUGMENT, epoch), len(store), size)
        if not self.policy.cutmix:
            return self.backend.load(store, read, draws, batches)
        cutmix = CutMix.draw(self.policy.cutmix, generator(self.seed, Stream.CUTMIX, epoch), len(store))

        def mixed(items: np.ndarray, batch: Batch) -> Batch:
            inputs, masks = batch
            cutmix.paste(items, [*self.backend.maps_in(inputs), masks])
            return inputs[: len(items)], masks[: len(items)]

        return map(mixed, batches, self.backend.load(store, read, draws, list(map(cutmix.with_partners, batches))))


def per_channel(values: Any, channels: int) -> np.ndarray:
    """`values` repeated over a stack's frames. Data that is not RGB gets their average."""
    values = np.asarray(values, float).ravel()
    if len(values) not in (1, 3, channels):
        raise CloudsegError(f"mean and std need 1, 3 or {channels} values; got {len(values)}.")
    return np.resize(values if channels % len(values) == 0 else values.mean(), channels)


def scaling_for(mean: Any, std: Any, channels: int) -> np.ndarray:
    """Each channel's gain and offset, as (channels, 2): normalised = pixel * gain + offset."""
    mean = per_channel(mean, channels)
    std = per_channel(std, channels)
    if not (std > 0).all() or mean.max() > 1:
        raise CloudsegError("mean and std are on a scale of 0 to 1, and std must be above 0. Divide them by 255.")
    return np.column_stack([1 / (255 * std), -mean / std])
