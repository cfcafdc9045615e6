"""Any architecture behind one interface: any input size in, fp32 logits out."""

import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import segmentation_models_pytorch as smp
import timm
import torch
from torch import nn
from torch.nn import functional as F

from cloudseg.config import BackboneConfig, Config
from cloudseg.errors import CloudsegError, check_names, unknown
from cloudseg.loading.loader import IMAGENET_MEAN, IMAGENET_STD
from cloudseg.plugins import import_path
from cloudseg.training.light import Light
from cloudseg.training.weights import load_backbone

ARCHITECTURES: dict[str, Any] = {each.__name__: each for each in (*smp.MODEL_ARCHITECTURES_MAPPING.values(), Light)}

_SET_ELSEWHERE = {"self", "encoder_name", "encoder_weights", "in_channels", "classes", "aux_params", "activation"}
_STRIDE = 32
_PAN_LEAST = 128  # Its pyramid halves the encoder's output three more times.


class Output(NamedTuple):
    logits: torch.Tensor
    """(B, classes, h, w): the input's size, or coarser."""
    head: torch.Tensor | None
    """(B, classes) logits of presence."""


class Network(nn.Module):
    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, body: nn.Module, classes: int, mean: Iterable[float], std: Iterable[float]) -> None:
        super().__init__()
        self.body, self.classes = body, classes
        self.multiple = 1 if isinstance(body, Light) else _STRIDE
        self.least = _PAN_LEAST if isinstance(body, smp.PAN) else 1
        # Saved with the weights, so that prediction never has to guess them.
        self.register_buffer("mean", torch.tensor(list(mean)))
        self.register_buffer("std", torch.tensor(list(std)))

    def forward(self, images: torch.Tensor) -> Output:
        size = height, width = images.shape[2:]
        padded = [max(length + -length % self.multiple, self.least) for length in size]
        if padded != [height, width]:
            images = F.pad(images, (0, padded[1] - width, 0, padded[0] - height))
        result = self.body(images.contiguous(memory_format=torch.channels_last))
        logits, head = result if isinstance(result, tuple) else (result, None)
        if not isinstance(logits, torch.Tensor) or logits.ndim != 4 or logits.shape[1] != self.classes:
            found = tuple(logits.shape) if isinstance(logits, torch.Tensor) else type(logits).__name__
            raise CloudsegError(f"The model must return logits of shape (batch, {self.classes}, h, w); got {found}.")
        logits = logits.float()
        if padded != [height, width]:
            logits = at_size(logits, padded)[..., :height, :width]
        return Output(logits, None if head is None else head.float())

    @property
    def encoder(self) -> nn.Module:
        """The part that learns at the encoder's rate. A user's model need not have one."""
        return getattr(self.body, "encoder", nn.Identity())

    @property
    def normalisation(self) -> dict[str, Any]:
        return {"mean": self.mean.tolist(), "std": self.std.tolist()}


def at_size(logits: torch.Tensor, size: Iterable[int]) -> torch.Tensor:
    size = tuple(size)
    return logits if logits.shape[2:] == size else F.interpolate(logits, size, mode="bilinear")


def build(config: Config, channels: int, classes: int, pretrained: bool) -> Network:
    """With `pretrained` false nothing is fetched, as when the weights are about to be loaded from a run."""
    model, backbone = config.model, config.backbone
    if "." in model.arch:
        factory = import_path(model.arch, "model.arch")
        body = call(factory, model.arch, in_channels=channels, classes=classes, **model.args)
        return Network(body, classes, IMAGENET_MEAN, IMAGENET_STD)

    architecture = {name.lower(): each for name, each in ARCHITECTURES.items()}.get(model.arch.lower())
    if architecture is None:
        raise unknown("model.arch", model.arch, [*ARCHITECTURES, "or an import path"])
    parameters = inspect.signature(architecture.__init__).parameters.values()
    valid = [each.name for each in parameters if each.name not in _SET_ELSEWHERE and each.kind != each.VAR_KEYWORD]
    check_names(f"argument of {model.arch} in model.args", model.args, valid)  # smp would swallow it.
    mean, std = _normalisation(backbone.name)

    def make(in_channels: int, **weights: Any) -> nn.Module:
        head = {"classes": classes} if model.head else None
        try:
            arguments = {"in_channels": in_channels, "classes": classes, "aux_params": head, **model.args}
            return architecture(encoder_name=backbone.name, **({"encoder_weights": None} | weights), **arguments)
        except (ValueError, TypeError, AssertionError) as error:
            raise CloudsegError(f"Cannot build {model.arch} on {backbone.name}: {error}") from error

    fetch = pretrained and (backbone.pretrained or backbone.weights)
    return Network(_with_weights(make, backbone, channels) if fetch else make(channels), classes, mean, std)


def call(factory: Callable[..., Any], name: str, **arguments: Any) -> Any:
    """A user's class, with a plain error if it does not take these arguments."""
    try:
        inspect.signature(factory).bind(**arguments)
    except TypeError as error:
        raise CloudsegError(f"{name} cannot be called with ({', '.join(arguments)}): {error}.") from error
    return factory(**arguments)


def _normalisation(name: str) -> tuple[Iterable[float], Iterable[float]]:
    if not name.startswith("tu-"):
        if name not in smp.encoders.get_encoder_names():
            raise unknown("backbone.name", name, [*smp.encoders.get_encoder_names(), "or tu-<any timm model>"])
        # smp keeps these figures on the hub. Only its Inception family and the DPNs differ from ImageNet's.
        if name.startswith(("inception", "xception")):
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


def _check_loaded(encoder: nn.Module, state: dict[str, torch.Tensor]) -> None:
    """timm passes over missing weights in silence, and renames the others, so they are recognised by value."""
    given, (_, *taken) = (
        [(each.numel(), each.flatten()[0].item()) for each in tensors if each.ndim > 1]
        for tensors in (state.values(), encoder.parameters())
    )
    if missing := len(set(taken) - set(given)):  # The first layer is left out: it may have been adapted.
        raise ValueError(f"{missing} layers are missing")


def _with_weights(make: Callable[..., Any], backbone: BackboneConfig, channels: int) -> nn.Module:
    """Both timm and smp spread the first layer's RGB weights over any other number of channels."""
    from_timm = backbone.name.startswith("tu-")
    state = load_backbone(Path(backbone.weights)) if backbone.weights else None
    try:
        if state is None:
            return make(channels, encoder_weights=True if from_timm else "imagenet")
        if from_timm:
            body = make(channels, encoder_weights=True, pretrained_cfg_overlay={"state_dict": dict(state)})
            _check_loaded(body.encoder, state)
            return body
        body = make(3)
        body.encoder.load_state_dict(state)
        body.encoder.set_in_channels(channels, pretrained=True)
        return body
    except CloudsegError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error).strip()[:300]}"
        if state is not None:
            raise CloudsegError(
                f"{backbone.weights} does not hold the weights of {backbone.name} ({cause})."
            ) from error
        raise CloudsegError(
            f"Cannot download the weights of {backbone.name} ({cause}). Turn the internet on, give a local file "
            "with backbone.weights=FILE, or train from scratch with backbone.pretrained=false."
        ) from error
