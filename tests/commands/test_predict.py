"""`cloudseg predict` and `cloudseg pack`, as commands."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cloudseg
from cloudseg.packs.wheels import write_own_wheel
from tests.helpers import noise, rows_of, save

CLASSES = ["Fish", "Flower", "Gravel", "Sugar"]


@pytest.fixture(scope="module")
def run(tiny, tmp_path_factory):
    return cloudseg.train(*tiny, "trainer.epochs=10", f"output={tmp_path_factory.mktemp('runs')}").path


@pytest.fixture
def images(scenes):
    shutil.copytree(scenes / "test_images", "images")
    save(Path("images/deeper/other size.png"), noise((50, 33)))
    return sorted(Path("images").rglob("*.*"))


def test_png_masks_have_each_images_size_and_overlays_have_a_legend(run, images, cli):
    assert cli("predict", run, "--images", "images", "--out", "masks", "--overlay")[0] == 0
    for image, masks in zip(images, cloudseg.load(run).predict(images)):
        name = image.relative_to("images")
        written = [np.asarray(Image.open("masks" / Path(label) / name.with_suffix(".png"))) for label in CLASSES]
        assert np.array_equal(written, masks * 255)
        width, height = Image.open("masks/overlays" / name.with_suffix(".jpg")).size
        assert height / width > masks.shape[1] / masks.shape[2]


@pytest.mark.parametrize(("place", "count"), [("images/0018.jpg", 1), ("images/*.jpg", 3), ("images/**/*", 4)])
def test_a_file_or_a_pattern(place, count, run, images, cli):
    assert cli("predict", run, "--images", place, "--out", "out.csv")[0] == 0
    assert len(rows_of("out.csv")) == 4 * count


@pytest.mark.filterwarnings("ignore:Unreadable")
def test_a_bad_image_is_named_and_the_rest_are_written(run, images, cli):
    images[1].write_bytes(images[1].read_bytes()[:900])
    status, printed = cli("predict", run, "--images", "images", "--out", "out.csv")
    assert status == 1 and images[1].name in printed and len(rows_of("out.csv")) == 12
    assert cli("predict", run, "--images", "images", "--out", "out.csv", "--skip-bad")[0] == 0


def test_a_sample_chooses_the_rows_and_their_order(run, images, cli):
    wanted = [f"{name}_{label}" for name in ("0020.jpg", "0018.jpg") for label in CLASSES[::-1]]
    Path("sample.csv").write_text("Image_Label,EncodedPixels\n" + "".join(f"{each},1 1\n" for each in wanted))
    assert cli("predict", run, "--images", "images", "--out", "out.csv", "--sample", "sample.csv")[0] == 0
    assert [row[0] for row in rows_of("out.csv")] == wanted


@pytest.mark.parametrize(
    ("place", "out", "cause"),
    [("none", "out", "names no image"), ("images", "images", "folder of the images"), ("images", "a.png", "a folder")],
)
def test_wrong_places(place, out, cause, run, images, cli):
    status, printed = cli("predict", run, "--images", place, "--out", out)
    assert status == 1 and cause in printed


def test_a_pack_holds_no_data_and_its_card_has_the_command_that_trained_it(run, scenes, cli):
    assert cli("pack", run, "--out", "pack")[0] == 0
    files = [file for file in Path("pack").rglob("*") if file.is_file()]
    assert {file.name for file in files} == {
        "seen.npz",
        "pack.json",
        "README.md",
        "fold-0.safetensors",
        "__init__.py",
        "plugins.py",
    }
    assert not any(word.encode() in file.read_bytes() for file in files for word in (str(scenes), "0003.jpg"))
    card = Path("pack/README.md").read_text()
    assert "Gravel" in card and f"{cloudseg.Run(run).score:.4f}" in card
    command = next(line for line in card.splitlines() if line.startswith("cloudseg train"))
    again = cloudseg.train(*(each.replace("FOLDER", str(scenes)) for each in shlex.split(command)[2:]))
    assert again.path.name == run.name
    assert "is not empty" in cli("pack", run, "--out", "pack")[1]


def test_a_damaged_or_newer_pack_is_refused(run, images, cli):
    cli("pack", run, "--out", "pack")
    weights = Path("pack/model-0/fold-0.safetensors")
    weights.write_bytes(weights.read_bytes()[:-1] + b"\x01")
    assert "fold-0.safetensors is damaged" in cli("predict", "pack", "--images", "images", "--out", "a.csv")[1]
    manifest = Path("pack/pack.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    assert "Upgrade cloudseg" in cli("predict", "pack", "--images", "images", "--out", "a.csv")[1]


def test_pip_installs_the_wheel():
    wheel = write_own_wheel(Path("wheels"))
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--target", "site", wheel]
    subprocess.run(pip, check=True, capture_output=True)
    assert Path("site/cloudseg/conf/experiment/instant.yaml").is_file() and Path("site/bin/cloudseg").is_file()
