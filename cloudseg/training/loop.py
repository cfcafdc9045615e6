"""The training step and the loop around it. The same code runs on a CPU, on a GPU, and as one of many ranks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from cloudseg.config.schema import TrainerConfig
from cloudseg.loading.host import Batch
from cloudseg.runtime.free_cores import FreeCores
from cloudseg.runtime.stopping import Stop
from cloudseg.training.checkpoint import Checkpointer
from cloudseg.training.feed import Feed
from cloudseg.training.meter import Meter
from cloudseg.training.monitor import Monitor
from cloudseg.training.optimizers import make_curve
from cloudseg.training.pacing import Pacer
from cloudseg.training.self_training import with_own_labels
from cloudseg.training.state import Schedule, TrainState
from cloudseg.training.validation import Validator


def train_step(
    state: TrainState, schedule: Schedule, step: int, parts: Sequence[Batch], batch_size: int
) -> torch.Tensor:
    """Make one update from this rank's `parts` of a batch. Returns their share of its loss, still on the device."""

    def forward_backward(images: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
        with state.hardware.autocast():
            output = state.model(images)
        loss = state.criterion(output, masks) * (len(masks) / batch_size)
        state.scaler.scale(loss * state.ranks.size).backward()  # DDP averages over ranks, and we want the sum.
        return loss.detach()

    schedule.apply(step, state.optimizer, state.ranks.rank)
    if 0 < state.self_training <= step:
        parts = [with_own_labels(part, state.network.train(), state.hardware) for part in parts]
    loss = state.accumulate(forward_backward, parts)
    state.clip_gradients()
    state.scaler.step(state.optimizer)  # The fused optimiser skips an overflow without asking the host.
    state.scaler.update()
    state.optimizer.zero_grad()
    if state.ema:
        state.ema.update(state.network, step)
    return loss


@dataclass
class Loop:
    state: TrainState
    schedule: Schedule
    feed: Feed
    meter: Meter
    checkpointer: Checkpointer
    monitor: Monitor
    pacer: Pacer | None = None
    free_cores: FreeCores | None = None

    def fit(self, validation: Validator, stop: Stop) -> bool:
        """Train the epochs that are left. Returns False if `stop` came first, with a checkpoint saved."""
        progress = self.meter.progress
        while (epoch := len(progress.log)) < self.feed.epochs:
            if not self.train_epoch(epoch, stop):
                return False
            if self.pacer:
                self.follow(self.pacer.after_epoch(epoch + 1, self.feed.trainer))
            last = epoch + 1 == self.feed.epochs
            scores = validation.between_epochs(self.state.result, epoch) if not last else {}
            self.meter.end_epoch(self.feed.steps, self.feed.batch_size, scores)
            if last or self.checkpointer.is_cheap:
                self.checkpointer.save()
            if not last:  # The last row is shown with the final validation's score.
                self.monitor.epoch(progress.log)
        return True

    def cut_short(self) -> tuple[int, int]:
        """End the log with the epoch under way, after a stop. Returns the steps that are done, and those planned."""
        progress = self.meter.progress
        self.meter.end_epoch(progress.step - len(progress.log) * self.feed.steps, self.feed.batch_size, {})
        return progress.step, self.feed.epochs * self.feed.steps

    def follow(self, trainer: TrainerConfig) -> None:
        """Go on under another number of epochs."""
        self.feed.trainer, self.monitor.epochs = trainer, trainer.epochs
        self.schedule = replace(self.schedule, curve=make_curve(trainer, self.feed.steps))

    def train_epoch(self, epoch: int, stop: Stop) -> bool:
        """Train what is left of one epoch. Returns False if it was stopped."""
        progress = self.meter.progress
        for parts in self.meter.timed(self.feed.epoch(epoch, progress.step)):
            loss = train_step(self.state, self.schedule, progress.step, parts, self.feed.batch_size)
            self.meter.add_step(loss)
            if self.free_cores:
                self.free_cores.follow()
            self.monitor.step(progress.step, self.feed.epochs * self.feed.steps, loss)
            stopping, saving = self.state.ranks.agree(stop, self.checkpointer.is_due)
            if stopping or saving or progress.step % self.feed.steps == 0:
                self.meter.read_loss()
            if stopping or saving:
                self.checkpointer.save()
            if stopping and (stop.signal or progress.step < self.feed.epochs * self.feed.steps):
                return False
        return True
