"""Objects that overlap or lie in parts stay whole across flips, folds, blends, tiles and bands, and in every file."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage.measure import perimeter

import cloudseg
from cloudseg.inference import band_objects, bands
from tests.guarantees.conftest import train
from tests.helpers import rows_of, save, slow, slow_decode, slow_encode
from tests.results.test_onnx_card import run_alone
from tests.scoring.by_hand import coco_ap, sets_in
from tests.tasks.fibres import SIZE, fibres, in_colours, in_grey, write_fibres

OBJECTS = "task=objects", "metric=mask_ap", "rule.overlaps=true", "resize=native", "data.groups=none"


def perfect_run(*settings):
    write_fibres("set", range(6))
    return train(*OBJECTS, "model.arch=tests.plugins.ByColour", "trainer.epochs=1", *settings)


def predicted(models, command):
    command("predict", *models, "--images", "new", "--format", "coco", "--out", "ours.json", "--overwrite")
    return json.loads(Path("ours.json").read_text())["annotations"]


@pytest.mark.parametrize(
    "settings", ["predict.flips=true predict.turns=true fold=all", slow("tiles=grid tiles.size=64x64 tiles.step=16")]
)
def test_each_file_has_the_whole_objects(settings, command):
    run, truth = perfect_run(*settings.split()), write_fibres("new", [10, 11])
    found = predicted([run.path], command)
    assert run.score == pytest.approx(1) and coco_ap(truth, found) == pytest.approx(1)
    assert cloudseg.evaluate(run, data="new", include_seen=True).score == pytest.approx(1)
    masks = fibres(10)
    areas = sorted(masks.sum(axis=(1, 2)))
    assert sorted(each["area"] for each in found if each["image_id"] == 10) == areas

    command("predict", run.path, "--images", "new/10.png", "--table", "table.csv", "--objects")
    header = Path("table.csv").read_text().splitlines()[0].split(",")
    assert sorted(int(row[header.index("area")]) for row in rows_of("table.csv")) == areas

    # Rows of RLE and numbered images cannot overlap. The green fibre is the less sure.
    flat = sorted(np.flatnonzero(each).tolist() for each in (masks[0], masks[1] & ~masks[0], masks[2]))
    command("predict", run.path, "--images", "new/10.png", "--out", "rows.csv")
    assert sorted(np.flatnonzero(slow_decode(row[-1], SIZE)).tolist() for row in rows_of("rows.csv")) == flat
    assert sorted(map(sorted, sets_in(cloudseg.load(run).objects("new/10.png")))) == flat


def test_a_blend_of_two_sizes_keeps_them(command):
    runs = [perfect_run(f"resize={size}", "downsample=nearest") for size in ("64x80", "256x160")]
    truth = write_fibres("new", [10, 11])
    assert coco_ap(truth, predicted([run.path for run in runs], command), 0.85) == pytest.approx(1)


def test_bands_keep_them(command, monkeypatch):
    for module in (bands, band_objects):
        monkeypatch.setattr(module, "BAND_PIXELS", 4000)
    monkeypatch.setattr("cloudseg.tasks.objects.rule.Outlines.context", 48)
    run = perfect_run("tiles=grid", "tiles.size=128x128", "tiles.step=32")
    masks = np.zeros((6, 420, 128), bool)
    masks[:3, 74:138, 20:100] = fibres(10)  # The first border of a band, at row 96, runs through the crossing.
    masks[3:, 275:355, 30:94] = fibres(11).swapaxes(1, 2)
    masks[5] = np.roll(masks[5], 288 - 13 - np.nonzero(masks[5])[0].min(), axis=0)  # The third runs between the parts.
    save(Path("new/a.png"), in_colours(masks[:3] | masks[3:]))
    command("predict", run.path, "--images", "new", "--slide", "--table", "table.csv", "--objects")
    header = Path("table.csv").read_text().splitlines()[0].split(",")
    assert sorted(int(row[header.index("area")]) for row in rows_of("table.csv")) == sorted(masks.sum(axis=(1, 2)))
    found = sorted(float(row[header.index("perimeter")]) for row in rows_of("table.csv"))
    assert found == pytest.approx(sorted(map(perimeter, masks)), abs=1e-3)


@pytest.mark.slow
def test_an_onnx_pack_and_its_program_number_them_alike(command):
    run = perfect_run("resize=128x128", "predict.flips=true", "predict.turns=true")
    truth = write_fibres("new", [10])
    command("pack", run.path, "--out", "pack", "--onnx")
    assert coco_ap(truth, predicted(["pack"], command), 0.85) == pytest.approx(1)
    run_alone(Path("pack/README.md").read_text(), "pack", "new/10.png", "mask")
    assert np.array_equal(Image.open("mask-0.png"), cloudseg.load("pack").objects("new/10.png"))


@pytest.mark.slow
def test_a_network_learns_them_from_grey_images(command):
    write_fibres("set", range(120), in_grey)
    model = "model.arch=Slim", "backbone=resnet10", "backbone.pretrained=false", "model.args.encoder_depth=4"
    steps = "trainer.epochs=20", "trainer.lr=0.006", "model.args.channels=[64,48,32,24]", "augment=flips", "folds=6"
    run = train(*OBJECTS, *model, *steps)
    truth = write_fibres("new", range(200, 220), in_grey)
    assert coco_ap(truth, predicted([run.path], command), 0.9) > 0.8  # Half a fibre, or one part, would have 0.5.


@pytest.mark.slow
def test_the_blocks_of_a_scene_keep_them():
    """The blocks' borders run through each of them."""
    shapes = []
    for number in range(2):
        masks = np.pad(fibres(number), ((0, 0), (30, 50), (20, 44)))
        save(Path(f"set/images/{number}.png"), in_colours(masks))
        shapes += [f"{number}.png,{slow_encode(each)}" for each in masks]
    Path("set/train.csv").write_text("\n".join(["ImageId,EncodedPixels", *shapes]))
    blocks = "data.scenes=true", "data.block=64", "data.margin=80", "tiles=random", "tiles.size=160x160", "fold=all"
    run = train(*OBJECTS, "model.arch=tests.plugins.ByColour", "trainer.epochs=1", "folds=2", *blocks)
    assert len(run.catalog) == 2 * 4 and run.score == pytest.approx(1)
