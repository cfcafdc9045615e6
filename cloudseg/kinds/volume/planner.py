"""The recipe for volumes: a CNN on stacks of slices, along the one coarse axis or along all three."""

import math
from dataclasses import dataclass, replace

import numpy as np

from cloudseg.config.schema import Config, needs_volumes
from cloudseg.config.target import Target
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.finding.layout import Layout
from cloudseg.data.images.base import ImageSet
from cloudseg.data.images.files import ImageFiles
from cloudseg.data.sources.source import Source
from cloudseg.geometry.grid import Grid, thick_axis
from cloudseg.geometry.resize import Size, Tier, show_size
from cloudseg.geometry.spacing import show_voxel
from cloudseg.kinds import kind_named
from cloudseg.kinds.volume.entry import volumes_of
from cloudseg.kinds.volume.formats.series import are_slices
from cloudseg.planning.budget import Budget
from cloudseg.planning.fine_tuning import CHANNELS, ENOUGH_STEPS, FLOPS, LEAST_CROPS, WIDTH
from cloudseg.planning.fingerprint import is_of_a_body
from cloudseg.planning.plan import Choice, Plan
from cloudseg.planning.planner import Planner
from cloudseg.planning.schedule import plan_steps, plan_trained_folds
from cloudseg.system.errors import result_or_error
from cloudseg.system.sampling import spread

_MEASURED = 30
_THICK = 2
"""Without a spacing, slices are taken to be thick if a side has this many times more pixels than there are slices."""
_SAME_SPACING = 1.1
_LEAST_SIDE = 128
_PREDICTING = 0.25
"""The share of the time that predicting the held-out and the test volumes may take."""
_EMPTY = 0.25
"""The share of the slices in an epoch that have no mask."""


@dataclass(frozen=True)
class VolumeFingerprint:
    """What the planner needs to know of some volumes. Lengths are in millimetres, or in voxels without a spacing."""

    images: int
    """How many volumes there are."""
    usual: Grid
    """The median spacing, and the shape that a volume of the median extent has at it."""
    is_one_spacing: bool
    classes: int
    has_one_class_a_voxel: bool
    width: float
    """How long a line through a typical class usually stays inside it."""
    share: float
    """The rarest class's share of the voxels."""
    filled: tuple[float, ...]
    """For each axis, the share of the slices that have a mask."""
    is_oriented: bool
    """Whether the files say which way up they lie, as scans of people do."""

    @staticmethod
    def of(catalog: Catalog, images: ImageSet) -> "VolumeFingerprint":
        volumes = volumes_of(catalog)
        grids = [each.grid for each in volumes]
        is_known = all(each.spacing for each in grids)
        steps = np.array([each.steps if is_known else (1, 1, 1) for each in grids])
        spacing = np.median(steps, axis=0)
        extent = np.median(steps * [each.shape for each in grids], axis=0)
        widths, shares, filled = [], [], []
        for row in spread(range(len(catalog)), min(_MEASURED, 2 + 10**9 // catalog.most_pixels)):
            solids = [each for each in volumes[row].masks_3d(catalog.classes) if each.is_scored]
            widths += [each.voxels / len(each.runs) * steps[row, 2] for each in solids if each.voxels]
            shares.append([each.voxels / math.prod(each.grid.shape) for each in solids])
            filled.append([np.mean(each > 0) for each in volumes[row].foreground(catalog.classes).profiles])
        return VolumeFingerprint(
            images=len(catalog),
            usual=Grid(
                tuple(np.rint(extent / spacing).astype(int).tolist()), tuple(spacing.tolist()) if is_known else None
            ),
            is_one_spacing=bool((steps.max(axis=0) <= _SAME_SPACING * steps.min(axis=0)).all()),
            classes=len(shares[0]),
            has_one_class_a_voxel=bool(catalog.legend),
            width=float(1 / np.mean(np.reciprocal(widths or [extent.min()]))),
            share=float(np.mean(shares, axis=0).min()),
            filled=tuple(np.mean(filled, axis=0).tolist()),
            is_oriented=is_of_a_body(catalog, images) or any(each.columns_first or each.turn.flips for each in grids),
        )


class VolumePlanner(Planner[VolumeFingerprint]):
    def claim(self, plan: Plan, layout: Layout, source: Source) -> Choice | None:
        """Images are joined into volumes if the metric needs that, or their names or format say that they are."""
        config, images = plan.given, source.images
        if config.data.volumes is not None or config.data.frames > 1 or not isinstance(images, ImageFiles):
            return None
        if needs_volumes(config.metric):
            return Choice(["data.volumes=true"], "The metric scores volumes, so the images are joined as their slices.")
        is_by_image = config.metric != Config().metric or layout.sample or layout.folds_file or layout.group_table
        if is_by_image or not are_slices(images.paths):
            return None
        if result_or_error(lambda: kind_named("volume").check_settings(replace(config, typed=[]))):
            return None
        return Choice(["data.volumes=true"], "The images are the numbered slices of volumes, so they are joined.")

    def fingerprint(self, catalog: Catalog, images: ImageSet, test: ImageSet | None) -> VolumeFingerprint:
        return VolumeFingerprint.of(catalog, images)

    def plan_task(self, plan: Plan, data: VolumeFingerprint, has_sample: bool) -> Target:
        if data.classes > 1 and data.has_one_class_a_voxel and not has_sample:
            plan.choose(f"No voxel has two of the {data.classes} classes.", {"task": "multiclass"})
        if plan.given.metric in (Config().metric, "volume_dice"):
            plan.choose("Each volume is scored as a whole.", {"metric": "volume_dice"})
        return plan.given.data.target

    def plan_recipe(self, plan: Plan, data: VolumeFingerprint, target: Target, budget: Budget) -> float:
        return _plan_slices(plan, data, budget)

    def plan_loss_and_rule(self, plan: Plan, data: VolumeFingerprint, target: Target) -> None:
        plan.choose(
            "Masks are small, so Dice weighs as much as cross-entropy.",
            {"loss.bce": 0.5, "loss.dice": 0.5, "loss.dice_on": "present"},
        )
        plan.choose(
            "The rule is fitted on few volumes, so it is used only where it clearly gains.", {"rule.caution": 1.5}
        )


def _plan_slices(plan: Plan, data: VolumeFingerprint, budget: Budget) -> float:
    """Returns how many passes over the slices fit."""
    is_ample = budget.flops > 6 * ENOUGH_STEPS * 8 * 128**2 * 3 * FLOPS[4]
    axes, shape = _plan_grid(plan, data, budget)
    window = _plan_window(plan, [np.delete(shape, axis) for axis in axes], budget, is_ample)
    filled = float(np.mean([data.filled[axis] for axis in axes]))
    empty = round(float(np.clip(_EMPTY / (1 - _EMPTY) * filled / max(1 - filled, 0.01), 0.02, 1)), 2)
    plan.choose(
        f"{1 - filled:.0%} of the slices have no mask, and each epoch draws this share of those.",
        {"slices.empty": empty},
    )
    if data.share < 0.05 and math.prod(window) < 0.5 * math.prod(shape) / shape[axes[0]]:
        plan.choose("A class has few voxels, so a third of the crops lie over a mask.", {"trainer.with_mask": 0.33})

    depth = 3 if max(window) <= 64 else 4 if max(window) <= 160 and not is_ample else 5
    encoder = "There is time for a larger one" if is_ample else "A small one makes the most steps"
    plan.choose(f"A CNN is fine-tuned. {encoder}.", {"backbone": "resnet34" if is_ample else "resnet18"})
    if not plan.is_typed("model") or plan.given.model.arch == "Slim":
        depth = plan.given.model.args.get("encoder_depth", depth)
        model = {
            "model": "slim",
            "model.args.encoder_depth": depth,
            "model.args.channels": CHANNELS.get(depth, CHANNELS[3]),
        }
        plan.choose(f"A thin U-Net, whose {depth} stages see far enough for these crops.", model)
    crops = (
        (1 - _PREDICTING / 2)
        * budget.flops
        / (3 * FLOPS.get(depth, FLOPS[3]) * (1.9 if is_ample else 1))
        / math.prod(window)
    )
    batch = plan.value(
        "trainer.batch_size", 32 if budget.machine.has_gpu else int(np.clip(crops / 2000, 4, 32)) // 2 * 2
    )
    folds = plan_trained_folds(plan, budget, crops / batch > budget.folds * ENOUGH_STEPS)
    steps = crops / batch / folds
    rates = {
        "trainer.batch_size": batch,
        "trainer.lr": 0.003 if steps < 5000 else 0.0015,
        "trainer.encoder_lr_scale": 0.4,
    }
    epoch_steps = plan_steps(plan, budget, steps, rates)
    slices = max(1, data.images * filled * sum(shape[axis] for axis in axes))
    if plan.value("tiles.mode", plan.tiles) != "none" and not plan.given.backbone.stored:
        plan.choose("Enough crops to fill an epoch.", {"tiles.per_image": math.ceil(2 * epoch_steps * batch / slices)})
    _plan_augmentation(plan, data, window)
    return crops / slices


def _plan_grid(plan: Plan, data: VolumeFingerprint, budget: Budget) -> tuple[list[int], tuple[int, ...]]:
    """Choose the axes and the spacing. Returns the axes, and the usual volume's shape at that spacing."""
    usual = data.usual
    steps = np.array(usual.steps, float)
    coarse = int(steps.argmax())
    is_thick = thick_axis(steps) is not None if usual.spacing else _THICK * usual.shape[0] < min(usual.shape[1:])
    # The work of predicting every slice along one axis, where tiles overlap, over the time that there is for it.
    load = (budget.held_out + budget.test) * math.prod(usual.shape) * 1.5 * FLOPS[4] / (_PREDICTING * budget.flops)
    scale = min(1, max(WIDTH * np.median(steps) / data.width, _LEAST_SIDE / np.median(usual.shape)))
    if is_thick:
        axes, reason = [coarse], f"The slices along axis {coarse} are thick or few, so only those are used."
    elif 3 * load * scale**3 > 1.5:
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

    keeps_slices = is_thick and axes == [coarse] and bool(usual.spacing)
    affordable = (1.5 / (len(axes) * load)) ** (1 / 2 if keeps_slices else 1 / 3)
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
        resize = "native" if scale == 1 else f"{scale:.2g}x"
    elif data.is_one_spacing and np.abs(np.log(voxel / steps)).max() <= math.log(_SAME_SPACING):
        resize = "native"
    else:
        resize = Tier.parse(show_voxel([float(f"{each / 1000:.2g}") for each in voxel])).resize
        why = why if scale < 1 else f"Spacings differ, around {show_size(steps.round(2))} mm"
    plan.choose(
        f"{why}, so {'volumes keep their grids' if resize == 'native' else 'all are resampled'}.", {"resize": resize}
    )
    return axes, usual.shape_at(Tier.parse(resize))


def _plan_window(plan: Plan, slices: list[np.ndarray], budget: Budget, is_ample: bool) -> Size:
    """`slices` are the usual sizes of those along each axis. Returns the size of what is trained on."""
    if plan.is_typed("tiles.size"):
        plan.choose("Slices differ in size, so crops are trained on.", {"tiles": plan.tiles})
        return plan.given.tiles.window
    largest = np.max(slices, axis=0)
    if plan.value("tiles.mode", "random") == "none":
        return int(largest[0]), int(largest[1])
    most = min(320 if is_ample else 160, max(64, math.sqrt(budget.flops / (3 * FLOPS[4] * LEAST_CROPS))))
    height, width = (8 * math.ceil(min(0.95 * each, most) / 8) for each in largest)
    settings = {"tiles": plan.tiles, "tiles.size": show_size((height, width))}
    plan.choose(
        "Crops let slices of any size share a batch.", settings | {"tiles.step": max(1, 3 * min(height, width) // 4)}
    )
    return height, width


def _plan_augmentation(plan: Plan, data: VolumeFingerprint, window: Size) -> None:
    flip = 0 if data.is_oriented or data.classes > 1 else 0.5
    reason = (
        "Nothing shows a way up, so slices are flipped."
        if flip
        else "An organ has its side and its way up, so nothing is flipped."
    )
    settings = {"hflip": flip, "vflip": flip, "turn": flip * (window[0] == window[1]), "rotate": 10, "shift": 0.06}
    settings |= {"scale": 0.12, "brightness": 0.1, "contrast": 0.2}
    plan.choose(reason, {f"augment.{name}": value for name, value in settings.items()})
