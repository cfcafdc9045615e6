"""Where a fold's weights come from: a checkpoint, another run, or the backbone."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cloudseg.added.training_data import TrainingData
from cloudseg.config.normalisation import needs_data_statistics
from cloudseg.config.schema import Config
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.groups.holdout import Holdout
from cloudseg.data.stores.store import Store
from cloudseg.loading.streams import Stream, generator
from cloudseg.loading.training import input_channels
from cloudseg.models.build import build_for
from cloudseg.models.network import Network
from cloudseg.models.weights import State, load_fold, load_model, load_stored
from cloudseg.runs.fold import Fold
from cloudseg.runs.fold_folder import LogRow
from cloudseg.runs.folder import RunFolder
from cloudseg.runs.run import Run
from cloudseg.runs.siblings import trained_alike
from cloudseg.system.errors import CloudsegError, some
from cloudseg.system.files import Damaged
from cloudseg.training import checkpoint
from cloudseg.training.inputs import kind_of_inputs
from cloudseg.training.meter import Progress
from cloudseg.training.state import seed_globals


@dataclass
class InitialState:
    """What the leader reads from disk at the start of a fold, and sends to the other ranks."""

    data_hash: str
    holdout: Holdout
    weights: State
    added: list[Catalog]
    """The images and labels to train on, of each data set of `data.extra` and `data.pseudo`."""
    progress: Progress = field(default_factory=Progress)
    train_state: dict[str, Any] | None = None
    """The state of the network and the optimiser, if the fold resumes from a checkpoint."""
    trained: bool = False
    """Whether the weights are final, so that only the predictions are left to make."""
    note: str = ""
    """Where the weights came from, for the user."""


def new_network(config: Config, fold: Fold, store: Store, pretrained: bool) -> Network:
    """A network with this seed's and fold's random weights. `pretrained` fetches those of the backbone."""

    channels = input_channels(config, store)

    def built(seed: tuple[int, int]) -> Network:
        seed_globals(generator(seed, Stream.INIT))
        return build_for(config, channels, store.target, pretrained)

    network = built((config.seed, fold.seed))
    if pretrained and needs_data_statistics(config, store.channels):
        mean, std = (np.resize(each, channels).tolist() for each in (store.mean, np.maximum(store.std, 1 / 255)))
        network.normalise_with(mean, std)
    backbone = config.backbone
    is_random = network.custom or not (backbone.pretrained or backbone.weights)
    if pretrained and is_random and kind_of_inputs(config).computes_features:
        # A random encoder is the same in every fold and seed, as a pretrained one is, so they share its output.
        network.encoder.load_state_dict(built((0, 0)).encoder.state_dict())
    return network


def find_initial_state(config: Config, run: RunFolder, fold: Fold, data: TrainingData) -> tuple[Network, InitialState]:
    """A new network, and the state to give it."""
    init_from = config.model.init_from
    trained = run if run.fold(fold).has_its_weights else None  # It is saved last, so only its predictions are lost.
    saved = None if trained else checkpoint.load(run.fold(fold))
    trained = trained or (None if saved else trained_alike(run, fold))
    network = new_network(config, fold, data.own, pretrained=not (saved or trained or init_from))
    initial = InitialState(run.catalog.digest, run.holdout, network.state_dict(), data.recorded_shares(run, fold))
    if saved:
        initial.progress, initial.train_state = saved
        initial.weights = load_stored(run, fold) | initial.train_state["network"]
        initial.note = f"resuming after step {initial.progress.step:,}"
    elif trained:
        initial.progress.log = _log_of(trained, fold)
        if _metric_of(trained) != _metric_of(run):
            initial.progress.log = [row | {"score": None} for row in initial.progress.log]
        initial.weights = load_fold(trained, fold)
        initial.trained = True
        whose = "that it has" if trained is run else f"of {trained.path.name}, which were trained the same way"
        initial.note = f"predicting with the weights {whose}"
    elif init_from:
        origin = Run(init_from)
        initial.weights = _fitted(network, origin.folder, origin.model_for(fold))
        initial.note = f"starting from {init_from}"
    return network, initial


def find_stretch_state(config: Config, run: RunFolder, fold: Fold, data: TrainingData) -> tuple[Network, InitialState]:
    """As `find_initial_state`, for a fold's final stretch. It starts from the weights that were scored."""
    network = new_network(config, fold, data.own, pretrained=False)
    initial = InitialState(run.catalog.digest, run.holdout, load_fold(run, fold), data.recorded_shares(run, fold))
    if trained := run if run.fold(fold).final.has_its_weights else trained_alike(run, fold):
        initial.weights |= load_model(trained.fold(fold).final.model)
        initial.trained = True
        initial.note = "its weights are trained already"
    elif saved := checkpoint.load(run.fold(fold).final):
        initial.progress, initial.train_state = saved
        initial.note = f"resuming after step {initial.progress.step:,}"
    return network, initial


def _metric_of(run: RunFolder) -> tuple[str, str | None]:
    return run.config.metric, run.identity.contents.code.get("metric")


def _log_of(run: RunFolder, fold: Fold) -> list[LogRow]:
    """A trained fold's log: from its file, or else from its last checkpoint. It is empty if both are lost."""
    with suppress(Damaged):
        return run.fold(fold).read_log(run.epochs)
    with suppress(Damaged):
        if (saved := checkpoint.load(run.fold(fold))) and len(saved[0].log) == run.epochs:
            return saved[0].log
    return []


def _fitted(network: Network, origin: RunFolder, fold: Fold) -> State:
    """Another run's weights, for this network. A classification head may come or go; all else must match."""
    theirs = load_fold(origin, fold)
    network.normalise_with(theirs["mean"].tolist(), theirs["std"].tolist())
    ours = network.state_dict()
    model = origin.fold(fold).model
    needed = [name for name in ours if name not in network.head_weights]
    if misfits := [name for name in needed if name not in theirs or theirs[name].shape != ours[name].shape]:
        raise CloudsegError(
            f"{model} does not fit this model ({some(misfits, 3)}). Use the same model, backbone and classes."
        )
    return {name: theirs.get(name, value) for name, value in ours.items()}
