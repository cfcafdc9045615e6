"""The recipe that fine-tunes all of DINOv2. Where a frozen one suits the data, this gains most from more time."""

import math

import numpy as np

from cloudseg.config.schema import Config
from cloudseg.config.target import Target
from cloudseg.geometry.resize import show_size, side_of
from cloudseg.planning.budget import Budget, scaled
from cloudseg.planning.fingerprint import Fingerprint
from cloudseg.planning.plan import Plan
from cloudseg.planning.recipes.base import Candidate, Odds, Recipe, is_dinov2
from cloudseg.planning.recipes.encodings import HEAD_FLOPS, PATCH, Encoding, encodings_for
from cloudseg.planning.recipes.frozen import LEAST_TO_TUNE, TUNING_LEAD, Frozen, plan_head
from cloudseg.planning.views import Views
from cloudseg.runtime.speed import Speed

_LEAST_PASSES = (2, 10)
"""With fewer passes over the images a frozen encoder does better: from a trained head, and from a new one."""
_LEAST_SEEN = (2000, 8000)
"""The same as a number of images."""
_AMPLE_PASSES = 30
"""The size, the encoder and then the folds grow while each fold still gets this many."""
_LARGEST_SIDE = 518
"""That of DINOv2's own last training."""
_CHANGES = {"scale": 0.3, "shift": 0.05, "rotate": 0, "brightness": 0.1, "contrast": 0.2}


class Unfrozen(Recipe[Fingerprint]):
    def candidates(self, plan: Plan, data: Fingerprint, target: Target, budget: Budget) -> list[Candidate]:
        heads, start = Frozen().candidates(plan, data, target, budget), plan.start
        is_favourite = is_dinov2(start.backbone.name) if start else heads and heads[0].odds is Odds.FAVOURITE
        if not (heads and is_favourite) or plan.is_typed("backbone.stored") or data.images < LEAST_TO_TUNE:
            return []
        a_pass = max(data.images - budget.held_out, 1)
        first = _encoding_of(start) if start else _first_encoding(plan, data, budget)
        ample = max(_AMPLE_PASSES * a_pass, 2 * _LEAST_SEEN[1])
        affordable = [each for each in _larger(plan, data, first) if _seen(each, budget) >= ample]
        encoding = next((each for each in affordable[::-1] if each.predicts_in_time(budget)), first)
        is_new = not start or encoding._replace(size=first.size) != first
        if _seen(encoding, budget) < max(_LEAST_PASSES[is_new] * a_pass, _LEAST_SEEN[is_new]):
            return []
        return [_candidate(plan.fork(), data, encoding, budget, None if is_new else start, ample)]


def _encoding_of(start: Config) -> Encoding:
    assert start.tier.size
    return Encoding(start.tier.size, max(start.model.args.get("stages", [12])), "base" in start.backbone.name)


def _first_encoding(plan: Plan, data: Fingerprint, budget: Budget) -> Encoding:
    is_base = plan.is_typed("backbone") and "base" in plan.given.backbone.name
    return Encoding(encodings_for(plan, data, budget)[0].size, 12, is_base)


def _larger(plan: Plan, data: Fingerprint, first: Encoding) -> list[Encoding]:
    """The cheaper come first: all the blocks, then sizes up to the images' own, and then DINOv2-base."""
    own, least = side_of(data.size), side_of(first.size)
    most = least if plan.is_typed("resize") else min(own, _LARGEST_SIDE)
    sides = np.arange(least + PATCH, most + 1, PATCH)
    sizes = [first.size, *(scaled(data.size, side / own, PATCH) for side in sides)]
    found = [Encoding(size, 12, first.is_base) for size in sizes]
    return found if plan.is_typed("backbone") else [*found, found[-1]._replace(is_base=True)]


def _work(encoding: Encoding) -> float:
    """Of training on one image."""
    return encoding.blocks * encoding.tuning_flops + HEAD_FLOPS["Guided"] * math.prod(encoding.size)


def _seen(encoding: Encoding, budget: Budget) -> float:
    """How many images a fold has the time to train on."""
    return budget.flops / _work(encoding)


def _candidate(
    plan: Plan, data: Fingerprint, encoding: Encoding, budget: Budget, start: Config | None, ample: float
) -> Candidate:
    backbone = {"backbone": "dinov2_base" if encoding.is_base else "dinov2_small"}
    plan.choose("There is time to fine-tune all of DINOv2. Earlier blocks learn more slowly.", backbone)
    passes = _seen(encoding, budget) / data.images
    plan.choose(f"At this size, about {passes:,.0f} passes over the images fit.", {"resize": show_size(encoding.size)})
    if start:
        arguments = {f"model.args.{key}": value for key, value in start.model.args.items()}
        plan.choose("The head is the quick run's.", {"model.arch": start.model.arch} | arguments)
    else:
        plan_head(plan, data, encoding, math.inf)
    plan.choose("Scale and light vary.", {f"augment.{name}": value for name, value in _CHANGES.items()})
    batch = plan.value("trainer.batch_size", 16 if budget.machine.has_gpu else 8)
    rates = {"trainer.batch_size": batch, "trainer.lr": 0.001, "trainer.weight_decay": 0.05}
    plan.choose("A low rate keeps what the encoder has learned.", rates)
    training, size = _work(encoding) / budget.machine.flops, encoding.size
    may_turn = data.upright < 0.1 and "turn" not in data.unsafe and size[0] == size[1]
    return Candidate(
        f"DINOv2-{'base' if encoding.is_base else 'small'}, fine-tuned at {show_size(size)}",
        plan,
        Speed(5, training, training / 3, training / 3, 0, training / 3),
        batch,
        items=data.images,
        enough=ample / batch,
        views=Views(not data.has_sides, not data.has_a_top, may_turn),
        lead=2 * TUNING_LEAD,
    )
