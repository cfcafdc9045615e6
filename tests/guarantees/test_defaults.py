"""Defaults that gave a wrong result: views, axes, scales, units, blank tiles, crops, turned photos and metrics."""

import csv
import subprocess
import sys
from pathlib import Path

import cv2
import nibabel
import numpy as np
import pytest
from PIL import Image

import cloudseg
from cloudseg import pipeline
from cloudseg.data.inspection.symmetry import unsafe_views
from cloudseg.loading.loader import Loader
from cloudseg.loading.training import training_items
from cloudseg.packs.onnx_check import mask_agreement
from cloudseg.planning.auto import Planning
from cloudseg.system.errors import CloudsegError, CloudsegWarning
from tests.guarantees.conftest import _on_the_cpu, draw, scene, settings, train, write  # noqa: F401
from tests.guarantees.kinds import KINDS, SETTINGS, add, draw_kind, picture
from tests.helpers import slow_dice
from tests.scenes.conftest import ON_THE_MAP, geotiff
from tests.volumes.conftest import nifti, volume


def planned(*changes):
    typed = ["experiment=auto", "data.root=set", "cache.dir=cache", "backbone.pretrained=false", *changes]
    return pipeline.planned(typed, Planning(keeps=False))


# Views that change a label's meaning.

SHAPES = {
    "arrows left and right": ([[-7, 0], [7, -6], [7, 6]], (-1, 1), {"hflip", "vflip", "turn"}),
    "arrows up and down": ([[0, -7], [-6, 7], [6, 7]], (1, -1), {"vflip", "turn"}),
    "slopes": ([[-7, -7], [-4, -7], [7, 7], [4, 7]], (-1, 1), {"hflip", "vflip", "turn"}),
    "squares": ([[-5, -5], [5, -5], [5, 5], [-5, 5]], (-1, 1), set()),
}


def draw_pairs(name):
    corners, mirror, _ = SHAPES[name]
    random = np.random.default_rng(0)
    for number in range(16):
        mask = np.zeros((64, 64), np.uint8)
        for quarter, value, way in zip(random.permutation(4), (1, 2), ((1, 1), mirror)):
            centre = 32 * np.array(divmod(quarter, 2)) + random.integers(10, 22, 2)
            cv2.fillPoly(mask, [np.int32(np.multiply(corners, way) + centre)], value)
        write(f"set/images/{number}.png", picture(number, 64)[0] // 3 + np.uint8(150) * (mask > 0))
        write(f"set/masks/{number}.png", mask)


@pytest.mark.parametrize("name", SHAPES)
def test_classes_that_mirror_each_other_are_told_by_their_shapes(name):
    draw_pairs(name)
    assert unsafe_views(cloudseg.prepare("set", cache_dir="cache").catalog).keys() == SHAPES[name][2]


@pytest.mark.parametrize("names", ["[front_left_door,front_right_door]", "[LeftLung,RightLung]", "[kidney-L,kidney-R]"])
@pytest.mark.sampled(3)
def test_left_and_right_classes_are_never_mirrored_unless_that_is_typed(names):
    draw_pairs("squares")
    typed = [each for each in settings(f"data.classes={names}", "trainer.epochs=1") if each != "augment=none"]
    for config in (planned(f"data.classes={names}"), cloudseg.train(*typed).config):
        assert (config.augment.hflip, config.augment.vflip, config.augment.turn, config.predict.views) == (
            0,
            0,
            0,
            (0,),
        )
    with pytest.warns(CloudsegWarning, match="turns one class into another"):
        assert cloudseg.train(*typed, "augment.hflip=0.5").config.augment.hflip == 0.5


def test_prediction_averages_only_views_that_were_trained_on():
    draw_pairs("squares")
    assert planned().predict.views == tuple(range(8))
    assert planned("augment.turn=0").predict.views == (0, 1, 2, 3) and planned("augment.vflip=0").predict.views == (
        0,
        2,
    )
    assert (
        planned("augment.hflip=0", "augment.vflip=0", "augment.turn=0").predict.views
        == planned("augment=none").predict.views
        == (0,)
    )


@pytest.mark.parametrize("kind", ["dicom", "series"])
def test_a_patient_is_not_flipped(kind):
    draw_kind(kind)
    config = planned()
    assert (config.augment.hflip, config.augment.vflip, config.augment.turn, config.predict.views) == (0, 0, 0, (0,))


def test_each_oblique_scan_keeps_its_thick_axis(command):
    for number, degrees in enumerate([20, 30, 40, 50, 60, 90, 10]):
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        affine = np.array([[1, 0, 0, 0], [0, cos, -sin, 0], [0, sin, cos, 0], [0, 0, 0, 1]]) @ np.diag([-1, -1, 8, 1])
        for folder, values in zip(("images", "labels"), volume(number)):
            nifti(f"set/{folder}/{number}.nii", values, affine)
    run = train("data=volumes", "resize=8x1x1mm", "model.arch=tests.plugins.Levels", "trainer.epochs=1")
    assert {(entry.grid.shape, entry.grid.spacing) for entry in run.catalog.entries} == {((12, 16, 20), (8, 1, 1))}
    command("predict", run.path, "--images", "set/images", "--out", "out")
    for number in range(7):
        assert np.array_equal(nibabel.load(f"out/{number}.nii").get_fdata().T, volume(number)[1])


# The scale of a new image.


def test_a_scan_of_far_finer_voxels_reaches_the_model_at_its_training_scale():
    draw_kind("volumes")
    model = cloudseg.load(train(*SETTINGS["volumes"], "trainer.epochs=12"))
    scan = nibabel.load("set/images/s0.nii.gz")
    finer = nibabel.Nifti1Image(np.kron(scan.dataobj, np.ones((3, 3, 1), np.int16)), scan.affine / [3, 3, 1, 1])
    usual, found = model.probabilities(scan), model.probabilities(finer)
    assert np.ptp(usual) > 0.5 and found[:, 1::3, 1::3] == pytest.approx(usual, abs=0.01)


@pytest.mark.filterwarnings("ignore::cloudseg.system.errors.CloudsegWarning")
@pytest.mark.parametrize("resize", ["32x32", "native"])
def test_a_mosaic_keeps_its_scale_and_a_sharper_photo_is_shrunk(resize, command):
    draw(count=20, test=0)
    command("pack", train(f"resize={resize}", "trainer.epochs=12").path, "--out", "pack")
    mosaic = [
        np.concatenate(
            [np.concatenate([scene(100 + 8 * row + column)[part] for column in range(8)], 1) for row in range(8)]
        )
        for part in (0, 1)
    ]
    sharper = [each.repeat(8, 0).repeat(8, 1) for each in scene(99)]
    model = cloudseg.load("pack")
    usual = model.probabilities(scene(99)[0])
    found = model.predict([mosaic[0], scene(99)[0], sharper[0]])
    assert slow_dice(found[0][0], mosaic[1]) > 0.8 and slow_dice(found[2][0], sharper[1]) > 0.8
    assert np.abs(model.probabilities(sharper[0], (32, 32)) - usual).max() < 0.1


@pytest.mark.parametrize("is_one_scale", [True, False])
def test_training_images_of_several_sizes_tell_what_a_larger_one_shows(is_one_scale):
    for number in range(12):
        times = 1 + number % 3
        grown = (
            np.tile(each, (times, times, 1)[: each.ndim]) if is_one_scale else each.repeat(times, 0).repeat(times, 1)
            for each in scene(number)
        )
        for folder, pixels in zip(("images", "masks"), grown):
            write(f"set/{folder}/{number}.png", pixels)
    scale = cloudseg.load(train("trainer.epochs=1")).intakes[0].scale
    assert [way.name for way in scale.ways((400, 400), None)] == ["AREA" if is_one_scale else "VIEW"]


@pytest.mark.filterwarnings("ignore::cloudseg.system.errors.CloudsegWarning")
@pytest.mark.parametrize("changes", [SETTINGS["scenes"], ["resize=native"]])
def test_a_known_spacing_decides(changes):
    for number in range(5):
        for folder, values in zip(("images", "masks"), picture(number)):
            geotiff(f"set/{folder}/{number}.tif", values)
    model, image = cloudseg.load(train(*changes)), picture(9)[0]
    finer = geotiff(
        "finer.tif",
        image.repeat(4, 0).repeat(4, 1),
        transform=ON_THE_MAP["transform"] * ON_THE_MAP["transform"].scale(0.25),
    )
    np.testing.assert_allclose(
        model.probabilities(finer, (48, 48)), model.probabilities(geotiff("a.tif", image)), atol=0.01
    )


# Values in another unit.


def test_an_image_in_another_unit_is_refused_and_the_rest_are_written(command):
    draw(stored=lambda image: image.astype(np.uint16) * 40, suffix="tif")
    write("set/test_images/odd.tif", scene(20)[0].astype(np.float32) / 255)
    with pytest.warns(CloudsegWarning, match="1 test image got no masks:\n.*odd.tif"):
        run = train()
    rows = dict(list(csv.reader(run.submission.read_text().splitlines()))[1:])
    assert rows["8.tif"] and not rows["odd.tif"]
    words = "predict", run.path, "--images", "set/test_images", "--out", "out"
    assert "--any-values" in command(*words, status=1) and {each.name for each in Path("out").glob("*.png")} == {
        "8.png",
        "9.png",
    }
    command(*words, "--any-values")
    assert Path("out/odd.png").exists()


def test_ct_that_is_not_in_hounsfield_units_is_refused():
    for number in range(5):
        image, labels = volume(number)
        values = np.where(image < 30, -1000, image // 5).astype(np.int16) + 1024 * (number == 4)
        nifti(f"set/images{'Ts' if number == 4 else 'Tr'}/{number}.nii", values)
        if number < 4:
            nifti(f"set/labelsTr/{number}.nii", labels)
    with pytest.warns(CloudsegWarning, match="1 test volume got no masks"):
        run = train(*SETTINGS["volumes"], "trainer.epochs=1")
    assert run.submission.exists()
    with pytest.raises(CloudsegError, match="Hounsfield.*any_values"):
        cloudseg.load(run).predict("set/imagesTs/4.nii")


def test_a_file_of_several_pages_is_not_predicted_by_its_first():
    draw()
    Image.fromarray(scene(1)[0]).save("pages.tif", save_all=True, append_images=[Image.fromarray(scene(2)[0])])
    with pytest.raises(CloudsegError, match="2 pages"):
        cloudseg.load(train("trainer.epochs=1")).predict("pages.tif")


# Scenes.


@pytest.mark.filterwarnings("ignore::cloudseg.system.errors.CloudsegWarning")
def test_a_large_dark_lake_gets_what_the_network_gives_for_its_shade():
    for seed in range(4):
        image, mask = picture(seed, 96)
        add("scenes", "set", f"s{seed}", np.where(mask, np.uint8(3), image.clip(60)), mask)
    model = cloudseg.load(
        train(*SETTINGS["scenes"], "tiles.size=32x32", "trainer.with_mask=0.5", "data.block=48", "trainer.epochs=15")
    )
    lake = np.pad(np.ones((400, 400), bool), 100)
    assert model.predict(np.where(lake, np.uint8(3), picture(9, 600)[0].clip(60)))[0][lake].mean() > 0.95


@pytest.mark.parametrize("extra", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_both_loaders_give_the_same_new_crops_in_each_epoch(kind, extra):
    from cloudseg.added.joined import joined
    from cloudseg.data.stores.shared import Stores

    draw_kind(kind, count=3)
    config = pipeline.planned(settings(*SETTINGS[kind], "resize=native", "tiles=random", "tiles.size=16x16"))
    store = Stores()(config)
    items = training_items(config, joined([store, store]) if extra else store)
    host, device = (
        [next(iter(loader))[0] for _ in range(2)]
        for loader in (Loader(items, 3, shuffle=False, resident=each) for each in (False, True))
    )
    assert all(np.allclose(ours, theirs, atol=1e-5) for ours, theirs in zip(host, device)) and not np.allclose(*device)


# Turned photos.


def test_evaluate_lays_yolo_labels_on_the_upright_photo():
    draw()
    run, exif = train("trainer.epochs=12"), Image.Exif()
    exif[274] = 6
    for root, turns in (("plain", 0), ("tagged", 1)):
        for seed in range(50, 54):
            image, mask = scene(seed)
            write(f"{root}/images/{seed}.png", np.rot90(image, turns).copy(), **({"exif": exif} if turns else {}))
            tops = [np.flatnonzero(mask[half : half + 16, 2])[0] + half + 0.5 for half in (0, 16)]
            rings = (np.divide([1.5, top, 8.5, top, 8.5, top + 8, 1.5, top + 8], 32) for top in tops)
            Path(root, "labels").mkdir(exist_ok=True)
            Path(root, f"labels/{seed}.txt").write_text("".join(f"0 {' '.join(map(str, each))}\n" for each in rings))
    assert cloudseg.evaluate(run, data="tagged").score == cloudseg.evaluate(run, data="plain").score > 0.7


# ONNX packs.


def test_int8_may_not_lose_a_small_object():
    maps = np.zeros((200, 200), np.uint8)
    maps[:100, :100], maps[150:153, 150:153], maps[180, 180] = 250, 240, 129
    tipped, lost = maps.copy(), maps.copy()
    tipped[180, 180], lost[150:153, 150:153] = 126, 20
    assert [mask_agreement(maps > 127, maps, each > 127, each) for each in (tipped, lost)] == [1, 0]


def test_the_packs_program_gives_the_masks_of_predict_or_refuses(command):
    draw(stored=lambda image: image.astype(np.uint16) * 40, suffix="tif")
    command("pack", train("trainer.epochs=12").path, "--out", "pack", "--onnx")
    assert "ORT_DISABLE_TELEMETRY" in Path("pack/predict.py").read_text().partition("import onnxruntime")[0]
    values = scene(20)[0].astype(np.uint16) * 40
    geotiff("planar.tif", values, interleave="band")
    geotiff("gaps.tif", values * (np.arange(len(values)) >= 16)[:, None, None], nodata=0)
    write("mosaic.tif", np.tile(values, (4, 4, 1)))

    def program(file):
        return subprocess.run([sys.executable, "pack/predict.py", "pack", file, "own"], capture_output=True, text=True)

    for file in ("planar.tif", "gaps.tif"):
        assert not program(file).returncode
        assert slow_dice(cv2.imread("own-0.png", 0) > 0, cloudseg.load("pack").predict(file)[0]) > 0.98
    assert not cv2.imread("own-0.png", 0)[:16].any() and cloudseg.load("pack").predict("planar.tif")[0, :16].any()
    assert "another scale" in program("mosaic.tif").stderr


# Competitions.


@pytest.mark.parametrize(
    ("table", "header", "task", "metric"),
    [
        ("train.csv", "id,rle_mask", "multilabel", "iou_thresholds"),
        ("stage1_train_labels.csv", "ImageId,EncodedPixels", "instances", "object_ap"),
        ("train_ship_segmentations_v2.csv", "ImageId,EncodedPixels", "instances", "object_f2"),
    ],
)
def test_a_known_competition_gets_its_task_and_metric(table, header, task, metric):
    draw_kind("table")
    rows = Path("set/train.csv").read_text().replace("id,rle", header)
    Path("set/train.csv").unlink()
    Path("set", table).write_text(rows)
    config = planned()
    assert (config.task, config.metric) == (task, metric) and pipeline.planned(["data.root=set"]).metric == metric
    assert planned("metric=dice").metric == "dice"
