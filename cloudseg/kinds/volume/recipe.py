"""The recipe for volumes: a CNN on stacks of slices, along the one coarse axis or along all three."""

import math

import numpy as np

from cloudseg.config.target import Target
from cloudseg.geometry.grid import thick_axis
from cloudseg.geometry.resize import Size, Tier, show_size
from cloudseg.geometry.spacing import show_voxel
from cloudseg.kinds.volume.fingerprint import SAME_SPACING, VolumeFingerprint
from cloudseg.planning.budget import Budget, scaled
from cloudseg.planning.machine import CNN_FLOPS
from cloudseg.planning.plan import Plan
from cloudseg.planning.recipes.base import Candidate, Recipe
from cloudseg.planning.recipes.slim import ENOUGH_STEPS, LEAST_CROPS, WIDTH, is_ample, plan_cnn
from cloudseg.planning.views import Views

_THICK = 2
"""Without a spacing, slices are taken to be thick if a side has this many times more pixels than there are slices."""
_LEAST_SIDE = 128
_OVERLAP = 1.5
"""Overlapping tiles predict a voxel this many times along each axis."""
_EMPTY = 0.25
"""The share of the slices in an epoch that have no mask."""


class Slices(Recipe[VolumeFingerprint]):
    def candidates(self, plan: Plan, data: VolumeFingerprint, target: Target, budget: Budget) -> list[Candidate]:
        plan = plan.fork()
        axes, shape = _plan_grid(plan, data, budget)
        window = _plan_window(plan, [np.delete(shape, axis) for axis in axes], budget)
        filled = float(np.mean([data.filled[axis] for axis in axes]))
        empty = round(float(np.clip(_EMPTY / (1 - _EMPTY) * filled / max(1 - filled, 0.01), 0.02, 1)), 2)
        reason = f"{1 - filled:.0%} of the slices have no mask, and each epoch draws this share of those."
        plan.choose(reason, {"slices.empty": empty})
        if data.share < 0.05 and math.prod(window) < 0.5 * math.prod(shape) / shape[axes[0]]:
            plan.choose("A class has few voxels, so a third of the crops lie over a mask.", {"trainer.with_mask": 0.33})

        depth = 3 if max(window) <= 64 else 4 if max(window) <= 160 and not is_ample(budget) else 5
        predicted = len(axes) * math.prod(shape) * _OVERLAP
        speed, batch = plan_cnn(plan, budget, depth, window, predicted, "these crops", most_in_a_batch=32)
        changes = {"rotate": 10, "shift": 0.06, "scale": 0.12, "brightness": 0.1, "contrast": 0.2}
        plan.choose("Pose and light vary a little.", {f"augment.{name}": value for name, value in changes.items()})

        flips = not (data.is_oriented or data.classes > 1)
        reason = "Nothing shows a way up, so slices are flipped."
        reason = reason if flips else "An organ has its side and its way up, so nothing is flipped."
        slices = max(1, data.images * filled * sum(shape[axis] for axis in axes))
        is_cropped = plan.value("tiles.mode", plan.tiles) != "none" and not plan.given.backbone.stored
        views = Views(flips, flips, flips and window[0] == window[1], reason)
        name = f"CNN on {show_size(shape)}, sliced along {axes}"
        return [Candidate(name, plan, speed, batch, slices, ENOUGH_STEPS, views, cropped=0.65 * slices * is_cropped)]


def _plan_grid(plan: Plan, data: VolumeFingerprint, budget: Budget) -> tuple[list[int], tuple[int, ...]]:
    """Choose the axes and the spacing. Returns the axes, and the usual volume's shape at that spacing."""
    usual = data.usual
    steps = np.array(usual.steps, float)
    coarse = int(steps.argmax())
    is_thick = thick_axis(steps) is not None if usual.spacing else _THICK * usual.shape[0] < min(usual.shape[1:])
    # The work of predicting every slice along one axis, where tiles overlap, over the time that there is for it.
    load = math.prod(usual.shape) * _OVERLAP * CNN_FLOPS[4] / budget.flops_to_predict
    scale = min(1, max(WIDTH * np.median(steps) / data.width, _LEAST_SIDE / np.median(usual.shape)))
    if is_thick:
        axes, reason = [coarse], f"The slices along axis {coarse} are thick or few, so only those are used."
    elif 3 * load * scale**3 > 1:
        axes, reason = [coarse], "There is no time to predict along three axes, so one is used."
    else:
        axes, reason = (
            [0, 1, 2],
            "Voxels are near enough to cubes, so slices along all three axes are learned and averaged.",
        )
    plan.choose(reason, {"slices.axes": axes, "slices.neighbours": 1 if is_thick else 2})
    axes = plan.value("slices.axes", axes)
    if plan.is_typed("resize"):
        return axes, usual.shape_at(plan.given.tier)

    keeps_slices = is_thick and axes == [coarse]
    affordable = (1 / (len(axes) * load)) ** (1 / 2 if keeps_slices else 1 / 3)
    why = (
        "A finer grid would take too long to predict"
        if affordable < scale
        else f"Objects are {data.width / np.median(steps):.0f} voxels wide"
    )
    scale = min(scale, affordable) if min(scale, affordable) <= 0.75 else 1
    voxel = (
        np.where(np.arange(3) == coarse, steps, steps / scale) if keeps_slices else np.full(3, np.median(steps) / scale)
    )
    if not usual.spacing:
        of_a_slice = show_size(scaled((usual.shape[1], usual.shape[2]), scale, 8))
        resize = "native" if scale == 1 else of_a_slice if keeps_slices else f"{scale:.2g}x"
    elif data.is_one_spacing and np.abs(np.log(voxel / steps)).max() <= math.log(SAME_SPACING):
        resize = "native"
    else:
        resize = Tier.parse(show_voxel([float(f"{each / 1000:.2g}") for each in voxel])).resize
        why = why if scale < 1 else f"Spacings differ, around {show_size(steps.round(2))} mm"
    plan.choose(
        f"{why}, so {'volumes keep their grids' if resize == 'native' else 'all are resampled'}.", {"resize": resize}
    )
    return axes, usual.shape_at(Tier.parse(resize))


def _plan_window(plan: Plan, slices: list[np.ndarray], budget: Budget) -> Size:
    """`slices` are the usual sizes of those along each axis. Returns the size of what is trained on."""
    if plan.is_typed("tiles.size"):
        plan.choose("Slices differ in size, so crops are trained on.", {"tiles": plan.tiles})
        return plan.given.tiles.window
    largest = np.max(slices, axis=0)
    if plan.value("tiles.mode", "random") == "none":
        return int(largest[0]), int(largest[1])
    most = min(320 if is_ample(budget) else 160, max(64, math.sqrt(budget.flops / (3 * CNN_FLOPS[4] * LEAST_CROPS))))
    height, width = (8 * math.ceil(min(0.95 * each, most) / 8) for each in largest)
    settings = {"tiles": plan.tiles, "tiles.size": show_size((height, width))}
    plan.choose(
        "Crops let slices of any size share a batch.", settings | {"tiles.step": max(1, 3 * min(height, width) // 4)}
    )
    return height, width
