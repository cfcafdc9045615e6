"""Changes to a built network. They find their layers by running it, so they work on any architecture."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn

from cloudseg.config.schema import Config
from cloudseg.data.stores.store import Store
from cloudseg.loading.training import training_items
from cloudseg.models.blocks import keeping_buffers
from cloudseg.models.network import Network
from cloudseg.system.errors import CloudsegError


@contextmanager
def hooked(layers: Mapping[str, nn.Module], hook: Callable[[str, Any], Any]) -> Iterator[None]:
    """Call `hook` with each layer's name and output. If it returns a value, that takes the output's place."""
    with ExitStack() as hooks:
        for name, layer in layers.items():
            hooks.enter_context(layer.register_forward_hook(lambda _, __, output, name=name: hook(name, output)))
        yield


def _reached(network: nn.Module, result: Callable[[], torch.Tensor]) -> Iterator[tuple[nn.Parameter, bool]]:
    """Each trainable parameter, and whether `result` depends on it."""
    trainable = [parameter for parameter in network.parameters() if parameter.requires_grad]
    total = result().sum()
    if not total.requires_grad:
        return ((parameter, False) for parameter in trainable)
    gradients = torch.autograd.grad(total, trainable, allow_unused=True)
    return zip(trainable, (gradient is not None for gradient in gradients))


def freeze_stages(network: Network, stages: int, example: torch.Tensor, key: str = "backbone.freeze") -> None:
    """Stop training all that feeds the encoder's features at a stride of 2 ** stages, or a transformer's block."""
    count = max(len(getattr(network.encoder, "out_channels", ())) - 1, 0)
    if count < stages:
        raise CloudsegError(
            f"{key}={stages} needs an smp-style `encoder` with that many stages, and this one has {count}. Lower it."
        )
    if network.encoder.out_channels[stages]:  # type: ignore[index]
        for parameter, reached in _reached(network, lambda: network.eval().encoder(example)[stages]):
            parameter.requires_grad_(not reached)


def freeze_unused(model: nn.Module, loss: Callable[[], torch.Tensor]) -> None:
    """Freeze the parameters that the loss does not depend on.

    DDP waits for a gradient of every trainable parameter, and its own search for unused ones slows every step.
    """
    with keeping_buffers(model.train()):  # Some models have auxiliary outputs only while they train.
        for parameter, reached in _reached(model, loss):
            parameter.requires_grad_(reached)


def allow_single_images(network: nn.Module) -> None:
    """Make BatchNorm use its running statistics when it gets one value, as after DeepLab's or PAN's pooling."""

    paused: set[nn.Module] = set()

    def before(layer: nn.Module, inputs: tuple[torch.Tensor]) -> None:
        if layer.training and inputs[0].numel() == inputs[0].shape[1]:
            paused.add(layer.eval())

    def after(layer: nn.Module, *tensors: object) -> None:
        if layer in paused:
            paused.remove(layer.train())

    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d):
            layer.register_forward_pre_hook(before)
            layer.register_forward_hook(after)


def freeze_as_configured(network: Network, config: Config, store: Store) -> None:
    """Freeze the stages that `backbone.freeze` names, of a network that will train on this store."""
    if config.backbone.freeze:
        items = training_items(config, store)
        example = network.example(items.channels, items.size)
        freeze_stages(network, config.backbone.freeze, example)
