"""A thin U-Net for fine labels on a CPU. It adds its skip connections, and so costs a fraction of its encoder."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from cloudseg.models.decoders.parts import Context, convolution, logits_layer, refinement
from cloudseg.models.encoders.opening import open_pyramid


class Slim(nn.Module):
    """Starts from the encoder's deepest features and the whole image's context, and doubles their size step by step.

    Args:
        channels: the width of each step, from the deepest on. With one for each of the encoder's stages, the last
            is at half the input's size and predicts four pixels at a time. With fewer, the logits are coarser.
    """

    def __init__(
        self,
        encoder_name: str,
        encoder_weights: Any,
        in_channels: int,
        classes: int,
        aux_params: dict[str, Any] | None = None,
        encoder_depth: int = 5,
        channels: Sequence[int] = (128, 96, 64, 32, 16),
        **encoder_options: Any,
    ) -> None:
        super().__init__()
        self.encoder = open_pyramid(encoder_name, in_channels, encoder_depth, encoder_weights, **encoder_options)
        widths = [width for width in self.encoder.out_channels[:0:-1] if width][: len(channels)]
        channels = channels[: len(widths)]
        self.laterals = nn.ModuleList(convolution(width, out, 1) for width, out in zip(widths, channels))
        self.context = Context(widths[0], channels[0])
        self.narrow = nn.ModuleList(convolution(wide, out, 1) for wide, out in pairwise(channels))
        self.mix = nn.ModuleList(map(refinement, channels))
        self.upscale = 2 if len(widths) == encoder_depth else 1
        self.segment = logits_layer(channels[-1], classes * self.upscale**2, 3)
        self.classify = nn.Linear(widths[0], classes) if aux_params else None

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        deepest, *finer = self.encoder(images)[::-1]
        pooled = deepest.mean((2, 3))
        total = self.mix[0](self.laterals[0](deepest) + self.context(pooled))
        for step, (narrow, features) in enumerate(zip(self.narrow, finer), 1):
            larger = F.interpolate(narrow(total), features.shape[2:], mode="bilinear")
            total = self.mix[step](larger + self.laterals[step](features))
        logits = self.segment(total)
        if self.upscale > 1:
            logits = F.pixel_shuffle(logits, self.upscale)[..., : images.shape[2], : images.shape[3]]
        return logits, self.classify(pooled) if self.classify else None
