"""Volumes through every command. The network reads the classes off the grey levels, so the right masks are known."""

import csv
import itertools
import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile

import cloudseg
from cloudseg import CloudsegError
from cloudseg.added.training_data import TrainingData
from cloudseg.data.stores.shared import Stores
from cloudseg.kinds.volume.segmenter import _scan_of
from cloudseg.runs.fold import Fold
from tests.guarantees.conftest import draw
from tests.helpers import rows_of, slow, slow_dice
from tests.volumes.conftest import (
    AFFINE,
    ALL_AXES,
    SHAPE,
    decathlon,
    nifti,
    noisy,
    nrrd,
    series,
    settings,
    stack,
    train,
    volume,
)

ORIENTATIONS = [
    np.column_stack([axes, signs])
    for axes in itertools.permutations(range(3))
    for signs in itertools.product((1, -1), repeat=3)
]


def test_a_prediction_lies_on_its_image_in_all_48_orientations(command):
    decathlon()
    run = train(*ALL_AXES, "task=multiclass")
    tilt = np.eye(4)
    tilt[:3, :3] = nibabel.eulerangles.euler2mat(0.2, -0.1, 0.15)
    image, labels = volume(50)
    for number, orientation in enumerate(ORIENTATIONS):
        nifti(f"new/{number}.nii.gz", image, tilt @ AFFINE, orientation)
        nifti(f"truth/{number}.nii.gz", labels, tilt @ AFFINE, orientation)
    command("predict", run.path, "--images", "new", "--out", "out")
    model = cloudseg.load(run)
    for number in range(48):
        ours, source, true = (nibabel.load(f"{folder}/{number}.nii.gz") for folder in ("out", "new", "truth"))
        assert np.array_equal(ours.affine, source.affine) and ours.get_data_dtype() == np.uint8
        assert np.array_equal(ours.dataobj, true.dataobj)
        scan = _scan_of(source, model.intakes[0], model.data)
        assert np.array_equal(scan.voxels(run.catalog.reading)[..., 0] == 255, labels == 7)
    assert np.array_equal(model.predict("new/29.nii.gz")[2], nibabel.load("truth/29.nii.gz").get_fdata() == 7)
    assert command("score", "out", "truth", "--metric", "surface_dice:0").strip() == "1.0000"


def test_each_input_has_its_output(run, command):
    image, labels = volume(50)
    for source, name in [(nrrd("a/x.nrrd", image), "x"), (series("b/y", image), "y")]:
        command("predict", run.path, "--images", source, "--out", "out", "--overlay")
        written = nibabel.load(f"out/{name}.nii.gz")
        assert np.allclose(written.affine, AFFINE) and np.array_equal(written.get_fdata().T, labels)
        assert Path(f"out/overlays/{name}.jpg").exists()
    command("predict", run.path, "--images", stack("c/z.tif", image), "--out", "out")
    command("predict", run.path, "--images", "a", "--out", "out", "--format", "tiff")
    assert all(np.array_equal(tifffile.imread(f"out/{name}.tif"), labels) for name in "xz")
    command("predict", run.path, "--images", "a", "--out", "rows.csv")
    rows = dict(list(csv.reader(Path("rows.csv").read_text().splitlines()))[1:])
    assert len(rows) == 2 * SHAPE[0]
    assert np.array_equal(
        [cloudseg.rle2mask(rows[f"x_{at:04}_tail"], SHAPE[1:], order="rows") for at in range(12)], labels == 7
    )
    with pytest.raises(cloudseg.CloudsegError, match="no orientation"):
        cloudseg.load(run).objects(image)
    found = cloudseg.load(run).objects(nibabel.Nifti1Image(image.T, AFFINE))
    assert np.array_equal(found.T, (labels == 3) + 2 * (labels == 7))
    assert np.array_equal(nibabel.load(run.path / "predictions/organ_004.nii.gz").get_fdata().T, volume(4)[1])


@pytest.mark.parametrize(
    "changes",
    [
        ("metric=surface_dice:1", "task=multiclass"),
        ("metric=hausdorff95", "resize=1mm", *ALL_AXES),
        slow(("metric=uw_madison", "resize=8x10", "downsample=stride")),
        slow(("metric=volume_dice", "data.ignore=7", "predict.flips=true")),
        slow(("metric=global_dice", "resize=0.5x", "trainer.devices=2")),
    ],
)
def test_written_volumes_score_what_validation_reported(changes, command):
    decathlon(count=6, draw=noisy)
    run = train("fold=all", "rule.caution=100", *changes)  # That leaves one rule for all the folds.
    metric = changes[0].partition("=")[2]
    expected = abs(run.score)
    assert 0 < expected != 1 and run.summary["images"] == 6
    assert cloudseg.evaluate(run, data="set", include_seen=True).score == pytest.approx(expected)
    command("predict", run.path, "--images", "set/imagesTr", "--out", "out")
    ignored = ["data.ignore=7"] if "data.ignore=7" in changes else []
    if not ignored:
        assert float(command("score", "out", "set/labelsTr", "--metric", metric)) == pytest.approx(expected, abs=1e-4)
    printed = command("errors", run.path, "--csv", "errors.csv")
    lost = sum(float(row["lost"]) for row in csv.DictReader(Path("errors.csv").read_text().splitlines()))
    assert "6 held-out volumes" in printed and lost == pytest.approx(run.metric.perfect - run.score)
    assert run.oof["organ_002"].shape[1:] == SHAPE[::-1]


def test_the_interval_and_the_folds_count_volumes_and_patients():
    for number in range(8):
        image, labels = noisy(number)
        nifti(f"set/images/patient{number // 2}_frame{number % 2}.nii", image)
        nifti(f"set/labels/patient{number // 2}_frame{number % 2}.nii", labels)
    run = train("fold=all", "rule.caution=100")
    assert (run.folds[::2] == run.folds[1::2]).all()
    dice = [
        np.mean([2 * ((a == v) & (b == v)).sum() / ((a == v).sum() + (b == v).sum()) for v in (3, 7)])
        for a, b in ((volume(number)[1], noisy(number)[1]) for number in range(8))
    ]
    assert run.image_scores["score"].tolist() == pytest.approx(dice)
    patients = np.reshape(dice, (4, 2)).mean(axis=1)
    assert run.summary["standard_error"] == pytest.approx(patients.std(ddof=1) / 2, rel=1e-3)


def test_the_rule_drops_parts_that_are_apart_in_3d_and_keeps_those_that_join_in_another_slice():
    def with_a_speck(seed):
        image, labels = np.zeros(SHAPE, np.int16), np.zeros(SHAPE, np.uint8)
        for box in (np.s_[2:9, 2:8, 2:8], np.s_[2:9, 2, 14], np.s_[8, 2, 2:15]):  # A block, a pin and a bridge.
            image[box], labels[box] = 1000, 1
        image[10, 13, seed : seed + 2] = 1000
        return image, labels

    decathlon(count=6, names=False, draw=with_a_speck)
    run = train("fold=all")
    assert run.summary["score_plain"] < run.score == 1
    assert np.array_equal(cloudseg.load(run).predict("set/imagesTs/organ_006.nii.gz")[0].T, with_a_speck(6)[1])


def test_modalities_are_found_again(command):
    for number in range(5):
        image, labels = volume(number)
        for channel, values in enumerate((1000 - image, image, image // 2)):
            nifti(f"set/images{'Ts' if number == 4 else 'Tr'}/c_{number}_{channel:04}.nii.gz", values)
        if number < 4:
            nifti(f"set/labelsTr/c_{number}.nii.gz", labels)
    run = train()
    command("predict", run.path, "--images", "set/imagesTs", "--out", "out")
    assert np.array_equal(nibabel.load("out/c_4.nii.gz").get_fdata().T, labels)
    assert np.array_equal(cloudseg.load(run).predict("set/imagesTs/c_4_0000.nii.gz")[0].T, labels == 3)
    Path("set/imagesTs/c_4_0001.nii.gz").unlink()
    assert "no file beside it" in command("predict", run.path, "--images", "set/imagesTs", "--out", "out", status=1)


@pytest.mark.parametrize("flags", [[], slow(["--onnx"])])
def test_a_pack_predicts_as_its_run(flags, command):
    decathlon()
    run = train(*ALL_AXES, "resize=1mm")
    command("pack", run.path, "--out", "pack", *flags)
    shutil.move("set", "moved")
    command("predict", "pack", "--images", "moved/imagesTs", "--out", "out.csv")
    command("submit", run.path, "--data", "moved/imagesTs", "--out", "again.csv")
    assert Path("out.csv").read_text() == Path("again.csv").read_text() == run.submission.read_text()


def test_sweeps_blends_added_data_and_a_test_split(command):
    decathlon(count=6, test=0, draw=noisy)
    for number in (8, 9):
        for folder, values in zip(("imagesTs", "labelsTs"), volume(number)):
            nifti(f"set/{folder}/organ_{number}.nii.gz", values)
    decathlon("more", first=20, names=False, test=0)
    printed = command(
        "train", "-m", *settings("fold=all", "slices.neighbours=0,1", "data.extra=more", "data.test=test")
    )
    assert "6 volumes" in printed and "volume bootstrap" in printed and "volume Dice 1.0000" in printed
    runs = [each.parent for each in Path("runs").glob("*/run.json")]
    assert "The prediction for imagesTr/organ_" in Path("runs/report.html").read_text()
    assert "6 volumes" in command("submit", *runs, "--fit-weights", "--out", "blend.csv")
    result = json.loads(
        command("evaluate", *runs, "--data", "set", "--split", "test", "--metric", "hausdorff95", "--json")
    )
    assert (result["score"], result["images"]) == (0, 2)


def test_inspect(command):
    decathlon()
    printed = command("inspect", *settings())
    assert "4 volumes of slices x rows x columns: 12x16x20" in printed and "2x1x0.5" in printed
    assert "Test data: 1 volume" in printed and Path("runs/inspect.png").exists()


@pytest.mark.parametrize(
    "change",
    [
        "task=objects",
        "cache.format=none",
        "data.frames=3",
        "rule.skip_black=true",
        "slices.axes=all",
    ],
)
def test_settings_for_images_are_refused(change):
    decathlon()
    with pytest.raises(CloudsegError, match=r"these are volumes|a whole volume|tiles=random"):
        train(change)


def test_images_and_volumes_are_not_mistaken_for_each_other(run, command):
    draw("flat")
    with pytest.raises(CloudsegError, match=r"data\.volumes=true"):
        train("data.root=flat", "metric=volume_dice")
    flat = train("data.root=flat")
    assert "volumes" in command("predict", flat.path, "--images", "set/imagesTs", "--out", "out", status=1)
    assert "holds volumes" in command("evaluate", flat.path, "--data", "set", status=1)
    assert "one image" in command("predict", run.path, "--images", "flat/images/0.png", "--out", "out", status=1)
    assert "one takes volumes" in command("predict", run.path, flat.path, "--images", "flat", "--out", "out", status=1)


def test_predicting_keeps_the_users_files_and_goes_past_a_bad_one(run, command):
    assert "overwrite" in command("predict", run.path, "--images", "set/imagesTr", "--out", "set/labelsTr", status=1)
    assert "overwrite" in command(
        "predict", run.path, "--images", "set/imagesTr/*.gz", "--out", "set/imagesTr", status=1
    )
    Path("set/imagesTr/organ_001.nii.gz").write_bytes(b"lost")
    assert "organ_001" in command("predict", run.path, "--images", "set/imagesTr", "--out", "out", status=1)
    assert len(list(Path("out").glob("*.gz"))) == 3


@pytest.mark.slow
def test_auto_plans_the_axes_and_the_spacing(command):
    def plan(root):
        return command("inspect", "experiment=auto", f"data.root={root}", "cache.dir=cache").splitlines()[-2]

    decathlon("thick", count=5)
    assert all(
        each in plan("thick") for each in ("slices.axes=[0]", "resize=native", "metric=volume_dice", "task=multiclass")
    )
    for number, step in enumerate((0.7, 1, 1, 1.4, 1)):
        for folder, values in zip(("images", "labels"), volume(number)):
            nifti(f"even/{folder}/{number}.nii", values, np.diag([step, step, step, 1]))
    assert all(each in plan("even") for each in ("slices.axes=[0,1,2]", "resize=1mm"))
    for number in range(5):
        for folder, values in zip(("images", "masks"), volume(number)):
            for index, plane in enumerate(values):
                stack(f"cut/{folder}/case{number}/slice_{index}.tif", plane)
    assert "data.volumes=true" in plan("cut")


def test_tables_name_volumes_by_their_files_and_typed_folders_keep_the_test_volumes():
    decathlon()
    Path("set/folds.csv").write_text("image,fold\n" + "".join(f"organ_00{n}.nii.gz,{n // 3}\n" for n in range(4)))
    run = train("data.folds_file=folds.csv", "data.images=imagesTr", "data.masks=labelsTr", "trainer.final_stretch=0.5")
    assert run.folds.tolist() == [0, 0, 0, 1] and (run.path / "predictions/organ_004.nii.gz").exists()


def test_added_volumes_with_other_classes_keep_their_masks():
    decathlon()
    decathlon("more", first=20, test=0)
    Path("more/dataset.json").write_text(json.dumps({"labels": {"3": "ignore", "7": "Tail"}}))
    with pytest.warns(UserWarning, match="no masks of head"):
        run = train("data.extra=more")
        data = TrainingData.open(run.config, Stores())
    slices = data.without(np.ones(4, bool), data.recorded_shares(run.folder, Fold(0))).slices(neighbours=0)
    assert len(slices) == 4 * SHAPE[0]
    assert all(np.array_equal(masks, [0 * image[..., 0], image[..., 0] == 255]) for image, masks in slices)


@pytest.mark.slow
def test_the_last_steps_of_a_competition(command):
    decathlon(count=10, draw=noisy)
    command("tune", *settings("folds=5"), "--trials", "2", "slices.neighbours=choice(0,1)")
    run, full = train("fold=all"), train("fold=full")
    assert "held-out volumes" in command("errors", run.path, "--every-fold")
    assert full.submission.read_text() == run.submission.read_text()


@pytest.mark.parametrize(
    ("images", "masks", "splits"),
    [
        ("{}/images", "{}/labels", ("train", "val", "test")),
        ("{}/first", "{}/second", ("train", "valid", "test")),
        ("first/{}", "second/{}", ("train", "val", "test")),
        ("images{}", "labels{}", ("Tr", "Va", "Ts")),
    ],
)
def test_other_splits_are_found_when_the_training_folders_are_typed(images, masks, splits, capsys):
    for split, numbers in zip(splits, (range(4), range(4, 6), range(6, 9))):
        for place, number in enumerate(numbers):  # Each split has the same names.
            image, labels = volume(number)
            nifti(f"set/{images.format(split)}/organ_{place}.nii.gz", image)
            nifti(f"set/{masks.format(split)}/organ_{place}.nii.gz", labels)
    typed = f"data.images={images.format(splits[0])}", f"data.masks={masks.format(splits[0])}"
    run = train(*typed, "data.validation=val", "data.test=test")
    assert " slices, holding out 2 volumes" in capsys.readouterr().out
    assert len(run.catalog) == 6 and run.score == run.test_score == 1
    assert all(splits[1] in name for name in run.image_scores.index)
    assert json.loads((run.path / "test.json").read_text())["images"] == 3


@pytest.mark.parametrize("chosen", ["contours", "masks"])
@pytest.mark.parametrize("place", ["{split}/{kind}", "{kind}/{split}", "{kind}_{split}"])
def test_other_splits_have_the_kind_of_label_that_was_typed(place, chosen):
    for number, split in enumerate(["train"] * 3 + ["val", "test"] * 2):
        image, labels = volume(number)
        for kind, values in {"images": image, chosen: labels, "labels": np.roll(labels, 3, 1)}.items():
            nifti(f"set/{place.format(split=split, kind=kind)}/organ_{number}.nii.gz", values)
    images, masks = (place.format(split="train", kind=kind) for kind in ("images", chosen))
    run = train(f"data.images={images}", f"data.masks={masks}", "data.validation=val", "data.test=test")
    assert run.score == run.test_score == 1


def test_auto_keeps_every_thick_slice_of_volumes_without_a_spacing(command):
    label = np.zeros((8, 300, 260), np.uint8)
    label[2:6, 80:200, 70:190] = 1
    for number in range(5):
        noise = np.random.default_rng(number).integers(0, 50, label.shape, np.uint8)
        stack(f"set/images/{number}.tif", 200 * label + noise)
        stack(f"set/masks/{number}.tif", label)
    plan = command("inspect", "experiment=auto", "data.root=set", "data.volumes=true", "cache.dir=cache")
    assert "resize=144x128 " in plan.splitlines()[-2]


def test_evaluate_gives_the_tables_of_a_paper(run, command):
    decathlon("new", first=30, count=3, test=0, draw=noisy)
    printed = command("evaluate", run.path, "--data", "new", "--metric", "volume_dice,hausdorff95,global_dice")
    pairs = [[volume(seed)[1] == value, noisy(seed)[1] == value] for seed in (30, 31, 32) for value in (3, 7)]
    dice = np.reshape([slow_dice(*each) for each in pairs], (3, 2))
    assert f"{dice[:, 1].mean():.4f} ± {dice[:, 1].std(ddof=1):.4f}" in printed and "HD95" in printed
    rows = rows_of("runs/evaluation/cases.csv")
    assert [row[1] for row in rows] == ["head", "tail"] * 3
    assert [float(row[2]) for row in rows] == pytest.approx(dice.ravel())
    assert [float(row[5]) for row in rows] == pytest.approx([true.sum() / 1000 for _, true in pairs])  # 1 mm³ each.
    both = cloudseg.evaluate(run, data="new", metric=["volume_dice", "hausdorff95"])
    alone = cloudseg.evaluate(run, data="new", metric="hausdorff95")
    assert both.to_dict()["metrics"]["hausdorff95"]["score"] == alone.score > 0
    assert both.by_case["hausdorff95"].mean() == pytest.approx(alone.score) and "true (mL)" in both.by_case


@pytest.mark.parametrize("spacing", ["data.spacing=5x1x1mm", "data.voxel_size=5x1x1mm"])
def test_a_typed_spacing_of_three_lengths_reaches_the_predictions(spacing, command):
    for number in range(5):
        image, labels = volume(number)
        for folder, values in {"images": image, "labels": labels}.items():
            stack(f"set/{'test' if number == 4 else 'train'}/{folder}/{number}.tif", values)
    run = train(spacing, "data.volumes=true", "data.test=test")
    command("predict", run.path, "--images", "set/test/images", "--out", "out", "--format", "nifti", "--table", "t.csv")
    assert run.test_score == 1 and nibabel.load("out/4.nii.gz").header.get_zooms() == (1, 1, 5)
