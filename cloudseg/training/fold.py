"""Training one fold from start to finish: this puts the loop and its collaborators together from a configuration."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from cloudseg.config.schema import Config
from cloudseg.data.stores.store import Store
from cloudseg.loading.loader import Loader
from cloudseg.loading.streams import Stream, generator
from cloudseg.models import surgery
from cloudseg.models.build import build
from cloudseg.models.losses import Criterion
from cloudseg.models.network import Network
from cloudseg.models.sync_norm import synchronise
from cloudseg.models.weights import on_host, save_model
from cloudseg.runs.fold import Fold
from cloudseg.runs.run import Run
from cloudseg.runtime.hardware import Hardware, memory_advice
from cloudseg.runtime.ranks import Ranks
from cloudseg.runtime.stopping import Stop
from cloudseg.scoring.metrics import metric_named
from cloudseg.scoring.predictions import prediction_writer
from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import locked, remove_leftovers
from cloudseg.training.checkpoint import Checkpointer
from cloudseg.training.feed import Feed, training_items
from cloudseg.training.initial_state import InitialState, find_initial_state
from cloudseg.training.loop import Loop
from cloudseg.training.meter import Meter
from cloudseg.training.monitor import Monitor
from cloudseg.training.state import Schedule, TrainState, seed_globals
from cloudseg.training.validation import Validation


@dataclass(frozen=True)
class Job:
    """One fold to train: all that another process needs to be told."""

    config: Config
    run_path: Path
    fold: int
    label: str
    """What its lines of output start with."""


def train_fold(job: Job, store: Store, ranks: Ranks, stop: Stop) -> bool:
    """Train a fold, or resume it. Returns True once it is finished, and False if `stop` came first."""
    trainer = job.config.trainer
    hardware = Hardware.of(trainer, ranks.device_index)
    with ExitStack() as stack, memory_advice(trainer):
        network = initial = folder = None
        finished = False
        if ranks.leads:
            run = Run(job.run_path)
            folder = run.fold(job.fold)
            ours = stack.enter_context(locked(folder.path, give_up=lambda: stop.due))
            finished = folder.finished  # Another copy of the command may have got there first.
            if ours and not finished:
                remove_leftovers(folder.path)
                run.forget_scores(job.fold)
                make = partial(_new_network, job, store)
                network, initial = find_initial_state(run, job.fold, job.config.model.init_from, make)
        initial, finished = ranks.from_leader((initial, finished))
        if initial is None:
            return finished
        if initial.data_hash != store.catalog.digest:
            raise CloudsegError(f"Rank {ranks.rank} has other data than rank 0. Give every node the same files.")
        network = network or _new_network(job, store, pretrained=False)
        network.load_state_dict(initial.weights)

        monitor = stack.enter_context(Monitor(job.label, metric_named(job.config.metric).name, trainer, folder))
        validation = Validation(job.config, store, np.flatnonzero(initial.folds == job.fold), hardware, ranks)
        loader = training_loader(
            job.config, store.subset(initial.folds != job.fold), network, job.fold, hardware.device
        )
        feed = Feed(loader, trainer, ranks)
        state = make_state(job.config, network, feed, hardware, ranks)
        loop = _make_loop(job, state, feed, initial, monitor)
        monitor.begin(len(loader.store), validation.count, hardware, ranks.size, initial.note)
        if not loop.fit(validation, stop):
            return False
        _finish(loop, validation, folder)
        return True


def _new_network(job: Job, store: Store, pretrained: bool) -> Network:
    seed_globals(generator((job.config.seed, job.fold), Stream.INIT))
    return build(job.config.model, job.config.backbone, store.channels, len(store.classes), pretrained)


def training_loader(config: Config, store: Store, network: Network, fold: int, device: torch.device) -> Loader:
    items = training_items(config.tiles, store)
    batch_size = min(config.trainer.batch_size, len(items))
    options = {"drop_last": True, "resident": config.trainer.resident, **network.normalisation}
    return Loader(items, batch_size, config.augment, device, (config.seed, fold), **options)


def make_state(config: Config, network: Network, feed: Feed, hardware: Hardware, ranks: Ranks) -> TrainState:
    """Fit a network, which is still on the CPU, to this way of training, and give it an optimiser."""
    criterion = Criterion(config.loss)
    example = torch.zeros(1, feed.loader.store.channels, *feed.loader.size)
    if config.backbone.freeze:
        surgery.freeze_stages(network, config.backbone.freeze, example)
    if ranks.size > 1:
        masks = torch.ones(1, network.classes, *example.shape[2:])
        surgery.freeze_unused(network, lambda: criterion(network(example), masks))
    if ranks.size > 1 and config.trainer.sync_batchnorm:
        synchronise(network, hardware.device)
    elif feed.has_single_images:
        surgery.allow_single_images(network)
    return TrainState(network, criterion, config.trainer, hardware, ranks)


def _make_loop(job: Job, state: TrainState, feed: Feed, initial: InitialState, monitor: Monitor) -> Loop:
    trainer = job.config.trainer
    if initial.train_state:
        state.load_state_dict(initial.train_state)
    return Loop(
        state=state,
        schedule=Schedule(feed.epochs * feed.steps, trainer.warmup, (job.config.seed, job.fold)),
        feed=feed,
        meter=Meter(initial.progress, state.hardware, state.ranks, trainer.lr),
        checkpointer=Checkpointer(monitor.fold, state, initial.progress, trainer.save_seconds),
        monitor=monitor,
    )


def _finish(loop: Loop, validation: Validation, folder: Fold | None) -> None:
    """Save the model and its predictions. Those are renamed into place last: a fold that has them is finished."""
    network = loop.state.result
    if not folder:
        validation.final(network, sink=lambda row, encoded: None)  # This rank's predictions go to the leader.
        return
    save_model(folder.model, on_host(network))
    log = loop.meter.progress.log
    with prediction_writer(folder.predictions) as sink:
        log[-1] |= validation.final(network, sink)
        loop.monitor.epoch(log)
    folder.checkpoints[1].unlink(missing_ok=True)
