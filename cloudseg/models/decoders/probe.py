"""A small head on a few of an encoder's stages. It suits an encoder that is frozen, and coarse labels."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from cloudseg.models.decoders.parts import Context, Neck, convolution, logits_layer, wide_view
from cloudseg.models.encoders.opening import open_stages


class Probe(nn.Module):
    """A 1x1 convolution of the stages, the whole image's context added to it, and two 3x3 convolutions.

    Args:
        stages: the encoder's stages to read, counted from 1. Those of a vision transformer are its blocks. By
            default they are 3 and 4 of a CNN, and the blocks a quarter and half of the way up a transformer.
        cells: the most cells along the longer side of the output. Finer maps are averaged down to that.
        channels: the head's width.
    """

    def __init__(
        self,
        encoder_name: str,
        encoder_weights: Any,
        in_channels: int,
        classes: int,
        aux_params: dict[str, Any] | None = None,
        stages: Sequence[int] | None = None,
        cells: int | None = None,
        channels: int = 64,
        **encoder_options: Any,
    ) -> None:
        super().__init__()

        def chosen(count: int, is_pyramid: bool) -> Any:
            return stages or ([3, 4] if is_pyramid else [max(1, count // 4), max(1, count // 2)])

        self.encoder, stages = open_stages(encoder_name, in_channels, encoder_weights, chosen, **encoder_options)
        self.neck = Neck(stages, cells)
        self.project = convolution(sum(self.encoder.out_channels[stage] for stage in stages), channels, 1)
        self.context = Context(channels, channels)
        self.mix = nn.Sequential(*wide_view(channels), nn.ReLU())
        self.segment = logits_layer(channels, classes, 1)
        self.classify = nn.Linear(channels, classes) if aux_params else None

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        local = self.project(self.neck(self.encoder(images))).relu()
        pooled = local.mean((2, 3))
        mixed = self.mix(local + self.context(pooled))
        return self.segment(mixed), self.classify(pooled) if self.classify else None
