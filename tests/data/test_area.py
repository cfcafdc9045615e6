import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cloudseg.data import area
from tests.helpers import noise

sizes = st.tuples(st.integers(1, 150), st.integers(1, 150))


def opencv(image, size):
    return cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA)


@given(sizes, st.lists(sizes, max_size=6))
def test_whatever_is_made_together_equals_opencv(source, wanted):
    image = noise(source)
    assert all(np.array_equal(made, opencv(image, size)) for size, made in area.shrink_together(image, wanted).items())


def test_the_tiers_of_a_full_size_image_equal_opencv():
    image, tiers = noise((1400, 2100)), [(384, 576), (320, 480), (64, 96), (1399, 2099)]
    made = area.shrink_together(image, [*tiers, (350, 525), (1400, 480)])
    assert list(made) == (tiers if area._agrees_with_opencv() else [])
    assert all(np.array_equal(made[size], opencv(image, size)) for size in made)


def test_a_build_that_rounds_otherwise_is_left_to_opencv(monkeypatch):
    weights = area._weights
    monkeypatch.setattr(area, "_weights", lambda *lengths: weights(*lengths) * np.float32(1 + 2e-7))
    assert not area._agrees_with_opencv.__wrapped__()
