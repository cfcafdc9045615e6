"""The recipe that trains a head on a frozen DINOv2. It suits objects that are not much smaller than a patch."""

import math
from dataclasses import replace

import numpy as np

from cloudseg.config.target import Target
from cloudseg.geometry.resize import show_size
from cloudseg.planning.budget import Budget
from cloudseg.planning.fingerprint import Fingerprint
from cloudseg.planning.plan import Plan
from cloudseg.planning.recipes.base import Candidate, Odds, Recipe, plan_optimizer, wants_a_transformer
from cloudseg.planning.recipes.encodings import HEAD_FLOPS, MANY_CLASSES, PATCH, Encoding, encodings_for, least_passes
from cloudseg.planning.views import Views
from cloudseg.runtime.speed import Speed
from cloudseg.scoring.metrics import metric_named

_COARSEST = 0.95
"""In a hurry, the head's grid is as coarse as still allows this Dice."""
_RATE = 0.004
_MOST_DECAY = 3
_ENOUGH_IMAGES = 8000
"""Once a head has seen this many, further folds gain more than further steps."""
_FEW_PASSES = 4
_PASSES_TO_FLIP = 5
"""A token knows where in its patch an edge lies, and a flip of the stored maps makes that untrue."""
_TUNED_BLOCKS = 4
LEAST_TO_TUNE, _PASSES_TO_TUNE = 150, 5
"""The least images, and passes over them, with which training the last blocks too gains more than it costs."""
TUNING_LEAD = 0.1
_FOR_VARIANTS = 150
"""In fewer seconds, trials have too few judges to tell two heads apart."""


class Frozen(Recipe[Fingerprint]):
    def candidates(self, plan: Plan, data: Fingerprint, target: Target, budget: Budget) -> list[Candidate]:
        is_asked_for = wants_a_transformer(plan)
        if data.needs_tiles or is_asked_for is False or (not is_asked_for and _is_ruled_out(plan, data)):
            return []
        encodings = encodings_for(plan, data, budget)
        # Where many classes have to be told apart, the transformer is worth a coarser outline.
        patches = data.width * encodings[0].scale(data) / PATCH * (2 if len(data.classes) > 2 else 1)
        if not is_asked_for and (patches < 0.3 or not encodings[0].fits(budget)):
            return []
        odds = Odds.FAVOURITE if not data.is_tiny and patches >= 1 else Odds.RIVAL
        if patches < 1 and (target.task.learns_objects or metric_named(plan.given.metric).by_objects):
            # Each small object is judged by its edges. A CNN draws them better, but only after a trial has ended.
            odds = Odds.RESERVE
        variants = Odds.RIVAL if budget.seconds >= _FOR_VARIANTS else Odds.RESERVE
        found = [
            _candidate(plan.fork(), data, each, budget, max(odds, variants) if place else odds)
            for place, each in enumerate(encodings)
        ]
        if target.task.exclusive and len(data.classes) <= MANY_CLASSES and not found[0].lead:
            lovasz = {"loss.bce": 0.5, "loss.dice": 0, "loss.lovasz": 0.5, "loss.class_weights": "balanced"}
            reason = "Lovász's loss stands in for IoU, and rare classes weigh more."
            no_dice = replace(found[0], plan=found[0].plan.without(["loss.dice_on"]))
            found += no_dice.but("Lovász", reason, lovasz, variants)
        return found


def _is_ruled_out(plan: Plan, data: Fingerprint) -> bool:
    """Stored features need whole images of one size, in the channels and from the weights that DINOv2 has."""
    given = plan.given
    return bool(
        plan.value("tiles.mode", "none") != "none"
        or plan.is_typed("tiles.size")
        or not plan.value("backbone.stored", "all")
        or not given.backbone.pretrained
        or given.model.init_from
        or (not (given.tier.size or data.is_one_size) if plan.is_typed("resize") else data.spacing)
        or data.bands not in (1, 3)
        or given.data.frames > 1
    )


def _candidate(plan: Plan, data: Fingerprint, encoding: Encoding, budget: Budget, odds: Odds) -> Candidate:
    backbone = {"backbone": "dinov2_base" if encoding.is_base else "dinov2_small"}
    plan.choose("DINOv2 runs once over the images, and its output is stored.", backbone)
    plan.choose("Stored maps can be flipped and mixed, and no more.", {"augment": "flips", "augment.cutmix": 0.3})
    plan.choose(
        f"{'At this size' if data.is_one_size else 'All images get the median shape. At this size'}, "
        f"objects are {data.width * encoding.scale(data):.0f} pixels wide, and the encoder takes up to "
        f"{encoding.share(budget) * budget.for_networks / (60 * budget.minutes):.0%} of the time.",
        {"resize": show_size(encoding.size)},
    )
    flops = max(1 - encoding.share(budget), 0.1) * budget.flops
    head, an_image = plan_head(plan, data, encoding, flops / data.images)
    tuning = _TUNED_BLOCKS * encoding.tuning_flops
    tuned = _TUNED_BLOCKS * (
        odds is Odds.FAVOURITE
        and data.is_colour  # Else a CNN is its rival, and its trial would make too few steps to say which is better.
        and encoding.blocks == 12
        and not (plan.is_typed("backbone.stored") or plan.is_typed("model.args.stages"))
        and data.images >= LEAST_TO_TUNE
        and len(data.classes) <= MANY_CLASSES
        and flops / (an_image + tuning) >= _PASSES_TO_TUNE * (data.images - budget.held_out)
    )
    if tuned:
        an_image += tuning
        settings = {"backbone.stored": encoding.blocks - tuned, "trainer.encoder_lr_scale": 0.025}
        plan.choose(f"There are the images and the time to train its last {tuned} blocks too, at a low rate.", settings)
    else:
        plan.choose("Only a head is trained.", {"backbone.stored": "all"})
    batch = _plan_steps(plan, data, encoding, budget, flops / an_image)

    training = an_image / budget.machine.flops
    features = encoding.seconds(budget) * (1 - tuned / encoding.blocks)
    blocks = f"{encoding.blocks} blocks" + f" ({tuned} trained)" * bool(tuned)
    return Candidate(
        f"{head.lower()} on {blocks} at {show_size(encoding.size)}",
        plan,
        Speed(2, training, training / 2, training / 2, features, training / 3),
        batch,
        items=data.images,
        enough=max(_ENOUGH_IMAGES, (30 if tuned else 8) * data.images) / batch,
        views=Views(not data.has_sides, not data.has_a_top, turn=False),
        odds=odds,
        lead=TUNING_LEAD if tuned else 0,
        passes_to_flip=0 if head == "Probe" else _PASSES_TO_FLIP,
    )


def plan_head(plan: Plan, data: Fingerprint, encoding: Encoding, affordable: float) -> tuple[str, float]:
    """Returns its name, and the work of training it on one image. `affordable` is the work there is time for."""
    scale, classes = encoding.scale(data), len(data.classes)
    pixels = math.prod(encoding.size) * (1 + classes / 40)
    ceiling = data.ceiling(PATCH / scale)
    has_time = not encoding.is_hurried and affordable > least_passes(ceiling) * HEAD_FLOPS["Guided"] * pixels
    is_thin, is_many = data.ceiling(4 / scale) < 0.9, classes > MANY_CLASSES
    suited = "Probe" if not has_time or ceiling >= 0.985 else "Hybrid" if is_thin and not is_many else "Guided"
    head = plan.given.model.arch if plan.is_typed("model") else suited
    if head not in HEAD_FLOPS:
        return head, HEAD_FLOPS["Guided"] * pixels
    settings: dict[str, object] = {"model": head.lower(), "model.args.stages": encoding.stages(data.is_colour)}
    if head == "Probe":
        why = "The encoder's grid is fine enough" if ceiling >= 0.985 else "There is no time to learn finer edges"
        plan.choose(f"{why}, so the head is a small one.", settings | ({"model.args.channels": 128} if is_many else {}))
        pixels /= _plan_cells(plan, data, encoding) if encoding.is_hurried else 1
    else:
        channels = [128, 64] if is_many else [96, 32, 16] if head == "Hybrid" else [96, 32]
        reason = f"The encoder's grid allows a Dice of {ceiling:.2f}, so the edges are taken from the pixels."
        plan.choose(reason, settings | {"model.args.channels": channels})
    return head, HEAD_FLOPS[head] * pixels


def _plan_cells(plan: Plan, data: Fingerprint, encoding: Encoding) -> float:
    """Average the encoder's maps to a coarser grid, if the objects allow. Returns how much faster the head is then."""
    patches = max(encoding.size) // PATCH
    ceilings = {cells: data.ceiling(max(data.size) / cells) for cells in range(patches // 2, patches)}
    cells = next((cells for cells, ceiling in ceilings.items() if ceiling >= _COARSEST), None)
    if not cells:
        return 1
    reason = f"A coarser head, {cells} cells across, still allows a Dice of {ceilings[cells]:.2f}, and trains faster."
    plan.choose(reason, {"model.args.cells": cells})
    return (patches / cells) ** 2


def _plan_steps(plan: Plan, data: Fingerprint, encoding: Encoding, budget: Budget, seen: float) -> int:
    """`seen` is how many images there is time to train on. Returns the batch."""
    batch = plan.value("trainer.batch_size", int(np.clip(min(seen / 1500, data.images / 40), 4, 32)) // 2 * 2)
    plan.choose("The batch and the rate suit the steps that fit.", {"trainer.batch_size": batch, "trainer.lr": _RATE})
    # Under a weight decay, the weights forget a step after 1 / (rate * decay) others.
    a_pass = max(data.images - budget.held_out, 1)
    is_hurried = encoding.is_hurried and seen > _FEW_PASSES * data.images
    memory = a_pass if is_hurried else 1.2 * math.sqrt(a_pass * max(seen, _FEW_PASSES * a_pass))
    decay = min(batch / memory / (plan.value("trainer.lr", _RATE) or _RATE), _MOST_DECAY)
    reason = f"A head would learn the images by heart, so weight decay makes it forget after {memory:,.0f} images."
    plan.choose(reason, {"trainer.weight_decay": round(decay, 2)})
    if not encoding.is_hurried:
        plan_optimizer(plan, budget)
    return int(batch)
