"""timm's other encoders: those that were built for one size, and those whose maps are no pyramid."""

from typing import Any

import timm
import torch
from segmentation_models_pytorch.encoders.timm_universal import TimmUniversalEncoder
from torch import nn
from torch.nn import functional as F

from cloudseg.geometry.resize import Size

_SWIN = ["swin_transformer", "swin_transformer_v2"]


def feature_info(name: str) -> Any:
    """timm's description of a model's maps."""
    try:
        with torch.device("meta"):
            return timm.create_model(name, features_only=True).feature_info
    except (RuntimeError, NotImplementedError):  # Some read their tensors as they are built.
        return timm.create_model(name, features_only=True).feature_info


def resized_maps(maps: torch.Tensor, size: Size) -> torch.Tensor:
    if not maps.shape[1]:
        return maps.new_empty(len(maps), 0, *size)
    return maps if maps.shape[2:] == size else F.interpolate(maps, size, mode="bilinear")


class SizeFinder:
    """Finds the size at which a model takes an image: its own, a multiple of 32 or of the model's, or the model's."""

    def __init__(self, name: str) -> None:
        config: Any = timm.get_pretrained_cfg(name)
        self.built_for: Size = tuple(config.input_size[1:])
        self.found: dict[Size, Size] = {}

    def __call__(self, model: nn.Module, images: torch.Tensor) -> torch.Tensor:
        size = tuple(map(int, images.shape[2:]))
        if size not in self.found:
            multiples = (
                tuple(side * max(1, round(length / side)) for length, side in zip(size, sides))
                for sides in ((32, 32), self.built_for)
            )
            tried = (each for each in (size, *multiples) if _takes(model, images.new_zeros(1, images.shape[1], *each)))
            self.found[size] = next(tried, self.built_for)
        return resized_maps(images, self.found[size])


@torch.no_grad()
def _takes(model: nn.Module, example: torch.Tensor) -> bool:
    modes = {layer: layer.training for layer in model.modules()}
    try:
        model.eval()(example)
    except torch.cuda.OutOfMemoryError:
        raise
    except (AssertionError, RuntimeError):
        return False
    finally:
        for layer, mode in modes.items():
            layer.training = mode
    return True


class AnySize(TimmUniversalEncoder):
    """smp's encoder, for a model that cannot take every size or stride. Images and maps are resized where it cannot."""

    def __init__(
        self,
        name: str,
        in_channels: int,
        depth: int,
        weights: Any,
        output_stride: int,
        can_dilate: bool = True,
        **options: Any,
    ) -> None:
        name = name.removeprefix("tu-")
        free = {"strict_img_size": False} if timm.models.is_model_in_modules(name, _SWIN) else {}
        super().__init__(name, bool(weights), in_channels, depth, output_stride if can_dilate else 32, **free | options)
        self._output_stride = output_stride
        self.fitted = SizeFinder(name)

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        maps = super().forward(self.fitted(self.model, images))
        strides = (min(2**level, self._output_stride) for level in range(1, len(maps)))
        return [images, *(resized_maps(each, at_stride(images, stride)) for each, stride in zip(maps[1:], strides))]


def at_stride(images: torch.Tensor, stride: int) -> Size:
    return tuple(-(-length // stride) for length in images.shape[2:])


class TimmMaps(nn.Module):
    """Returns the image and then the maps that timm offers of a model, whatever their sizes."""

    def __init__(self, name: str, in_channels: int, pretrained: bool, **options: Any) -> None:
        super().__init__()
        name = name.removeprefix("tu-")
        every = tuple(range(len(feature_info(name).info)))
        model: Any = timm.create_model(
            name, pretrained, in_chans=in_channels, features_only=True, out_indices=every, **options
        )
        self.model = model
        self.out_channels = [in_channels, *model.feature_info.channels()]
        self.fitted = SizeFinder(name)

    def keep_blocks(self, count: int) -> None:
        self.out_channels = self.out_channels[: count + 1]

    def forward(self, images: torch.Tensor) -> list[torch.Tensor]:
        maps = self.model(self.fitted(self.model, images))[: len(self.out_channels) - 1]
        channels_last = getattr(self.model, "output_fmt", None) == "NHWC"
        return [images, *(each.permute(0, 3, 1, 2) if channels_last else each for each in maps)]
