"""The fingerprint of drawn masks whose right values are known."""

import numpy as np
import pytest

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.finding.layout import discover
from cloudseg.data.sources.source import open_source
from cloudseg.planning.fingerprint import fingerprint
from cloudseg.scoring.metrics import metric_named
from tests.guarantees.conftest import write
from tests.helpers import box, noise, without_torch

SIZE = (96, 128)
ROWS, COLUMNS = np.indices(SIZE)


def taken(mask_of, image_of=lambda seed: noise(SIZE, seed), **settings):
    random = np.random.default_rng(0)
    for seed in range(24):
        write(f"set/images/{seed}.png", image_of(seed))
        write(f"set/masks/{seed}.png", np.uint8(mask_of(random)))
    source = open_source(discover(DataConfig(root="set", **settings)))
    return fingerprint(source.catalog, source.images)


def ring(random, width):
    row, column = random.uniform(30, 66), random.uniform(30, 98)
    return abs(np.hypot(ROWS - row, COLUMNS - column) - 20) < width / 2


@pytest.mark.parametrize("width", [2, 5, 12])
@pytest.mark.parametrize("is_inverted", [False, True])
def test_the_width_is_that_of_the_objects_or_of_their_gaps(width, is_inverted):
    found = taken(lambda random: 255 * (ring(random, width) ^ is_inverted))
    assert found.width == pytest.approx(width, rel=0.05)
    assert (found.size, found.is_colour, found.has_a_top, found.has_sides) == (SIZE, True, False, False)
    assert found.ceiling(1) == 1 and (is_inverted or found.ceiling(4 * width) < 0.7 < found.ceiling(width / 2))


def test_a_masks_place_matters():
    assert taken(lambda random: 255 * (ring(random, 8) & (ROWS > 48))).has_a_top
    sides = taken(lambda random: ring(random, 8) * (1 + (COLUMNS >= 64)), classes=["left", "right"])
    assert sides.has_sides and sides.up_down < 0.03 and sides.overlap == 0


def test_objects_that_touch_and_grey_images():
    mask = (
        box(SIZE, 5, 5, 15, 15)
        + 2 * box(SIZE, 15, 5, 25, 15)
        + 3 * box(SIZE, 40, 40, 50, 50)
        + 4 * box(SIZE, 60, 60, 70, 70)
    )
    found = taken(lambda random: mask, lambda seed: noise(SIZE, seed)[..., 0], values={"other": "cell"}, objects=True)
    assert (found.objects, found.touching, found.is_colour) == (4, 0.5, False)
    assert found.unlabelled == pytest.approx(1 - 400 / mask.size, abs=0.002)


@pytest.mark.parametrize("is_zoomed", [False, True])
def test_larger_images_show_more_or_show_it_larger(is_zoomed):
    for seed in range(9):
        factor = 1 + seed % 3
        mask = box((40 * factor, 40 * factor), 5, 5, *[5 + 10 * (factor if is_zoomed else 1)] * 2)
        declared = dict.fromkeys(["PhysicalSizeX", "PhysicalSizeY"], 1 / factor if is_zoomed else 1)
        write(f"set/images/{seed}.tif", noise(mask.shape, seed), ome=True, metadata=declared)
        write(f"plain/images/{seed}.png", noise(mask.shape, seed))
        for root in ("set", "plain"):
            write(f"{root}/masks/{seed}.png", 255 * mask)
    known, plain = (open_source(discover(DataConfig(root=root))) for root in ("set", "plain"))
    assert fingerprint(plain.catalog, plain.images).is_one_scale != is_zoomed
    found = fingerprint(known.catalog, known.images)
    assert (found.spacing, found.size) == (0.5e-6 if is_zoomed else None, (80, 80))
    assert found.width == pytest.approx((20 if is_zoomed else 10) * 2 / np.pi, rel=0.01)


@pytest.mark.parametrize(("other", "is_one_scale"), [((120, 40), True), ((42, 118), False)])
def test_portrait_and_landscape_images_are_not_given_one_shape(other, is_one_scale):
    for seed in range(8):
        size = other if seed % 2 else (40, 120)
        write(f"set/images/{seed}.png", noise(size, seed))
        write(f"set/masks/{seed}.png", 255 * box(size, 5, 5, 25, 25))
    source = open_source(discover(DataConfig(root="set")))
    assert fingerprint(source.catalog, source.images).is_one_scale == is_one_scale


def test_it_needs_no_torch():
    assert without_torch("import cloudseg.planning.fingerprint; print('imported')") == "imported\n"


def test_masks_weigh_as_they_do_in_the_metric():
    """Three masks in four are specks, but the others have nearly all the pixels."""
    found = taken(lambda random: 255 * box(SIZE, 9, 9, *[9 + random.choice([4, 4, 4, 60])] * 2))
    by_image, pooled = (found.weighed_by(metric_named(name)) for name in ("dice", "global_dice"))
    assert (by_image.width, pooled.width) == pytest.approx((4 * 2 / np.pi, 60 * 2 / np.pi))
    assert by_image.ceiling(16) < 0.4 and pooled.ceiling(16) > 0.85 and pooled.sizes_vary
    assert not taken(lambda random: 255 * ring(random, 5)).sizes_vary
