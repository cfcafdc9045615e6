"""The recipe that fine-tunes a CNN. It suits thin objects, and images that are unlike photos."""

import math

import numpy as np

from cloudseg.config.target import Target
from cloudseg.geometry.resize import Size, show_size, side_of
from cloudseg.geometry.spacing import show_length
from cloudseg.planning.budget import Budget, scaled
from cloudseg.planning.fingerprint import Fingerprint
from cloudseg.planning.plan import Plan
from cloudseg.planning.question import flips_for
from cloudseg.planning.schedule import plan_steps, plan_trained_folds
from cloudseg.system.errors import warn

WIDTH = 10
"""Images are shrunk until a typical object is about this many pixels wide."""
_CONTEXT = 12
"""A tile is about this many objects wide."""
_LEAST_SIDE = 128
FLOPS = {3: 50e3, 4: 68e3, 5: 85e3}
"""For predicting one pixel with `model=slim` on a resnet18 of this depth. Training takes three times as many."""
CHANNELS = {3: [64, 48, 32], 4: [96, 64, 48, 32], 5: [128, 96, 64, 48, 32]}
ENOUGH_STEPS = 6000
"""From here on, a larger model or more folds gain more than further steps."""
LEAST_CROPS = 2000
"""Where time is short, tiles are made smaller, so that this many are trained on."""


def plan_fine_tuning(plan: Plan, data: Fingerprint, target: Target, budget: Budget, why: str) -> float:
    """`why` says what led to this recipe. Returns how many passes over the images fit."""
    scale, has_one_size = _plan_size(plan, data, target, budget)
    size = scaled(data.size, scale, 1)
    width, widest = data.width * scale, max(data.widths.values(), default=data.width) * scale
    is_ample = budget.flops > 6 * ENOUGH_STEPS * 8 * 128**2 * 3 * FLOPS[4]
    encoder = "There is time for a larger one" if is_ample else "A small one makes the most steps"
    plan.choose(f"{why}, so a CNN is fine-tuned. {encoder}.", {"backbone": "resnet34" if is_ample else "resnet18"})
    if _has_rare_masks(data) and not target.task.exclusive:
        reason = "Many crops or images lack a class, and Dice on those would reward predicting nothing."
        plan.choose(reason, {"loss.dice_on": "present"})
    # Where classes have to be told apart, or an object's place matters, more of the scene has to be seen.
    needs_scene = len(data.classes) > 2 or data.up_down > 0.15
    wanted = np.clip(max(_CONTEXT * width, 4 * widest), 192 if needs_scene else 128, 256) * (2 if is_ample else 1)
    affordable = max(64, math.sqrt(budget.flops / (3 * FLOPS[4] * LEAST_CROPS)))
    tile = 32 * round(min(wanted, affordable) / 32)
    if data.needs_tiles:  # A larger tile would seldom fit between the held-out blocks.
        tile = min(tile, max(64, 32 * (2 * min(size) // 3 // 32)))
    window = _plan_tiles(plan, size, has_one_size, min(tile, 32 * max(1, min(size) // 32)))
    if _has_rare_masks(data) and (window != size or data.empty > 0.5):
        plan.choose(
            "A class covers few pixels, so a third of each batch is chosen to have a mask.", {"trainer.with_mask": 0.33}
        )
    depth = 3 if widest < 6 and not target.task.learns_objects else 4
    if needs_scene or is_ample or min(window) > 160:
        depth = 5
    depth = plan.value("model.args.encoder_depth", depth) if "encoder_depth" in plan.given.model.args else depth
    is_slim = not plan.is_typed("model") or plan.given.model.arch == "Slim"
    if is_slim:
        reason = f"A thin U-Net, whose {depth} stages see far enough for objects up to {widest:.0f} pixels wide."
        plan.choose(
            reason,
            {
                "model": "slim",
                "model.args.encoder_depth": depth,
                "model.args.channels": CHANNELS.get(depth, CHANNELS[3]),
            },
        )

    if width > 2 * WIDTH and data.bands in (1, 3) and plan.given.backbone.pretrained and not is_ample:
        reason = "Wide objects need no new first layer, and leaving it as it is makes steps faster."
        plan.choose(reason, {"backbone.freeze": 1})
    if data.empty > 0.2 and window == size and not data.needs_tiles and is_slim and target.task.has_thresholds:
        reason = f"{data.empty:.0%} of the images have no mask, so a classifier learns to tell which."
        plan.choose(reason, {"model.head": True})

    flops = FLOPS.get(depth, FLOPS[3]) * (1.9 if is_ample else 1)
    pixels = budget.flops / (3 * flops)
    batch = int(np.clip(pixels / math.prod(window) / 1000, 4, 16))
    batch = plan.value("trainer.batch_size", 16 if budget.machine.has_gpu else batch // 2 * 2)
    steps = pixels / math.prod(window) / batch
    folds = plan_trained_folds(plan, budget, steps > budget.folds * ENOUGH_STEPS)
    rate = 0.003 if steps / folds < 3000 else 0.0015
    settings = {"trainer.batch_size": batch, "trainer.lr": rate, "trainer.encoder_lr_scale": 0.4}
    epoch_steps = plan_steps(plan, budget, steps / folds, settings)
    if (window != size or data.needs_tiles) and plan.value("tiles.mode", plan.tiles) == "random":
        plan.choose(
            "Enough crops to fill an epoch.", {"tiles.per_image": math.ceil(1.3 * epoch_steps * batch / data.images)}
        )
    overlap = 1.8 if window != size else 1
    predicted = (budget.held_out + budget.test) * folds * math.prod(size) * overlap * flops
    _plan_views(plan, data, window, 0.1 * budget.flops / max(predicted, 1))
    return pixels / math.prod(size) / data.images


def _has_rare_masks(data: Fingerprint) -> bool:
    return min(data.shares) < 0.05 or data.empty > 0.5


def _plan_size(plan: Plan, data: Fingerprint, target: Target, budget: Budget) -> tuple[float, bool]:
    """Returns the scale against a median image, and whether all images then have one size."""
    if plan.is_typed("resize"):
        tier = plan.given.tier
        scale = side_of(data.size_at(tier)) / side_of(data.size)
        if (best := data.ceiling(1 / scale)) < 0.8:
            warn(f"At resize={tier.resize}, a perfect model would have a Dice of {best:.2f}. Choose a larger size.")
        return scale, bool(tier.size) or data.is_one_size
    wanted = max(WIDTH / data.width, _LEAST_SIDE / side_of(data.size))
    # Predicting the held-out and the test images once may take a quarter of the time.
    affordable = math.sqrt(
        0.25 * budget.flops / (1.8 * FLOPS[4] * (budget.held_out + budget.test) * math.prod(data.size))
    )
    scale = min(wanted, affordable)
    thin = f"Objects are {data.width:.0f} pixels wide"
    if data.spacing:
        spacing = float(f"{data.spacing / (scale if scale <= 0.75 else 1):.2g}")
        reason = (
            f"Pixel spacings differ, so all images get one. Objects are then {data.width * data.spacing / spacing:.0f}"
        )
        plan.choose(f"{reason} pixels wide.", {"resize": show_length(spacing)})
        return data.spacing / spacing, False
    if scale > 0.75 or (target.task.learns_objects and affordable > 0.75 and not data.is_one_size):
        plan.choose(f"{thin}, so images keep their size.", {"resize": "native"})
        return 1, data.is_one_size
    size = scaled(data.size, scale, 16)
    why = (
        f"{thin}, so a smaller size loses little" if scale == wanted else "A larger size would take too long to predict"
    )
    reason = f"{why}: a perfect model would have a Dice of {data.ceiling(1 / scale):.2f}."
    if data.is_one_scale:
        plan.choose(f"{reason} The images have one scale, so all shrink alike.", {"resize": f"{scale:.2g}x"})
        return scale, False
    plan.choose(reason, {"resize": show_size(size)})
    return side_of(size) / side_of(data.size), True


def _plan_tiles(plan: Plan, size: Size, has_one_size: bool, tile: int) -> Size:
    """Returns the size of what is trained on."""
    given = plan.given
    is_small = has_one_size and side_of(size) <= 1.3 * max(tile, _LEAST_SIDE) and not plan.is_typed("tiles.size")
    if plan.value("tiles.mode", "none" if is_small else "random") == "none":
        return size
    window = given.tiles.window if plan.is_typed("tiles.size") else (tile, tile)
    settings = {"tiles": plan.tiles, "tiles.size": show_size(window), "tiles.step": max(1, 3 * min(window) // 4)}
    plan.choose("Small crops give more steps, and more varied ones, than whole images.", settings)
    return window


def _plan_views(plan: Plan, data: Fingerprint, window: Size, affordable: float) -> None:
    """Plan the augmentation, and the views that are averaged in prediction, of which `affordable` fit."""
    hflip, vflip = flips_for(plan, data)
    may_turn = hflip and vflip and data.upright < 0.1 and "turn" not in data.unsafe and window[0] == window[1]
    turns = bool(plan.value("augment.turn", may_turn))
    if vflip and not hflip:
        reason = "Left and right differ, so images are not mirrored."
    elif vflip:
        reason = (
            "Masks lie any way up, so images are flipped and turned."
            if turns
            else "Top and bottom are alike, so images are flipped."
        )
    else:
        reason = (
            "Top and bottom differ, so images stay upright."
            if hflip
            else "Left and right differ, as do top and bottom, so nothing is flipped."
        )
    settings = {
        "hflip": 0.5 * hflip,
        "vflip": 0.5 * vflip,
        "turn": 0.5 * turns,
        "rotate": 0,
        "shift": 0,
        "scale": 0.15,
        "brightness": 0.08,
        "contrast": 0.2,
    }
    plan.choose(reason, {f"augment.{name}": value for name, value in settings.items()})
    if hflip and vflip and turns and affordable >= 8:
        plan.choose("There is time to average eight views of each image.", {"predict.turns": True})
    elif hflip and affordable >= 2:
        both = vflip and affordable >= 4
        plan.choose(
            f"There is time to average {'four' if both else 'two'} flips.",
            {"predict.flips": True, "predict.vflip": both},
        )
