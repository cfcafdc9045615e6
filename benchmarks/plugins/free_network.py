"""A network that costs next to nothing, so that all of a command's time is the host's."""

import torch
from torch import nn


class Sampled(nn.Module):
    """One pixel for each of the 8x12 cells of an image of 256x384."""

    def __init__(self) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(()))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.gain * images[:, :, 16::32, 16::32]


class Free(nn.Module):
    """Bright cells get high probabilities, since maps that were low throughout would be quick to score."""

    def __init__(self, in_channels: int, classes: int, cells: int) -> None:
        super().__init__()
        self.encoder = Sampled()
        self.bias = nn.Parameter(torch.zeros(classes, 1, 1))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return 6 * self.encoder(images).mean(1, keepdim=True) + 2 + self.bias
