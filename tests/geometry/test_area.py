import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudseg.geometry import area
from tests.helpers import noise

sizes = st.tuples(st.integers(1, 150), st.integers(1, 150))


def opencv(image, size):
    return cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA)


needs_agreement = pytest.mark.skipif(
    not area.agrees_with_opencv(), reason="this SciPy rounds otherwise than this OpenCV, which then resizes everything"
)


@needs_agreement
@given(sizes, st.lists(sizes, max_size=6))
def test_whatever_is_made_together_equals_opencv(source, wanted):
    image = noise(source)
    made = area.shrink_together(image, wanted)
    smaller = [size for size in wanted if size[0] < source[0] and size[1] < source[1]]
    fractional = [size for size in smaller if source[0] % size[0] or source[1] % size[1]]
    assert set(made) == (set(fractional) if len(fractional) > 1 else set())
    assert all(np.array_equal(made[size], opencv(image, size)) for size in made)


@needs_agreement
def test_the_tiers_of_a_full_size_image_equal_opencv():
    image, tiers = noise((1400, 2100)), [(384, 576), (320, 480), (64, 96), (1399, 2099)]
    made = area.shrink_together(image, [*tiers, (350, 525), (1400, 480)])
    assert list(made) == tiers
    assert all(np.array_equal(made[size], opencv(image, size)) for size in tiers)


def test_a_build_that_rounds_otherwise_is_left_to_opencv(monkeypatch):
    weights = area._weights
    monkeypatch.setattr(area, "_weights", lambda *lengths: weights(*lengths) * np.float32(1 + 2e-7))
    assert not area.agrees_with_opencv.__wrapped__()
