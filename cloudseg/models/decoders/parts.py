"""The layers that the decoders share."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from cloudseg.geometry.resize import Size
from cloudseg.models.encoders.pyramid import layer_normed
from cloudseg.models.pooling import averaged_to

_PRIOR = -1.7  # The logit of 15%: most pixels are outside most masks.


def convolution(inputs: int, outputs: int, kernel: int, dilation: int = 1) -> nn.Module:
    """A convolution that keeps the map's size, and BatchNorm."""
    layer = nn.Conv2d(inputs, outputs, kernel, padding=dilation * (kernel // 2), dilation=dilation, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


def wide_view(channels: int) -> list[nn.Module]:
    """Two 3x3 convolutions that together see 7x7 cells."""
    return [convolution(channels, channels, 3), nn.ReLU(), convolution(channels, channels, 3, dilation=2)]


def refinement(channels: int) -> nn.Module:
    """What follows each sum on the way up."""
    return nn.Sequential(nn.ReLU(), convolution(channels, channels, 3), nn.ReLU())


def logits_layer(inputs: int, outputs: int, kernel: int | Size, kind: Any = nn.Conv2d) -> nn.Conv2d:
    padding = kernel // 2 if isinstance(kernel, int) else tuple(each // 2 for each in kernel)
    layer: nn.Conv2d = kind(inputs, outputs, kernel, padding=padding)
    layer.bias = nn.Parameter(torch.full((outputs,), _PRIOR))
    return layer


class Context(nn.Linear):
    """Turns the mean of a map over the whole image into a shift of every cell of another."""

    def forward(self, pooled: torch.Tensor) -> torch.Tensor:
        return super().forward(pooled)[..., None, None]


class Neck(nn.Module):
    """Joins some stages into one map. It has no weights, so its output can be stored along with the encoder's."""

    def __init__(self, stages: Sequence[int], cells: int | None) -> None:
        super().__init__()
        if cells is not None and cells < 1:
            raise ValueError("model.args.cells must be at least 1")
        self.stages = stages
        self.cells = cells

    def extra_repr(self) -> str:
        return f"stages={self.stages}, cells={self.cells}"

    def forward(self, features: list[torch.Tensor]) -> torch.Tensor:
        rows, columns = features[self.stages[-1]].shape[2:]
        cells = within_cells((rows, columns), self.cells)
        return torch.cat([averaged_to(layer_normed(features[stage]), cells) for stage in self.stages], dim=1)


def within_cells(grid: Size, cells: int | None) -> Size:
    """A grid of the same shape, with at most `cells` along its longer side."""
    factor = max(1, max(grid) / (cells or max(grid)))
    rows, columns = (max(1, round(length / factor)) for length in grid)
    return rows, columns
