"""A network that finds bright voxels at next to no cost, so that a benchmark measures the handling of volumes."""

import torch
from torch import nn


class Bright(nn.Module):
    def __init__(self, in_channels: int, classes: int) -> None:
        super().__init__()
        self.level = nn.Parameter(torch.tensor(0.2))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return 8 * (images[:, 1:2] - self.level)
