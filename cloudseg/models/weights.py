"""Weights on disk: a run's models, and a backbone from a local file."""

from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch

from cloudseg.system.files import check_version, reading, replacing

VERSION = 1
State = dict[str, torch.Tensor]


def on_host(module: torch.nn.Module) -> State:
    """A copy of a module's state dict on the CPU."""
    return {
        name: value.to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, value in module.state_dict().items()
    }


def save_model(path: Path, state: State) -> None:
    with replacing(path) as file:
        file.write(safetensors.torch.save(state, {"format_version": str(VERSION)}))


def load_model(path: Path) -> State:
    cure = "Delete it and run the training command again: it is made anew from the checkpoint."
    with reading(path, cure), safetensors.safe_open(path, "pt") as file:
        check_version(path, int(file.metadata()["format_version"]), VERSION)
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def load_backbone(path: Path) -> State:
    with reading(path, "Set backbone.weights to a .safetensors or .pth file with the backbone's state dict."):
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        state = torch.load(path, "cpu", weights_only=True)
        return dict(state["state_dict"] if isinstance(state.get("state_dict"), Mapping) else state)
