"""The back end for runs with `backbone.stored`. It reads a store's features, and runs only the Rest of each fold."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch

from cloudseg.config.schema import TrainerConfig
from cloudseg.data.stores.store import Store
from cloudseg.inference.predictor import InputBatch
from cloudseg.inference.torch_backend import TorchBackend
from cloudseg.loading.features import Features
from cloudseg.loading.maps import FLIPS
from cloudseg.models.network import Network, at_size
from cloudseg.runtime.hardware import Hardware


class Heads(NamedTuple):
    """Networks that follow the same frozen layers, and those layers' output for each of a store's inputs."""

    features: Features
    networks: Sequence[Network]


class StoredBackend(TorchBackend):
    """The mean over folds and flips is taken at the size of the logits, and then resized once."""

    def __init__(
        self, heads_for: Callable[[Store], list[Heads]], trainer: TrainerConfig, hardware: Hardware, flips: bool
    ) -> None:
        super().__init__([], trainer, hardware, flips)
        self.heads_for = lru_cache(maxsize=1)(heads_for)

    @torch.no_grad()
    def on_device(self, batch: InputBatch) -> tuple[torch.Tensor, torch.Tensor | None]:
        items = np.arange(len(batch.records)) + batch.first
        total = torch.zeros((), device=self.hardware.device)
        count = 0
        heads = []
        for features, networks in self.heads_for(batch.store):
            for flip in self.flips if all(maps.layout.can_flip for maps in features.maps) else FLIPS[:1]:
                inputs = features.gather(items, np.full(len(items), FLIPS.index(flip)))
                for network in networks:
                    with self.hardware.autocast():
                        logits, head = network.eval()(inputs)
                    total = total + logits.flip(flip).sigmoid()
                    count += 1
                    heads += [] if head is None else [head.sigmoid()]
        self.check(total)
        levels = at_size((total * (255 / count)).contiguous(), batch.records[0].bits.shape[1:])
        return levels.round_().to(torch.uint8), torch.stack(heads).mean(0) if heads else None
