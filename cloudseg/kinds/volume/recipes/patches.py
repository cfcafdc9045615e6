"""The recipe that trains a 3-D network on patches."""

import math

import numpy as np

from cloudseg.config.target import Target
from cloudseg.geometry.resize import Size, show_size
from cloudseg.kinds.volume.fingerprint import VolumeFingerprint
from cloudseg.kinds.volume.recipes.grid import Planned, plan_augmentation, plan_grid
from cloudseg.planning.budget import Budget
from cloudseg.planning.machine import CNN_CHANNELS
from cloudseg.planning.partial_labels import SCRIBBLES
from cloudseg.planning.plan import Plan
from cloudseg.planning.recipes.base import Candidate, Odds, Recipe, plan_optimizer
from cloudseg.planning.recipes.slim import ENOUGH_STEPS, is_ample, resnet_rate
from cloudseg.runtime.speed import Speed

_FLOPS = {"Unet3D": 32e3, "Slim3D": 40e3}
"""Predicting a voxel takes as long as this many of a 2-D CNN's operations. Slim3D takes half on thin slices."""
_LEADS = {"Unet3D": 0.04, "Slim3D": 0.02}
_UNET_CHANNELS = (16, 32, 64, 96, 128, 192)
_STEPS = 3000
"""Patches are as large as lets this many steps fit."""
_VOXELS = (32**3, 128**3)
_OVERLAP = 2


class Patches(Recipe[VolumeFingerprint]):
    def candidates(self, plan: Plan, data: VolumeFingerprint, target: Target, budget: Budget) -> list[Candidate]:
        given = plan.given
        is_asked_for = given.model.is_3d or given.tiles.is_3d
        typed_for_slices = ["model", "backbone.stored", "tiles.size", "tiles.mode", "slices.neighbours", "slices.empty"]
        if not is_asked_for and (any(map(plan.is_typed, typed_for_slices)) or given.model.init_from):
            return []
        names = [given.model.arch] if plan.is_typed("model") else ["Unet3D", "Slim3D"][plan.is_typed("backbone") :]
        return [_candidate(plan.fork(), data, budget, name, is_asked_for) for name in names]


def _candidate(plan: Plan, data: VolumeFingerprint, budget: Budget, name: str, is_asked_for: bool) -> Candidate:
    grid = plan_grid(plan, data, budget, one_axis="A patch's depth lies along one axis.")
    order = np.argsort(np.arange(3) != grid.axes[0], kind="stable")
    shape, steps = np.take(grid.shape, order), grid.steps[order]
    plan.choose("Air or padding around the body is not predicted.", {"slices.scout": 1})
    flops = _FLOPS.get(name, _FLOPS["Unet3D"]) / (2 if name == "Slim3D" and not grid.is_thick else 1)
    batch = plan.value("trainer.batch_size", max(2, 2 * budget.machine.devices))
    window = _plan_patches(plan, shape, steps, budget.flops / (3 * flops * batch * _STEPS))
    if math.prod(window) < 0.5 * math.prod(shape):
        share = 0.67 if math.prod(data.spans) < 0.3 else 0.33
        plan.choose("This share of the patches lies over a mask.", {"trainer.with_mask": share})
    _plan_network(plan, budget, name, window, steps)
    plan.choose("The batch and the rates suit the steps that fit.", {"trainer.batch_size": batch, "trainer.lr": 0.003})
    plan_optimizer(plan, budget)
    views = plan_augmentation(plan, data, grid, window)
    if not grid.is_thick and budget.machine.has_gpu:
        plan.choose("Patches are tilted too.", {"augment.tilt": 10})

    a_voxel = flops / budget.machine.flops
    prediction = a_voxel * _OVERLAP * len(grid.axes) * math.prod(shape)
    return Candidate(
        f"{name} on {show_size(grid.shape)}, in patches of {show_size(window)}",
        plan,
        Speed(1, 3 * a_voxel * math.prod(window), prediction, prediction, 0, prediction),
        batch,
        items=data.images * max(1, math.prod(shape) / math.prod(window)),
        enough=2 * ENOUGH_STEPS,
        views=views,
        odds=Odds.FAVOURITE if is_asked_for else _odds(data, grid, budget, name),
        cropped=0.65 * data.images,
        lead=_LEADS.get(name, 0),
    )


def _odds(data: VolumeFingerprint, grid: Planned, budget: Budget, name: str) -> Odds:
    """Thick slices say little of each other. A 2-D encoder's weights count for more where a trial is short."""
    is_partly_labelled = data.labelled < SCRIBBLES
    is_likely = is_ample(budget) or (name == "Unet3D" and not grid.is_thick)
    return Odds.RIVAL if is_likely and not is_partly_labelled else Odds.RESERVE


def _plan_patches(plan: Plan, shape: np.ndarray, steps: np.ndarray, voxels: float) -> Size:
    """A patch is a cube in millimetres, as far as the volumes reach."""
    if plan.is_typed("tiles.size"):
        plan.choose("Volumes differ in size, so patches are trained on.", {"tiles": "random"})
        return plan.given.tiles.window
    cubes = (np.minimum(side / steps, shape) for side in np.geomspace(steps.min(), (steps * shape).max(), 200))
    sides = [each for each in cubes if each.prod() <= np.clip(voxels, *_VOXELS)][-1]
    window = tuple(max(round(each), 1) if each < 16 else 8 * round(each / 8) for each in sides.tolist())
    settings = {"tiles": "random", "tiles.size": show_size(window), "tiles.step": max(1, 3 * min(window[1:]) // 4)}
    plan.choose("Patches are about as long each way, and as large as there is time for.", settings)
    return window


def _plan_network(plan: Plan, budget: Budget, name: str, window: Size, steps: np.ndarray) -> None:
    depth = int(np.clip(math.log2(max(window) / 4), 3, 5))
    spacing = {"model": name.lower(), "model.args.spacing": (steps / steps.min()).round(1).tolist()}
    if name == "Unet3D":
        widths = [each * (2 if is_ample(budget) else 1) for each in _UNET_CHANNELS[: depth + 1]]
        plan.choose("A 3-D U-Net, whose strides follow the spacing.", spacing | {"model.args.channels": widths})
    elif name == "Slim3D":
        depth = plan.given.model.args.get("encoder_depth", depth)
        stages = {"model.args.encoder_depth": depth, "model.args.channels": CNN_CHANNELS.get(depth, CNN_CHANNELS[3])}
        encoder = {"backbone": "resnet34" if is_ample(budget) else "resnet18"} | resnet_rate(plan)
        plan.choose("A pretrained CNN sees the slices, and a 3-D decoder joins them.", spacing | stages | encoder)
