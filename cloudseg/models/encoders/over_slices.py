"""A 2-D encoder as the encoder of a 3-D network."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional as F


class OverSlices(nn.Module):
    """Runs a 2-D encoder on every `stride` slices, with one more on each side, as channels."""

    def __init__(self, encoder: Any, stride: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.out_channels = encoder.out_channels
        self.stride = stride
        self.stack = stride + 2

    def forward(self, volumes: torch.Tensor) -> list[torch.Tensor]:
        padded = F.pad(volumes, (0, 0, 0, 0, 1, 1 + -volumes.shape[2] % self.stride), mode="replicate")
        stacks = padded.unfold(2, self.stack, self.stride).permute(0, 2, 3, 4, 5, 1).flatten(4).flatten(0, 1)
        maps = self.encoder(stacks.movedim(-1, 1))
        return [each.unflatten(0, (len(volumes), -1)).transpose(1, 2) for each in maps]
