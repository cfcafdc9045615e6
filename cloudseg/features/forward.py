"""Predicting from the frozen layers' output, with the TrainedPart of each fold."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from cloudseg.config.schema import TrainerConfig
from cloudseg.data.stores.batch import InputBatch
from cloudseg.features.backends import FrozenRunner
from cloudseg.features.maps import MapLayout
from cloudseg.features.split import FrozenLayers
from cloudseg.features.store import Features
from cloudseg.geometry.flips import ALL_FLIPS, NO_FLIP, Flippable, sum_over_flips
from cloudseg.loading.host import Scratch
from cloudseg.loading.normalised import normalised
from cloudseg.models.network import Network
from cloudseg.runtime.hardware import Hardware


class Heads(NamedTuple):
    """Networks that follow the same frozen layers, and those layers' output for a batch."""

    views: Mapping[int, torch.Tensor]
    """(B, values), by the position of its flip in `FLIPS`."""
    networks: Sequence[Network]


def _possible(layouts: Iterable[MapLayout], flips: Sequence[int]) -> Sequence[int]:
    return [flip for flip in flips if flip in ALL_FLIPS] if all(layout.can_flip for layout in layouts) else NO_FLIP


def flips_of_maps(
    maps: Sequence[torch.Tensor], layouts: Sequence[MapLayout], flips: Sequence[int]
) -> dict[int, torch.Tensor]:
    """For each flip, the (B, values) view of maps that were just computed."""
    orders = [torch.from_numpy(layout.orders()).to(maps[0].device) for layout in layouts]
    return {
        flip: torch.cat([each.index_select(1, order[flip]).flatten(1) for each, order in zip(maps, orders)], dim=1)
        for flip in _possible(layouts, flips)
    }


class FeatureViews:
    """The frozen layers' output for a batch, under each flip: from a feature store if one holds it, and else anew."""

    def __init__(self, frozen: FrozenLayers, trainer: TrainerConfig, hardware: Hardware) -> None:
        self.frozen = frozen
        self.hardware = hardware
        self.runner = FrozenRunner(frozen, trainer, hardware)
        self.scratch = Scratch()

    def __call__(self, batch: InputBatch, flips: Sequence[int], features: Features | None) -> dict[int, torch.Tensor]:
        layouts = [slot.layout for slot in self.frozen.cut.stored]
        if features and features.holds(batch.places):
            own, items = features.at(batch.places), np.arange(len(batch.records))
            return {flip: own.gather(items, np.full(len(items), flip)) for flip in _possible(layouts, flips)}
        network = self.frozen.network.place(self.hardware.device)
        images = normalised(batch.records, network.normalisation, self.hardware.device, self.scratch)
        return flips_of_maps(self.runner(images), layouts, flips)


def mean_of(groups: Iterable[Heads]) -> tuple[torch.Tensor, torch.Tensor | None]:
    """The probabilities at the size of the logits, and the head's, averaged over networks and flips."""

    def run(heads: Heads, flip: int) -> Iterator[tuple[torch.Tensor, torch.Tensor | None]]:
        return (network(heads.views[flip]).with_head_probabilities() for network in heads.networks)

    def flippable(heads: Heads) -> Flippable:
        task = heads.networks[0].task
        return Flippable(partial(run, heads), list(heads.views), task.probabilities, 1, task.has_directions)

    total = sum_over_flips(map(flippable, groups))
    return total.maps / total.terms, total.head


@dataclass(frozen=True)
class StoredForward:
    """The mean over folds and flips is taken at the size of the logits, and is left at that size."""

    heads_for: Callable[[InputBatch, Sequence[int]], Sequence[Heads]]
    hardware: Hardware

    def __call__(self, batch: InputBatch, flips: Sequence[int]) -> tuple[torch.Tensor, torch.Tensor | None]:
        groups = self.heads_for(batch, flips)
        with self.hardware.autocast():
            maps, head = mean_of(groups)
        return maps * 255, head
