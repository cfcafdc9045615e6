"""A model with both context and detail: a transformer's maps say what is where, and a thin CNN finds the edges."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from cloudseg.models.light import PRIOR, convolution
from cloudseg.models.probe import Neck, checked_stages
from cloudseg.models.vit import VitEncoder, is_vit


class NeckWithPixels(Neck):
    """Passes the image on beside the joined maps, so that `backbone.stored` keeps both."""

    def forward(self, features: list[torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:  # type: ignore[override]
        return super().forward(features), features[0]


class Hybrid(nn.Module):
    """The probe's head on a vision transformer, enlarged step by step and added to a CNN's features of the pixels.

    Args:
        stages: the blocks to read, counted from 1. By default, those a third and two thirds of the way up.
        channels: the width at the transformer's grid, and then at a quarter of the input's size. A third width adds a
            step at half of it.
        dropout: the share of the transformer's channels that are dropped in training.
    """

    def __init__(
        self,
        encoder_name: str,
        encoder_weights: Any,
        in_channels: int,
        classes: int,
        aux_params: dict[str, Any] | None = None,
        stages: Sequence[int] | None = None,
        channels: Sequence[int] = (96, 32),
        dropout: float = 0.1,
        **encoder_options: Any,
    ) -> None:
        super().__init__()
        if not is_vit(encoder_name) or len(channels) not in (2, 3):
            raise ValueError("it needs a vision transformer, such as backbone=dinov2_small, and two or three channels")
        self.encoder = VitEncoder(encoder_name, in_channels, bool(encoder_weights), **encoder_options)
        blocks = len(self.encoder.out_channels) - 1
        stages = checked_stages(stages or [max(1, blocks // 3), max(1, 2 * blocks // 3)], blocks)
        self.encoder.keep_blocks(stages[-1])
        self.neck = NeckWithPixels(stages, None)
        wide, quarter, half = (*channels, 16)[:3]
        self.drop = nn.Dropout2d(dropout)
        self.project = convolution(sum(self.encoder.out_channels[stage] for stage in stages), wide, 1)
        self.context = nn.Linear(wide, wide)
        self.around = nn.Sequential(convolution(wide, wide, 3), nn.ReLU(), convolution(wide, wide, 3, dilation=2))
        self.to_half = _halving(in_channels, half)
        self.to_quarter = _halving(half, quarter)
        self.narrow = nn.ModuleList(convolution(wider, width, 1) for wider, width in pairwise(channels))
        self.mix = nn.ModuleList(
            nn.Sequential(nn.ReLU(), convolution(each, each, 3), nn.ReLU()) for each in channels[1:]
        )
        self.segment = nn.Conv2d(channels[-1], classes, 3, padding=1)
        self.segment.bias = nn.Parameter(torch.full((classes,), PRIOR))
        self.classify = nn.Linear(wide, classes) if aux_params else None

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        maps, pixels = self.neck(self.encoder(images))
        local = self.project(self.drop(maps)).relu()
        pooled = local.mean((2, 3))
        total = (local + self.around(local + self.context(pooled)[..., None, None])).relu()
        half = self.to_half(pixels.contiguous(memory_format=torch.channels_last))
        for narrow, mix, detail in zip(self.narrow, self.mix, (self.to_quarter(half.relu()), half)):
            total = mix(F.interpolate(narrow(total), detail.shape[2:], mode="bilinear") + detail)
        return self.segment(total), self.classify(pooled) if self.classify else None


def _halving(inputs: int, outputs: int) -> nn.Module:
    """An even kernel keeps the smaller map centred on the larger one, so that flips agree."""
    return nn.Sequential(nn.Conv2d(inputs, outputs, 4, 2, 1, bias=False), nn.BatchNorm2d(outputs))
