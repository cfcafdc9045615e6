import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from cloudseg import CloudsegError, mask2rle, rle2mask
from cloudseg.geometry import rle
from cloudseg.geometry.resize import METHODS
from tests.helpers import slow_decode, slow_encode

sizes = st.tuples(st.integers(1, 14), st.integers(1, 14))
masks = arrays(bool, sizes)


@pytest.mark.parametrize(
    ("text", "pixels"),
    [
        ("1 1", [[1, 0, 0], [0, 0, 0]]),
        ("6 1", [[0, 0, 0], [0, 0, 1]]),
        ("1 6", [[1, 1, 1], [1, 1, 1]]),
        ("2 2", [[0, 1, 0], [1, 0, 0]]),
        ("", [[0, 0, 0], [0, 0, 0]]),
    ],
)
def test_literal_cases(text, pixels):
    mask = rle2mask(text, (2, 3))
    assert mask.dtype == np.uint8 and mask.tolist() == pixels
    assert mask2rle(np.array(pixels)) == text


def test_a_full_submission_mask():
    assert mask2rle(np.ones((350, 525), bool)) == "1 183750"


@pytest.mark.parametrize("empty", ["", " ", None, float("nan"), "nan", "-1", " -1", -1, -1.0])
def test_spellings_of_empty(empty):
    assert not rle2mask(empty, (2, 3)).any()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 1", "count from 1"),
        ("1 0", "length 0"),
        ("1 2 3", "odd count"),
        ("6 2", "past the end of 2x3"),
        ("1.5 2", "'1.5'"),
        ("[1, 2]", "not a positive whole number"),
        ("1 " + "9" * 30, "past the end"),
        ("1 1 " * 8191 + "111", "Excel"),
    ],
    ids=lambda value: value[:12],
)
def test_bad_runs(text, cause):
    with pytest.raises(CloudsegError, match=cause):
        rle2mask(text, (2, 3))


@pytest.mark.parametrize(
    "mask", [np.full((2, 2), 0.3), np.array([[1, 2]]), np.ones((1, 2, 2)), np.full((1, 1), np.nan)]
)
def test_what_is_not_a_mask_is_refused(mask):
    with pytest.raises(CloudsegError):
        mask2rle(mask)


def test_a_huge_shape_is_refused_before_allocating():
    with pytest.raises(CloudsegError, match="limit"):
        rle2mask("1 1", (10**6, 10**6))


@given(masks, st.sampled_from([("columns", "F"), ("rows", "C")]))
def test_codec_matches_the_slow_one(mask, orders):
    text = slow_encode(mask, orders[1])
    assert mask2rle(mask, order=orders[0]) == mask2rle(mask * np.uint8(255), order=orders[0]) == text
    assert np.array_equal(rle2mask(text, mask.shape, order=orders[0]), mask)


@given(masks, sizes, st.sampled_from(list(METHODS)), st.sampled_from([("columns", "F"), ("rows", "C")]))
def test_resizing_from_runs_equals_sampling_the_full_mask(mask, target, method, orders):
    offset = 0 if method == "stride" else 0.5
    rows, columns = (
        [int((i + offset) * have / want + 1e-9) for i in range(want)] for have, want in zip(mask.shape, target)
    )
    small = rle2mask(slow_encode(mask, orders[1]), mask.shape, target, method, order=orders[0])
    assert np.array_equal(small, mask[rows][:, columns])


@given(st.lists(st.tuples(st.integers(1, 20), st.integers(1, 11)), max_size=8))
def test_runs_in_any_order_give_their_union(runs):
    text = " ".join(f"{start} {length}" for start, length in runs)
    assert np.array_equal(rle2mask(text, (5, 6)), slow_decode(text, (5, 6)))


@given(st.text("0123456789   -.e,\t\xa0²", max_size=12))
def test_any_text_is_read_rightly_or_refused(text):
    words = text.split()
    numbers = [int(word) for word in words if word.isascii() and word.isdigit()]
    valid = len(numbers) == len(words) and len(words) % 2 == 0 and 0 not in numbers
    if valid and all(start + length <= 601 for start, length in zip(numbers[::2], numbers[1::2])):
        assert np.array_equal(rle2mask(text, (20, 30)), slow_decode(text, (20, 30)))
    elif words not in (["-1"], ["-1.0"]):
        with pytest.raises(CloudsegError):
            rle2mask(text, (20, 30))


@given(st.integers(0, 10**6), st.sampled_from(rle.ORDERS))
def test_objects_are_sampled_without_drawing_them(seed, order):
    random = np.random.default_rng(seed)
    size = tuple(random.integers(1, 12, 2))
    labels = random.integers(0, 5, size)
    rows, columns = (np.sort(random.integers(0, length, random.integers(1, 20))) for length in size)
    objects = [rle.encode(labels == value, order) for value in range(1, 6)]
    pixels, areas = rle.Sampler(size, rows, columns, order).pixels_of(objects)
    right = [each for value in range(1, 6) if (each := np.flatnonzero(labels[rows][:, columns] == value).tolist())]
    assert [sorted(each) for each in np.split(pixels, areas.cumsum())[:-1]] == right
