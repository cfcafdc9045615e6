"""An ensemble of small heads on one encoder, which sees the image at several scales."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional as F

from cloudseg.models.decoders.parts import Context, convolution, logits_layer, wide_view, within_cells
from cloudseg.models.encoders.opening import is_pyramid, open_stages
from cloudseg.models.encoders.pyramid import layer_normed
from cloudseg.models.encoders.timm_maps import at_stride
from cloudseg.models.encoders.vit import VitEncoder
from cloudseg.models.pooling import averaged_to

_DILATIONS = (3, 1)
_UPSAMPLE = 2
_CNN_STRIDE = 16


class Tap(NamedTuple):
    """One map of the encoder: that of a block or a stage, for the image enlarged by `scale`."""

    scale: float
    block: int


class Taps(nn.Module):
    """Runs an encoder once for each scale, and returns a map for each tap.

    It takes the encoder's `model` as its own, since saved weights are named so.
    """

    def __init__(self, encoder: Any, taps: Sequence[Tap], cells: int | None) -> None:
        super().__init__()
        self.model = getattr(encoder, "model", encoder)
        vars(self)["encoder"] = encoder  # Not as a second submodule.
        self.taps = taps
        self.cells = cells
        self.out_channels: list[int] = []  # Its output is not a list of stages, so it can be frozen only as a whole.

    def extra_repr(self) -> str:
        return f"taps={self.taps}, cells={self.cells}"

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        encoder: Any = self.encoder
        height, width = images.shape[2:]
        maps: dict[Tap, torch.Tensor] = {}
        for scale in dict.fromkeys(tap.scale for tap in self.taps):
            taps, size = [tap for tap in self.taps if tap.scale == scale], (round(height * scale), round(width * scale))
            if isinstance(encoder, VitEncoder):  # It need run only as deep as the taps at this scale.
                stages = encoder.blocks_on(images, encoder.grid(size), depth=max(tap.block for tap in taps))
            else:
                stages = encoder(F.interpolate(images, size, mode="bicubic") if scale != 1 else images)[1:]
            maps |= {tap: stages[tap.block - 1] for tap in taps}
        grid = encoder.grid((height, width)) if isinstance(encoder, VitEncoder) else at_stride(images, _CNN_STRIDE)
        return [averaged_to(layer_normed(maps[tap]), within_cells(grid, self.cells)) for tap in self.taps]


class Head(nn.Module):
    """A Probe's head with residual convolutions, and an output twice as fine as its input."""

    def __init__(self, inputs: int, channels: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.drop = nn.Dropout2d(dropout)
        self.project = convolution(inputs, channels, 1)
        self.context = Context(channels, channels)
        first = wide_view(channels)
        later = (convolution(channels, channels, 3, dilation) for dilation in _DILATIONS)
        self.residuals = nn.ModuleList([nn.Sequential(*first), *later])
        self.segment = logits_layer(channels, classes * _UPSAMPLE**2, 1)

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        local = self.project(self.drop(maps)).relu()
        mixed = local + self.context(local.mean((2, 3)))
        for residual in self.residuals:
            mixed = mixed + residual(mixed).relu()
        return F.pixel_shuffle(self.segment(mixed), _UPSAMPLE)


class MultiProbe(nn.Module):
    """Each head reads its own maps and has its own loss, so the heads make different mistakes. They are then averaged.

    In training mode it gives every head's logits, one batch after another, and in eval mode their mean.

    Args:
        heads: for each head, the blocks that it reads. `6` is the sixth block, and `6@1.5` is the same block for the
            image enlarged by 1.5. By default they are [[3,6],[2,4]] of a transformer, and [[3,4],[2,4]] of a CNN.
        cells: the most cells along the longer side of the maps. The output has twice as many.
        channels: each head's width.
        dropout: the share of the maps' channels that a head is denied in training.
    """

    def __init__(
        self,
        encoder_name: str,
        encoder_weights: Any,
        in_channels: int,
        classes: int,
        aux_params: dict[str, Any] | None = None,
        heads: Sequence[Sequence[int | str]] | None = None,
        cells: int | None = None,
        channels: int = 64,
        dropout: float = 0.3,
        **encoder_options: Any,
    ) -> None:
        super().__init__()
        if aux_params:
            raise ValueError("it needs model.head=false")
        if cells is not None and cells < 1:
            raise ValueError("model.args.cells must be at least 1")
        read = _parsed(heads if heads is not None else [[3, 4 if is_pyramid(encoder_name) else 6], [2, 4]])
        taps = sorted({tap for each in read for tap in each})

        def chosen(count: int, is_pyramid: bool) -> list[int]:
            if (deepest := max(tap.block for tap in taps)) > count:
                raise ValueError(f"model.args.heads names block {deepest}, and the last is {count}")
            return [deepest]

        encoder, _ = open_stages(encoder_name, in_channels, encoder_weights, chosen, **encoder_options)
        self.encoder = Taps(encoder, taps, cells)
        self.places = [[taps.index(tap) for tap in each] for each in read]
        widths = [sum(encoder.out_channels[tap.block] for tap in each) for each in read]
        self.heads = nn.ModuleList(Head(width, channels, classes, dropout) for width in widths)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        maps = self.encoder(images)
        logits = [head(torch.cat([maps[at] for at in places], dim=1)) for head, places in zip(self.heads, self.places)]
        return torch.cat(logits) if self.training else torch.stack(logits).mean(dim=0)


def _parsed(heads: Any) -> list[list[Tap]]:
    def tap(text: object) -> Tap:
        found = re.fullmatch(r"([1-9]\d*)(?:@(\d*\.?\d+))?", str(text))
        if not found or not 0 < float(found[2] or 1) <= 8:
            raise ValueError(f"model.args.heads takes BLOCK or BLOCK@SCALE, with a scale of up to 8; got {text}")
        return Tap(float(found[2] or 1), int(found[1]))

    if not (
        heads and isinstance(heads, list | tuple) and all(each and isinstance(each, list | tuple) for each in heads)
    ):
        raise ValueError(f"model.args.heads is a list of blocks for each head, as in [[3,6],[4,8@1.5]]; got {heads}")
    return [list(map(tap, each)) for each in heads]
