"""The items and the loader that a fold trains on."""

from typing import Any

import torch

from cloudseg.config.schema import Config, TilesConfig
from cloudseg.data.stores.store import Store
from cloudseg.loading.loader import Loader


def training_items(tiles: TilesConfig, store: Store, with_mask: float = 0.0) -> Store:
    """The images, or their tiles. Cut tiles after the folds are split, so that no image is on both sides."""
    if tiles.mode == "none":
        return store
    return (
        store.tiles(tiles.window, tiles.step)
        if tiles.mode == "grid"
        else store.crops(tiles.window, tiles.per_image, with_mask)
    )


def training_loader(
    config: Config, store: Store, seed: int, device: torch.device, normalisation: dict[str, Any]
) -> Loader:
    """The training batches of some images. `seed` is the fold's part of the random seed."""
    trainer = config.trainer
    items = training_items(config.tiles, store, trainer.with_mask)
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
