"""Whatever is left out is named, and nothing is counted that should not be."""

from pathlib import Path

import numpy as np
import pytest

import cloudseg
from cloudseg import CloudsegError
from cloudseg.comparison.statistics import judge
from cloudseg.data.images.files import ImageFiles
from cloudseg.runs.find import find_runs
from cloudseg.system.errors import CloudsegWarning
from tests.faults.conftest import TRAIN, scene
from tests.helpers import data_set, save, slow_encode


def test_runs_that_differ_in_precision_are_two_arms_and_a_repeat_is_named():
    for output, precision in ("a", "auto"), ("b", "bf16"), ("c", "bf16"):
        cloudseg.train(*TRAIN, f"output={output}", f"trainer.precision={precision}")
    comparison = cloudseg.compare("a", "b", "c")
    assert comparison.table.arm.tolist() == ["trainer.precision=auto", "trainer.precision=bf16"]
    assert f"again: {find_runs('c')[0].path}" in str(comparison)


def test_a_run_on_other_data_is_left_out_by_name(scenes, cli):
    stranger = cloudseg.train(*TRAIN, f"data.root={scenes}", "trainer.epochs=1")
    cli("train", "-m", *TRAIN, "trainer.epochs=1,2")
    status, printed = cli("compare", "runs")
    assert status == 0 and "2 arms" in printed and f"data differ (other images or labels): {stranger.path}" in printed
    with pytest.warns(CloudsegWarning, match=stranger.path.name):
        assert cli("compare", "runs", "--csv")[0] == 0


def test_only_an_equivalent_arm_ties_with_the_top_scorer(cli):
    cli("train", "-m", *TRAIN, "fold=all", "trainer.lr=0.003", "trainer.epochs=30,1")
    comparison = cloudseg.compare("runs")
    assert comparison.table.score[0] > comparison.table.score[1] + 0.1 and comparison.table.verdict[1] != "equivalent"
    assert "use trainer.epochs=30, the top scorer" in comparison.verdict
    assert judge(np.array([[-0.05, -0.08, -0.12]]), 3, 0.005)[0].verdict == "cannot tell"
    with pytest.warns(CloudsegWarning, match="below its best member.*" + find_runs(["runs"])[0].path.name):
        assert cli("submit", *Path("runs").glob("*/"), "--out", "out.csv")[0] == 0


@pytest.mark.parametrize("label", ["Sugar", "FISH"])
def test_a_class_that_the_truth_lacks_earns_nothing(label, cli, refused):
    header = "ImageId,ClassId,EncodedPixels\n"
    Path("truth.csv").write_text(header + "a.jpg,Fish,1 10\nb.jpg,Fish,1 10\n")
    Path("s.csv").write_text(header + f"a.jpg,Fish,1 10\nb.jpg,Fish,\nb.jpg,{label},\n")
    assert f"lacks: {label}" in refused("score", "s.csv", "truth.csv")
    Path("truth.csv").write_text(Path("truth.csv").read_text() + f"a.jpg,{label},\n")
    assert cli("score", "s.csv", "truth.csv") == (0, "0.7500\n")


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("{header}\na.jpg_Fish,\n{header}\né.jpg_Fish,", "line 3 (Image_Label): the header is repeated"),
        ("{header}\n a.jpg_Fish ,\né.jpg_Fish,", "line 2 ( a.jpg_Fish ): its id or class has spaces"),
        ("{header}\na.jpg_Fish,1 5,,\né.jpg_Fish,", "line 2 (a.jpg_Fish): 4 cells under 2"),
        ("{header}\na.jpg_Fish\né.jpg_Fish,", "line 2 (a.jpg_Fish): 1 cell under 2"),
        ("{header}\na.jpg_Fish,\n,\né.jpg_Fish,", "line 3 (): it has separators"),
        ("{header}\na.jpg_Fish,\ne\u0301.jpg_Fish,", "its accents are encoded otherwise"),
        (
            "image label,encoded_pixels\na.jpg_Fish,\né.jpg_Fish,",
            "image label,encoded_pixels, and the sample's is {header}",
        ),
        ("{header},\na.jpg_Fish,,\né.jpg_Fish,,", "its header is {header},,"),
    ],
)
def test_check_refuses_what_differs_from_the_sample(table, cause, refused):
    header = "Image_Label,EncodedPixels"
    Path("sample.csv").write_text(f"{header}\na.jpg_Fish,1 1\né.jpg_Fish,1 1\n", "utf-8")
    Path("s.csv").write_text(table.format(header=header), "utf-8")
    assert cause.format(header=header) in refused("check", "s.csv", "--sample", "sample.csv")


@pytest.mark.parametrize("changed", ["train_images/train15.png", "train_images/train0.png", "train.csv"])
def test_a_file_that_changes_while_it_is_prepared_is_not_stored(data, changed, monkeypatch):
    file, image = data / changed, ImageFiles.read
    original = file.read_bytes()

    def meddling(images, name, *arguments):
        if name == "train9.png":
            file.write_bytes((data / "train_images/train1.png").read_bytes() + b"more")
        return image(images, name, *arguments)

    with monkeypatch.context() as patch, pytest.raises(CloudsegError, match=f"{file.name} changed while"):
        patch.setattr(ImageFiles, "read", meddling)
        cloudseg.prepare(data, cache_dir="cache", skip_bad=True)
    file.write_bytes(original)
    assert np.array_equal(cloudseg.prepare(data, cache_dir="cache", skip_bad=True)[15][0], scene(15)[0])


def test_a_file_that_is_only_touched_has_not_changed(data):
    store = cloudseg.prepare(data, cache_format="none")
    (data / "train_images" / "train3.png").touch()
    assert np.array_equal(store[3][0], scene(3)[0])


def test_test_images_that_the_sample_lacks_are_counted(data, run, cli):
    (data / "sample_submission.csv").write_text("Image_Label,EncodedPixels\ntest0.png_Fish,1 1\n")
    with pytest.warns(CloudsegWarning, match=r"no row for 3 test images \(test1.png"):
        assert cli("submit", run.path, "--data", data, "--out", "out.csv")[0] == 0
    (data / "sample_submission.csv").unlink()
    assert "4 rows" in cli("submit", run.path, "--data", data, "--out", "out.csv")[1]


def cars():
    names = [f"car{car}_{view:02}.jpg" for car in "abcd" for view in range(1, 17)]
    data_set(Path("cars"), "img,rle_mask\n" + "".join(f"{name},1 4\n" for name in names), names, (8, 8))
    return [*TRAIN, "data=carvana", "data.root=cars", "trainer.epochs=1"]


def test_carvanas_folds_keep_a_cars_views_together():
    leaking = cloudseg.train(*cars(), "data.group_pattern=null", "data.groups=none")
    run = cloudseg.train(*cars())
    assert [len(set(views)) for views in run.folds.reshape(4, 16)] == [1] * 4 and set(run.folds) == {0, 1}
    assert cloudseg.compare(leaking).table.score[0] == pytest.approx(leaking.score)
    assert cloudseg.train(*cars(), f"data.folds_file={leaking.folder.folds_file.absolute()}", "seed=1").summary[
        "unrelated"
    ] == {"images": 0, "score": None}


@pytest.mark.parametrize("labels", ["table", "class folders"])
def test_test_images_among_the_training_images_are_not_trained_on(labels, capsys):
    for number in range(10):
        image, mask = scene(number)
        save(Path(f"mixed/images/{number}.png"), image)
        if number < 8 and labels == "class folders":
            save(Path(f"mixed/masks/mask/{number}.png"), mask * 255)
    if labels == "table":
        Path("mixed/train.csv").write_text(
            "id,rle_mask\n" + "".join(f"{n},{slow_encode(scene(n)[1])}\n" for n in range(8))
        )
    Path("mixed/sample_submission.csv").write_text("id,rle_mask\n8,1 1\n9,1 1\n")
    assert cloudseg.prepare("mixed", (32, 64), cache_dir="cache").ids == [f"{number}.png" for number in range(8)]
    capsys.readouterr()
    run = cloudseg.train(*TRAIN, "data.root=mixed")
    printed = capsys.readouterr().out
    advice = printed.partition("To predict them, add ")[2].splitlines()[0]
    assert cloudseg.train(*TRAIN, "data.root=mixed", advice).path == run.path and run.submission.exists()


def test_a_long_list_of_problems_is_a_count_and_the_first_few(data, refused):
    with (data / "train.csv").open("a") as table:
        table.writelines(f"gone{number}.png_Fish,\n" for number in range(2000))
    printed = refused("prepare", *TRAIN)
    assert "2,000 problems" in printed and "gone0.png" in printed and len(printed.splitlines()) < 40
    assert "runs/problems.txt" in refused("inspect", *TRAIN)
    assert len(Path("runs/problems.txt").read_text().splitlines()) == 2000


@pytest.mark.parametrize("channels", [1, 2])
def test_arrays_of_one_or_two_channels_train(channels):
    images, masks = (np.stack(each) for each in zip(*map(scene, range(8))))
    images[:, :4] = 0
    np.savez("a.npz", images=images[..., :channels], masks=masks[:, None])
    assert cloudseg.train(*TRAIN, "data.root=a.npz", "rule.skip_black=true").score > 0.5
