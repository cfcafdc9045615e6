"""A pretrained 2-D encoder over the slices, and a thin 3-D decoder."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from cloudseg.models.decoders.parts import logits_layer
from cloudseg.models.encoders.opening import open_pyramid
from cloudseg.models.encoders.over_slices import OverSlices
from cloudseg.models.solid.parts import convolution, levels_for


class Slim3D(nn.Module):
    """`Slim` with a third axis. Thin slices are encoded two at a time, which halves the work.

    Args:
        channels: the width of each of the encoder's stages in the decoder, from the deepest on.
        spacing: a voxel's sides along D, H and W, in any unit.
    """

    def __init__(
        self,
        encoder_name: str,
        encoder_weights: Any,
        in_channels: int,
        classes: int,
        aux_params: dict[str, Any] | None = None,
        encoder_depth: int = 4,
        channels: Sequence[int] = (96, 64, 48, 32),
        spacing: Sequence[float] = (1, 1, 1),
        **encoder_options: Any,
    ) -> None:
        super().__init__()
        if len(channels) != encoder_depth:
            raise ValueError(f"model.args.channels needs a width for each of the {encoder_depth} stages")
        _, first, *others = levels = levels_for(spacing, encoder_depth, halves_slices=True)
        stacked = in_channels * (first.stride[0] + 2)
        encoder = open_pyramid(encoder_name, stacked, encoder_depth, encoder_weights, **encoder_options)
        self.encoder = OverSlices(encoder, first.stride[0])
        widths = [width for width in encoder.out_channels[:0:-1] if width]
        channels = channels[: len(widths)]
        self.pooled = [math.prod(each.stride[0] for each in others[:count]) for count in range(encoder_depth)][::-1]
        """For each stage, how many of its slices are averaged."""
        self.laterals = nn.ModuleList(map(convolution, widths, channels))
        self.narrow = nn.ModuleList(convolution(wide, out) for wide, out in pairwise(channels))
        self.mix = nn.ModuleList(
            nn.Sequential(nn.ReLU(), convolution(width, width, level.kernel), nn.ReLU())
            for width, level in zip(channels, levels[::-1])
        )
        self.block = first.stride
        """The voxels that one cell of the last map predicts."""
        self.segment = logits_layer(channels[-1], classes * math.prod(self.block), (1, 3, 3), nn.Conv3d)
        self.classify = nn.Linear(widths[0], classes) if aux_params else None

    def forward(self, volumes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        stages = zip(self.laterals, self.encoder(volumes)[::-1], self.pooled)
        maps = [(lateral(_averaged(each, slices)), each) for lateral, each, slices in stages]
        total = self.mix[0](maps[0][0])
        for narrow, mix, (finer, _) in zip(self.narrow, list(self.mix)[1:], maps[1:]):
            total = mix(finer + F.interpolate(narrow(total), finer.shape[2:]))
        depth, height, width = volumes.shape[2:]
        logits = _shuffled(self.segment(total), self.block)
        if len(maps) == len(self.pooled):  # Else the encoder has no map at a stride of 2, and the logits are coarser.
            logits = logits[..., :height, :width]
        return logits[:, :, :depth], self.classify(maps[0][1].mean((2, 3, 4))) if self.classify else None


def _averaged(maps: torch.Tensor, slices: int) -> torch.Tensor:
    """The mean of every so many slices. The last is repeated to fill its group."""
    if slices == 1:
        return maps
    by_slice = maps.movedim(1, -1)
    if short := -maps.shape[2] % slices:
        by_slice = torch.cat([by_slice, *[by_slice[:, -1:]] * short], dim=1)
    return by_slice.unflatten(1, (-1, slices)).mean(2).movedim(-1, 1)


def _shuffled(maps: torch.Tensor, block: Sequence[int]) -> torch.Tensor:
    """`pixel_shuffle` with three axes."""
    cells = maps.unflatten(1, (-1, *block)).permute(0, 1, 5, 2, 6, 3, 7, 4)
    return cells.flatten(6).flatten(4, 5).flatten(2, 3)
