"""Advice works when it is followed. Each test takes the cure from the message."""

import errno
import re
import shlex
import shutil
import warnings
from pathlib import Path

import pytest

import cloudseg
from cloudseg.config.target import Target
from cloudseg.overrides.compose import expand
from cloudseg.pipeline import planned
from cloudseg.system.errors import CloudsegWarning
from cloudseg.training.inputs import PixelInputs
from tests.faults.conftest import TRAIN
from tests.helpers import data_set, noise, offers, only_run, save


def test_submit_takes_a_folder_of_images_and_names_its_own_flags(data, run, cli, refused):
    shutil.copytree(data / "test_images", "new")
    assert cli("submit", run.path, "--data", "new", "--out", "out.csv")[0] == 0
    assert Path("out.csv").read_text() == run.submission.read_text()
    Path("new/cut.png").write_bytes(b"not an image")
    assert "this:\n  --skip-bad" in refused("submit", run.path, "--data", "new", "--out", "out.csv")
    with pytest.warns(CloudsegWarning, match="cut.png"):
        assert cli("submit", run.path, "--data", "new", "--out", "out.csv", "--skip-bad")[0] == 0
    Path("empty").mkdir()
    assert "with --data PATH" in refused("submit", run.path, "--data", "empty", "--out", "out.csv")


def test_a_stop_says_what_the_model_is_from_and_how_to_go_on(cli):
    printed = cli("train", *TRAIN, "fold=all", "trainer.max_minutes=0")[1]
    assert "The time limit ended fold 0 after step 1 of" in printed
    assert cli(*shlex.split(printed.rpartition("  cloudseg ")[2]))[0] == 0
    run = cloudseg.Run(only_run("runs"))
    assert run.scored_folds == list(range(run.fold_count)) and not run.caveats


@pytest.mark.parametrize("label", ["Sugar", "it's 1,0", "true"])
def test_a_class_that_only_the_sample_has(data, label, refused):
    with (data / "sample_submission.csv").open("a") as sample:
        sample.write(f'"test0.png_{label}",\n')
    (advice,) = shlex.split(refused("train", *TRAIN).partition("train with ")[2])
    assert label != "Sugar" or advice == "data.classes=[Fish,Sugar]"
    assert f"test0.png_{label}" in cloudseg.train(*TRAIN, advice).submission.read_text()


def test_a_cell_at_excels_limit_may_be_the_original(refused, cli):
    data_set(Path("long"), "id,rle\na," + "1 1 " * 8191 + "1 1\n")
    printed = refused("prepare", *TRAIN, "data.root=long")
    assert "may have cut it" in printed
    assert cli("prepare", *TRAIN, "data.root=long", *offers(printed)[0])[0] == 0


def test_a_cache_that_cannot_be_written(refused, cli, monkeypatch):
    mkdir = Path.mkdir

    def read_only(path, *arguments, **options):
        if "cache" in path.parts:
            raise PermissionError(errno.EACCES, "Permission denied")
        mkdir(path, *arguments, **options)

    monkeypatch.setattr(Path, "mkdir", read_only)
    cures = re.findall(r"cache\.\w+=\w+", refused("train", *TRAIN))
    assert cures == ["cache.dir=FOLDER", "cache.format=none"]
    assert all(cli("train", *TRAIN, cure)[0] == 0 for cure in cures)
    assert "output=FOLDER" in refused("train", *TRAIN, cures[0], "output=cache/runs")


def test_an_interval_is_answered_with_a_list(refused):
    printed = refused("train", "-m", *TRAIN, "trainer.lr=interval(1e-4,1e-2)")
    assert "interval cannot be swept" in printed
    assert list(expand([printed.split()[-1].rstrip(".")], True)) == ["trainer.lr=0.0001", "trainer.lr=0.01"]


def test_many_classes_get_a_warning_with_a_batch_that_fits():
    target = Target(tuple(map(str, range(150))))
    with pytest.warns(CloudsegWarning, match=r"150 classes.*5.0 GB.*resize") as caught:
        PixelInputs.warn_of_settings(planned([*TRAIN, "trainer.batch_size=16"]), target, (256, 256))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        PixelInputs.warn_of_settings(
            planned([*TRAIN, str(caught[0].message).split()[-1].rstrip(".")]), target, (256, 256)
        )


def test_packed_images_are_pointed_out(data, refused):
    before = cloudseg.train(*TRAIN, "output=before")
    shutil.make_archive("set/train", "zip", data / "train_images")
    shutil.rmtree(data / "train_images")
    assert "train.zip is packed" in refused("train", *TRAIN)
    shutil.unpack_archive("set/train.zip", "unpacked")
    assert cloudseg.train(*TRAIN, "data.images=unpacked").score == before.score


def test_a_bad_test_image_is_refused_before_training(data, refused):
    image = save(data / "test_images" / "test1.png", noise((64, 64)))
    image.write_bytes(image.read_bytes()[:900])
    assert "test1.png: it is cut" in refused("train", *TRAIN) and not Path("runs").exists()
