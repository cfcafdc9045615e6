"""A saved model's networks in torch, and the back end that runs them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from cloudseg.config.target import Target
from cloudseg.data.stores.store import Store
from cloudseg.geometry.resize import Size
from cloudseg.inference.feature_cache import FeatureCache
from cloudseg.inference.predictor import InputBatch
from cloudseg.inference.stored_backend import Heads, StoredBackend, flips_of_maps, stored_views
from cloudseg.inference.torch_backend import TorchBackend, normalised
from cloudseg.loading.features import Features
from cloudseg.loading.host import Scratch
from cloudseg.models.build import build_for
from cloudseg.models.network import Network
from cloudseg.models.split import FrozenLayers
from cloudseg.models.weights import State, give_weights, load_model
from cloudseg.runs.fold import RESTORE
from cloudseg.runs.saved import FoldWeights, SavedMember
from cloudseg.runtime.hardware import Hardware
from cloudseg.system.errors import CloudsegError


def torch_backend(member: SavedMember, target: Target, device: str) -> tuple[TorchBackend, int]:
    """The mean of a member's folds, and how many channels they take."""
    config = member.config
    kind, _, index = device.partition(":")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise CloudsegError(f"The device is {device}, but torch sees no such GPU. Use the device cpu, or auto.")
    trainer = config.trainer if kind == "auto" else replace(config.trainer, accelerator=kind, devices="auto")
    hardware = Hardware.of(trainer, int(index or 0))
    options = trainer, hardware, config.predict.views
    if config.backbone.stored:
        groups = stored_groups(member, target)

        def heads_for(batch: InputBatch, flips: Sequence[int]) -> Iterator[Heads]:
            return (group.heads(batch, flips, hardware) for group in groups)

        return StoredBackend(heads_for, *options), groups[0].channels
    networks = [whole_network(member, weights, target) for weights in member.weights]
    return TorchBackend([network.place(hardware.device) for network, _ in networks], *options), networks[0][1]


def whole_network(member: SavedMember, weights: FoldWeights, target: Target) -> tuple[Network, int]:
    """One fold's network, and how many channels it takes."""
    config = member.config
    state = (load_model(weights.stored, RESTORE) if weights.stored else {}) | load_model(weights.trained)
    channels = member.reading.channels * config.data.frames
    with torch.random.fork_rng(devices=[]):  # Loading a model should not move the caller's random numbers.
        network = build_for(config, channels, target, pretrained=False)
        if (needed := _channels_in(state, network, channels)) != channels:
            channels = needed
            network = build_for(config, channels, target, pretrained=False)
    give_weights(network, state, config.model.arch)
    return network.eval(), channels


def _channels_in(state: State, network: Network, guess: int) -> int:
    """The channels that these weights take. A run that was trained on arrays has no other record of them."""
    for name, value in network.state_dict().items():
        for ours, theirs in zip(value.shape, state[name].shape if name in state and value.ndim > 1 else ()):
            if ours == guess != theirs:
                return theirs
    return guess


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
        self.scratch = Scratch()
        self._split: tuple[Size, FrozenLayers, list[Network]] | None = None
        self._cached: tuple[Store, Features] | None = None

    def split(self, size: Size, device: torch.device) -> tuple[FrozenLayers, list[Network]]:
        """The frozen layers and each fold's Rest, for inputs of this size."""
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
        frozen, networks = self.split(batch.records[0].bits.shape[1:], hardware.device)
        if batch.store is not None:
            if not self._cached or self._cached[0] is not batch.store:
                cache = FeatureCache(self.config, batch.store, hardware)
                self._cached = batch.store, cache.features(frozen).select(cache.items_of(batch.store))
            return Heads(stored_views(self._cached[1], batch, flips), networks)
        self.whole.place(hardware.device)
        images = normalised(batch.records, self.whole.normalisation, hardware.device, self.scratch)
        with hardware.autocast():
            maps = [each.to(hardware.dtype) for each in frozen(images)]
        return Heads(flips_of_maps(maps, [slot.layout for slot in frozen.cut.stored], flips), networks)
