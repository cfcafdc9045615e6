"""Opening any CNN or transformer as an encoder, for images of any size.

A decoder asks for one of two things. A *pyramid* has maps at strides of 2, 4, 8 and so on, as smp's encoders do. The
*stages* are the encoder's own maps, which for a vision transformer are its blocks, all on one grid.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import timm
import torch
from segmentation_models_pytorch.encoders import get_encoder

from cloudseg.models.encoders.pyramid import Pyramid
from cloudseg.models.encoders.timm_maps import AnySize, TimmMaps, feature_info
from cloudseg.models.encoders.vit import VitEncoder, is_vit

_DEPTH = 5
_LAST_STRIDE = 2**_DEPTH


def is_pyramid(name: str) -> bool:
    """Whether an encoder's own stages each halve the size."""
    if not name.startswith("tu-"):
        return True
    return not is_vit(name) and _strides(name)[0] <= 4 and all(b == 2 * a for a, b in pairwise(_strides(name)))


@cache
def _strides(name: str) -> list[int]:
    with torch.random.fork_rng(devices=[]):
        return list(feature_info(name.removeprefix("tu-")).reduction())


def has_fixed_size(name: str) -> bool:
    """Whether an encoder refuses some sizes. SAM 2's does, though timm does not say so."""
    config = timm.get_pretrained_cfg(name.removeprefix("tu-")) if name.startswith("tu-") else None
    return bool(config and (config.fixed_input_size or name.startswith("tu-sam2_")))


def open_pyramid(name: str, in_channels: int, depth: int, weights: Any, output_stride: int = 32, **options: Any) -> Any:
    """The image, and then `depth` maps. Their stride stops at `output_stride`. A width of 0 stands for no map."""
    if not is_pyramid(name):
        return Pyramid(_on_one_grid(name, in_channels, weights, **options), depth, output_stride)
    opener = AnySize if has_fixed_size(name) else get_encoder
    try:
        return opener(name, in_channels, depth, weights, output_stride, **options)
    except TypeError as error:
        if "output_stride" not in str(error):
            raise
    return AnySize(name, in_channels, depth, weights, output_stride, can_dilate=False, **options)


def open_stages(
    name: str, in_channels: int, weights: Any, choose: Callable[[int, bool], Any], **options: Any
) -> tuple[Any, list[int]]:
    """An encoder that ends at the last of some stages, and those stages, counted from 1.

    `choose` gives them from the number of stages, and from whether they are a pyramid.
    """
    if is_pyramid(name):
        stages = _checked(choose(_DEPTH, True), _DEPTH)
        return open_pyramid(name, in_channels, stages[-1], weights, **options), stages
    encoder = _on_one_grid(name, in_channels, weights, **options)
    count = len(encoder.out_channels) - 1
    stages = _checked(choose(count, False), count)
    encoder.keep_blocks(stages[-1])
    return encoder, stages


def _on_one_grid(name: str, in_channels: int, weights: Any, **options: Any) -> Any:
    return (VitEncoder if is_vit(name) else TimmMaps)(name, in_channels, bool(weights), **options)


def _checked(stages: Any, most: int) -> list[int]:
    if not isinstance(stages, Sequence) or not all(isinstance(each, int) and 1 <= each <= most for each in stages):
        raise ValueError(f"model.args.stages must be a list of numbers from 1 to {most}; got {stages}")
    return sorted(set(stages))


def least_side(name: str) -> int:
    """The smallest input. An encoder that starts with patches of 4 pixels does not pad, and needs a last cell."""
    if not name.startswith("tu-"):
        return _LAST_STRIDE if name.startswith("mit_") else 1
    return _LAST_STRIDE if is_pyramid(name) and _strides(name)[0] == 4 else 1
