"""A small U-Net that is 3-D throughout."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from cloudseg.models.decoders.parts import logits_layer
from cloudseg.models.solid.parts import Level, convolution, levels_for


class Unet3D(nn.Module):
    """It has no backbone, so it starts from random weights.

    Args:
        channels: the width of each level, from the input's size down.
        spacing: a voxel's sides along D, H and W, in any unit.
    """

    def __init__(
        self,
        in_channels: int,
        classes: int,
        aux_params: dict[str, Any] | None = None,
        channels: Sequence[int] = (16, 32, 64, 128, 192),
        spacing: Sequence[float] = (1, 1, 1),
    ) -> None:
        super().__init__()
        levels = levels_for(spacing, len(channels) - 1)
        self.down = nn.ModuleList(map(_block, [in_channels, *channels], channels, levels))
        self.narrow = nn.ModuleList(convolution(wide, out) for out, wide in pairwise(channels))
        self.up = nn.ModuleList(
            nn.Sequential(nn.ReLU(), convolution(width, width, level.kernel), nn.ReLU())
            for width, level in zip(channels[:-1], levels)
        )
        self.segment = logits_layer(channels[0], classes, 1, nn.Conv3d)
        self.classify = nn.Linear(channels[-1], classes) if aux_params else None

    def forward(self, volumes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        maps = [volumes]
        for block in self.down:
            maps.append(block(maps[-1]))
        total = maps[-1]
        for narrow, mix, skip in list(zip(self.narrow, self.up, maps[1:]))[::-1]:
            total = mix(skip + F.interpolate(narrow(total), skip.shape[2:]))
        return self.segment(total), self.classify(maps[-1].mean((2, 3, 4))) if self.classify else None


def _block(inputs: int, outputs: int, level: Level) -> nn.Module:
    first, second = (
        convolution(inputs, outputs, level.kernel, level.stride),
        convolution(outputs, outputs, level.kernel),
    )
    return nn.Sequential(first, nn.ReLU(), second, nn.ReLU())
