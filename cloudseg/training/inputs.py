"""What a fold trains on: pixels, or the stored output of frozen layers. The loop is the same for both."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import lru_cache

import torch

from cloudseg.config.schema import AugmentConfig, Config
from cloudseg.data.stores.store import Store
from cloudseg.inference.feature_cache import FeatureCache
from cloudseg.inference.predictor import InputBatch
from cloudseg.inference.stored_backend import Heads, StoredBackend, stored_views
from cloudseg.inference.torch_backend import TorchBackend
from cloudseg.loading.augment import NONE
from cloudseg.loading.features import FeatureBackend
from cloudseg.loading.loader import Loader
from cloudseg.models import surgery
from cloudseg.models.network import Network
from cloudseg.models.split import FrozenLayers
from cloudseg.models.weights import save_model
from cloudseg.runs.run import Run
from cloudseg.runtime.hardware import Hardware
from cloudseg.system.errors import warn
from cloudseg.training.feed import training_items


class PixelInputs:
    """Images, through the whole network."""

    def __init__(self, config: Config, network: Network, store: Store, hardware: Hardware) -> None:
        self.config = config
        self.hardware = hardware
        self.network = network
        """The network to train."""
        self.feature_seconds = 0.0
        """How long any features took to compute."""
        if config.backbone.freeze:
            example = network.example(store.channels, training_items(config.tiles, store).size)
            surgery.freeze_stages(network, config.backbone.freeze, example)

    def loader(self, store: Store, fold: int) -> Loader:
        """The training batches of some of the images."""
        return self._loader(store, fold, self.config.augment, self.hardware.device, self.config.trainer.resident)

    def backend(self, network: Network, flips: Sequence[int]) -> TorchBackend:
        """What predicts with the network in training, or with its moving average."""
        return TorchBackend([network], self.config.trainer, self.hardware, flips)

    def record(self, run: Run, fold: int) -> None:
        """Write into the run folder whatever prediction needs besides the trained weights."""

    def _loader(
        self, store: Store, fold: int, augment: AugmentConfig, device: torch.device, resident: bool | None
    ) -> Loader:
        with_mask = self.config.trainer.with_mask
        items = training_items(self.config.tiles, store, with_mask)
        batch_size = min(self.config.trainer.batch_size, len(items))
        options = {
            "drop_last": True,
            "with_mask": with_mask,
            "extra_masks": True,
            "resident": resident,
            **self.network.normalisation,
        }
        return Loader(items, batch_size, augment, device, (self.config.seed, fold), **options)


class StoredInputs(PixelInputs):
    """The output of the layers that `backbone.stored` names, through the rest of the network."""

    def __init__(
        self, config: Config, network: Network, store: Store, hardware: Hardware, interrupted: Callable[[], bool]
    ) -> None:
        self.cache = FeatureCache(config, store, hardware, interrupted)
        self.frozen = FrozenLayers(network, config.model, config.backbone, store.channels, self.cache.items.size)
        super().__init__(config, network, store, hardware)
        self.network = self.frozen.rest()
        self.features = self.cache.features(self.frozen)
        self.feature_seconds = self.features.seconds
        self.masks = self.cache.masks(self.frozen.cut.output_size)
        self.augment = flips_of(config.augment)
        if not all(slot.layout.can_flip for slot in self.frozen.cut.stored):
            if self.augment != NONE or config.predict.flips:
                warn("Flips have no effect: the layers that backbone.stored ends at do not give maps. Try `all`.")
            self.augment = NONE

    def loader(self, store: Store, fold: int) -> Loader:
        loader = self._loader(store, fold, self.augment, torch.device("cpu"), resident=False)
        items = self.cache.items_of(store)
        loader.backend = FeatureBackend(self.features.select(items), self.masks.select(items))
        return loader

    def backend(self, network: Network, flips: Sequence[int]) -> TorchBackend:
        features_of = lru_cache(maxsize=1)(lambda store: self.features.select(self.cache.items_of(store)))

        def heads_for(batch: InputBatch, flips: Sequence[int]) -> list[Heads]:
            return [Heads(stored_views(features_of(batch.store), batch, flips), [network.eval()])]

        return StoredBackend(heads_for, self.config.trainer, self.hardware, flips)

    def record(self, run: Run, fold: int) -> None:
        path = run.note_stored(fold, self.frozen.digest, self.feature_seconds)
        if not path.exists():
            save_model(path, self.frozen.weights)


def inputs_for(
    config: Config, network: Network, store: Store, hardware: Hardware, interrupted: Callable[[], bool] = lambda: False
) -> PixelInputs:
    """The inputs of a whole network, which is on the CPU. This builds any feature store that is missing."""
    if config.backbone.stored:
        return StoredInputs(config, network, store, hardware, interrupted)
    return PixelInputs(config, network, store, hardware)


def flips_of(augment: AugmentConfig) -> AugmentConfig:
    """The part of an augmentation that stored maps allow."""
    return replace(NONE, hflip=augment.hflip, vflip=augment.vflip)


def warn_of_unused_augmentation(augment: AugmentConfig) -> None:
    allowed = asdict(flips_of(augment))
    if unused := [f"augment.{name}" for name, value in asdict(augment).items() if value != allowed[name]]:
        warn(
            f"With backbone.stored, only flips can be applied, so this has no effect: {', '.join(unused)}. "
            "augment=flips says what is done."
        )
