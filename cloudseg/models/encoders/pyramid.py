"""A pyramid from an encoder whose maps all lie on one grid, as a vision transformer's do."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional as F

from cloudseg.models.encoders.timm_maps import at_stride

_WIDTHS = (32, 64, 128, 256, 384)
"""At strides of 2 to 32."""


class PassImage(nn.Module):
    """Hands the image on to layers that train. `backbone.stored` stores its output, at whatever depth it cuts."""

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return images


class Pyramid(nn.Module):
    """Four of the blocks, spread evenly, are each narrowed and resized to one stride, as in ViTDet (Li et al. 2022).

    The finest map is a convolution of the pixels, since patches have lost the edges. These layers are new, so they
    learn at the decoder's rate, and `backbone.freeze` and `backbone.stored` count the blocks of the `backbone`.
    """

    def __init__(self, backbone: Any, depth: int, output_stride: int) -> None:
        super().__init__()
        blocks = len(backbone.out_channels) - 1
        self.blocks = [max(1, round(blocks * level / 4)) for level in range(1, max(depth, 2))]
        backbone.keep_blocks(self.blocks[-1])
        self.backbone = backbone
        self.depth = depth
        self.output_stride = min(output_stride, 2**depth)
        self.out_channels = [backbone.out_channels[0], *_WIDTHS[:depth]]
        self.pixels = PassImage()
        self.stem = _activated(nn.Conv2d(self.out_channels[0], _WIDTHS[0], 3, 2, 1, bias=False))
        self.laterals = nn.ModuleList(
            _activated(nn.Conv2d(backbone.out_channels[block], width, 1, bias=False))
            for block, width in zip(self.blocks, _WIDTHS[1:])
        )

    @property
    def pretrained_part(self) -> Any:
        return self.backbone

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        pixels, maps = self.pixels(images), self.backbone(images)[1:]
        pyramid = [pixels, self.stem(pixels)]
        for level, (block, lateral) in enumerate(zip(self.blocks, self.laterals), 2):
            size = at_stride(pixels, min(2**level, self.output_stride))
            pyramid.append(F.interpolate(lateral(layer_normed(maps[block - 1])), size, mode="bilinear"))
        return pyramid[: self.depth + 1]


def _activated(layer: nn.Conv2d) -> nn.Module:
    """It keeps no statistics, since a map that the decoder never reads has no input under `backbone.stored`."""
    return nn.Sequential(layer, nn.GroupNorm(8, layer.out_channels), nn.ReLU())


def layer_normed(maps: torch.Tensor) -> torch.Tensor:
    """Each position normalised by itself, since a transformer has a few that are huge."""
    return F.layer_norm(maps.permute(0, 2, 3, 1), maps.shape[1:2]).permute(0, 3, 1, 2)
