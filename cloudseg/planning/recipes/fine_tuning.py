"""The recipe that fine-tunes a CNN. It suits thin objects, and images that are unlike photos."""

import math

import numpy as np

from cloudseg.config.target import Target
from cloudseg.geometry.resize import Size, show_size, side_of
from cloudseg.geometry.spacing import show_length
from cloudseg.planning.budget import Budget, scaled
from cloudseg.planning.fingerprint import Fingerprint
from cloudseg.planning.machine import CNN_FLOPS
from cloudseg.planning.plan import Plan
from cloudseg.planning.recipes.base import Candidate, Odds, Recipe, wants_a_transformer
from cloudseg.planning.recipes.slim import ENOUGH_STEPS, LEAST_CROPS, WIDTH, is_ample, plan_cnn
from cloudseg.planning.views import Views
from cloudseg.system.errors import warn

_CONTEXT = 12
"""A tile is about this many objects wide."""
_LEAST_SIDE = 128
_OVERLAP = 1.8
"""Overlapping tiles predict a pixel this many times."""
_WIDE, _THIN = 14, 32
"""How many objects fit across an image."""
_LEAD = 0.1
"""Its decoder starts from nothing and its encoder adapts, so it goes on gaining after a frozen head has stopped."""


class FineTuning(Recipe[Fingerprint]):
    def candidates(self, plan: Plan, data: Fingerprint, target: Target, budget: Budget) -> list[Candidate]:
        if wants_a_transformer(plan) and not data.needs_tiles:
            return []
        plan, ample = plan.fork(), is_ample(budget)
        scale, has_one_size = _plan_size(plan, data, target, budget)
        size, width, widest = scaled(data.size, scale, 1), data.width * scale, data.widest * scale
        # Where classes have to be told apart, or an object's place matters, more of the scene has to be seen.
        needs_scene = len(data.classes) > 2 or data.up_down > 0.15 or data.sizes_vary
        wanted = np.clip(max(_CONTEXT * width, 4 * widest), 192 if needs_scene else 128, 256) * (2 if ample else 1)
        tile = 32 * round(min(wanted, max(64, math.sqrt(budget.flops / (3 * CNN_FLOPS[4] * LEAST_CROPS)))) / 32)
        if data.needs_tiles:  # A larger tile would seldom fit between the held-out blocks.
            tile = min(tile, max(64, 32 * (2 * min(size) // 3 // 32)))
        window = _plan_tiles(plan, target, size, has_one_size, min(tile, 32 * max(1, min(size) // 32)))
        if _has_rare_masks(data) and (window != size or data.empty > 0.5):
            reason = "A class covers few pixels, so a third of each batch is chosen to have a mask."
            plan.choose(reason, {"trainer.with_mask": 0.33})

        depth = 3 if widest < 6 and not target.task.learns_objects else 4
        depth = 5 if needs_scene or ample or min(window) > 160 else depth
        predicted = math.prod(size) * (_OVERLAP if window != size else 1)
        speed, batch = plan_cnn(plan, budget, depth, window, predicted, f"objects up to {widest:.0f} pixels wide")
        if width > 2 * WIDTH and data.bands in (1, 3) and plan.given.backbone.pretrained and not ample:
            reason = "Wide objects need no new first layer, and leaving it as it is makes steps faster."
            plan.choose(reason, {"backbone.freeze": 1})
        is_whole = window == size and not data.needs_tiles
        if data.empty > 0.2 and is_whole and plan.planned("model") and target.task.has_thresholds:
            reason = f"{data.empty:.0%} of the images have no mask, so a classifier learns to tell which."
            plan.choose(reason, {"model.head": True})
        changes = {"rotate": 0, "shift": 0, "scale": 0.15, "brightness": 0.08, "contrast": 0.2}
        plan.choose("Scale and light vary a little.", {f"augment.{name}": value for name, value in changes.items()})

        may_turn = data.upright < 0.1 and "turn" not in data.unsafe and window[0] == window[1]
        return [
            Candidate(
                f"CNN at {show_size(size)}" + (f" in tiles of {show_size(window)}" if window != size else ""),
                plan,
                speed,
                batch,
                items=data.images * math.prod(size) / math.prod(window),
                enough=ENOUGH_STEPS,
                views=Views(not data.has_sides, not data.has_a_top, may_turn),
                odds=_odds(data),
                cropped=data.images * (not is_whole and plan.value("tiles.mode", plan.tiles) == "random"),
                lead=_LEAD,
            )
        ]


def _odds(data: Fingerprint) -> Odds:
    """A CNN traces thin objects better than a transformer does, and tells many classes apart less well."""
    across = side_of(data.size) / data.width
    if data.is_tiny or across > _THIN * (2 if len(data.classes) > 2 else 1):
        return Odds.FAVOURITE
    return Odds.RESERVE if data.is_colour and (across < _WIDE or len(data.classes) > 2) else Odds.RIVAL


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
    affordable = math.sqrt(budget.flops_to_predict / (_OVERLAP * CNN_FLOPS[4] * math.prod(data.size)))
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


def _plan_tiles(plan: Plan, target: Target, size: Size, has_one_size: bool, tile: int) -> Size:
    """Returns the size of what is trained on."""
    given = plan.given
    is_small = has_one_size and side_of(size) <= 1.3 * max(tile, _LEAST_SIDE) and not plan.is_typed("tiles.size")
    if plan.value("tiles.mode", "none" if is_small else "random") == "none":
        return size
    window = given.tiles.window if plan.is_typed("tiles.size") else (tile, tile)
    quarters = 2 if target.task.has_directions else 3  # An outline is right only in a tile that has all of it.
    step = max(1, quarters * min(window) // 4)
    settings = {"tiles": plan.tiles, "tiles.size": show_size(window), "tiles.step": step}
    plan.choose("Small crops give more steps, and more varied ones, than whole images.", settings)
    return window
