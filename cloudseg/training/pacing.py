"""Choosing the number of epochs anew while a fold trains, so that a time limit is used well and is kept.

It needs `trainer.schedule=hold`, under which the first epochs are the same whatever their number will be. So the
weights are those that the final number would have given from the start, and resuming stays exact. Only if a busy
machine would miss the limit does the number fall later than that, and the rate with it.
"""

import math
import statistics
import time
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from cloudseg.config.schema import TrainerConfig
from cloudseg.runs.folder import RunFolder
from cloudseg.training.optimizers import HOLD

_RECENT = 5
"""How many epochs the speed is taken from."""


class Pace(NamedTuple):
    """What the first of some folds has to know, since its number of epochs holds for them all."""

    deadline: float
    """When their training has to end."""
    folds: float
    """The work to do, in folds. A final stretch counts as a part of one."""
    margin: float = 0
    """The seconds past `deadline` at which the time limit itself comes."""


def can_be_paced(trainer: TrainerConfig) -> bool:
    return trainer.epochs == "auto" and trainer.schedule == "hold" and trainer.sharp_finish <= 1 - HOLD


def epochs_to_fit(done: int, epochs: int, left: float, each: float, folds: float) -> int:
    """The number of epochs after `done` of `epochs`, with `left` seconds to go and `each` for an epoch."""
    if done > HOLD * epochs:
        return epochs
    return max(int((left / each + done) / folds), math.ceil(done / HOLD))


@dataclass
class Pacer:
    pace: Pace
    run: RunFolder

    def __post_init__(self) -> None:
        self.times = [time.time()]

    def after_epoch(self, done: int, trainer: TrainerConfig) -> TrainerConfig:
        """The settings for the epochs to come. A new number is saved before anything depends on it."""
        self.times.append(time.time())
        recent = (self.times[1:] if done > 1 else self.times)[-_RECENT - 1 :]  # The first epoch is slow.
        each = max(recent[-1] - recent[0], 1e-6) / (len(recent) - 1)
        epochs = epochs_to_fit(done, trainer.epoch_count, self.pace.deadline - recent[-1], each, self.pace.folds)
        usual = max(statistics.median(b - a for a, b in pairwise(recent)), 1e-6)  # One pause is not counted twice.
        most = ((self.pace.deadline + self.pace.margin - recent[-1]) / usual + done) / self.pace.folds
        epochs = min(epochs, max(int(most), done + 1))
        if epochs != trainer.epochs:
            self.run.write_schedule(epochs)
        return replace(trainer, epochs=epochs)
