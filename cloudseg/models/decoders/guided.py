"""A head that learns in few steps: a transformer's maps predict the masks, and the pixels only correct their edges."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from cloudseg.models.decoders.parts import Context, Neck, convolution, logits_layer, refinement
from cloudseg.models.encoders.opening import open_stages
from cloudseg.models.encoders.pyramid import PassImage

_STRIDE = 4


class Guided(nn.Module):
    """Coarse logits from the encoder's grid, plus a correction at a quarter of the input's size.

    As in a guided filter, the coarse maps give a gain and a shift for each feature of the pixels. So they can say
    which colour is the object's at each place. In training mode the coarse logits follow the corrected ones as a
    second batch, and get a loss of their own.

    Args:
        stages: those to read, counted from 1. By default they are the blocks half, three quarters and all of the way
            up a transformer, and stages 3 and 4 of a CNN.
        channels: the width at the transformer's grid, and that of the correction.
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
        if len(channels) != 2:
            raise ValueError("model.args.channels must be two widths")

        def chosen(count: int, is_pyramid: bool) -> Any:
            return stages or ([3, 4] if is_pyramid else [max(1, count * quarters // 4) for quarters in (2, 3, 4)])

        self.encoder, stages = open_stages(encoder_name, in_channels, encoder_weights, chosen, **encoder_options)
        self.neck = Neck(stages, None)
        self.pixels = PassImage()
        wide, thin = channels
        self.drop = nn.Dropout2d(dropout)
        self.project = convolution(sum(self.encoder.out_channels[stage] for stage in stages), wide, 1)
        self.context = Context(wide, wide)
        self.around = nn.Sequential(_separable(wide, dilation=1), nn.ReLU(), _separable(wide, dilation=2))
        self.coarse = logits_layer(wide, classes, 1)
        patches = nn.Conv2d(in_channels, thin, 2 * _STRIDE, _STRIDE, _STRIDE // 2, bias=False)
        self.detail = nn.Sequential(patches, nn.BatchNorm2d(thin))
        self.gain = convolution(wide, thin, 1)
        nn.init.constant_(self.gain.get_parameter("1.weight"), 0.3)
        self.shift = nn.Sequential(convolution(wide, 4 * thin, 1), nn.PixelShuffle(2))  # A token knows its quarters.
        self.correct = nn.Sequential(refinement(thin), nn.Conv2d(thin, classes, 3, padding=1))
        self.classify = nn.Linear(wide, classes) if aux_params else None

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        maps, pixels = self.neck(self.encoder(images)), self.pixels(images)
        local = self.project(self.drop(maps)).relu()
        pooled = local.mean((2, 3))
        total = (local + self.around(local + self.context(pooled))).relu()

        size = [(length + _STRIDE - 1) // _STRIDE for length in pixels.shape[2:]]
        pixels = pixels.contiguous(memory_format=torch.channels_last)
        detail = self.detail(F.interpolate(pixels, [_STRIDE * length for length in size], mode="bilinear"))
        coarse, gain, shift = (
            F.interpolate(layer(total), size, mode="bilinear") for layer in (self.coarse, self.gain, self.shift)
        )
        logits = coarse + self.correct((1 + gain) * detail + shift)
        head = self.classify(pooled) if self.classify else None
        if self.training:
            return torch.cat([logits, coarse]), None if head is None else torch.cat([head, head])
        return logits, head


def _separable(channels: int, dilation: int) -> nn.Module:
    """A 3x3 convolution of each channel alone, and then a 1x1 convolution of them all."""
    each = nn.Conv2d(channels, channels, 3, padding=dilation, dilation=dilation, groups=channels, bias=False)
    return nn.Sequential(each, nn.BatchNorm2d(channels), convolution(channels, channels, 1))
