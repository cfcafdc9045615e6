"""The optimiser and the learning rate's curve: cloudseg's own, any of timm's, or a user's by its import path."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from timm.optim import create_optimizer_v2
from timm.scheduler import create_scheduler_v2
from torch import nn

from cloudseg.config.schema import TrainerConfig
from cloudseg.models.blocks import depths_from_the_top
from cloudseg.models.network import Network
from cloudseg.system.errors import CloudsegError, unknown
from cloudseg.system.plugins import call, import_path, is_import_path
from cloudseg.training.soap import Soap

Curve = Callable[[int], float]
"""The share of the peak rate at each step."""

HOLD = 0.6
_TIMM_SCHEDULES = ("poly", "step", "multistep", "tanh", "cosine")


def make_optimizer(model: nn.Module, network: Network, trainer: TrainerConfig, fused: bool) -> torch.optim.Optimizer:
    """Biases and normalisation layers get no weight decay, and each of the encoder's blocks has a rate of its own.

    `model` is the network, with any layers that only training has.
    """
    share, decay = network.rates.under(trainer)
    shares = {each: share * decay**depth for each, depth in depths_from_the_top(network.encoder).items()}
    groups: dict[tuple[float | None, bool], list[nn.Parameter]] = {}
    for parameter in model.parameters():
        groups.setdefault((shares.get(parameter), parameter.ndim > 1), []).append(parameter)
    settings = [
        {
            "params": parameters,
            "peak_lr": trainer.lr * (1 if own is None else own),
            "weight_decay": trainer.weight_decay if decays else 0.0,
        }
        for (own, decays), parameters in groups.items()
    ]
    return _optimizer_of(settings, trainer, fused)


def _optimizer_of(groups: list[dict[str, Any]], trainer: TrainerConfig, fused: bool) -> Any:
    name = trainer.optimizer
    try:
        if name == "adamw":
            return torch.optim.AdamW(groups, trainer.lr, fused=fused, **trainer.optimizer_args)
        if name == "soap":
            return Soap(groups, trainer.lr, **trainer.optimizer_args)
        factory = (
            import_path(name, "trainer.optimizer") if is_import_path(name) else partial(create_optimizer_v2, opt=name)
        )
        return factory(groups, lr=trainer.lr, **trainer.optimizer_args)
    except (AssertionError, ImportError, TypeError, ValueError) as error:
        raise CloudsegError(
            f"Cannot make trainer.optimizer={name} ({error}). Give soap, one of timm's such as sgd or lamb, or "
            "your own as module.Class, and check trainer.optimizer_args."
        ) from error


def cosine(step: int, steps: int, warmup: float) -> float:
    """A linear rise over the first `warmup` share of the steps, then half a cosine down to zero."""
    rising = round(warmup * steps)
    if step < rising:
        return (step + 1) / rising
    return (1 + math.cos(math.pi * (step - rising) / max(steps - rising, 1))) / 2


def hold(step: int, steps: int, warmup_steps: int = 30) -> float:
    """A linear rise, the peak rate until `HOLD` of the steps are done, and then a linear fall to zero.

    Until it falls, the curve is the same for any number of steps. So that number can be chosen while training.
    """
    return min((step + 1) / max(warmup_steps, 1), 1, (steps - step) / ((1 - HOLD) * steps))


def make_curve(trainer: TrainerConfig, steps_an_epoch: int) -> Curve:
    """The curve depends on the step's number alone, so resuming and the count of ranks cannot change it."""
    name, arguments = trainer.schedule, trainer.schedule_args
    steps = trainer.epoch_count * steps_an_epoch
    if name == "cosine" and not arguments:
        return partial(cosine, steps=steps, warmup=trainer.warmup)
    if name == "hold":
        return lambda step: float(call(partial(hold, step, steps), "trainer.schedule=hold", **arguments))
    if name == "constant" and not arguments:
        return lambda step: min(1, (step + 1) / max(round(trainer.warmup * steps), 1))
    if is_import_path(name):
        function = import_path(name, "trainer.schedule")
        return lambda step: float(call(partial(function, step / steps), name, **arguments))
    if name not in _TIMM_SCHEDULES:
        raise unknown(
            "trainer.schedule", name, ["constant", "hold", *_TIMM_SCHEDULES, "or your own as module.function"]
        )
    dial = torch.optim.SGD([torch.zeros(1)], lr=1.0)  # timm's schedulers write their rate into an optimiser.
    epochs = trainer.epoch_count
    usual: dict[str, Any] = {"warmup_epochs": trainer.warmup * epochs, "decay_epochs": max(1, epochs // 3)}
    usual |= {"decay_rate": 1.0 if name == "poly" else 0.1, "decay_milestones": [epochs * 0.6, epochs * 0.9]}
    timing = {"num_epochs": epochs, "step_on_epochs": False, "updates_per_epoch": steps_an_epoch}
    scheduler, _ = call(
        partial(create_scheduler_v2, dial, name), f"trainer.schedule={name}", **usual | arguments | timing
    )

    def curve(step: int) -> float:
        scheduler.step_update(step)
        return float(dial.param_groups[0]["lr"])

    return curve


def check_optimizer(trainer: TrainerConfig) -> None:
    """Raise now whatever error these settings would give at the first step."""
    _optimizer_of([{"params": [nn.Parameter(torch.zeros(2, 2))]}], trainer, fused=False)
    make_curve(trainer, 10)(0)
