"""What the recipes for volumes share: the axes, the spacing, where to predict, and how to augment."""

import math
from typing import NamedTuple

import numpy as np

from cloudseg.geometry.grid import thick_axis
from cloudseg.geometry.resize import Size, Tier, show_size
from cloudseg.geometry.spacing import show_voxel
from cloudseg.kinds.volume.boxes import MARGIN
from cloudseg.kinds.volume.fingerprint import SAME_SPACING, VolumeFingerprint
from cloudseg.planning.budget import Budget, scaled
from cloudseg.planning.machine import CNN_FLOPS
from cloudseg.planning.partial_labels import SCRIBBLES
from cloudseg.planning.plan import Plan
from cloudseg.planning.recipes.slim import WIDTH
from cloudseg.planning.views import Views

_THICK = 2
"""Without a spacing, slices are taken to be thick if a side has this many times more pixels than there are slices."""
_LEAST_SIDE = 128
_LEAST_WIDTH = 4
_FOR_THIN_OBJECTS = 2.5
"""Before objects are shrunk to under `_LEAST_WIDTH` voxels, predicting may take this many times its share."""
OVERLAP = 1.5
"""Overlapping tiles predict a voxel this many times."""
_SPARSEST = 8
_EMPTY = 0.25
"""The share of the slices in an epoch that have no mask."""


class Planned(NamedTuple):
    axes: list[int]
    shape: Size
    """Of the usual volume, at the planned spacing."""
    steps: np.ndarray
    """The sides of its voxels."""
    is_thick: bool
    work: float
    """Predicting it, as a multiple of all its slices along one axis."""


def plan_grid(plan: Plan, data: VolumeFingerprint, budget: Budget, one_axis: str = "") -> Planned:
    """`one_axis` is a reason to use no more than one."""
    usual = data.usual
    steps = np.array(usual.steps, float)
    is_thick = thick_axis(steps) is not None if usual.spacing else _THICK * usual.shape[0] < min(usual.shape[1:])
    has_gaps = min(data.labelled_slices) < 0.5
    coarse = int(np.argmin(data.labelled_slices) if has_gaps and not is_thick else steps.argmax())
    width = data.width
    if data.scribbled < SCRIBBLES:  # They are thinner than what they mark.
        width = max(width, np.median(steps * usual.shape * data.spans) / 8)
    voxels_wide = width / np.median(steps)
    scale = min(1, max(WIDTH / voxels_wide, _LEAST_SIDE / np.median(usual.shape)))
    # The work of predicting every slice along one axis, over the time that there is for it.
    load = math.prod(usual.shape) * OVERLAP * CNN_FLOPS[4] / budget.flops_to_predict
    if is_thick:
        axes, reason = [coarse], f"The slices along axis {coarse} are thick or few, so only those are used."
    elif one_axis or _scouting(data, usual.shape, [0, 1, 2])[1] * load * scale**3 > 1:
        axes, reason = [coarse], one_axis or "There is no time to predict along three axes, so one is used."
    else:
        axes = [coarse, *(axis for axis in range(3) if axis != coarse)]
        reason = "Voxels are near enough to cubes, so all three axes are learned and averaged."
    plan.choose(reason, {"slices.axes": axes})
    axes = plan.value("slices.axes", axes)

    keeps_slices = is_thick and axes == [coarse]
    power = 1 / 2 if keeps_slices else 1 / 3
    affordable = (_scouting(data, usual.shape, axes)[1] * load) ** -power
    affordable = max(affordable, min(_LEAST_WIDTH / voxels_wide, affordable * _FOR_THIN_OBJECTS**power))
    why = (
        "A finer grid would take too long to predict"
        if affordable < scale
        else f"The thinnest class is {voxels_wide:.0f} voxels wide"
    )
    scale = min(scale, affordable) if min(scale, affordable) <= 0.75 else 1
    shape = usual.shape_at(
        plan.given.tier if plan.is_typed("resize") else _plan_tier(plan, data, scale, keeps_slices, why)
    )
    return Planned(axes, shape, steps * usual.shape / shape, is_thick, _scouting(data, shape, axes)[1])


def _plan_tier(plan: Plan, data: VolumeFingerprint, scale: float, keeps_slices: bool, why: str) -> Tier:
    usual, steps = data.usual, np.array(data.usual.steps, float)
    is_coarse = np.arange(3) == steps.argmax()
    voxel = np.where(is_coarse, steps, steps / scale) if keeps_slices else np.full(3, np.median(steps) / scale)
    if not usual.spacing:
        of_a_slice = show_size(scaled((usual.shape[1], usual.shape[2]), scale, 8))
        resize = "native" if scale == 1 else of_a_slice if keeps_slices else f"{scale:.2g}x"
    elif data.is_one_spacing and np.abs(np.log(voxel / steps)).max() <= math.log(SAME_SPACING):
        resize = "native"
    else:
        resize = Tier.parse(show_voxel([float(f"{each / 1000:.2g}") for each in voxel])).resize
        why = why if scale < 1 else f"Spacings differ, around {show_size(steps.round(2))} mm"
    outcome = "volumes keep their grids" if resize == "native" else "all are resampled"
    plan.choose(f"{why}, so {outcome}.", {"resize": resize})
    return Tier.parse(resize)


def _scouting(data: VolumeFingerprint, shape: Size, axes: list[int]) -> tuple[int, float]:
    """`slices.scout`, and the work with it. Three scouted slices cut even a short part."""
    shortest = data.shortest[axes[0]] / data.usual.steps[axes[0]] * shape[axes[0]] / data.usual.shape[axes[0]]
    every = int(np.clip(shortest // 3, 1, _SPARSEST))
    box = np.minimum(np.add(data.spans, np.divide(2 * MARGIN + every, shape)), 1).prod()
    work = 1 / every + len(axes) * box
    return (every, float(work)) if work < 0.8 * len(axes) else (1, len(axes))


def plan_scout(plan: Plan, data: VolumeFingerprint, grid: Planned) -> None:
    every, _ = _scouting(data, grid.shape, grid.axes)
    if plan.given.backbone.stored:
        return
    if every == 1:
        return plan.choose("Air or padding around the body is not predicted.", {"slices.scout": 1})
    reason = f"The masks' box is {math.prod(data.spans):.0%} of a volume, so a sparse pass finds what to predict."
    plan.choose(reason, {"slices.scout": every})


def plan_empty_slices(plan: Plan, data: VolumeFingerprint, grid: Planned) -> float:
    """Returns how many slices with a mask there are."""
    filled = float(np.mean([data.filled[axis] / max(data.labelled_slices[axis], 1e-9) for axis in grid.axes]))
    empty = round(float(np.clip(_EMPTY / (1 - _EMPTY) * filled / max(1 - filled, 0.01), 0.02, 1)), 2)
    reason = f"{max(1 - filled, 0):.0%} of the slices have no mask, and each epoch draws this share of those."
    plan.choose(reason, {"slices.empty": empty})
    return max(1, data.images * sum(data.filled[axis] * grid.shape[axis] for axis in grid.axes))


def plan_augmentation(plan: Plan, data: VolumeFingerprint, grid: Planned, window: Size) -> Views:
    """Returns the flips that may be used."""
    pose = {"rotate": 20, "scale": 0.2} if grid.is_thick else {"rotate": 10, "scale": 0.12}
    changes = pose | {"shift": 0.06, "brightness": 0.1, "contrast": 0.2, "gamma": 0.4, "bias": 0.2}
    plan.choose(
        "Pose, contrast and shading vary a little.", {f"augment.{name}": value for name, value in changes.items()}
    )
    if data.is_oriented or data.classes > 1:
        return Views(False, False, False, "An organ has its side and its way up, so nothing is flipped.")
    return Views(True, True, window[-2] == window[-1], "Nothing shows a way up, so slices are flipped.")
