"""Random streams. Each use has its own, so changing one (say, the augmentation) leaves the others paired."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    ORDER = 1
    AUGMENT = 2
    CROPS = 3
    INIT = 4
    DROPOUT = 5
    WITH_MASK = 6
    CUTMIX = 7


def generator(seed: int | Sequence[int], stream: Stream, *place: int) -> np.random.Generator:
    """`seed` is a number or (seed, fold). `place` is the epoch, or the step and the rank."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *place)))
