"""Training on the output of the layers that `backbone.stored` names."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from typing import ClassVar

import torch

from cloudseg.config.schema import AugmentConfig, Config
from cloudseg.config.target import Target
from cloudseg.data.stores.batch import InputBatch
from cloudseg.data.stores.store import Store
from cloudseg.features.cache import FeatureCache
from cloudseg.features.forward import FeatureViews, Heads, StoredForward
from cloudseg.features.loader_backend import FeatureBackend
from cloudseg.features.split import FrozenLayers
from cloudseg.features.store import Features
from cloudseg.geometry.resize import Size
from cloudseg.loading.augment import NONE
from cloudseg.loading.loader import Loader
from cloudseg.loading.training import training_loader
from cloudseg.models import surgery
from cloudseg.models.network import Network
from cloudseg.models.weights import save_model
from cloudseg.runs.fold import Fold
from cloudseg.runs.folder import RunFolder
from cloudseg.runtime.hardware import Hardware
from cloudseg.system.errors import warn


class StoredInputs:
    """Stored features, through the rest of the network. `training/inputs.py` describes the methods."""

    computes_features: ClassVar[bool] = True

    def __init__(
        self, config: Config, network: Network, store: Store, hardware: Hardware, interrupted: Callable[[], bool]
    ) -> None:
        self.hardware = hardware
        self.cache = FeatureCache(config, store, hardware, interrupted)
        self.frozen = FrozenLayers(
            network, config.model, config.backbone, self.cache.items.channels, self.cache.items.size
        )
        surgery.freeze_as_configured(network, config, store)
        self.network: Network = self.frozen.rest()
        self.features = self.cache.features(self.frozen)
        self.feature_seconds = self.features.seconds
        augment = for_stored_maps(config.augment)
        if not all(slot.layout.can_flip for slot in self.frozen.cut.stored):
            if augment != NONE or config.predict.flips:
                warn("Flips and CutMix have no effect: backbone.stored ends at layers that give no maps. Try `all`.")
            augment = NONE
        # The loader only draws the order and the parameters, so it must not send the pixels anywhere.
        self.for_loader = replace(config, augment=augment, trainer=replace(config.trainer, resident=False))

    @staticmethod
    def warn_of_settings(config: Config, target: Target, size: Size) -> None:
        allowed = asdict(for_stored_maps(config.augment))
        if unused := [f"augment.{name}" for name, value in asdict(config.augment).items() if value != allowed[name]]:
            warn(
                "With backbone.stored, only flips and CutMix can be applied, so this has no effect: "
                f"{', '.join(unused)}. augment=flips says what is done."
            )

    def loader(self, store: Store, seed: int) -> Loader:
        loader = training_loader(self.for_loader, store, seed, torch.device("cpu"), self.network.normalisation)
        features = [self._features_of(part) for part in store.parts]
        loader.backend = FeatureBackend(features, [self._masks_of(part) for part in store.parts])
        return loader

    def forward(self, network: Network) -> StoredForward:
        features_of = lru_cache(maxsize=1)(self._features_of)
        views = FeatureViews(self.frozen, self.cache.config.trainer, self.hardware)

        def heads_for(batch: InputBatch, flips: Sequence[int]) -> list[Heads]:
            return [
                Heads(views(batch, flips, None if batch.store is None else features_of(batch.store)), [network.eval()])
            ]

        return StoredForward(heads_for, self.hardware)

    def prepare(self, added: Sequence[Store]) -> None:
        for store in added:
            self._features_of(store)

    def lend(self) -> None:
        self.cache.lend()

    def record(self, run: RunFolder, fold: Fold) -> None:
        path = run.note_stored(fold, self.frozen.digest, self.feature_seconds)
        if not path.exists():
            save_model(path, self.frozen.weights)

    def _features_of(self, store: Store) -> Features:
        """Each data set has features of its own, so adding one leaves those of the others as they are."""
        pixels = store.pixel_store
        cache = self.cache.of(pixels if pixels.without_subsets()[0].can_be_relabelled else store)
        return self.features if cache is self.cache else cache.features(self.frozen)

    def _masks_of(self, store: Store) -> Features:
        return self.cache.of(store).masks(self.frozen.cut.output_size)


def for_stored_maps(augment: AugmentConfig) -> AugmentConfig:
    """The part of an augmentation that stored maps allow."""
    return replace(NONE, hflip=augment.hflip, vflip=augment.vflip, cutmix=augment.cutmix)
