"""Vision transformers from timm, as encoders for images of any size."""

from typing import Any

import timm
import torch
from torch import nn
from torch.nn import functional as F

from cloudseg.geometry.resize import Size

_FAMILIES = ["vision_transformer", "deit", "eva"]  # timm's modules of plain transformers. DINOv3 is in `eva`.
_FEW_TOKENS = 1024


def is_vit(name: str) -> bool:
    """Whether a `backbone.name` is a transformer whose blocks all work on one grid of patches."""
    return name.startswith("tu-") and timm.models.is_model_in_modules(name[3:], _FAMILIES)


def choose_attention(block: Any, on_cpu: bool, tokens: int) -> None:
    """On a CPU in bf16, a short sequence is faster through plain matrix products than through fused attention."""
    block.attn.fused_attn = not (on_cpu and torch.is_autocast_enabled("cpu") and tokens <= _FEW_TOKENS)


class VitEncoder(nn.Module):
    """Returns the image and then each block's tokens as a map, as an smp encoder does with its stages.

    The image is first resized to a whole number of patches, so the maps cover all of it and nothing else.
    """

    def __init__(self, name: str, in_channels: int, pretrained: bool, **options: Any) -> None:
        super().__init__()
        model: Any = timm.create_model(
            name.removeprefix("tu-"), pretrained, in_chans=in_channels, num_classes=0, dynamic_img_size=True, **options
        )
        self.patch: Size = model.patch_embed.patch_size
        self.out_channels = [in_channels] + [model.embed_dim] * len(model.blocks)
        self.model = model

    def keep_blocks(self, count: int) -> None:
        self.model.prune_intermediate_layers([count - 1], prune_norm=True)
        self.out_channels = self.out_channels[: count + 1]

    def grid(self, size: Size) -> Size:
        """The rows and columns of patches for an image of this size."""
        rows, columns = (max(1, round(length / patch)) for length, patch in zip(size, self.patch))
        return rows, columns

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        return [images, *self.blocks_on(images, self.grid((images.shape[2], images.shape[3])), len(self.model.blocks))]

    def blocks_on(self, images: torch.Tensor, grid: Size, depth: int) -> list[torch.Tensor]:
        """The maps of the first `depth` blocks, for the images resized to `grid` patches."""
        size = grid[0] * self.patch[0], grid[1] * self.patch[1]
        # Bicubic, since bilinear would blur away the fine texture that the tier kept.
        fitted = images if images.shape[2:] == size else F.interpolate(images, size, mode="bicubic")
        for block in self.model.blocks:
            choose_attention(block, images.is_cpu, grid[0] * grid[1])
        options = {"stop_early": True, "output_fmt": "NLC", "intermediates_only": True}
        tokens = self.model.forward_intermediates(fitted, indices=list(range(depth)), **options)
        return [each.unflatten(1, grid).permute(0, 3, 1, 2) for each in tokens]
