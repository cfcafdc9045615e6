"""What the recipes that fine-tune a thin U-Net share: its encoder, its depth, its batch and its rates."""

import math

import numpy as np

from cloudseg.geometry.resize import Size
from cloudseg.planning.budget import Budget
from cloudseg.planning.machine import CNN_CHANNELS, CNN_FLOPS
from cloudseg.planning.plan import Plan
from cloudseg.planning.recipes.base import plan_optimizer
from cloudseg.runtime.speed import Speed
from cloudseg.tasks import task_named

WIDTH = 10
"""Images are shrunk until a typical object is about this many pixels wide."""
ENOUGH_STEPS = 6000
"""From here on, a larger model or more folds gain more than further steps."""
LEAST_CROPS = 2000
"""Where time is short, tiles are made smaller, so that this many are trained on."""
_RESNET34 = 1.9
"""Its work, as a multiple of a resnet18's."""


def is_ample(budget: Budget) -> bool:
    return budget.flops > 6 * ENOUGH_STEPS * 8 * 128**2 * 3 * CNN_FLOPS[4]


def resnet_rate(plan: Plan) -> dict[str, float]:
    """A backbone that the user has typed learns at its family's rate."""
    return {} if plan.is_typed("backbone") else {"trainer.encoder_lr_scale": 0.4}


def plan_cnn(
    plan: Plan, budget: Budget, depth: int, window: Size, predicted: float, sees: str, most_in_a_batch: int = 16
) -> tuple[Speed, int]:
    """Returns the speed as reckoned, and the batch. `predicted` is the pixels that the network sees of one case."""
    ample = is_ample(budget)
    encoder = "There is time for a larger one" if ample else "A small one makes the most steps"
    plan.choose(f"A CNN is fine-tuned. {encoder}.", {"backbone": "resnet34" if ample else "resnet18"})
    depth = plan.given.model.args.get("encoder_depth", depth)
    if not plan.is_typed("model") or plan.given.model.arch == "Slim":
        stages = {"model.args.encoder_depth": depth, "model.args.channels": CNN_CHANNELS.get(depth, CNN_CHANNELS[3])}
        plan.choose(f"A thin U-Net, whose {depth} stages see far enough for {sees}.", {"model": "slim"} | stages)

    a_pixel = CNN_FLOPS.get(depth, CNN_FLOPS[3]) * (_RESNET34 if ample else 1) / budget.machine.flops
    training, prediction = 3 * a_pixel * math.prod(window), a_pixel * predicted
    crops = budget.machine.devices * budget.seconds / budget.trained / training
    fitting = int(np.clip(crops / 1500, 4, most_in_a_batch)) // 2 * 2
    batch = plan.value("trainer.batch_size", most_in_a_batch if budget.machine.has_gpu else fitting)
    rates = {"trainer.lr": 0.003 if crops / batch < 4000 else 0.0015} | resnet_rate(plan)
    plan.choose("The batch and the rates suit the steps that fit.", {"trainer.batch_size": batch} | rates)
    # In a deeper network its steps cost as much more as they gain, but for cores, which AdamW is slow to learn.
    if depth <= 3 + task_named(plan.planned("task") or plan.given.task).learns_objects:
        plan_optimizer(plan, budget)
    return Speed(1, training, prediction, prediction, 0, prediction), batch
