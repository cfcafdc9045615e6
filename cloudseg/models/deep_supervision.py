"""`trainer.deep_supervision`: a decoder's coarser maps predict the masks too. Only training has these heads."""

import math
from collections import defaultdict

import torch
from torch import nn

from cloudseg.models.network import Network
from cloudseg.models.output import Output
from cloudseg.models.surgery import hooked
from cloudseg.system.errors import CloudsegError

_LEAST_SIDE = 2


class DeeplySupervised(nn.Module):
    """A network with a linear head on each of the `count` finest maps that are coarser than its logits."""

    def __init__(self, network: Network, count: int, example: torch.Tensor) -> None:
        super().__init__()
        maps = _decoder_maps(network, example)
        if len(maps) < count:
            raise CloudsegError(
                f"trainer.deep_supervision={count}, and this decoder has {len(maps)} maps that are coarser than its "
                "logits. Lower it."
            )
        self.network = network
        self.names = list(maps)[:count]
        self.heads = nn.ModuleList(nn.Linear(maps[name], network.classes) for name in self.names)
        for parameter in self.heads.parameters():  # So they do not disturb a decoder that is already trained.
            nn.init.zeros_(parameter)

    def forward(self, images: torch.Tensor) -> Output:
        maps: dict[str, torch.Tensor] = {}
        with hooked({name: self.network.get_submodule(name) for name in self.names}, maps.__setitem__):
            output: Output = self.network(images)
        more = [head(maps[name].movedim(1, -1)).movedim(-1, 1).float() for name, head in zip(self.names, self.heads)]
        return output._replace(auxiliary=(*output.auxiliary, *self.network.without_padding(more, images)))


@torch.no_grad()
def _decoder_maps(network: Network, example: torch.Tensor) -> dict[str, int]:
    """The last layer to give a map of each size, with its width, the finest first. They are found by running it."""
    encoder = set(getattr(network.body, "encoder", nn.Identity()).modules())
    layers = {name: layer for name, layer in network.named_modules() if layer not in encoder and layer is not network}
    shapes = defaultdict[str, list[torch.Size]](list)
    with hooked(layers, lambda name, output: shapes[name].append(getattr(output, "shape", torch.Size()))):
        logits = network.eval()(example).logits
    last = {}
    for name, (shape, *again) in shapes.items():
        is_map = len(shape) == logits.ndim and min(shape[-2:]) >= _LEAST_SIDE and shape[1] != network.classes
        if is_map and not again and 2 * math.prod(shape[2:]) <= math.prod(logits.shape[2:]):
            last[math.prod(shape[2:])] = name, shape[1]
    return dict(last[size] for size in sorted(last, reverse=True))
