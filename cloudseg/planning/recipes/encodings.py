"""The sizes and depths at which a frozen DINOv2 gets through a data set in time."""

import math
from typing import NamedTuple

import numpy as np

from cloudseg.geometry.resize import Size, side_of
from cloudseg.planning.budget import Budget, scaled
from cloudseg.planning.fingerprint import Fingerprint
from cloudseg.planning.machine import block_flops
from cloudseg.planning.plan import Plan

PATCH = 14
HEAD_FLOPS = {"Probe": 5e3, "Guided": 14e3, "Hybrid": 32e3}
"""Training each head on one pixel takes as long as this many of a CNN's operations."""
_SHARE = 0.67
"""The share of the networks' time that the encoder may take. A larger input gains more than further steps do."""
_CROWDED_SHARE = 0.5
"""Its share where the head has so many images that it is short of passes too."""
MANY_CLASSES = 12
_SHARE_WITH_MANY = 0.33
"""Its share for more than the usual size, with many classes. Steps then cost more, and rare classes need many."""
_SPARE_SHARE = 0.16
"""Within this share, images are encoded larger than their objects need."""
_BASE_SHARE = 0.25
"""Within this share, DINOv2-base takes the place of the small one."""
_SIDES = (154, 224, 448)
"""The least side of an image, the least that is wanted, and the most that is encoded in one piece."""
_WIDTH = 4 * PATCH
"""A typical object should be about this many pixels wide."""
_MOST_BYTES = 6e9
_BLOCK_SPEED = 1.7
"""In training, a transformer's block gets this many times a CNN's operations done in a second."""
_AROUND_THE_BLOCKS = 1.15
"""Reading the pixels and writing the maps add this to the blocks' time."""


class Encoding(NamedTuple):
    size: Size
    blocks: int
    is_base: bool = False
    is_hurried: bool = False
    """Whether there is time for no more than a small head."""

    def stages(self, is_colour: bool) -> list[int]:
        """The blocks that the head reads. The later ones know the most about photos, and less about other images."""
        return [3, 6] if self.blocks == 6 else [6, 9, 12] if is_colour else [4, 8, 12]

    @property
    def block_flops(self) -> float:
        return block_flops(math.prod(self.size) / PATCH**2, 768 if self.is_base else 384)

    @property
    def tuning_flops(self) -> float:
        """Training one block on one image takes as long as this many of a CNN's operations."""
        return 3 * self.block_flops / _BLOCK_SPEED

    def seconds(self, budget: Budget) -> float:
        """For one image."""
        return _AROUND_THE_BLOCKS * self.blocks * self.block_flops / budget.machine.encoder_flops

    def share(self, budget: Budget) -> float:
        return budget.encoded * self.seconds(budget) / budget.for_networks

    def scale(self, data: Fingerprint) -> float:
        return side_of(self.size) / side_of(data.size)

    def fits(self, budget: Budget) -> bool:
        return self.share(budget) <= _SHARE and self.predicts_in_time(budget)

    def predicts_in_time(self, budget: Budget) -> bool:
        return self.seconds(budget) <= budget.for_a_view


def least_passes(ceiling: float) -> float:
    """The passes over the images with which a head that adds edges is ahead of a probe, whose Dice has this ceiling."""
    return 4 if ceiling >= 0.95 else 1.5


def encodings_for(plan: Plan, data: Fingerprint, budget: Budget) -> list[Encoding]:
    """The likelier comes first. If time is too short for all the blocks at the wanted size, one of each is given up."""
    least, usual, most = _SIDES
    own = side_of(data.size)
    wanted = np.clip(own * min(_WIDTH / data.width, 1), usual, most)
    largest = np.clip(own, wanted, min(most, 1.5 * wanted))
    # With so many images that only a probe can be trained, the encoder's grid is all the detail that there is.
    a_pass = budget.images * HEAD_FLOPS["Guided"] * usual**2
    is_crowded = least_passes(data.ceiling(PATCH * own / usual)) * a_pass > (1 - _SHARE) * budget.flops
    share = _CROWDED_SHARE if is_crowded else _SHARE

    def largest_within(limit: float, longest: float, like: Encoding) -> Encoding:
        sizes = [scaled(data.size, side / own, PATCH) for side in np.arange(longest, least - 1, -PATCH)]
        if plan.is_typed("resize"):
            sizes = [data.size_at(plan.given.tier)]
        bytes_a_pixel = (16 if like.is_hurried else 22) * (2 if like.is_base else 1)
        options = [like._replace(size=size) for size in sizes]
        has_room = [each for each in options if budget.images * math.prod(each.size) * bytes_a_pixel < _MOST_BYTES]
        in_time = (each for each in has_room if each.share(budget) <= limit and each.predicts_in_time(budget))
        return next(in_time, options[-1])

    def best(like: Encoding) -> Encoding:
        within = (largest_within(*each, like) for each in ((share, wanted), (_SPARE_SHARE, largest)))
        return max(within, key=lambda each: side_of(each.size))

    def reaches(encoding: Encoding, side: float) -> bool:
        is_large = side_of(encoding.size) >= side - PATCH or plan.is_typed("resize")
        return encoding.share(budget) <= share and encoding.predicts_in_time(budget) and is_large

    if len(data.classes) > MANY_CLASSES:
        affordable = largest_within(_SHARE_WITH_MANY, wanted, Encoding(data.size, 12))
        wanted = np.clip(side_of(affordable.size), usual, wanted)
    deep, shallow = best(Encoding(data.size, 12)), best(Encoding(data.size, 6))
    if plan.is_typed("backbone"):
        deep, shallow = (best(each._replace(is_base="base" in plan.given.backbone.name)) for each in (deep, shallow))
    elif budget.minutes >= 30 and (base := best(deep._replace(is_base=True))).share(budget) <= _BASE_SHARE:
        return [base if reaches(base, wanted) else deep]
    if reaches(deep, max(0.85 * wanted, usual * is_crowded)):
        return [deep]
    if reaches(deep, usual):
        return [deep, shallow]
    if reaches(shallow, usual) and not is_crowded:
        return [shallow, deep] if deep.fits(budget) else [shallow]
    is_chosen = plan.is_typed("resize") or (plan.is_typed("model") and plan.given.model.arch != "Probe")
    return [shallow if is_chosen else largest_within(_SHARE, largest, shallow._replace(is_hurried=True))]
