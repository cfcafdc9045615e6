"""The folds of a saved model with `backbone.stored`, split at the cut."""

from collections import defaultdict
from collections.abc import Sequence

import torch

from cloudseg.config.target import Target
from cloudseg.data.stores.batch import InputBatch
from cloudseg.data.stores.store import Store
from cloudseg.features.cache import FeatureCache
from cloudseg.features.forward import FeatureViews, Heads, StoredForward
from cloudseg.features.split import FrozenLayers
from cloudseg.features.store import Features
from cloudseg.geometry.resize import Size
from cloudseg.models.network import Network
from cloudseg.models.saved import whole_network
from cloudseg.models.weights import load_model
from cloudseg.runs.saved import FoldWeights, SavedMember
from cloudseg.runtime.hardware import Hardware


def stored_groups(member: SavedMember, target: Target) -> list["StoredGroup"]:
    """The folds, grouped by their frozen layers. Those differ only if each fold started from another run's."""
    groups = defaultdict(list)
    for weights in member.weights:
        groups[weights.stored].append(weights)
    return [StoredGroup(member, each, target) for each in groups.values()]


class StoredGroup:
    """Folds that follow the same frozen layers. Those run once for an image, and every fold reads their output."""

    def __init__(self, member: SavedMember, weights: list[FoldWeights], target: Target) -> None:
        self.config = member.config
        self.whole, self.channels = whole_network(member, weights[0], target)
        self.states = [load_model(each.trained) for each in weights]
        self._split: tuple[Size, FrozenLayers, list[Network]] | None = None
        self._cached: tuple[Store, Features] | None = None
        self._views: FeatureViews | None = None

    def split(self, size: Size, device: torch.device) -> tuple[FrozenLayers, list[Network]]:
        """The frozen layers and each fold's TrainedPart, for inputs of this size."""
        if not self._split or self._split[0] != size:
            frozen = FrozenLayers(self.whole.cpu(), self.config.model, self.config.backbone, self.channels, size)
            networks: list[Network] = [frozen.rest() for _ in self.states]
            for network, state in zip(networks, self.states):
                network.load_state_dict(state)
                network.place(device).eval()
            self._split = size, frozen, networks
        return self._split[1:]

    def heads(self, batch: InputBatch, flips: Sequence[int], hardware: Hardware) -> Heads:
        """A store's features are kept in the cache, for the next arm. Any other image's are computed here."""
        frozen, networks = self.split(batch.size, hardware.device)
        if not self._views or self._views.frozen is not frozen:
            self._views = FeatureViews(frozen, self.config.trainer, hardware)
        features = None
        # Features that are stored in fp16 may be what overflowed, so a second try in fp32 does without them.
        if batch.store is not None and hardware.mixed == (hardware.precision != "fp32"):
            if not self._cached or self._cached[0] is not batch.store:
                self._cached = batch.store, FeatureCache(self.config, batch.store, hardware).features(frozen)
            features = self._cached[1]
        return Heads(self._views(batch, flips, features), networks)


def saved_forward(member: SavedMember, target: Target, hardware: Hardware) -> tuple[StoredForward, int]:
    """The pass through all of a member's folds, and how many channels they take."""
    groups = stored_groups(member, target)

    def heads_for(batch: InputBatch, flips: Sequence[int]) -> list[Heads]:
        return [group.heads(batch, flips, hardware) for group in groups]

    return StoredForward(heads_for, hardware), groups[0].channels
