"""The items and the loader that a fold trains on."""

from typing import Any

import torch

from cloudseg.config.schema import Config
from cloudseg.data.stores.joined import Joined
from cloudseg.data.stores.store import Store
from cloudseg.loading.loader import Loader


def training_items(config: Config, store: Store) -> Store:
    """The images, tiles, slices or patches of each data set in a store."""
    parts = [part.catalog.kind.training_items(config, part) for part in store.parts]
    return parts[0] if len(parts) == 1 else Joined(parts)


def input_channels(config: Config, store: Store) -> int:
    """What a network takes. A store of frames has stacked them already."""
    return store.channels // config.data.frames * store.catalog.kind.stack_size(config)


def training_loader(
    config: Config, store: Store, seed: int, device: torch.device, normalisation: dict[str, Any]
) -> Loader:
    """The training batches of some images. `seed` is the fold's part of the random seed."""
    trainer = config.trainer
    items = training_items(config, store)
    return Loader(
        items,
        min(trainer.batch_size, len(items)),
        config.augment,
        device,
        (config.seed, seed),
        drop_last=True,
        with_mask=trainer.with_mask,
        extra_masks=True,
        resident=trainer.resident,
        **normalisation,
    )
