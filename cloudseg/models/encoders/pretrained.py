"""Pretrained encoders: their weights, and the normalisation that those weights expect."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import segmentation_models_pytorch as smp
import timm
import torch
from torch import nn

from cloudseg.config.schema import BackboneConfig
from cloudseg.loading.loader import IMAGENET_MEAN, IMAGENET_STD
from cloudseg.models.encoders import dinov2
from cloudseg.models.encoders.over_slices import OverSlices
from cloudseg.models.encoders.vit import VitEncoder
from cloudseg.models.weights import load_backbone
from cloudseg.system.errors import CloudsegError, unknown


def _published_tag(name: str) -> str:
    """The weights that one of smp's own encoders starts from: ImageNet's, or else the first that it has."""
    tags = list(smp.encoders.encoders[name]["pretrained_settings"])
    return "imagenet" if "imagenet" in tags else tags[0]


def normalisation_of(name: str, downloaded: bool = False) -> tuple[Iterable[float], Iterable[float]]:
    """The mean and standard deviation that an encoder was trained with. `downloaded` is whether its weights were."""
    if not name.startswith("tu-"):
        if name not in smp.encoders.get_encoder_names():
            raise unknown("backbone.name", name, [*smp.encoders.get_encoder_names(), "or tu-<any timm model>"])
        if downloaded:  # smp keeps an encoder's config on the hub, beside its weights.
            config = smp.encoders.get_preprocessing_params(name, _published_tag(name))
            return config["mean"], config["std"]
        if name.startswith(("inception", "xception", "timm-tf_efficientnet_lite")):
            return (0.5,) * 3, (0.5,) * 3
        if name.startswith("dpn"):
            return (124 / 255, 117 / 255, 104 / 255), (1 / (0.0167 * 255),) * 3
        return IMAGENET_MEAN, IMAGENET_STD
    try:
        published: Any = timm.get_pretrained_cfg(name[3:], allow_unregistered=False)
    except RuntimeError:
        family = timm.list_models(f"{name[3:7]}*", include_tags=True)[:40] or ["resnet18.a1_in1k"]
        raise unknown("backbone.name", name, [*(f"tu-{each}" for each in family), "or another timm model"]) from None
    return published.mean, published.std


def _encoder_in(body: Any) -> Any:
    """A model's encoder, from within anything that a decoder has put around it."""
    if hasattr(body.encoder, "encoder"):
        return _encoder_in(body.encoder) if isinstance(body.encoder, OverSlices) else body.encoder.encoder
    return getattr(body.encoder, "pretrained_part", body.encoder)


def _check_loaded(encoder: nn.Module, state: dict[str, torch.Tensor]) -> None:
    """Check that the encoder holds these weights, by their values: timm renames some, and skips those it lacks."""
    if isinstance(encoder, VitEncoder):
        encoder = encoder.model.blocks  # What comes before them may have been adapted.
    given, (_, *taken) = (
        [(each.numel(), each.flatten()[0].item()) for each in tensors if each.ndim > 1]
        for tensors in (state.values(), encoder.parameters())
    )
    if missing := len(set(taken) - set(given)):  # The first layer is left out: it may have been adapted.
        raise ValueError(f"{missing} layers are missing")


def with_weights(make: Callable[..., Any], backbone: BackboneConfig, channels: int) -> nn.Module:
    """The model that `make` builds, with its encoder's weights loaded.

    Both timm and smp spread the first layer's RGB weights over any other number of channels.
    """
    from_timm = backbone.name.startswith("tu-")
    state = load_backbone(Path(backbone.weights)) if backbone.weights else None
    try:
        if state is None and (published := dinov2.download(backbone.name)):
            state = load_backbone(published)
        if state is None:
            return make(channels, encoder_weights=True if from_timm else _published_tag(backbone.name))
        if from_timm:
            state = dinov2.with_timm_names(state)
            body = make(channels, encoder_weights=True, pretrained_cfg_overlay={"state_dict": dict(state)})
            _check_loaded(_encoder_in(body), state)
            return body
        body = make(3)
        _encoder_in(body).load_state_dict(state)
        _encoder_in(body).set_in_channels(channels * getattr(body.encoder, "stack", 1), pretrained=True)
        return body
    except CloudsegError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error).strip()[:300]}"
        if backbone.weights:
            raise CloudsegError(
                f"{backbone.weights} does not hold the weights of {backbone.name} ({cause})."
            ) from error
        raise CloudsegError(
            f"Cannot download the weights of {backbone.name} ({cause}). Turn the internet on, give a local file "
            "with backbone.weights=FILE, or train from scratch with backbone.pretrained=false."
        ) from error
