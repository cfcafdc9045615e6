"""The Meter, which counts a fold's steps, loss and time, and the Progress that it keeps them in."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

import torch

from cloudseg.runs.fold_folder import LogRow
from cloudseg.runtime.hardware import Backlog, Hardware
from cloudseg.runtime.ranks import Ranks
from cloudseg.system.errors import Diverged

T = TypeVar("T")


@dataclass
class Progress:
    """How far a fold's training has come. It is saved in each checkpoint."""

    step: int = 0
    """Optimiser steps done, over all epochs."""
    log: list[LogRow] = field(default_factory=list)
    """A row for each epoch that is done."""
    # Totals of the epoch under way:
    loss: float = 0.0
    seconds: float = 0.0
    data_wait: float = 0.0


class Meter:
    """Adds each step to a Progress. The clock runs from asking for a batch to the end of its step."""

    def __init__(self, progress: Progress, hardware: Hardware, ranks: Ranks, learning_rate: float) -> None:
        self.progress = progress
        self.hardware = hardware
        self.ranks = ranks
        self.learning_rate = learning_rate
        self.unread_loss = torch.zeros((), device=hardware.device)
        self.backlog = Backlog(hardware.device)
        self.since = time.monotonic()

    def timed(self, batches: Iterable[T]) -> Iterator[T]:
        """`batches`, with the time spent waiting for each counted, unless a GPU still had work to do."""
        self.since = time.monotonic()
        for batch in batches:
            waited = self._lap()
            if self.backlog.empty:
                self.progress.data_wait += waited
            yield batch
            self.since = time.monotonic()

    def add_step(self, loss: torch.Tensor) -> None:
        self.unread_loss += loss
        self.backlog.add()
        self.progress.step += 1
        self._lap()

    def read_loss(self) -> None:
        """Read the summed loss. Unless a bar is shown, only this waits for the GPU. It comes before each save."""
        self.progress.loss += float(self.ranks.total(self.unread_loss.item()))
        self.unread_loss.zero_()
        self._lap()
        if not math.isfinite(self.progress.loss):
            overflow = ", use trainer.precision=fp32" if self.hardware.mixed else ""
            raise Diverged(
                f"The loss is not finite by step {self.progress.step:,}: training diverged. No checkpoint was "
                f"overwritten. Lower trainer.lr (now {self.learning_rate:g}){overflow}, or check a custom loss."
            )

    def end_epoch(self, steps: int, batch_size: int, scores: dict[str, float]) -> None:
        """Add the epoch's row to the log. `scores` is empty if the epoch was not validated."""
        progress = self.progress
        progress.log.append(
            {
                "epoch": len(progress.log) + 1,
                "step": progress.step,
                "loss": progress.loss / steps,
                "dice": scores.get("dice"),
                "images_per_second": steps * batch_size / progress.seconds,
                "data_wait": progress.data_wait / progress.seconds,
                "seconds": progress.seconds,
                "score": scores.get("score"),
            }
        )
        progress.loss = progress.seconds = progress.data_wait = 0.0

    def _lap(self) -> float:
        """Add the time since the last call to the epoch's, and return it."""
        now = time.monotonic()
        elapsed = now - self.since
        self.progress.seconds += elapsed
        self.since = now
        return elapsed
