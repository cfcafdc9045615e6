"""The recipe that trains a head on a frozen DINOv2. It suits photos whose objects are not much smaller than a patch."""

import math
from typing import NamedTuple

import numpy as np

from cloudseg.geometry.resize import Size, show_size, side_of
from cloudseg.planning.budget import Budget, scaled
from cloudseg.planning.fingerprint import Fingerprint
from cloudseg.planning.plan import Plan
from cloudseg.planning.question import flips_for
from cloudseg.planning.schedule import plan_steps, plan_trained_folds

PATCH = 14
_SHARE = 0.45
"""The share of the time that the encoder may take."""
_HURRIED_SHARE = 0.6
"""Its share if even that leaves the images small. Their size then matters more than the head does."""
_IN_INT8 = 0.7
"""The share of its time that the encoder takes on a CPU in int8."""
_COARSEST = 0.95
"""In a hurry, the head's grid is as coarse as still allows this Dice."""
_SIDES = (154, 224, 448)
"""The least side of an image, the least that is wanted, and the most that is encoded in one piece."""
_WIDTH = 4 * PATCH
"""A typical object should be about this many pixels wide."""
_HEAD_FLOPS = 26e3
"""For training `model=hybrid` on one pixel. Its thin layers get far less done in a second than that would suggest."""
_MOST_BYTES = 6e9
_RATE = 0.004
_MOST_DECAY = 3
_LEAST_PASSES = 4
"""The thin CNN starts from nothing. With two or three passes over the images, it only draws level with the probe."""
_ENOUGH_IMAGES = 12_000
"""Once a head has seen this many, further folds gain more than further steps."""


class Encoding(NamedTuple):
    """What the encoder can do in its share of the time."""

    size: Size
    blocks: int
    is_base: bool
    flops: float
    is_hurried: bool = False
    """Whether there is time for no more than a small head."""

    def width(self, data: Fingerprint) -> float:
        """A typical object's width at this size."""
        return data.width * side_of(self.size) / side_of(data.size)


def _flops(size: Size, blocks: int, is_base: bool = False) -> float:
    tokens, width = math.prod(size) / PATCH**2, 768 if is_base else 384
    return 0.8 * blocks * tokens * width * (24 * width + 4 * tokens)  # Matrix products run faster than convolutions.


def encoding_for(plan: Plan, data: Fingerprint, budget: Budget) -> Encoding:
    """The best encoding that fits, or else the least."""
    least, usual, most = _SIDES
    images = data.images + budget.test
    wanted = np.clip(side_of(data.size) * min(_WIDTH / data.width, 1), usual, most)
    every = [scaled(data.size, side / side_of(data.size), PATCH) for side in np.arange(wanted, least - 1, -PATCH)]
    if plan.is_typed("resize"):
        every = [data.size_at(plan.given.tier)]

    def with_room(bytes_a_pixel: int) -> list[Size]:
        return [size for size in every if images * math.prod(size) * bytes_a_pixel < _MOST_BYTES] or every[-1:]

    sizes = with_room(36)
    full = [size for size in sizes if side_of(size) >= usual - PATCH / 2] or sizes[:1]
    options = [(sizes[0], 12, True)] if budget.minutes >= 30 and not plan.is_typed("backbone") else []
    options += [(sizes[0], 12, False), *((size, 9, False) for size in full), *((size, 6, False) for size in sizes)]
    found = [Encoding(*each, images * _flops(*each)) for each in options]
    best = next((each for each in found if each.flops <= _SHARE * budget.flops / (2 if each.is_base else 1)), found[-1])
    is_chosen = plan.is_typed("resize") or (plan.is_typed("model") and plan.given.model.arch != "Probe")
    if is_chosen or side_of(best.size) >= usual - PATCH:
        return best
    gain = _IN_INT8 if "int8" in plan.given.trainer.allowed_backends and not budget.machine.has_gpu else 1
    hurried = [Encoding(size, 6, False, gain * images * _flops(size, 6), True) for size in with_room(16)]
    return next((each for each in hurried if fits(each, budget)), hurried[-1])


def fits(encoding: Encoding, budget: Budget) -> bool:
    return encoding.flops <= _HURRIED_SHARE * budget.flops


def plan_frozen(plan: Plan, data: Fingerprint, encoding: Encoding, budget: Budget) -> float:
    """Returns how many passes over the images fit."""
    size, blocks = encoding.size, encoding.blocks
    backbone = "dinov2_base" if encoding.is_base else "dinov2_small"
    plan.choose(
        "A frozen DINOv2 runs once over the images, and only a head is trained. That suits photos.",
        {"backbone": backbone, "backbone.stored": "all", "augment": "flips", "augment.cutmix": 0.3},
    )
    plan.choose(
        f"{'At this size' if data.is_one_size else 'All images get the median shape. At this size'}, "
        f"objects are {encoding.width(data):.0f} pixels wide, and the encoder takes up to "
        f"{encoding.flops / budget.flops:.0%} of the time.",
        {"resize": show_size(size)},
    )
    scale = side_of(size) / side_of(data.size)
    pixels = (budget.flops - encoding.flops) / _HEAD_FLOPS
    stages = [blocks // 3, 2 * blocks // 3, blocks] if blocks > 6 else [blocks // 2, blocks]
    is_coarse = data.ceiling(PATCH / scale) >= 0.985
    has_time = not encoding.is_hurried and pixels > _LEAST_PASSES * data.images * math.prod(size)
    is_hybrid = plan.given.model.arch == "Hybrid" if plan.is_typed("model") else has_time and not is_coarse
    if is_hybrid:
        is_fine = data.ceiling(4 / scale) < 0.9
        head = {
            "model": "hybrid",
            "model.args.stages": stages,
            "model.args.channels": [96, 32, 16] if is_fine else [96, 32],
        }
        plan.choose(
            f"The encoder's grid allows a Dice of {data.ceiling(PATCH / scale):.2f}, so a thin CNN adds the edges.",
            head,
        )
        pixels /= 1.8 if is_fine else 1
    elif not plan.is_typed("model") or plan.given.model.arch == "Probe":
        why = "The encoder's grid is fine enough" if is_coarse else "There is no time for a CNN that adds the edges"
        plan.choose(f"{why}, so the head is a small one.", {"model": "probe", "model.args.stages": stages})
        pixels *= 6 * (_plan_cells(plan, data, size) if encoding.is_hurried else 1)
    passes = pixels / (data.images * math.prod(size))
    folds = plan_trained_folds(plan, budget, passes / budget.folds > max(4, _ENOUGH_IMAGES / data.images))
    seen = passes * data.images / folds
    batch = plan.value("trainer.batch_size", int(np.clip(min(seen / 1000, data.images / 2), 4, 32)) // 2 * 2)
    settings = {"trainer.batch_size": batch, "trainer.lr": _RATE}
    if encoding.is_hurried and passes / folds > _LEAST_PASSES:
        # AdamW forgets over 1 / (rate * decay) steps. Here that is one pass.
        decay = min(
            batch / (plan.value("trainer.lr", _RATE) or _RATE) / max(data.images - budget.held_out, 1), _MOST_DECAY
        )
        reason = "A head would learn the images by heart, so it gets a strong weight decay."
        plan.choose(reason, {"trainer.weight_decay": round(decay, 2)})
    else:
        settings["trainer.weight_decay"] = 0.05
    plan_steps(plan, budget, seen / batch, settings)
    hflip, vflip = flips_for(plan, data)
    if not (hflip and vflip):
        plan.choose(
            "Sides differ, so some flips are left out.",
            {"augment.hflip": 0.5 * hflip, "augment.vflip": 0.5 * vflip},
        )
    if hflip:
        plan.choose(
            "Averaging the predictions of flipped images costs little.", {"predict.flips": True, "predict.vflip": vflip}
        )
    return passes


def _plan_cells(plan: Plan, data: Fingerprint, size: Size) -> float:
    """Average the encoder's maps to a coarser grid, if the objects allow. Returns how much faster the head is then."""
    patches = max(size) // PATCH
    ceilings = {cells: data.ceiling(max(data.size) / cells) for cells in range(patches // 2, patches)}
    cells = next((cells for cells, ceiling in ceilings.items() if ceiling >= _COARSEST), None)
    if not cells:
        return 1
    reason = f"A coarser head, {cells} cells across, still allows a Dice of {ceilings[cells]:.2f}, and trains faster."
    plan.choose(reason, {"model.args.cells": cells})
    return (patches / cells) ** 2
