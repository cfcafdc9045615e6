"""Where a fold's weights come from: a checkpoint, another run, or the backbone."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.config import Config
from cloudseg.data.locate import stem
from cloudseg.data.stores.base import Store
from cloudseg.errors import CloudsegError, counted, some
from cloudseg.loading.streams import Stream, generator
from cloudseg.runs import Run
from cloudseg.training import checkpoint
from cloudseg.training.checkpoint import Progress
from cloudseg.training.learner import seed_globals
from cloudseg.training.model import Network, build
from cloudseg.training.weights import State, load_model


@dataclass
class Start:
    """What the leader reads from disk and sends to the other ranks."""

    data: str
    folds: np.ndarray
    weights: State
    progress: Progress = field(default_factory=Progress)
    learner: dict[str, Any] | None = None
    note: str = ""


def new_network(config: Config, store: Store, fold: int, pretrained: bool) -> Network:
    seed_globals(generator((config.seed, fold), Stream.INIT))
    return build(config, store.channels, len(store.classes), pretrained)


def find_start(config: Config, run: Run, fold: int, store: Store) -> tuple[Network, Start]:
    saved = checkpoint.load(run.fold(fold))
    twin = None if saved else run.twin(fold)
    network = new_network(config, store, fold, pretrained=not (saved or twin or config.model.init_from))
    start = Start(run.facts["data"], run.folds, network.state_dict())
    if saved:
        start.progress, start.learner = saved
        start.weights, start.note = saved[1]["network"], f"resuming after step {start.progress.step:,}"
    elif twin:
        log = twin.fold(fold).read_log()
        start.weights, start.progress = load_model(twin.fold(fold).model), Progress(log[-1]["step"], log)
        start.note = f"predicting with the weights of {twin.path.name}, which were trained the same way"
    elif config.model.init_from:
        start.weights = _fitted(network, Run(config.model.init_from).fold(fold).model)
        start.note = f"starting from {config.model.init_from}"
    return network, start


def _fitted(network: Network, model: Path) -> State:
    """Another run's weights. A classification head may come or go; all else must match."""
    ours, theirs = network.state_dict(), load_model(model)
    needed = [name for name in ours if not name.startswith(("body.classification_head.", "body.classify."))]
    if misfits := [name for name in needed if name not in theirs or theirs[name].shape != ours[name].shape]:
        raise CloudsegError(
            f"{model} does not fit this model ({some(misfits, 3)}). Use the same model, backbone and classes."
        )
    return {name: theirs.get(name, value) for name, value in ours.items()}


def check_no_leak(origin: Run, store: Store, folds: np.ndarray, fold: int) -> None:
    """Fold k starts from the origin's fold k, which must never have trained on what fold k now holds out."""
    if fold not in origin.finished_folds:
        raise CloudsegError(f"model.init_from: {origin.path} has not finished fold {fold}. Train that fold first.")
    seen = origin.catalog.take(np.flatnonzero(origin.folds != fold)).entries
    marks = {mark for entry in seen for mark in (stem(entry.id), entry.digest, entry.group) if mark}
    held_out = store.catalog.take(np.flatnonzero(folds == fold)).entries
    if leaked := [entry.id for entry in held_out if marks & {stem(entry.id), entry.digest, entry.group}]:
        if origin.facts["data"] == store.catalog.digest and np.array_equal(origin.folds, folds):
            return  # The data has duplicates of its own, and this start adds no leak to theirs.
        raise CloudsegError(
            f"model.init_from would leak across folds: fold {fold} of {origin.path} was trained on "
            f"{counted(len(leaked), 'image')} that this fold holds out ({some(leaked, 3)}). "
            f"Use the same folds: data.folds_file={origin.folds_file}."
        )
    if origin.config.model.init_from and not {entry.id for entry in held_out} <= set(origin.catalog.ids):
        raise CloudsegError(
            f"model.init_from could leak across folds: {origin.path} itself started from another run, which may "
            "have seen the images that are new here. Start from a run that began with the backbone's weights."
        )
