"""Where a fold's weights come from: a checkpoint, another run, or the backbone."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.models.network import Network
from cloudseg.models.weights import State, load_model
from cloudseg.runs.run import Run
from cloudseg.system.errors import CloudsegError, some
from cloudseg.training import checkpoint
from cloudseg.training.meter import Progress


@dataclass
class InitialState:
    """What the leader reads from disk at the start of a fold, and sends to the other ranks."""

    data_hash: str
    folds: np.ndarray
    weights: State
    progress: Progress = field(default_factory=Progress)
    train_state: dict[str, Any] | None = None
    """From a checkpoint."""
    note: str = ""
    """Where the weights came from, for the user."""


def find_initial_state(
    run: Run, fold: int, init_from: str | None, new_network: Callable[[bool], Network]
) -> tuple[Network, InitialState]:
    """A new network, and the state to give it. `new_network` is told whether to fetch pretrained weights."""
    saved = checkpoint.load(run.fold(fold))
    alike = None if saved else run.trained_alike(fold)
    network = new_network(not (saved or alike or init_from))
    initial = InitialState(run.data_hash, run.folds, network.state_dict())
    if saved:
        initial.progress, initial.train_state = saved
        initial.weights = initial.train_state["network"]
        initial.note = f"resuming after step {initial.progress.step:,}"
    elif alike:
        log = alike.fold(fold).read_log()
        if any(alike.experiment.get(key) != run.experiment.get(key) for key in ("metric", "metric.code")):
            log = [row | {"score": None} for row in log]
        initial.weights = load_model(alike.fold(fold).model)
        initial.progress = Progress(log[-1]["step"], log)
        initial.note = f"predicting with the weights of {alike.path.name}, which were trained the same way"
    elif init_from:
        initial.weights = _fitted(network, Run(init_from).fold(fold).model)
        initial.note = f"starting from {init_from}"
    return network, initial


def _fitted(network: Network, model: Path) -> State:
    """Another run's weights, for this network. A classification head may come or go; all else must match."""
    ours = network.state_dict()
    theirs = load_model(model)
    needed = [name for name in ours if not name.startswith(("body.classification_head.", "body.classify."))]
    if misfits := [name for name in needed if name not in theirs or theirs[name].shape != ours[name].shape]:
        raise CloudsegError(
            f"{model} does not fit this model ({some(misfits, 3)}). Use the same model, backbone and classes."
        )
    return {name: theirs.get(name, value) for name, value in ours.items()}
