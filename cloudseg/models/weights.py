"""Weights on disk: a run's models, and a backbone from a local file."""

import tarfile
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch

from cloudseg.models import legacy_weights
from cloudseg.models.network import Network
from cloudseg.runs.fold import Fold
from cloudseg.runs.fold_folder import REMAKE, RESTORE
from cloudseg.runs.folder import RunFolder
from cloudseg.system.errors import CloudsegError, some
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


def load_model(path: Path, cure: str = REMAKE) -> State:
    with reading(path, cure), safetensors.safe_open(path, "pt") as file:
        check_version(path, int(file.metadata()["format_version"]), VERSION)
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def load_stored(run: RunFolder, fold: Fold) -> State:
    """The weights of a fold's stored layers, which its model and checkpoints leave out."""
    path = run.stored_weights(fold)
    if not path:
        return {}
    run.fold(fold).verify(path)
    return load_model(path, RESTORE)


def load_fold(run: RunFolder, fold: Fold) -> State:
    """All the weights of a finished fold."""
    run.fold(fold).verify_model()
    return load_stored(run, fold) | load_model(run.fold(fold).model)


def give_weights(network: Network, state: State, arch: str) -> None:
    """Load a run's weights, and with them its normalisation, into a network that was built for `model.arch`."""
    network.normalise_with(state["mean"].tolist(), state["std"].tolist())
    ours = network.state_dict()
    if misfits := [
        name for name in ours | state if name not in ours or name not in state or ours[name].shape != state[name].shape
    ]:
        raise CloudsegError(
            f"The saved weights do not fit {arch} as it is now ({some(misfits, 3)}). Put back the code that it was "
            "trained with, or train again with another output=FOLDER."
        )
    network.load_state_dict(state)


def load_backbone(path: Path) -> State:
    with reading(path, "Set backbone.weights to a .safetensors or .pth file with the backbone's state dict."):
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        if tarfile.is_tarfile(path):
            state = torch.load(path, "cpu", legacy_weights, weights_only=False)
        else:
            state = torch.load(path, "cpu", weights_only=True)
        return dict(state["state_dict"] if isinstance(state.get("state_dict"), Mapping) else state)
