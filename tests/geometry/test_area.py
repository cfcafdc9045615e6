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
    not area.agrees_with_opencv(), reason="this OpenCV rounds in another way, and so resizes everything itself"
)


@needs_agreement
@given(sizes, sizes)
def test_whatever_is_shrunk_equals_opencv(first, second):
    size, source = np.sort([first, second], axis=0).tolist()
    image = noise(tuple(source))
    made = area._shrink(image, tuple(size))
    assert made is None or np.array_equal(made, opencv(image, size))


@needs_agreement
@pytest.mark.parametrize("size", [(384, 576), (320, 480), (224, 336), (128, 192), (64, 96), (336, 517), (175, 332)])
@pytest.mark.parametrize("least", [0, 254])
def test_the_tiers_of_a_full_size_image_equal_opencv(size, least):
    """Pixels that are 254 or 255 have the largest sums, and means that lie round a half."""
    image = np.random.default_rng(0).integers(least, 256, size=(1400, 2100, 3), dtype=np.uint8)
    made = area.shrunk_quickly(image, size)
    assert made is not None and np.array_equal(made, opencv(image, size))


@pytest.mark.parametrize("size", [(350, 525), (1400, 480), (1399, 2099), (333, 517)])
def test_whole_small_and_uneven_factors_are_left_to_opencv(size):
    assert area.shrunk_quickly(noise((1400, 2100)), size) is None


def test_a_build_that_rounds_otherwise_is_left_to_opencv(monkeypatch):
    sums = area._as_opencv_sums
    monkeypatch.setattr(area, "_as_opencv_sums", lambda *arguments: sums(*arguments) * np.float32(1 + 2e-7))
    assert not area.agrees_with_opencv.__wrapped__()
