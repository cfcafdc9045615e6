"""Building a Network from the configuration."""

import inspect
from functools import partial
from typing import Any

import segmentation_models_pytorch as smp
from torch import nn

from cloudseg.config.schema import BackboneConfig, Config, ModelConfig
from cloudseg.config.target import Target
from cloudseg.loading.loader import IMAGENET_MEAN, IMAGENET_STD
from cloudseg.models.decoders.guided import Guided
from cloudseg.models.decoders.hybrid import Hybrid
from cloudseg.models.decoders.light import Light
from cloudseg.models.decoders.multi_probe import MultiProbe
from cloudseg.models.decoders.probe import Probe
from cloudseg.models.decoders.slim import Slim
from cloudseg.models.decoders.smp import padding_of, smp_model
from cloudseg.models.encoders.opening import least_side
from cloudseg.models.encoders.pretrained import normalisation_of, with_weights
from cloudseg.models.encoders.vit import is_vit
from cloudseg.models.network import Network
from cloudseg.models.rates import rates_for
from cloudseg.models.solid.slim import Slim3D
from cloudseg.models.solid.unet import Unet3D
from cloudseg.system.errors import CloudsegError, check_names, unknown
from cloudseg.system.plugins import call, import_path, is_import_path
from cloudseg.system.user_code import code_digest

_OWN = (Guided, Hybrid, Light, MultiProbe, Probe, Slim, Slim3D, Unet3D)
ARCHITECTURES: dict[str, Any] = {each.__name__: each for each in (*smp.MODEL_ARCHITECTURES_MAPPING.values(), *_OWN)}

_SET_ELSEWHERE = {"self", "encoder_name", "encoder_weights", "in_channels", "classes", "aux_params", "activation"}


def build_for(config: Config, channels: int, target: Target, pretrained: bool) -> Network:
    """A new network with the outputs that a target needs."""
    network = build(config.model, config.backbone, channels, target.outputs, pretrained)
    network.task = target.task
    return network


def build(model: ModelConfig, backbone: BackboneConfig, channels: int, classes: int, pretrained: bool) -> Network:
    """A new network. With `pretrained` false nothing is fetched, as when a run's weights are about to be loaded."""
    if is_import_path(model.arch):
        factory = import_path(model.arch, "model.arch")
        body = call(factory, model.arch, in_channels=channels, classes=classes, **model.args)
        network = Network(body, classes, IMAGENET_MEAN, IMAGENET_STD, custom=True)
        network.code = code_digest(model.arch)
        return network

    architecture = {name.lower(): each for name, each in ARCHITECTURES.items()}.get(model.arch.lower())
    if architecture is None:
        raise unknown("model.arch", model.arch, [*ARCHITECTURES, "or your own as module.Class"])
    parameters = inspect.signature(architecture.__init__).parameters.values()
    valid = [each.name for each in parameters if each.name not in _SET_ELSEWHERE and each.kind != each.VAR_KEYWORD]
    check_names(f"argument of {model.arch} in model.args", model.args, valid)  # smp would swallow it.
    mean, std = normalisation_of(backbone.name)

    def make(in_channels: int, **weights: Any) -> nn.Module:
        head = {"classes": classes} if model.head else None
        try:
            arguments = {"in_channels": in_channels, "classes": classes, "aux_params": head, **model.args}
            factory: Any = architecture if architecture in _OWN else partial(smp_model, architecture)
            encoder = {"encoder_name": backbone.name, "encoder_weights": None} | weights if model.has_backbone else {}
            return factory(**encoder, **arguments)
        except (ValueError, TypeError, AssertionError) as error:
            raise CloudsegError(f"Cannot build {model.arch} on {backbone.name}: {error}") from error

    fetch = pretrained and model.has_backbone and (backbone.pretrained or backbone.weights)
    body = with_weights(make, backbone, channels) if fetch else make(channels)
    if fetch and not backbone.weights:
        mean, std = normalisation_of(backbone.name, downloaded=True)
    padding: dict[str, Any] = (
        {"multiple": 1, "least": least_side(backbone.name)} if architecture in _OWN else padding_of(body)
    )
    network = Network(body, classes, mean, std, **padding)
    if model.has_backbone and (backbone.pretrained or backbone.weights):
        network.rates = rates_for(network.encoder, is_vit(backbone.name))
    return network
