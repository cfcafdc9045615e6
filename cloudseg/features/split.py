"""A network split at its Cut: the FrozenLayers, which run once for each image, and the TrainedPart."""

import copy
import hashlib
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from typing import Any

import safetensors.torch
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils._pytree import tree_leaves, tree_map_only

from cloudseg.config.schema import BackboneConfig, ModelConfig
from cloudseg.features.cut import Cut, Slot, find_cut
from cloudseg.geometry.resize import Size
from cloudseg.models.network import Network
from cloudseg.models.output import Output, output_of
from cloudseg.models.surgery import hooked
from cloudseg.models.weights import State
from cloudseg.system.digests import digest_of
from cloudseg.system.errors import CloudsegError

_cuts: dict[tuple[type, str], Cut] = {}  # A cut takes several passes to find, and every fold has the same one.


class _AllRecorded(Exception):
    """Ends a forward pass at the cut."""


class FrozenLayers:
    """The part of `network` that `backbone.stored` names, for images of one size. It runs in eval mode.

    Images are stretched to a size that the network takes, and not padded: a flip of the maps would move the padding.
    """

    def __init__(
        self, network: Network, model: ModelConfig, backbone: BackboneConfig, channels: int, size: Size
    ) -> None:
        self.network = network
        self.shape = (channels, *network.fitting(size))
        self.origin: list[object] = [backbone.name, self.shape]
        """What decides the output, besides the layers and their weights."""
        if network.custom:
            self.origin += [model.arch, model.args, network.code]
        key = type(network.body), digest_of([self.origin, asdict(model), backbone.stored, network.classes])
        self.cut = _cuts.get(key) or find_cut(network, backbone.stored, torch.zeros(1, *self.shape))
        for name in self.cut.frozen:
            network.get_parameter(name).requires_grad_(False)
        self.layers = {name: network.get_submodule(name) for name in self.cut.layers}
        if key not in _cuts:
            self._check()
            _cuts[key] = self.cut

    @torch.no_grad()
    def __call__(self, images: torch.Tensor) -> list[torch.Tensor]:
        """The maps to store, each as (B, positions, channels)."""
        stored = self.cut.stored
        maps: dict[Slot, torch.Tensor] = {}

        def record(name: str, output: Any) -> None:
            for slot, tensor in zip(tree_leaves(self.cut.layers[name]), tree_leaves(output)):
                if isinstance(slot, Slot) and slot.stored:
                    maps[slot] = slot.to_maps(tensor).clone()  # The next layer may work in place.
            if len(maps) == len(stored) and not torch.onnx.is_in_onnx_export():  # The exporter drops the rest itself.
                raise _AllRecorded

        if images.shape[1:] != self.shape:
            images = F.interpolate(images, self.shape[1:], mode="bicubic")
        with hooked(self.layers, record), suppress(_AllRecorded):
            self.network.eval()(images)
        return [maps[slot] for slot in stored]

    @cached_property
    def weights(self) -> State:
        """This part's entries of the network's state dict."""
        names = {*self.cut.frozen, "mean", "std"}
        inside = tuple(f"{name}." for name in self.layers)
        return {
            name: value.to("cpu", memory_format=torch.contiguous_format, copy=True)
            for name, value in self.network.state_dict().items()
            if name in names or name.startswith(inside)
        }

    @cached_property
    def digest(self) -> str:
        """A hash of all that decides the output for an image."""
        layers = [
            (name, repr(layer), [getattr(slot, "stored", None) for slot in tree_leaves(self.cut.layers[name])])
            for name, layer in self.layers.items()
        ]
        return digest_of([self.origin, layers, hashlib.sha256(safetensors.torch.save(self.weights)).hexdigest()])

    def rest(self) -> "TrainedPart":
        """A copy of the network with these layers taken out, in training mode."""
        stand_ins = {id(layer): StandIn(layer, self.cut.layers[name]) for name, layer in self.layers.items()}
        body = copy.deepcopy(self.network.body, memo=dict(stand_ins))  # The memo puts each in its layer's place.
        return TrainedPart(self.network, body, self.shape, list(stand_ins.values())).train()

    @torch.no_grad()
    def _check(self) -> None:
        """Check that the two parts give what the whole network does, and that the second leaves its input alone."""
        images = torch.randn(2, *self.shape, generator=torch.Generator().manual_seed(0))
        cure = "Choose another depth, or use backbone.freeze."
        try:
            features = torch.cat([maps.flatten(1) for maps in self(images)], dim=1)
            rest = self.rest().eval()
            rest(features)
            found = rest(features).logits[:1]
        except (RuntimeError, TypeError) as error:
            raise CloudsegError(f"backbone.stored cannot split this model there ({error}). {cure}") from error
        wanted = self.network.eval()(images[:1]).logits
        if not (found - wanted).abs().max() <= 1e-2 * wanted.abs().max():
            raise CloudsegError(f"backbone.stored cannot split this model there: its output would change. {cure}")


def _placeholder(count: int, shape: tuple[int, ...], device: torch.device) -> torch.Tensor:
    """A tensor that has a shape and takes no memory. It is NaN, so that reading it cannot go unnoticed."""
    return torch.full((), torch.nan, device=device).expand(count, *shape)


class StandIn(nn.Module):
    """Takes the place of a constant layer. It ignores its input, and returns the layer's stored output."""

    def __init__(self, layer: nn.Module, output: Any) -> None:
        super().__init__()
        self.__dict__["layer"] = layer  # Not as a submodule: it is neither trained nor saved.
        self.output = output
        self.slots = [slot for slot in tree_leaves(output) if isinstance(slot, Slot)]
        self.tensors: list[torch.Tensor] = []

    def __getattr__(self, name: str) -> Any:
        """Other layers may read this one's settings, such as its number of channels."""
        return getattr(self.__dict__.get("layer"), name)

    def forward(self, *inputs: Any, **options: Any) -> Any:
        tensors = iter(self.tensors)
        return tree_map_only(Slot, lambda slot: next(tensors), self.output)


class TrainedPart(Network):
    """A Network whose input is (B, values): the stored maps of each item, laid end to end."""

    def __init__(self, whole: Network, body: nn.Module, shape: tuple[int, ...], stand_ins: list[StandIn]) -> None:
        super().__init__(body, whole.classes, **whole.normalisation, multiple=1, custom=whole.custom)
        self.task, self.rates = whole.task, whole.rates
        self.shape = shape
        self.stand_ins = stand_ins
        self.widths = [slot.layout.values for each in stand_ins for slot in each.slots if slot.stored]

    def example(self, channels: int, size: Size) -> torch.Tensor:
        return torch.zeros(1, sum(self.widths))

    def without_padding(self, maps: list[torch.Tensor], images: torch.Tensor) -> list[torch.Tensor]:
        return maps

    def forward(self, images: torch.Tensor) -> Output:
        count = images.shape[0]
        values = iter(images.split(self.widths, dim=1))
        for stand_in in self.stand_ins:
            stand_in.tensors = [
                slot.from_values(next(values)) if slot.stored else _placeholder(count, slot.shape, images.device)
                for slot in stand_in.slots
            ]
        return output_of(self.body(_placeholder(count, self.shape, images.device)), self.classes, axes=2)
