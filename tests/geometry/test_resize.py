"""The contract that every downsample method keeps."""

import cv2
import numpy as np
import pytest

import cloudseg
from cloudseg.geometry.resize import METHODS, parse_size
from tests.helpers import box, noise, save

SOURCE = (560, 840)
FILTERS = {"area": cv2.INTER_AREA, "linear": cv2.INTER_LINEAR, "cubic": cv2.INTER_CUBIC, "lanczos": cv2.INTER_LANCZOS4}


def centroid(weights):
    return np.array([np.average(axis, weights=weights) for axis in np.indices(weights.shape)])


@pytest.fixture(scope="module")
def boxes(tmp_path_factory):
    """Red boxes on black, each with its mask."""
    root, rows, masks = tmp_path_factory.mktemp("boxes"), ["Image_Label,EncodedPixels"], []
    for index, (top, left, tall, wide) in enumerate(np.random.default_rng(0).integers(60, 240, (24, 4))):
        masks.append(box(SOURCE, top, left, top + tall, left + wide))
        save(
            root / "train_images" / f"{index}.jpg",
            masks[-1][..., None] * np.uint8([255, 0, 0]),
            quality=98,
            subsampling=0,
        )
        rows.append(f"{index}.jpg_box,{cloudseg.mask2rle(masks[-1])}")
    (root / "train.csv").write_text("\n".join(rows))
    return root, masks


@pytest.mark.parametrize("name", METHODS)
def test_image_mask_and_way_back_share_one_grid(name, boxes):
    root, truths = boxes
    store = cloudseg.prepare(root, (48, 72), name)
    drifts, errors = [], []
    for (image, (mask,)), truth in zip(store, truths):
        assert image.shape == (48, 72, 3) and image.dtype == np.uint8
        assert image[mask == 1, 0].mean() > 220 and image[..., 2].mean() < 5  # Red is channel 0.
        assert np.array_equal(mask, cloudseg.rle2mask(cloudseg.mask2rle(truth), SOURCE, (48, 72), name))
        drifts.append(centroid(image[..., 0]) - centroid(mask))
        errors.append(centroid(METHODS[name].restore(mask * 255, SOURCE, SOURCE)) - centroid(truth))
    # The wrong grid would be half a small pixel off, which is 5.8 source pixels.
    assert np.abs(np.mean(drifts, axis=0)).max() < 0.12
    assert np.abs(np.mean(errors, axis=0)).max() < 1.5


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("channels", [1, 3, 5, 27])
def test_any_number_of_channels(name, channels):
    image = noise((20, 30), channels=channels)
    small = METHODS[name].shrink(image, (7, 9))
    assert small.shape == (7, 9, channels)
    assert np.abs(small[..., -1:].astype(int) - METHODS[name].shrink(image[..., -1:].copy(), (7, 9))).max() <= 1


def test_only_dct_uses_scaled_decoding(scenes):
    full = cv2.imread(str(scenes / "train_images" / "0000.jpg"))[..., ::-1]

    def first(name, size=(28, 42)):
        return cloudseg.prepare(scenes, size, name, cache_format="none")[0][0]

    for name, interpolation in (FILTERS | {"nearest": cv2.INTER_NEAREST_EXACT}).items():
        assert np.array_equal(first(name), cv2.resize(full, (42, 28), interpolation=interpolation))
    assert np.array_equal(first("stride"), full[::5, ::5])
    half = cv2.imread(str(scenes / "train_images" / "0000.jpg"), cv2.IMREAD_REDUCED_COLOR_2)
    assert np.array_equal(first("dct", (70, 105)), half[..., ::-1])


def test_sampling_points():
    line = np.arange(8, dtype=np.uint8).reshape(1, 8, 1)
    assert METHODS["nearest"].shrink(line, (1, 2)).ravel().tolist() == [2, 6]
    assert METHODS["stride"].shrink(line, (1, 3)).ravel().tolist() == [0, 2, 5]


def test_dct_never_stretches_or_enlarges():
    reductions = [
        METHODS["dct"].reduction((1400, 2100), tier) for tier in [(384, 576), (320, 480), (64, 96), (701, 90)]
    ]
    assert reductions == [2, 4, 4, 1]


@pytest.mark.parametrize("value", ["320", "320x", "0x4", "ax3", "3x4x5", (1.5, 2), 7, "-3x4"])
def test_bad_sizes(value):
    with pytest.raises(cloudseg.CloudsegError, match="HxW"):
        parse_size(value)
