"""The back end for runs with `backbone.stored`. It takes the frozen layers' output, and runs the Rest of each fold."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from cloudseg.config.schema import TrainerConfig
from cloudseg.inference.predictor import InputBatch
from cloudseg.inference.torch_backend import TorchBackend
from cloudseg.loading.features import Features
from cloudseg.loading.maps import FLIPS, Layout
from cloudseg.models.network import Network, at_size
from cloudseg.runtime.hardware import Hardware


class Heads(NamedTuple):
    """Networks that follow the same frozen layers, and those layers' output for a batch."""

    views: Mapping[int, torch.Tensor]
    """(B, values), by the position of its flip in `FLIPS`."""
    networks: Sequence[Network]


def _possible(layouts: Iterable[Layout], flips: Sequence[int]) -> Sequence[int]:
    return flips if all(layout.can_flip for layout in layouts) else (0,)


def stored_views(features: Features, batch: InputBatch, flips: Sequence[int]) -> dict[int, torch.Tensor]:
    items = np.arange(len(batch.records)) + batch.first
    flips = _possible((maps.layout for maps in features.maps), flips)
    return {flip: features.gather(items, np.full(len(items), flip)) for flip in flips}


def flips_of_maps(
    maps: Sequence[torch.Tensor], layouts: Sequence[Layout], flips: Sequence[int]
) -> dict[int, torch.Tensor]:
    """The same views, of maps that were just computed."""
    orders = [torch.from_numpy(layout.orders()).to(maps[0].device) for layout in layouts]
    return {
        flip: torch.cat([each.index_select(1, order[flip]).flatten(1) for each, order in zip(maps, orders)], dim=1)
        for flip in _possible(layouts, flips)
    }


def mean_of(groups: Iterable[Heads]) -> tuple[torch.Tensor, torch.Tensor | None]:
    """The probabilities at the size of the logits, and the head's, averaged over networks and flips."""
    total: Any = 0
    count = 0
    heads = []
    for views, networks in groups:
        for flip, view in views.items():
            for network in networks:
                logits, head = network(view)
                total = total + network.probabilities(logits.flip(FLIPS[flip]) if flip else logits)
                count += 1
                heads += [] if head is None else [head.sigmoid()]
    return total / count, torch.stack(heads).mean(0) if heads else None


class StoredBackend(TorchBackend):
    """The mean over folds and flips is taken at the size of the logits, and then resized once."""

    def __init__(
        self,
        heads_for: Callable[[InputBatch, Sequence[int]], Iterable[Heads]],
        trainer: TrainerConfig,
        hardware: Hardware,
        flips: Sequence[int],
    ) -> None:
        super().__init__([], trainer, hardware, flips)
        self.heads_for = heads_for

    @torch.no_grad()
    def on_device(self, batch: InputBatch) -> tuple[torch.Tensor, torch.Tensor | None]:
        groups = list(self.heads_for(batch, self.flips))
        with self.hardware.autocast():
            maps, heads = mean_of(groups)
        self.check(maps)
        levels = at_size((maps * 255).contiguous(), batch.records[0].bits.shape[1:])
        return levels.round_().to(torch.uint8), heads
