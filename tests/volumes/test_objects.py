"""Objects in volumes. Each drawn volume has three boxes that touch, and from one to three that lie apart."""

import itertools
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image

import cloudseg
from cloudseg import CloudsegError
from cloudseg.data.cases.catalog import Catalog
from cloudseg.geometry.objects import Objects
from cloudseg.kinds.volume.cores import solid_cores
from cloudseg.runs.fold import Fold
from cloudseg.tasks.instances.decoding import grow
from tests.helpers import rows_of
from tests.volumes.conftest import SHAPE, decathlon, made, prepare, settings, stack, train

PERFECT = "model.arch=tests.plugins.Cored", "task=instances", "metric=object_ap"
_CORNERS = (1, 1, 1), (1, 1, 6), (5, 1, 1), (1, 9, 1), (7, 9, 8), (1, 9, 14)


def cells(seed):
    """Their rims are grey, and their middles bright."""
    image, labels = np.random.default_rng(seed).integers(0, 60, SHAPE).astype(np.int16), np.zeros(SHAPE, np.uint16)
    for number, (z, y, x) in enumerate(_CORNERS[: 4 + seed % 3], 1):
        labels[z : z + 4, y : y + 5, x : x + 5] = number
        image[z : z + 4, y : y + 5, x : x + 5] = 520
        image[z + 1 : z + 3, y + 1 : y + 4, x + 1 : x + 4] = 1000
    return image, labels


def sets_in(labels):
    return sorted(np.flatnonzero(labels == number).tolist() for number in np.unique(labels) if number)


def _sets_at(path):
    return sets_in(np.asarray(nibabel.load(path).dataobj).T)


@pytest.mark.parametrize("steps", [(1, 1, 1), (8, 1, 1), (1, 1, 8)])
@pytest.mark.parametrize("size", [(2, 7, 6), (3, 3, 3), (9, 9, 9)])
def test_cores_keep_stacked_boxes_apart(size, steps):
    labels = np.arange(1, 9).reshape(2, 2, 2)
    for axis, length in enumerate(size):
        labels = labels.repeat(length, axis)
    labels = np.pad(labels, 1)
    cores = solid_cores([Objects.in_labels(labels)], labels.shape, np.array(steps, float))
    assert sorted(np.unique(labels[each]).tolist() for each in _parts(cores)) == [[number] for number in range(1, 9)]


def _parts(cores):
    numbers = grow(cores * 255, 127, cores > 0)
    return [numbers == number for number in range(1, numbers.max() + 1)]


def test_they_come_back_whole_from_each_command(command):
    decathlon(names=False, draw=cells)
    decathlon("new", first=5, count=3, test=0, names=False, draw=cells)
    run, true = train(*PERFECT), cells(5)[1]
    assert run.score == 1 and cloudseg.evaluate(run.path, data="new").score == 1
    command("pack", run.path, "--out", "pack")
    assert sets_in(cloudseg.load("pack").objects("new/imagesTr/organ_005.nii.gz").T) == sets_in(true)
    command("predict", "pack", "--images", "new/imagesTr", "--out", "out", "--table", "table.csv", "--objects")
    assert _sets_at("out/organ_005.nii.gz") == sets_in(true)
    assert len(rows_of("table.csv")) == 6 + 4 + 5
    assert float(command("score", "out", "new/labelsTr", "--metric", "panoptic")) == 1
    assert _sets_at(run.path / "predictions/organ_004.nii.gz") == sets_in(cells(4)[1])


def test_connected_parts_lose_those_that_touch(command):
    """Three objects become one false one, so of n + 3, the AP is n / (n + 4)."""
    decathlon(count=6, names=False, draw=cells)
    run = train("metric=object_ap", "data.values={other:cell}", "fold=all")
    right = np.mean([n / (n + 4) for n in (1, 2, 3)])
    assert run.score == pytest.approx(right) == cloudseg.evaluate(run.path, data="set", include_seen=True).score
    command("predict", run.path, "--images", "set/imagesTr", "--out", "out")
    assert float(command("score", "out", "set/labelsTr", "--metric", "object_ap")) == pytest.approx(right, abs=1e-4)


@pytest.mark.parametrize(
    "changes",
    [
        ["metric=volume_dice"],
        ["metric=mask_ap:all", "fold=all"],
        ["slices.axes=all", "tiles=random", "tiles.size=16x16"],
    ],
)
def test_other_settings(changes):
    decathlon(names=False, draw=cells)
    assert train(*PERFECT, *changes).score == pytest.approx(1)


def test_pseudo_labels_keep_the_objects():
    decathlon(names=False, draw=cells)
    pseudo = f"data.pseudo={train(*PERFECT).path}", "data.pseudo_labels=confident", "data.pseudo_keep=1"
    added = Catalog.load(train(*PERFECT, *pseudo).folder.added(Fold(0), 0), "")
    assert sorted(each.tolist() for each in added.objects(0)[0].each) == sets_in(cells(4)[1])


def test_their_numbers_are_not_taken_for_classes(command):
    decathlon(count=6, names=False, draw=cells)
    with pytest.raises(CloudsegError, match=r"(?s)object numbers.*task=instances"):
        train()
    given = "data.root=set", "cache.dir=cache", "experiment=auto", "metric=object_ap"
    plan = command("inspect", *given)
    assert "data.values={other:object}" in plan and "task=instances" in plan
    assert len(prepare(classes=list("abcdef")).catalog.classes) == 6


def _as_slices(renumber):
    for seed, z in itertools.product(range(4), range(SHAPE[0])):
        image, labels = (each[z] for each in cells(seed))
        Image.fromarray(np.uint8(image // 4)).save(made(f"set/images/case{seed}_{z:03}.png"))
        Image.fromarray(np.uint8(renumber(labels, z))).save(made(f"set/masks/case{seed}_{z:03}.png"))


def test_a_number_is_one_object_in_all_slices():
    _as_slices(lambda labels, z: labels)
    catalog = prepare(volumes=True, task="instances").catalog
    assert sorted(each.tolist() for each in catalog.objects(2)[0].each) == sets_in(cells(2)[1])


def test_slices_that_are_numbered_anew_are_refused():
    _as_slices(lambda labels, z: ((labels + z) % 6 + 1) * (labels > 0))
    with pytest.raises(CloudsegError, match="anew in each slice"):
        prepare(volumes=True, task="instances")


def test_tiff_stacks_give_tiff_stacks(command):
    for seed in range(4):
        for folder, values in zip(("images", "masks"), cells(seed)):
            stack(f"set/{folder}/{seed}.tif", values, imagej=True, metadata={"axes": "ZYX"})
    command("train", *settings(*PERFECT, "name=first"))
    command("predict", "first", "--images", "set/images/2.tif", "--out", "out")
    assert sets_in(tifffile.imread(next(Path("out").glob("*.tif")))) == sets_in(cells(2)[1])
