"""An ensemble of small heads on one vision transformer, which sees the image at several scales."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional as F

from cloudseg.models.light import PRIOR, convolution
from cloudseg.models.probe import normalised_to, within_cells
from cloudseg.models.vit import VitEncoder, is_vit

_DILATIONS = (3, 1)
_UPSAMPLE = 2


class Tap(NamedTuple):
    """One map of the transformer: a block's output, for the image enlarged by `scale`."""

    scale: float
    block: int


class Taps(VitEncoder):
    """Runs the transformer once for each scale, only as deep as is needed there, and returns a map for each tap."""

    def __init__(self, taps: Sequence[Tap], cells: int | None, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        deepest = max(tap.block for tap in taps)
        if deepest > len(self.model.blocks):
            raise ValueError(f"model.args.heads names block {deepest}, and the last is {len(self.model.blocks)}")
        self.keep_blocks(deepest)
        self.taps = taps
        self.cells = cells
        self.out_channels = []  # Its output is not a list of stages, so it can be frozen only as a whole.

    def extra_repr(self) -> str:
        return f"taps={self.taps}, cells={self.cells}"

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        height, width = images.shape[2:]
        cells = within_cells(self.grid((height, width)), self.cells)
        maps: dict[Tap, torch.Tensor] = {}
        for scale in dict.fromkeys(tap.scale for tap in self.taps):
            taps = [tap for tap in self.taps if tap.scale == scale]
            grid = self.grid((round(height * scale), round(width * scale)))
            blocks = self.blocks_on(images, grid, depth=max(tap.block for tap in taps))
            maps |= {tap: normalised_to(blocks[tap.block - 1], cells) for tap in taps}
        return [maps[tap] for tap in self.taps]


class Head(nn.Module):
    """A Probe's head with residual convolutions, and an output twice as fine as its input."""

    def __init__(self, inputs: int, channels: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.drop = nn.Dropout2d(dropout)
        self.project = convolution(inputs, channels, 1)
        self.context = nn.Linear(channels, channels)
        first = convolution(channels, channels, 3), nn.ReLU(), convolution(channels, channels, 3, dilation=2)
        later = (convolution(channels, channels, 3, dilation) for dilation in _DILATIONS)
        self.residuals = nn.ModuleList([nn.Sequential(*first), *later])
        self.segment = nn.Conv2d(channels, classes * _UPSAMPLE**2, 1)
        self.segment.bias = nn.Parameter(torch.full((classes * _UPSAMPLE**2,), PRIOR))

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        local = self.project(self.drop(maps)).relu()
        mixed = local + self.context(local.mean((2, 3)))[..., None, None]
        for residual in self.residuals:
            mixed = mixed + residual(mixed).relu()
        return F.pixel_shuffle(self.segment(mixed), _UPSAMPLE)


class MultiProbe(nn.Module):
    """Each head reads its own maps and has its own loss, so the heads make different mistakes. They are then averaged.

    In training mode it gives every head's logits, one batch after another, and in eval mode their mean.

    Args:
        heads: for each head, the blocks that it reads. `6` is the sixth block, and `6@1.5` is the same block for the
            image enlarged by 1.5.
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
        heads: Sequence[Sequence[int | str]] = ((3, 6), (2, 4)),
        cells: int | None = None,
        channels: int = 64,
        dropout: float = 0.3,
        **encoder_options: Any,
    ) -> None:
        super().__init__()
        if not is_vit(encoder_name) or aux_params:
            raise ValueError("it needs a vision transformer, such as backbone=dinov2_small, and model.head=false")
        if cells is not None and cells < 1:
            raise ValueError("model.args.cells must be at least 1")
        read = _parsed(heads)
        taps = sorted({tap for each in read for tap in each})
        self.encoder = Taps(taps, cells, encoder_name, in_channels, bool(encoder_weights), **encoder_options)
        self.places = [[taps.index(tap) for tap in each] for each in read]
        width = self.encoder.model.embed_dim
        self.heads = nn.ModuleList(Head(len(each) * width, channels, classes, dropout) for each in read)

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
