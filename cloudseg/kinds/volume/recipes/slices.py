"""The recipe that fine-tunes a CNN on stacks of slices."""

import math
from dataclasses import replace

import numpy as np

from cloudseg.config.target import Target
from cloudseg.geometry.resize import Size, show_size
from cloudseg.kinds.volume.fingerprint import VolumeFingerprint
from cloudseg.kinds.volume.recipes.grid import OVERLAP, plan_augmentation, plan_empty_slices, plan_grid, plan_scout
from cloudseg.planning.budget import Budget
from cloudseg.planning.machine import CNN_FLOPS
from cloudseg.planning.plan import Plan
from cloudseg.planning.recipes.base import Candidate, Odds, Recipe, plan_optimizer
from cloudseg.planning.recipes.slim import ENOUGH_STEPS, LEAST_CROPS, is_ample, plan_cnn

_THIN = 5
"""Objects of fewer voxels across are told by their own look, and need no wide view."""
_DEAR = 0.1
"""Where predicting takes more than this share of the time, one axis is tried first."""
_LEAD_OF_THREE = 0.03
_ON_ITS_OWN = 300
"""The step from which a network's own labels are worth learning."""


class Slices(Recipe[VolumeFingerprint]):
    def candidates(self, plan: Plan, data: VolumeFingerprint, target: Target, budget: Budget) -> list[Candidate]:
        if plan.given.model.is_3d or plan.given.tiles.is_3d:
            return []
        usual = _candidate(plan.fork(), data, target, budget)
        is_dear = budget.scoring(usual.speed) > _DEAR * budget.seconds
        if not (is_dear and "," in (usual.plan.planned("slices.axes") or "")):
            return [usual]
        one = _candidate(plan.fork(), data, target, budget, "Three axes take long to predict, and have to show a gain.")
        return [one, replace(usual, odds=Odds.RIVAL, lead=_LEAD_OF_THREE)]


def _candidate(plan: Plan, data: VolumeFingerprint, target: Target, budget: Budget, one_axis: str = "") -> Candidate:
    grid = plan_grid(plan, data, budget, one_axis)
    axes, shape = grid.axes, grid.shape
    plan.choose("Each slice is seen with its neighbours.", {"slices.neighbours": 1 if grid.is_thick else 2})
    plan_scout(plan, data, grid)
    is_thin = not grid.is_thick and data.width < _THIN * np.median(grid.steps)
    window = _plan_window(plan, [np.delete(shape, axis) for axis in axes], budget, 96 if is_thin else 160)
    slices = plan_empty_slices(plan, data, grid)
    if math.prod(window) < 0.5 * math.prod(shape) / shape[axes[0]] and (data.share < 0.05 or min(data.spans) < 0.7):
        plan.choose("Masks fill little of a volume, so a third of the crops lie over one.", {"trainer.with_mask": 0.33})
    can_self_train = not (target.task.learns_objects or plan.given.backbone.stored)
    if len(axes) == 1 and data.labelled_slices[axes[0]] < 0.5 and can_self_train:
        reason = f"{data.labelled_slices[axes[0]]:.0%} of the slices have labels, so the network labels the others."
        plan.choose(reason, {"trainer.self_training": _ON_ITS_OWN})

    depth = 3 if max(window) <= 64 else 4 if max(window) <= 160 and not is_ample(budget) else 5
    predicted = grid.work * math.prod(shape) * OVERLAP
    most = 32 if depth == 3 or budget.machine.has_gpu else 16
    speed, batch = plan_cnn(plan, budget, depth, window, predicted, "these crops", most)
    if depth == 4 and not plan.planned("trainer.optimizer"):
        plan_optimizer(plan, budget)
    views = plan_augmentation(plan, data, grid, window)
    is_cropped = plan.value("tiles.mode", plan.tiles) != "none" and not plan.given.backbone.stored
    name = f"CNN on {show_size(shape)}, sliced along {axes}"
    return Candidate(name, plan, speed, batch, slices, ENOUGH_STEPS, views, cropped=0.65 * slices * is_cropped)


def _plan_window(plan: Plan, slices: list[np.ndarray], budget: Budget, longest: int) -> Size:
    """`slices` are the usual sizes of those along each axis. Returns the size of what is trained on."""
    if plan.is_typed("tiles.size"):
        plan.choose("Slices differ in size, so crops are trained on.", {"tiles": plan.tiles})
        return plan.given.tiles.window
    largest = np.max(slices, axis=0)
    if plan.value("tiles.mode", "random") == "none":
        return int(largest[0]), int(largest[1])
    affordable = max(64, math.sqrt(budget.flops / (3 * CNN_FLOPS[4] * LEAST_CROPS)))
    most = min(2 * longest if is_ample(budget) else longest, affordable)
    height, width = (8 * math.ceil(min(0.95 * each, most) / 8) for each in largest)
    settings = {"tiles": plan.tiles, "tiles.size": show_size((height, width))}
    plan.choose(
        "Crops let slices of any size share a batch.", settings | {"tiles.step": max(1, 3 * min(height, width) // 4)}
    )
    return height, width
