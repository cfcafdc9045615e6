"""The items and the loader that a fold trains on."""

from typing import Any

import torch

from cloudseg.config.schema import Config
from cloudseg.data.stores.joined import Joined
from cloudseg.data.stores.scene_windows import SceneWindows
from cloudseg.data.stores.scenes import SceneStore
from cloudseg.data.stores.slices import SliceStacks
from cloudseg.data.stores.store import Store, View
from cloudseg.loading.loader import Loader


def training_items(config: Config, store: Store) -> Store:
    """The images, or their tiles or slices. Cut those after the folds are split, so that no image is on both sides."""
    tiles, slices, with_mask = config.tiles, config.slices, config.trainer.with_mask
    if store.has_volumes:
        crops = () if tiles.mode == "none" else (tiles.window, tiles.per_image, with_mask)
        return View(store, SliceStacks(store, store.tier, slices.axes, slices.neighbours, slices.empty, *crops))
    if any(each.without_subsets()[0].catalog.has_scenes for each in store.parts) and len(store.parts) > 1:
        return Joined([training_items(config, part) for part in store.parts])
    if isinstance(store.without_subsets()[0], SceneStore):
        return SceneWindows(store, tiles, config.data.skip_blank, with_mask)
    if tiles.mode == "none":
        return store
    return (
        store.tiles(tiles.window, tiles.step)
        if tiles.mode == "grid"
        else store.crops(tiles.window, tiles.per_image, with_mask)
    )


def input_channels(config: Config, store: Store) -> int:
    """What a network takes. A store of frames has stacked them already."""
    return store.channels * config.stack_size(True) if store.has_volumes else store.channels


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
