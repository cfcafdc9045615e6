"""The likeliest class, against NumPy's argmax."""

import numpy as np
import pytest

from cloudseg.scoring.evidence import Evidence
from cloudseg.tasks.multiclass.rule import Argmax


@pytest.mark.parametrize("classes", [1, 2, 7, 55, 300])
@pytest.mark.parametrize("size", [(1, 1), (9, 13), (3, 5, 4)])
def test_each_pixel_gets_the_first_class_with_the_highest_weighted_probability(classes, size):
    random = np.random.default_rng(classes)
    shares = random.choice([0, 0.01, 0.3], classes)
    for choice, candidate in enumerate(Argmax.candidates):
        maps = random.integers(0, random.choice([1, 3, 256], (classes, *[1] * len(size))), (classes, *size), np.uint8)
        allowed = random.choice(np.uint8([0, 255, 255]), size)
        weights = np.float32(np.maximum(shares, 1e-4)) ** -np.float32(candidate["balance"])
        best = (np.moveaxis(maps, 0, -1) * weights).argmax(axis=-1)
        masks = Argmax(shares).masks(Evidence(maps, np.ones(classes), allowed), [choice])
        assert np.array_equal(masks, [(best == label) & (allowed > 0) for label in range(classes)])
