"""The table of back ends that a saved model can run on. Each imports its runtime only when it is chosen."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from cloudseg.config.target import Target
from cloudseg.inference.onnx_backend import OnnxBackend
from cloudseg.inference.predictor import Backend
from cloudseg.runs.saved import SavedMember
from cloudseg.system.errors import CloudsegError
from cloudseg.system.extras import require

if TYPE_CHECKING:
    from cloudseg.inference.torch_backend import InferenceOptions

Opened = tuple[Backend, int]
"""A back end, and how many channels its networks take."""


class BackendKind(NamedTuple):
    suits: Callable[[SavedMember], object]
    open: Callable[[SavedMember, Target, str], Opened]
    """Takes the member, the model's target and the device."""


def _onnx(member: SavedMember, target: Target, device: str) -> Opened:
    backend = OnnxBackend(member.graphs, device, member.config.trainer.allowed_backends, target.task.has_directions)
    return backend, member.reading.channels * member.stack_size


def _torch_on_features(member: SavedMember, target: Target, device: str) -> Opened:
    options = _torch_options(member, device)
    from cloudseg.features.saved import saved_forward
    from cloudseg.inference.torch_backend import TorchBackend

    forward, channels = saved_forward(member, target, options.hardware)
    return TorchBackend(forward, options), channels


def _torch_on_pixels(member: SavedMember, target: Target, device: str) -> Opened:
    options = _torch_options(member, device)
    from cloudseg.inference.torch_backend import PixelForward, TorchBackend
    from cloudseg.models.saved import whole_network

    networks, channels = zip(*(whole_network(member, weights, target) for weights in member.weights))
    forward = PixelForward([network.place(options.hardware.device) for network in networks], options.hardware)
    return TorchBackend(forward, options), channels[0]


def _torch_options(member: SavedMember, device: str) -> "InferenceOptions":
    torch, _ = (require(each, f"{member.path}, which is not an ONNX pack,") for each in _TORCH_PACKAGES)
    from cloudseg.inference.torch_backend import InferenceOptions
    from cloudseg.runtime.hardware import Hardware

    config = member.config
    kind, _, index = device.partition(":")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise CloudsegError(f"The device is {device}, but torch sees no such GPU. Use the device cpu, or auto.")
    trainer = config.trainer if kind == "auto" else replace(config.trainer, accelerator=kind, devices="auto")
    return InferenceOptions(trainer, Hardware.of(trainer, int(index or 0)), config.predict.views)


_TORCH_PACKAGES = ("torch", "segmentation_models_pytorch")
BACKENDS = [
    BackendKind(lambda member: member.graphs, _onnx),
    BackendKind(lambda member: member.config.backbone.stored, _torch_on_features),
    BackendKind(lambda member: member.weights, _torch_on_pixels),
]
"""A member runs on the first that suits it."""


def backend_for(member: SavedMember, target: Target, device: str) -> Opened:
    return next(kind for kind in BACKENDS if kind.suits(member)).open(member, target, device)
