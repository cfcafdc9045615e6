"""The Cut: the place in a network where constant layers end and training begins.

It is found by running the network, so it works for any encoder and any depth. A layer is constant if no gradient
flows through it once the first stages are frozen. Of the constant layers' outputs, only those that the rest reads
are stored.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch
from timm.layers import DropPath
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map_only

from cloudseg.features.maps import MapLayout
from cloudseg.geometry.resize import Size
from cloudseg.models.encoders.pyramid import PassImage
from cloudseg.models.encoders.vit import VitEncoder
from cloudseg.models.network import Network
from cloudseg.models.surgery import freeze_stages, hooked
from cloudseg.system.errors import CloudsegError

# Storing an Identity would store its input twice, and storing a dropout would switch it off.
_NEVER_STORED = (nn.Identity, nn.Dropout, nn.Dropout1d, nn.Dropout2d, DropPath)


@dataclass(eq=False)
class Slot:
    """One tensor in the output of a constant layer."""

    shape: tuple[int, ...]
    """The shape of this output for one item."""
    layout: MapLayout
    channels_first: bool
    stored: bool = False

    def to_maps(self, tensor: torch.Tensor) -> torch.Tensor:
        """The tensor as (B, positions, channels)."""
        tensor = tensor.movedim(1, -1) if self.channels_first else tensor
        return tensor.reshape(-1, self.layout.positions, self.layout.channels)

    def from_values(self, values: torch.Tensor) -> torch.Tensor:
        """The tensor again, as a view of its maps' values, which are (B, positions * channels)."""
        if self.channels_first:
            return values.unflatten(1, (*self.shape[1:], self.shape[0])).movedim(-1, 1)
        return values.unflatten(1, self.shape)


@dataclass(frozen=True)
class Cut:
    frozen: list[str]
    """The names of the parameters before the cut."""
    layers: dict[str, Any]
    """Each constant layer's output, in the order of the calls, with a Slot in the place of each tensor."""
    output_size: Size
    """The height and width of the logits."""

    @property
    def stored(self) -> list[Slot]:
        return [slot for slot in tree_leaves(self.layers) if isinstance(slot, Slot) and slot.stored]


@torch.enable_grad()
def find_cut(network: Network, depth: int | str, example: torch.Tensor) -> Cut:
    """The cut after `depth` stages of the encoder, or after "all" of it. `example` is a batch of one image."""
    if not list(network.encoder.parameters()):
        raise CloudsegError("backbone.stored needs a model with its first layers in an attribute named `encoder`.")
    if isinstance(depth, int):
        freeze_stages(network, depth, example, "backbone.stored")
    else:
        network.encoder.requires_grad_(False)
    network.eval()
    size = example.shape[2], example.shape[3]
    patches = network.encoder.grid(size) if isinstance(network.encoder, VitEncoder) else None
    layers: dict[str, Any] = {}
    leaves: dict[Slot, torch.Tensor] = {}

    def replace_with_leaves(name: str, output: Any) -> Any:
        """Give the layer's tensors a fresh start in autograd, so that a gradient shows which of them are read."""
        layers[name] = tree_map_only(torch.Tensor, lambda tensor: _slot(tensor, size, patches), output)
        slots = iter(slot for slot in tree_leaves(layers[name]) if isinstance(slot, Slot))
        return tree_map_only(
            torch.Tensor,
            lambda tensor: leaves.setdefault(next(slots), tensor.detach().requires_grad_()).clone(),
            output,
        )

    constant = _constant_layers(network, example)
    images = example.clone().requires_grad_()
    with hooked(constant, replace_with_leaves):
        logits, head, auxiliary = network(images)
    total = sum((each.sum() for each in (head, *auxiliary) if each is not None), logits.sum())
    through_images, *gradients = torch.autograd.grad(total, [images, *leaves.values()], allow_unused=True)
    if through_images is not None:
        raise CloudsegError(
            f"backbone.stored={depth} stores nothing here, or a layer after it reads the image itself. Raise it, or "
            "use backbone.freeze."
        )
    for slot, gradient in zip(leaves, gradients):
        slot.stored = gradient is not None and gradient.numel() > 0  # Some encoders have an empty map at a stride of 2.
    frozen = [name for name, parameter in network.named_parameters() if not parameter.requires_grad]
    return Cut(frozen, layers, (logits.shape[2], logits.shape[3]))


def _constant_layers(network: Network, example: torch.Tensor) -> dict[str, nn.Module]:
    """The outermost layers of the encoder and the neck that have nothing to train, and follow nothing that has."""
    inside = {*network.encoder.modules(), *getattr(network.body, "neck", nn.Identity()).modules()}
    candidates = {
        name: layer
        for name, layer in network.named_modules()
        if (layer in inside or isinstance(layer, PassImage)) and not isinstance(layer, _NEVER_STORED)
        if not any(parameter.requires_grad for parameter in layer.parameters())
    }
    calls = defaultdict(list)

    def note(name: str, output: Any) -> None:
        tensors = [each for each in tree_leaves(output) if isinstance(each, torch.Tensor)]
        storable = (each.is_floating_point() and each.ndim > 1 and len(each) == 1 for each in tensors)
        calls[name].append(tensors and all(storable) and not any(each.requires_grad for each in tensors))

    with hooked(candidates, note):
        network(example)
    constant = [name for name, found in calls.items() if found == [True]]  # A layer that is called twice stays live.
    return {name: candidates[name] for name in constant if not any(name.startswith(f"{each}.") for each in constant)}


def _slot(tensor: torch.Tensor, image: Size, patches: Size | None) -> Slot:
    """Read a tensor as (channels, rows, columns), as (rows, columns, channels), or as (tokens, channels)."""
    shape = tuple(tensor.shape[1:])
    if len(shape) != 3:
        positions = math.prod(shape[:-1])
        on_patches = len(shape) == 2 and patches is not None and positions >= math.prod(patches)
        return Slot(shape, MapLayout(positions, shape[-1], patches if on_patches else None), channels_first=False)

    def distortion(grid: Size) -> float:
        return abs(math.log(grid[0] * image[1] / (grid[1] * image[0])))

    channels_first = not shape[0] or distortion(shape[1:]) <= distortion(shape[:2]) or shape[0] > image[0]
    grid, channels = (shape[1:], shape[0]) if channels_first else (shape[:2], shape[2])
    return Slot(shape, MapLayout(math.prod(grid), channels, grid), channels_first)
