"""Convolutions in bf16 give what they do in fp32. Without the guard these fail on a CPU with bf16 instructions."""

import copy

import pytest
import torch
from torch import nn

from cloudseg.models.blocks import checkpoint_blocks
from cloudseg.models.network import Network


class Block(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, maps):
        return self.layer(maps)


def gradients(network, images, mixed):
    with torch.autocast("cpu", enabled=mixed):
        logits = network(images).logits
    return torch.autograd.grad(logits.square().sum(), list(network.parameters()))


@pytest.mark.parametrize("checkpoints", [False, True])
@pytest.mark.parametrize(
    ("layer", "size"),
    [
        (lambda: nn.Conv2d(32, 32, 3, padding=2, dilation=2, groups=32), (31, 31)),
        (lambda: nn.Conv2d(32, 32, 3, padding=12, dilation=12, groups=4), (48, 48)),
        (lambda: nn.Conv3d(32, 32, 3, padding=1), (2, 8, 8)),
    ],
)
def test_gradients_in_bf16_are_those_of_fp32(layer, size, checkpoints):
    torch.manual_seed(0)
    network = Network(nn.Sequential(Block(layer())), 32, [0], [1], multiple=1).place(torch.device("cpu"))
    images = torch.randn(4, 32, *size)
    wanted = gradients(network, images, mixed=False)
    network = copy.deepcopy(network)
    if checkpoints:
        checkpoint_blocks(network)
    for _ in range(3):
        [torch.full((10**power,), 1e30) for power in range(3, 7)]  # What freed memory is left holding.
        for found, right in zip(gradients(network, images, mixed=True), wanted):
            assert (found - right).norm() < 0.02 * right.norm()
