"""A small head on a few of an encoder's stages. It suits an encoder that is frozen, and coarse labels."""

from collections.abc import Sequence
from typing import Any

import torch
from segmentation_models_pytorch.encoders import get_encoder
from torch import nn
from torch.nn import functional as F

from cloudseg.geometry.resize import Size
from cloudseg.models.light import PRIOR, convolution
from cloudseg.models.pooling import averaged_to
from cloudseg.models.vit import VitEncoder, is_vit

_CNN_STAGES = 5


class Neck(nn.Module):
    """Joins some stages into one map. It has no weights, so its output can be stored along with the encoder's."""

    def __init__(self, stages: Sequence[int], cells: int | None) -> None:
        super().__init__()
        self.stages = stages
        self.cells = cells

    def extra_repr(self) -> str:
        return f"stages={self.stages}, cells={self.cells}"

    def forward(self, features: list[torch.Tensor]) -> torch.Tensor:
        rows, columns = features[self.stages[-1]].shape[2:]
        cells = within_cells((rows, columns), self.cells)
        return torch.cat([normalised_to(features[stage], cells) for stage in self.stages], dim=1)


def within_cells(grid: Size, cells: int | None) -> Size:
    """A grid of the same shape, with at most `cells` along its longer side."""
    factor = max(1, max(grid) / (cells or max(grid)))
    rows, columns = (max(1, round(length / factor)) for length in grid)
    return rows, columns


def normalised_to(maps: torch.Tensor, size: Size) -> torch.Tensor:
    """Maps averaged to `size`. Each position is normalised first, since a transformer has a few that are huge."""
    return averaged_to(F.layer_norm(maps.permute(0, 2, 3, 1), maps.shape[1:2]).permute(0, 3, 1, 2), size)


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
        if cells is not None and cells < 1:
            raise ValueError("model.args.cells must be at least 1")
        if is_vit(encoder_name):
            self.encoder = VitEncoder(encoder_name, in_channels, bool(encoder_weights), **encoder_options)
            blocks = len(self.encoder.out_channels) - 1
            stages = checked_stages(stages or [max(1, blocks // 4), max(1, blocks // 2)], blocks)
            self.encoder.keep_blocks(stages[-1])
        else:
            stages = checked_stages(stages or [3, 4], _CNN_STAGES)
            self.encoder = get_encoder(encoder_name, in_channels, stages[-1], encoder_weights, **encoder_options)
        self.neck = Neck(stages, cells)
        self.project = convolution(sum(self.encoder.out_channels[stage] for stage in stages), channels, 1)
        self.context = nn.Linear(channels, channels)
        self.mix = nn.Sequential(
            convolution(channels, channels, 3),
            nn.ReLU(),
            convolution(channels, channels, 3, dilation=2),
            nn.ReLU(),
        )
        self.segment = nn.Conv2d(channels, classes, 1)
        self.segment.bias = nn.Parameter(torch.full((classes,), PRIOR))
        self.classify = nn.Linear(channels, classes) if aux_params else None

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        local = self.project(self.neck(self.encoder(images))).relu()
        pooled = local.mean((2, 3))
        mixed = self.mix(local + self.context(pooled)[..., None, None])
        return self.segment(mixed), self.classify(pooled) if self.classify else None


def checked_stages(stages: Any, most: int) -> list[int]:
    if not isinstance(stages, Sequence) or not all(isinstance(each, int) and 1 <= each <= most for each in stages):
        raise ValueError(f"model.args.stages must be a list of numbers from 1 to {most}; got {stages}")
    return sorted(set(stages))
