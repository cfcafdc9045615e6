"""What a fold trains on: pixels, or the stored output of frozen layers. The loop is the same for both."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import lru_cache

import torch

from cloudseg.config.schema import AugmentConfig, Config
from cloudseg.data.stores.joined import parts_of, pixels_of
from cloudseg.data.stores.store import Store
from cloudseg.inference.feature_cache import FeatureCache
from cloudseg.inference.predictor import InputBatch
from cloudseg.inference.stored_backend import Heads, StoredBackend, stored_views
from cloudseg.inference.torch_backend import TorchBackend
from cloudseg.loading.augment import NONE
from cloudseg.loading.feature_backend import FeatureBackend
from cloudseg.loading.features import Features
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

    def prepare(self, added: Sequence[Store]) -> None:
        """Do now whatever is done once for the images of `data.extra` and `data.pseudo`."""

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
        self.augment = for_stored_maps(config.augment)
        if not all(slot.layout.can_flip for slot in self.frozen.cut.stored):
            if self.augment != NONE or config.predict.flips:
                warn("Flips and CutMix have no effect: backbone.stored ends at layers that give no maps. Try `all`.")
            self.augment = NONE

    def loader(self, store: Store, fold: int) -> Loader:
        loader = self._loader(store, fold, self.augment, torch.device("cpu"), resident=False)
        parts = parts_of(store)
        loader.backend = FeatureBackend(
            [self._features_of(pixels_of(part)) for part in parts], [self._masks_of(part) for part in parts]
        )
        return loader

    def prepare(self, added: Sequence[Store]) -> None:
        for store in added:
            self._features_of(store)

    def _features_of(self, store: Store) -> Features:
        """Each data set has features of its own, so adding one leaves those of the others as they are."""
        cache = self.cache.of(store)
        return (self.features if cache is self.cache else cache.features(self.frozen)).select(cache.items_of(store))

    def _masks_of(self, store: Store) -> Features:
        cache = self.cache.of(store)
        return cache.masks(self.frozen.cut.output_size).select(cache.items_of(store))

    def backend(self, network: Network, flips: Sequence[int]) -> TorchBackend:
        features_of = lru_cache(maxsize=1)(self._features_of)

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


def for_stored_maps(augment: AugmentConfig) -> AugmentConfig:
    """The part of an augmentation that stored maps allow."""
    return replace(NONE, hflip=augment.hflip, vflip=augment.vflip, cutmix=augment.cutmix)


def warn_of_unused_augmentation(augment: AugmentConfig) -> None:
    allowed = asdict(for_stored_maps(augment))
    if unused := [f"augment.{name}" for name, value in asdict(augment).items() if value != allowed[name]]:
        warn(
            f"With backbone.stored, only flips and CutMix can be applied, so this has no effect: {', '.join(unused)}. "
            "augment=flips says what is done."
        )
