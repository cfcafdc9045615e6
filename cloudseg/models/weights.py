"""Weights on disk: a run's models, and a backbone from a local file."""

from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch

from cloudseg.runs.fold import RESTORE
from cloudseg.runs.run import Run
from cloudseg.system.files import check_version, reading, replacing

VERSION = 1
State = dict[str, torch.Tensor]
_REMAKE = "Delete it and run the training command again: it is made anew from the checkpoint."


def on_host(module: torch.nn.Module) -> State:
    """A copy of a module's state dict on the CPU."""
    return {
        name: value.to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, value in module.state_dict().items()
    }


def save_model(path: Path, state: State) -> None:
    with replacing(path) as file:
        file.write(safetensors.torch.save(state, {"format_version": str(VERSION)}))


def load_model(path: Path, cure: str = _REMAKE) -> State:
    with reading(path, cure), safetensors.safe_open(path, "pt") as file:
        check_version(path, int(file.metadata()["format_version"]), VERSION)
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def load_stored(run: Run, fold: int) -> State:
    """The weights of a fold's stored layers, which its model and checkpoints leave out."""
    path = run.stored_weights(fold)
    return load_model(path, RESTORE) if path else {}


def load_fold(run: Run, fold: int) -> State:
    """All the weights of a finished fold."""
    return load_stored(run, fold) | load_model(run.fold(fold).model)


def load_backbone(path: Path) -> State:
    with reading(path, "Set backbone.weights to a .safetensors or .pth file with the backbone's state dict."):
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        state = torch.load(path, "cpu", weights_only=True)
        return dict(state["state_dict"] if isinstance(state.get("state_dict"), Mapping) else state)
