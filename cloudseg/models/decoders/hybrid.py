"""A model with both context and detail: a transformer's maps say what is where, and a thin CNN finds the edges."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from cloudseg.models.decoders.parts import Context, Neck, convolution, logits_layer, refinement, wide_view
from cloudseg.models.encoders.opening import open_stages
from cloudseg.models.encoders.pyramid import PassImage


class Hybrid(nn.Module):
    """The probe's head, enlarged step by step and added to a CNN's features of the pixels.

    Args:
        stages: those to read, counted from 1. By default they are the blocks a third and two thirds of the way up a
            transformer, and stages 3 and 4 of a CNN.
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
        if len(channels) not in (2, 3):
            raise ValueError("model.args.channels must be two or three widths")

        def chosen(count: int, is_pyramid: bool) -> Any:
            return stages or ([3, 4] if is_pyramid else [max(1, count // 3), max(1, 2 * count // 3)])

        self.encoder, stages = open_stages(encoder_name, in_channels, encoder_weights, chosen, **encoder_options)
        self.neck = Neck(stages, None)
        self.pixels = PassImage()
        wide, quarter, half = (*channels, 16)[:3]
        self.drop = nn.Dropout2d(dropout)
        self.project = convolution(sum(self.encoder.out_channels[stage] for stage in stages), wide, 1)
        self.context = Context(wide, wide)
        self.around = nn.Sequential(*wide_view(wide))
        self.to_half = _halving(in_channels, half)
        self.to_quarter = _halving(half, quarter)
        self.narrow = nn.ModuleList(convolution(wider, width, 1) for wider, width in pairwise(channels))
        self.mix = nn.ModuleList(map(refinement, channels[1:]))
        self.segment = logits_layer(channels[-1], classes, 3)
        self.classify = nn.Linear(wide, classes) if aux_params else None

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        maps, pixels = self.neck(self.encoder(images)), self.pixels(images)
        local = self.project(self.drop(maps)).relu()
        pooled = local.mean((2, 3))
        total = (local + self.around(local + self.context(pooled))).relu()
        half = self.to_half(pixels.contiguous(memory_format=torch.channels_last))
        for narrow, mix, detail in zip(self.narrow, self.mix, (self.to_quarter(half.relu()), half)):
            total = mix(F.interpolate(narrow(total), detail.shape[2:], mode="bilinear") + detail)
        return self.segment(total), self.classify(pooled) if self.classify else None


def _halving(inputs: int, outputs: int) -> nn.Module:
    """An even kernel keeps the smaller map centred on the larger one, so that flips agree."""
    return nn.Sequential(nn.Conv2d(inputs, outputs, 4, 2, 1, bias=False), nn.BatchNorm2d(outputs))
