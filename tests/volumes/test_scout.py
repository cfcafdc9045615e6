"""Predicting only where something can be, and volumes that are too large to hold."""

import numpy as np
import pytest

import cloudseg
from cloudseg.kinds.volume.boxes import body_of, grown
from cloudseg.kinds.volume.reading import slabs
from tests import plugins
from tests.helpers import rows_of
from tests.volumes.conftest import SHAPE, decathlon, nifti, stack, train, volume

LARGE = (60, 72, 80)


def scan(seed, air=0):
    """Two small organs, somewhere in a body that has air round it."""
    random, (organs, labels) = np.random.default_rng(seed), volume(seed)
    image, whole = random.integers(0, 60, LARGE).astype(np.int16), np.zeros(LARGE, np.uint8)
    box = tuple(slice(start, start + side) for side in SHAPE for start in [random.integers(air, 49 - air)])
    image[box], whole[box] = organs, labels
    if air:
        image = np.pad(image[air:-air, air:-air, air:-air], air)
    return image, whole


@pytest.fixture
def seen(monkeypatch):
    """The pixels of each batch that the network gets."""
    pixels, forward = [], plugins.Levels.forward

    def counting(self, images):
        pixels.append(images[:, 0].numel())
        return forward(self, images)

    monkeypatch.setattr(plugins.Levels, "forward", counting)
    return pixels


@pytest.mark.parametrize(
    ("changes", "air", "share"),
    [
        (["slices.scout=3", "slices.axes=all", "task=multiclass"], 0, 0.3),
        (["slices.scout=4", "slices.axes=2"], 0, 0.55),
        (["slices.scout=1"], 20, 0.6),
    ],
)
def test_a_scout_finds_the_same_masks_with_less_work(changes, air, share, seen):
    decathlon(count=2, test=0, draw=scan, air=air)
    shared = "tiles=random", "tiles.size=32x32", "tiles.step=24", "data.window=[0,1000]", *changes[1:]
    image, labels = scan(9, air)
    work = []
    for scout in ("slices.scout=0", changes[0]):
        run = train(*shared, scout)
        seen.clear()
        masks = cloudseg.load(run).predict(nifti("new.nii", image))
        assert run.score == 1 and np.array_equal(masks[-2:].transpose(0, 3, 2, 1), [labels == 3, labels == 7])
        assert len(masks) == 2 or np.array_equal(masks[0].T, labels == 0)
        work.append(sum(seen))
    assert work[1] < share * work[0]


def test_what_lies_between_a_scouts_slices_is_found_if_there_is_nothing_else():
    decathlon(count=2, test=0, draw=scan)
    model = cloudseg.load(train("slices.scout=8", "data.window=[0,1000]"))
    image = np.random.default_rng(0).integers(0, 60, LARGE).astype(np.int16)
    image[30, 5:9, 5:9] = 1000
    assert np.array_equal(model.predict(nifti("new.nii", image))[1].T, image == 1000)


def test_boxes_hold_all_that_differs_and_stay_within_the_volume():
    random = np.random.default_rng(0)
    for _ in range(100):
        voxels = np.full((*random.integers(2, 12, 3), 2), 40, np.uint8)
        shape, points = voxels.shape[:3], random.integers(1, voxels.shape[:3], (2, 3))
        assert body_of(voxels) is None
        voxels[(*points.T, 1)] = 7
        body = body_of(voxels)
        assert body == tuple(map(slice, points.min(axis=0), points.max(axis=0) + 1))
        margins, least = random.integers(0, 4, 3), random.integers(1, 14, 3)
        for side, inner, margin, length, whole in zip(grown(body, shape, margins, least), body, margins, least, shape):
            assert 0 <= side.start <= max(inner.start - margin, 0) and min(inner.stop + margin, whole) <= side.stop
            assert min(length, whole) <= side.stop - side.start and side.stop <= whole


def test_a_series_over_the_limit_is_cut_into_slabs_that_share_a_fold(monkeypatch, command):
    monkeypatch.setattr(slabs, "MAX_VOXELS", 5000)
    monkeypatch.setattr(slabs, "_SLAB_VOXELS", 3000)
    for number, name in enumerate(["ant", "bee", "cow", "new"]):
        image, labels = (np.tile(each, (1 + number % 2, 1, 1)) for each in volume(number, values=[255]))
        for index in range(len(image)):
            stack(f"{'set/images' if number < 3 else 'test'}/{name}/{index:03}.tif", image[index].astype(np.uint16))
            if number < 3:
                stack(f"set/masks/{name}/{index:03}.tif", labels[index])
    run = train("data.volumes=true", "data.window=[0,1000]", "folds=3", "fold=all")
    assert run.catalog.ids == ["ant", "bee_slab1", "bee_slab2", "bee_slab3", "cow"] and run.score == 1
    assert len(set(run.folds[1:4])) == 1 and len(set(run.folds)) == 3
    command("predict", run.path, "--images", "test", "--out", "rows.csv")
    assert [row[-1] for row in rows_of("rows.csv")] == [cloudseg.mask2rle(each) for each in labels]


@pytest.mark.slow
def test_auto_offers_3d_networks_and_tries_one_on_volumes(command):
    decathlon(count=12, test=1, draw=scan)
    given = "data.root=set", "cache.dir=cache", "report=false", "backbone.pretrained=false", "data.window=[0,1000]"
    guess = command("inspect", "experiment=auto", *given)
    assert "Unet3D on 60x72x80" in guess and "Slim3D on" in guess and "slices.scout=1" in guess
    printed = command("train", "experiment=auto", *given, "model=unet3d", "trainer.max_minutes=0.7")
    assert "Trials trained on" in printed and "trainer.head_start=" in printed and "Test predictions" in printed
