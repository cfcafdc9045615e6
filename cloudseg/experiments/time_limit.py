"""`trainer.epochs=auto`: choosing the longest schedule that ends within `trainer.max_minutes`."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cloudseg.config.schema import TrainerConfig
from cloudseg.data.stores.shared import Stores
from cloudseg.experiments.arm import Arm
from cloudseg.experiments.speed import measure
from cloudseg.loading.training import training_items
from cloudseg.runs.siblings import twins
from cloudseg.runs.validation import Borrowed
from cloudseg.runtime.speed import Speed
from cloudseg.system.console import duration, say
from cloudseg.system.errors import counted, warn
from cloudseg.system.files import locked
from cloudseg.training.pacing import Pace, can_be_paced

_SAFETY = 0.85
"""The share of the time left that is planned. The rest is for checkpoints, and for a machine's speed to drift."""
_PACED_MARGIN = 0.06
"""The share of the time limit that is kept in hand where the number of epochs is corrected while training."""
_SCORING_SECONDS = 3.0
"""For an arm's rule, pictures and report."""
_MEASURING_SHARE = 0.02
_MEASURING_SECONDS = (0.5, 10.0)


@dataclass(frozen=True)
class Cost:
    """The seconds that an arm still needs, on one device."""

    fixed: float
    """Each fold's start and its held-out predictions."""
    each_epoch: float
    submission: float


def cost_of(
    speed: Speed, trained_on: int, held_out: int, test: int, folds: int, validate_every: int, test_passes: int = 1
) -> Cost:
    """The counts of the items that are trained on, and of the held-out images, are sums over the folds."""
    return Cost(
        fixed=folds * speed.start + held_out * speed.prediction,
        each_epoch=trained_on * speed.training + held_out * speed.validation / validate_every,
        submission=_SCORING_SECONDS + test * test_passes * (speed.features + speed.test(folds)),
    )


def items_in_an_epoch(items: int, trainer: TrainerConfig) -> int:
    """How many of a fold's images or tiles an epoch trains on. A last batch that is not full is left out."""
    steps = max(1, items // trainer.batch_size)
    return min(items, min(steps, trainer.epoch_steps or steps) * trainer.batch_size)


def estimate(arm: Arm, stores: Stores, arms: int, ranks: int) -> Cost:
    """Measure an arm. Each of `ranks` devices has its share of every batch, and so of the images."""
    trainer = arm.config.trainer
    least, most = _MEASURING_SECONDS
    seconds = min(max(_MEASURING_SHARE * 60 * (trainer.max_minutes or 0) / arms, least), most)
    share = replace(trainer, epochs=1, sharp_finish=0, batch_size=math.ceil(trainer.batch_size / ranks))
    if ranks > 1:  # DDP runs without a CUDA graph, and one device must not be timed with it.
        share = replace(share, cuda_graph=False)
    speed = measure(replace(arm.config, trainer=share), arm.data, seconds)
    held_out = sum(int(fold.holds_out(arm.run.folds).sum()) for fold in arm.pending)
    images = arm.data.most_images(arm.config.data) - held_out / len(arm.pending)
    items = len(training_items(arm.config, arm.data.own)) / len(arm.data.own)
    trained_on = len(arm.pending) * items_in_an_epoch(math.ceil(images * items), trainer)
    test = 0
    if stores.layout(arm.config.data).has_test_images:
        sizes = [entry.size for entry in stores.test_catalog(arm.config).entries]
        test = arm.data.own.catalog.kind.entries_like(arm.data.own.catalog, sizes)
    passes = arm.data.own.catalog.kind.test_passes(arm.config)
    trained_on = round(trained_on * (1 + _stretch_of(arm)))
    cost = cost_of(
        speed, trained_on // ranks, held_out // ranks, test, len(arm.pending), trainer.validate_every, passes
    )
    head_starts = (len(arm.pending) - 1) * trainer.head_start * trainer.batch_size * speed.training
    stretches = len(arm.pending) * speed.start if _stretch_of(arm) else 0
    return replace(cost, fixed=cost.fixed + head_starts + stretches)


def _stretch_of(arm: Arm) -> float:
    """The work of a fold's final stretch, as a share of the fold's own."""
    trainer = arm.config.trainer
    held_out = np.mean([fold.holds_out(arm.run.folds) for fold in arm.pending])
    return float(trainer.final_stretch / (1 if trainer.epoch_steps else 1 - held_out)) if held_out else 0


def epochs_within(seconds: float, costs: Sequence[Cost], known: Sequence[int | None], at_once: float) -> int:
    """The most epochs that every arm can have, except those whose number is `known`. It may be 0.

    `at_once` is how many folds train at a time, on average.
    """
    spent = sum(
        cost.submission + (cost.fixed + cost.each_epoch * (epochs or 0)) / at_once for cost, epochs in zip(costs, known)
    )
    each_epoch = sum(cost.each_epoch for cost, epochs in zip(costs, known) if epochs is None) / at_once
    return max(0, int((_SAFETY * seconds - spent) / each_epoch))


def inherit_schedule(arm: Arm) -> None:
    """Take the schedule of a run that trains the same weights, so that they are trained once."""
    if arm.run.folder.epochs is None and (
        epochs := next(filter(None, (twin.epochs for twin in twins(arm.run.folder))), None)
    ):
        _record(arm, epochs)


def choose_schedule(costs: dict[Arm, Cost], deadline: float, gpus: int) -> None:
    """Give one number of epochs to all the arms that have none, so that their comparison is about what was swept."""
    folds = sum(len(arm.pending) for arm in costs)
    left = max(deadline - time.time(), 0)
    epochs = epochs_within(
        left, [*costs.values()], [arm.run.folder.epochs for arm in costs], folds / math.ceil(folds / gpus)
    )
    if not epochs:
        warn(
            f"Not even one epoch of {counted(folds, 'fold')} fits the {duration(left)} that are left of "
            "trainer.max_minutes. It trains for as many steps as there is time for."
        )
    else:
        say(
            f"trainer.epochs=auto: {counted(epochs, 'epoch')} of {counted(folds, 'fold')} fit the {duration(left)} left"
        )
    for arm in costs:
        # The rule that `fold=full` takes was fitted for that run's schedule, so it trains no longer.
        validation = arm.run.validation
        longest = (isinstance(validation, Borrowed) and validation.source.epochs) or epochs
        if longest < epochs:
            say(f"fold=full trains for {counted(longest, 'epoch')}, as its cross-validated run did")
        _record(arm, max(min(epochs, longest), 1))


def pace_of(arm: Arm, cost: Cost, deadline: float) -> Pace | None:
    """How a lone arm's first fold may correct the number of epochs. `deadline` leaves time for the submission."""
    trainer = arm.config.trainer
    if not can_be_paced(trainer) or trainer.jobs > 1 or isinstance(arm.run.validation, Borrowed):
        return None
    margin = _PACED_MARGIN * 60 * (trainer.max_minutes or 0)
    return Pace(deadline - cost.fixed - margin, len(arm.pending) * (1 + _stretch_of(arm)), margin)


def last_scoring(costs: dict[Arm, Cost]) -> float:
    """The seconds for scoring the fold that ends last. A final stretch comes after its fold's score."""
    return max(0 if _stretch_of(arm) else cost.fixed / len(arm.pending) for arm, cost in costs.items())


def _record(arm: Arm, epochs: int) -> None:
    with locked(arm.run.path / "run"):
        if arm.run.folder.epochs is None:  # Another copy of the command may have chosen meanwhile.
            arm.run.folder.write_schedule(epochs)
