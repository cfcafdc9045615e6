"""Small sets of red discs, which `tests.plugins.Near` finds with no training."""

import numpy as np
import pytest

import cloudseg
from tests.guarantees.conftest import _on_the_cpu  # noqa: F401
from tests.helpers import save
from tests.scenes.conftest import NEAR, made, scene

SIZE = (48, 64)
SETTINGS = (*NEAR, "resize=native", "folds=2")


def discs(count=12, change=lambda number, mask: mask, names=None, size=SIZE):
    """Write the set, and give its sound masks."""
    masks = []
    for number in range(count):
        image, labels = scene(size, number, discs=4)
        masks.append((labels > 0) * np.uint8(255))
        name = (names or {}).get(number, f"{number:02}")
        save(made(f"set/images/{name}.png"), image)
        save(made(f"set/masks/{name}.png"), change(number, masks[-1]))
    return masks


def train(*changes):
    return cloudseg.train(*SETTINGS, "fold=all", *changes)


@pytest.fixture
def run(trained_once):
    return trained_once("results", lambda: discs() and train())
