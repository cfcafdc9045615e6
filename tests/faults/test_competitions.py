"""The presets work on their competitions: where Kaggle mounts them, and within its disk."""

import shutil
from collections import namedtuple
from pathlib import Path

import pytest

import cloudseg
from cloudseg.pipeline import planned
from cloudseg.system.errors import CloudsegWarning
from tests.faults.conftest import TRAIN
from tests.helpers import data_set, same_weights

SLUGS = {
    "clouds": "understanding_cloud_organization",
    "airbus": "airbus-ship-detection",
    "carvana": "carvana-image-masking-challenge",
    "dsb2018": "data-science-bowl-2018",
    "severstal": "severstal-steel-defect-detection",
    "tgs_salt": "tgs-salt-identification-challenge",
}


@pytest.mark.parametrize("mount", ["", "competitions", "datasets/someone"])
def test_every_preset_finds_its_files_on_kaggle(mount, monkeypatch, tmp_path):
    monkeypatch.setattr("cloudseg.data.files.locate.KAGGLE_INPUT", str(tmp_path / "input"))
    for preset, slug in SLUGS.items():
        root = data_set(tmp_path / "input" / mount / slug, "id,rle\n")
        assert planned([f"data={preset}"]).data.root == str(root)


def stores():
    return list(Path("cache").glob("*/store.json"))


@pytest.mark.parametrize("free", [10**9, 30_000])
def test_airbus_passes_its_corrupt_image_and_stores_only_what_fits(free, monkeypatch):
    names = [*(f"{number}.jpg" for number in range(8)), "6384c3e78.jpg"]
    root = data_set(
        Path("ships"), "ImageId,EncodedPixels\n" + "".join(f"{name},1 9\n" for name in names), names, (64, 64)
    )
    corrupt = root / "train_images" / names[-1]
    corrupt.write_bytes(corrupt.read_bytes()[:1500])
    command = [*TRAIN, "data=airbus", "data.root=ships"]
    with pytest.warns(CloudsegWarning, match="Skipped 1 bad image.*6384c3e78"):
        stored = cloudseg.train(*command, "cache.dir=elsewhere", "output=stored")
        monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(free))
        assert same_weights(cloudseg.train(*command), stored) and len(stores()) == (free > 10**6)
    corrupt.rename(root / "train_images" / "0.jpg")
    with pytest.raises(cloudseg.CloudsegError, match="/0.jpg: it is cut"):
        cloudseg.train(*command)


def test_test_images_get_a_store_only_if_they_are_read_again_and_it_is_small(cli, monkeypatch):
    run = cloudseg.train(*TRAIN)
    assert len(stores()) == 1
    with monkeypatch.context() as patch:
        patch.setattr("cloudseg.data.stores.placement._TEST_BYTES", 1000)
        assert cli("prepare", *TRAIN)[0] == cli("train", "-m", *TRAIN, "seed=1,2")[0] == 0 and len(stores()) == 1
    assert cli("train", "-m", *TRAIN, "seed=0,1", "output=again")[0] == 0 and len(stores()) == 2
    assert Path("again", run.path.name, "submission.csv").read_text() == run.submission.read_text()
