"""The recipe that trains a head on a frozen DINOv2's features of the slices."""

import math

import numpy as np

from cloudseg.config.target import Target
from cloudseg.geometry.resize import show_size
from cloudseg.kinds.volume.fingerprint import VolumeFingerprint
from cloudseg.kinds.volume.recipes.grid import plan_empty_slices, plan_grid
from cloudseg.planning.budget import Budget
from cloudseg.planning.plan import Plan
from cloudseg.planning.recipes.base import Candidate, Odds, Recipe, plan_optimizer
from cloudseg.planning.recipes.encodings import HEAD_FLOPS, PATCH, Encoding
from cloudseg.planning.recipes.slim import ENOUGH_STEPS
from cloudseg.planning.views import Views
from cloudseg.runtime.speed import Speed

_SHARE = 0.3
"""The most of the time that encoding may take."""
_LONGEST = 448
_FEW_SLICES = 100
"""With fewer labelled slices, a CNN learns them by heart."""
_BATCH = 4


class StoredSlices(Recipe[VolumeFingerprint]):
    def candidates(self, plan: Plan, data: VolumeFingerprint, target: Target, budget: Budget) -> list[Candidate]:
        typed = ["model", "backbone", "backbone.stored", "tiles.size", "tiles.mode", "slices.neighbours", "slices.axes"]
        if any(map(plan.is_typed, typed)) or data.channels > 1 or plan.given.model.init_from:
            return []
        if not plan.given.backbone.pretrained or plan.given.trainer.self_training:
            return []
        plan = plan.fork()
        grid = plan_grid(plan, data, budget, one_axis="The slices along one axis are encoded.")
        within = np.delete(grid.shape, grid.axes[0])
        window = tuple(PATCH * math.ceil(each / PATCH) for each in np.minimum(1.1 * within, _LONGEST))
        encoding = Encoding(window, blocks=12)
        tiles = grid.shape[grid.axes[0]] * math.prod(np.ceil(within / window))
        if min(window) < 8 * PATCH or tiles * encoding.share(budget) > _SHARE:
            return []
        plan.choose("A slice and its neighbours are a colour image.", {"slices.neighbours": 1})
        slices = plan_empty_slices(plan, data, grid)
        plan.choose(
            "DINOv2 runs once over the slices, and its output is stored.",
            {"backbone": "dinov2_small", "backbone.stored": "all", "tiles": "grid", "tiles.size": show_size(window)}
            | {"tiles.step": min(window)},
        )
        head = {"model": "hybrid", "model.args.stages": encoding.stages(False), "model.args.channels": [96, 32, 16]}
        plan.choose("A head takes the edges from the pixels.", head)
        plan.choose("Stored maps can be flipped and mixed, and no more.", {"augment": "flips", "augment.cutmix": 0.3})
        rates = {"trainer.batch_size": _BATCH, "trainer.lr": 0.004, "trainer.weight_decay": 0.5}
        plan.choose("The batch and the rate suit the steps that fit.", rates)
        plan_optimizer(plan, budget)

        training = HEAD_FLOPS["Hybrid"] * math.prod(window) / budget.machine.flops
        prediction = tiles * training / 2
        speed = Speed(2, training, prediction, prediction, tiles * encoding.seconds(budget), prediction)
        views = Views(False, False, False, "A flip of the stored maps would move the edges within a patch.")
        odds = Odds.RIVAL if slices < _FEW_SLICES else Odds.RESERVE
        batch = plan.value("trainer.batch_size", _BATCH)
        name = f"hybrid on DINOv2's slices of {show_size(window)}"
        return [Candidate(name, plan, speed, batch, slices, ENOUGH_STEPS, views, odds)]
