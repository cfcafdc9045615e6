"""Building the network of a saved model's fold, with its weights."""

import torch

from cloudseg.config.target import Target
from cloudseg.models.build import build_for
from cloudseg.models.network import Network
from cloudseg.models.weights import State, give_weights, load_model
from cloudseg.runs.fold_folder import RESTORE
from cloudseg.runs.saved import FoldWeights, SavedMember


def whole_network(member: SavedMember, weights: FoldWeights, target: Target) -> tuple[Network, int]:
    """One fold's network, and how many channels it takes."""
    config = member.config
    state = (load_model(weights.stored, RESTORE) if weights.stored else {}) | load_model(weights.trained)
    channels = member.reading.channels * member.stack_size
    with torch.random.fork_rng(devices=[]):  # Loading a model should not move the caller's random numbers.
        network = build_for(config, channels, target, pretrained=False)
        if (needed := _channels_in(state, network, channels)) != channels:
            channels = needed
            network = build_for(config, channels, target, pretrained=False)
    give_weights(network, state, config.model.arch)
    network.scales = config.predict.scales
    return network.eval(), channels


def _channels_in(state: State, network: Network, guess: int) -> int:
    """The channels that these weights take. A run that was trained on arrays has no other record of them."""
    for name, value in network.state_dict().items():
        for ours, theirs in zip(value.shape, state[name].shape if name in state and value.ndim > 1 else ()):
            if ours == guess != theirs:
                return theirs
    return guess
