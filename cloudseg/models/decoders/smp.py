"""segmentation_models.pytorch's decoders, on any encoder."""

from collections.abc import Sequence
from typing import Any

import segmentation_models_pytorch as smp
import torch
from segmentation_models_pytorch.base import ClassificationHead
from segmentation_models_pytorch.decoders.dpt.decoder import DPTDecoder, DPTSegmentationHead
from torch import nn

from cloudseg.models.encoders.opening import is_pyramid, open_pyramid
from cloudseg.models.encoders.timm_maps import feature_info, resized_maps
from cloudseg.models.encoders.vit import is_vit

_NAME = "cloudseg"
"""What smp's table calls an encoder of ours while a model is built."""
_STRIDE = 32
_PAN_LEAST = 128  # Its pyramid halves the encoder's output three more times.


def smp_model(architecture: Any, encoder_name: str, encoder_weights: Any, in_channels: int, **arguments: Any) -> Any:
    if architecture is smp.DPT:
        return _dpt(encoder_name, encoder_weights, in_channels, **arguments)
    options = _encoder_options(arguments)

    def encoder(depth: int, output_stride: int = _STRIDE) -> Any:
        opened = open_pyramid(encoder_name, in_channels, depth, encoder_weights, output_stride, **options)
        vars(opened).update(set_in_channels=_done_already, make_dilated=_done_already)
        return opened

    smp.encoders.encoders[_NAME] = {"encoder": encoder, "params": {}}
    try:
        model = architecture(_NAME, encoder_weights=None, in_channels=in_channels, **arguments)
    finally:
        del smp.encoders.encoders[_NAME]
    del model.encoder.set_in_channels, model.encoder.make_dilated
    return model


def _encoder_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """Take from a model's arguments those that are for timm."""
    return {key: arguments.pop(key) for key in {"pretrained_cfg_overlay"} & arguments.keys()}


def _done_already(*arguments: Any, **options: Any) -> None:
    """smp adapts its own encoders once they are built."""


def _dpt(name: str, weights: Any, in_channels: int, **arguments: Any) -> Any:
    """smp's DPT has an encoder of its own, which also gives the class token. Where that cannot serve, ours does."""
    has_even_patches = is_vit(name) and feature_info(name[3:]).reduction()[0] in (8, 16, 32)
    if not (has_even_patches or (name.startswith("tu-") and is_pyramid(name))):
        encoder = open_pyramid(name, in_channels, 5, weights, **_encoder_options(arguments))
        return PyramidDPT(encoder, **arguments)
    free = {"dynamic_img_size": True} if has_even_patches else {}
    model = smp.DPT(name, encoder_weights=weights, in_channels=in_channels, **arguments | free)
    if model.encoder.is_fixed_input_size and not free:
        model.register_forward_pre_hook(_at_the_encoders_size)
    model.encoder.is_fixed_input_size = False
    return model


def _at_the_encoders_size(model: Any, inputs: tuple[torch.Tensor]) -> torch.Tensor:
    return resized_maps(inputs[0], tuple(model.encoder.input_size[1:]))


class PyramidDPT(nn.Module):
    """DPT's decoder on the four coarsest maps of a pyramid."""

    def __init__(
        self,
        encoder: Any,
        classes: int,
        aux_params: dict[str, Any] | None,
        decoder_intermediate_channels: Sequence[int] = (256, 512, 1024, 1024),
        decoder_fusion_channels: int = 256,
    ) -> None:
        super().__init__()
        self.encoder, widths = encoder, encoder.out_channels[2:]
        self.decoder = DPTDecoder(
            widths, (4, 8, 16, 32), False, "ignore", decoder_intermediate_channels, decoder_fusion_channels
        )
        self.segmentation_head = DPTSegmentationHead(decoder_fusion_channels, classes, upsampling=2)
        self.classification_head = ClassificationHead(widths[-1], **aux_params) if aux_params else None

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        maps = self.encoder(images)[2:]
        head = self.classification_head(maps[-1]) if self.classification_head else None
        return self.segmentation_head(self.decoder(maps, [None] * len(maps))), head


def padding_of(model: nn.Module) -> dict[str, int]:
    """The `multiple` and the `least` of the sizes that a model takes, as a Network has them."""
    if isinstance(model, smp.DPT):
        return {"multiple": 2 * model.encoder.output_stride if len(set(model.encoder.output_strides)) == 1 else _STRIDE}
    return {"multiple": _STRIDE, "least": _PAN_LEAST if isinstance(model, smp.PAN) else 1}
