"""Training one fold. The same code runs on a CPU, on a GPU, and as one of many ranks."""

import math
import signal
import time
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from cloudseg.config import AugmentConfig, Config
from cloudseg.data.stores.base import Store
from cloudseg.errors import CloudsegError
from cloudseg.evaluation.predictions import prediction_writer
from cloudseg.files import locked, remove_leftovers
from cloudseg.loading.loader import Loader
from cloudseg.runs import Fold, Run
from cloudseg.training import checkpoint
from cloudseg.training.hardware import Backlog, Hardware, memory_advice
from cloudseg.training.learner import Learner
from cloudseg.training.model import Network
from cloudseg.training.monitor import Monitor
from cloudseg.training.predict import Predictor
from cloudseg.training.ranks import Ranks
from cloudseg.training.start import Start, find_start, new_network
from cloudseg.training.stopping import Stop
from cloudseg.training.validate import Keeper, Validation
from cloudseg.training.weights import on_host, save_model

_SAVING_SHARE = 0.05
"""An epoch's end is saved unless saving would then take more than this share of the time."""
_SAVED_A_SECOND = 3e7
"""Parameters, with their optimiser's state."""


def train_fold(config: Config, store: Store, path: Path, fold: int, ranks: Ranks, stop: Stop, label: str) -> bool:
    """Train, or go on training, until the fold is finished (True) or `stop` is due (False)."""
    hardware = Hardware.of(config.trainer, ranks.device_index)
    with ExitStack() as stack, memory_advice(config.trainer):
        network = start = folder = None
        finished = False
        if ranks.leads:
            run = Run(path)
            folder = run.fold(fold)
            ours = stack.enter_context(locked(folder.path, give_up=lambda: stop.due))
            finished = folder.finished  # Another copy of the command may have got there first.
            if ours and not finished:
                remove_leftovers(folder.path)
                run.forget_scores(fold)
                network, start = find_start(config, run, fold, store)
        start, finished = ranks.from_leader((start, finished))
        if start is None:
            return finished
        if start.data != store.catalog.digest:
            raise CloudsegError(f"Rank {ranks.rank} has other data than rank 0. Give every node the same files.")
        network = network or new_network(config, store, fold, pretrained=False)
        network.load_state_dict(start.weights)
        monitor = stack.enter_context(Monitor(label, config.trainer, folder))
        return Loop(config, store, network, start, fold, folder, hardware, ranks, monitor).run(stop)


def training_items(config: Config, store: Store) -> Store:
    """Tiles are cut after the folds are split, so an image's tiles never straddle them."""
    tiles = config.tiles
    if tiles.mode == "none":
        return store
    return store.tiles(tiles.window, tiles.step) if tiles.mode == "grid" else store.crops(tiles.window, tiles.per_image)


def training_loader(config: Config, store: Store, network: Network, fold: int, device: torch.device) -> Loader:
    store = training_items(config, store)
    batch_size = min(config.trainer.batch_size, len(store))
    options = {"drop_last": True, "resident": config.trainer.resident, **network.normalisation}
    return Loader(store, batch_size, config.augment, device, (config.seed, fold), **options)


def policy_for(config: Config, epoch: int) -> AugmentConfig:
    """A warp blurs, and images to predict are sharp. So the last epochs keep only what does not interpolate."""
    sharp = epoch + 0.5 >= config.trainer.epochs * (1 - config.trainer.sharp_finish)
    return replace(config.augment, shift=0, scale=0, rotate=0) if sharp else config.augment


class Loop:
    def __init__(
        self,
        config: Config,
        store: Store,
        network: Network,
        start: Start,
        fold: int,
        folder: Fold | None,
        hardware: Hardware,
        ranks: Ranks,
        monitor: Monitor,
    ) -> None:
        """`folder` is None on every rank but the leader."""
        self.config, self.folder, self.progress = config, folder, start.progress
        self.hardware, self.ranks, self.monitor = hardware, ranks, monitor
        self.validation = Validation(config, store, np.flatnonzero(start.folds == fold), ranks, hardware.device)
        self.loader = training_loader(config, store.subset(start.folds != fold), network, fold, hardware.device)
        if self.loader.batch_size < ranks.size:
            raise CloudsegError(
                f"A batch of {self.loader.batch_size} cannot be shared by {ranks.size} ranks. trainer.batch_size "
                "counts all ranks together: raise it, or lower trainer.devices."
            )
        self.parts = min(config.trainer.accumulate, self.loader.batch_size // ranks.size)
        example = torch.zeros(1, store.channels, *self.loader.size)
        steps = config.trainer.epochs * len(self.loader)
        single_images = self.loader.batch_size < 2 * ranks.size * self.parts
        self.learner = Learner(network, config, example, steps, hardware, ranks, fold, single_images)
        if start.learner:
            self.learner.load_state_dict(start.learner)
        self.loss = torch.zeros((), device=hardware.device)  # Since it was last read.
        self.saved_at = time.monotonic()
        self.save_cost = sum(each.numel() for each in network.parameters()) / _SAVED_A_SECOND  # Until one is timed.
        monitor.begin(len(self.loader.store), self.validation.count, hardware, ranks.size, start.note)

    def run(self, stop: Stop) -> bool:
        trainer, progress = self.config.trainer, self.progress
        for epoch in range(len(progress.log), trainer.epochs):
            if not self.train_epoch(epoch, stop):
                self.save()
                return False
            last = epoch + 1 == trainer.epochs
            dice = self.validate() if not last and (epoch + 1) % trainer.validate_every == 0 else None
            progress.end_epoch(len(self.loader), self.loader.batch_size, dice)
            if last or self.save_cost <= _SAVING_SHARE * (time.monotonic() - self.saved_at):
                self.save()
            if not last:
                self.monitor.epoch(progress.log)
        self.finish()
        return True

    def train_epoch(self, epoch: int, stop: Stop) -> bool:
        """The rest of an epoch. False if it was stopped."""
        progress, ranks, trainer = self.progress, self.ranks, self.config.trainer
        self.loader.policy = policy_for(self.config, epoch)
        batches = self.loader.batches(epoch)[progress.step - epoch * len(self.loader) :]
        mine = [part for batch in batches for part in np.array_split(batch[ranks.rank :: ranks.size], self.parts)]
        loaded, backlog, stopping = self.loader.load(epoch, mine), Backlog(self.hardware.device), False
        for _ in self.monitor.steps(epoch, len(batches)):
            began = time.monotonic()
            parts = list(islice(loaded, self.parts))
            if backlog.empty:
                progress.waiting += time.monotonic() - began
            self.loss += self.learner.step(progress.step, parts, self.loader.batch_size)
            backlog.add()
            progress.step += 1
            save_is_due = time.monotonic() - self.saved_at >= trainer.save_seconds
            stopping, signalled, saving = ranks.any(stop.due, bool(stop.signal), save_is_due)
            if stopping or saving or progress.step % len(self.loader) == 0:
                self.read_loss()
            progress.seconds += time.monotonic() - began
            if stopping:
                stop.signal = stop.signal or (signal.SIGTERM if signalled else None)  # It may be another rank's.
                break
            if saving:
                self.save()
        return not stopping

    def read_loss(self) -> None:
        """The one place where the host waits for the device to run dry. It comes before every checkpoint."""
        self.progress.loss += self.ranks.total(self.loss.item())
        self.loss.zero_()
        if not math.isfinite(self.progress.loss):
            overflow = ", use trainer.precision=fp32" if self.hardware.mixed else ""
            raise CloudsegError(
                f"The loss is not finite by step {self.progress.step:,}: training diverged. No checkpoint was "
                f"overwritten. Lower trainer.lr (now {self.config.trainer.lr:g}){overflow}, or check a custom loss."
            )

    def save(self) -> None:
        began = time.monotonic()
        if self.folder:
            checkpoint.save(self.folder, self.progress, self.learner.state_dict())
        self.saved_at, self.save_cost = time.monotonic(), time.monotonic() - began

    def validate(self, keep: Keeper | None = None) -> float:
        """The last scoring is the one that keeps its predictions, and the only one to pay for flips."""
        self.ranks.copy_leader(self.learner.result)
        flips = bool(keep) and self.config.predict.flips
        predictor = Predictor([self.learner.result], self.config, self.hardware, flips)
        return self.validation.on_host(predictor, keep) if keep else self.validation.between_epochs(predictor)

    def finish(self) -> None:
        """The predictions are renamed into place last: a fold that has them is finished."""
        if not self.folder:
            self.validate(keep=lambda row, record: None)  # Its predictions go to the leader.
            return
        save_model(self.folder.model, on_host(self.learner.result))
        with prediction_writer(self.folder.predictions) as keep:
            self.progress.log[-1]["dice"] = self.validate(keep)
            self.monitor.epoch(self.progress.log)
        self.folder.checkpoints[1].unlink(missing_ok=True)
