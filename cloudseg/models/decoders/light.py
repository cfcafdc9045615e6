"""A head for coarse labels. It predicts at a sixteenth of the input's size and costs little beside its encoder."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from cloudseg.models.decoders.parts import Context, convolution, logits_layer, wide_view
from cloudseg.models.encoders.opening import open_pyramid
from cloudseg.models.pooling import averaged_to

_LEVEL = 4  # Features at a stride of 2 ** 4.


class Light(nn.Module):
    """Sums the encoder's features from stride 8 on, adds the whole image's context, and convolves twice."""

    def __init__(
        self,
        encoder_name: str,
        encoder_weights: Any,
        in_channels: int,
        classes: int,
        aux_params: dict[str, Any] | None = None,
        encoder_depth: int = 5,
        channels: int = 64,
        **encoder_options: Any,
    ) -> None:
        super().__init__()
        if encoder_depth < _LEVEL:
            raise ValueError(f"encoder_depth must be {_LEVEL} or 5")
        self.encoder = open_pyramid(encoder_name, in_channels, encoder_depth, encoder_weights, **encoder_options)
        widths = self.encoder.out_channels[_LEVEL - 1 :]
        self.laterals = nn.ModuleList(convolution(width, channels, 1) for width in widths)
        self.context = Context(widths[-1], channels)
        self.mix = nn.Sequential(nn.ReLU(), *wide_view(channels), nn.ReLU())
        self.segment = logits_layer(channels, classes, 1)
        self.classify = nn.Linear(widths[-1], classes) if aux_params else None

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        fine, middle, *coarse = self.encoder(images)[_LEVEL - 1 :]
        size = middle.shape[2:]
        pooled = (middle, *coarse)[-1].mean((2, 3))
        total = self.context(pooled)
        for lateral, features in zip(self.laterals, (averaged_to(fine, size), middle, *coarse)):
            total = total + F.interpolate(lateral(features), size, mode="bilinear")
        return self.segment(self.mix(total)), self.classify(pooled) if self.classify else None
