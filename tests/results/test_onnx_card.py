"""The program in an ONNX pack's card gives cloudseg's masks, where neither cloudseg nor torch can be imported."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import cloudseg
from cloudseg.blending.ensemble import Ensemble
from tests.helpers import save, slow, slow_dice
from tests.results.conftest import SIZE, discs, train
from tests.scenes import conftest as scenes
from tests.scoring.by_hand import sets_in
from tests.volumes import conftest as volumes

TILES = "tiles=random tiles.size=32x32 tiles.step=24"
TINY = "model.arch=tests.plugins.Tiny trainer.lr=0.05 trainer.epoch_steps=60 trainer.batch_size=4"


def run_alone(card, *arguments):
    libraries = Path("libraries").absolute()
    if not libraries.exists():
        libraries.mkdir()
        watershed = ("skimage", "scikit_image*", "scipy*", "lazy_loader", "packaging") * ("scikit-image" in card)
        for pattern in ("numpy*", "cv2", "opencv*", "onnxruntime*", "tifffile", *watershed):
            for folder in Path(np.__file__).parents[1].glob(pattern):
                (libraries / folder.name).symlink_to(folder)
    assert "python THIS_FOLDER/predict.py" in card
    python, alone = [sys.executable, "-S"], {"PYTHONPATH": str(libraries)}
    assert subprocess.run([*python, "-c", "import cloudseg"], env=alone, capture_output=True).returncode
    subprocess.run([*python, f"{arguments[0]}/predict.py", *arguments], env=alone, check=True)


def check_masks(runs, files, command):
    command("pack", *(run.path for run in runs), "--out", "pack", "--onnx")
    model, card, found = cloudseg.load("pack"), Path("pack/README.md").read_text(), []
    for file in files:
        run_alone(card, "pack", file, "mask")
        found.append(model.predict(np.load(file) if file.endswith(".npy") else file))
        for number, mask in enumerate(found[-1]):
            assert slow_dice(np.array(Image.open(f"mask-{number}.png")) > 0, mask) > 0.99
    return found, card


def new_images():
    """One with discs, one with a faint disc, one with a tiny one, and a small one."""
    image = scenes.scene((70, 90), 50, discs=8)[0]
    image[:12, :30] = 0
    tiny = np.full((70, 90, 3), 70, np.uint8)
    tiny[30:37, 30:37, 0] = 255
    images = {"a.png": image, "tiny.png": tiny, "small.png": image[20:45, 20:80]}
    return [str(save(Path(name), pixels)) for name, pixels in images.items()]


def test_a_rule_with_flips_and_a_least_area_is_followed(command, monkeypatch):
    discs()
    run = train("resize=32x48", "predict.turns=false", "predict.flips=true")
    rule = replace(Ensemble([run]).rule, choices=np.array([3]), gates=np.array([0.6]), min_areas=np.array([0.02]))
    monkeypatch.setattr(Ensemble, "rule", rule)
    (whole, tiny, _), card = check_masks([run], new_images(), command)
    assert whole.any() and not tiny.any() and cloudseg.load("pack").probabilities("tiny.png").max() > 0.9
    assert "uint8 of the shape (N, 3, 32, 48)" in card and "any size" not in card
    session = onnxruntime.InferenceSession("pack/model-0/graph-0.onnx")
    about = {name: json.loads(text) for name, text in session.get_modelmeta().custom_metadata_map.items()}
    assert about["classes"] == run.catalog.classes and about["input"]["shape"] == [None, 3, 32, 48]
    assert about["rule"]["classes"][about["classes"][0]]["min_area"] == 0.02
    assert session.get_outputs()[0].name == "probabilities"


@pytest.mark.parametrize(
    "settings",
    [
        f"{' '.join(scenes.MULTICLASS)} {TILES}",
        slow(f"{TINY} resize=0.5x predict.turns=true rule.relative=true"),
        slow(f"{TINY} resize=24x32 downsample=stride model.head=true rule.skip_black=true"),
        slow("rule.parts=true resize=32x32 downsample=nearest"),
        *(slow(f"resize=21x27 downsample={name}") for name in ("stride", "linear", "lanczos", "dct")),
    ],
)
def test_each_kind_of_model_is_followed(settings, command):
    discs()
    found, _ = check_masks([train(*settings.split(), "fold=0")], new_images(), command)
    assert found[0][-1].any() and not found[0][-1].all()


@pytest.mark.slow
@pytest.mark.parametrize("settings", ["rule.skip_black=true", "rule.confidence=true"])
def test_the_watershed_is_followed(settings, command):
    discs()
    run = train("task=instances", "metric=object_ap", settings, "fold=0", *TINY.split())
    found, _ = check_masks([run], new_images()[:1], command)
    numbers = cloudseg.load("pack", backend="onnx").objects("a.png")
    assert numbers.max() > 1 and found[0].any()
    assert sorted(map(sorted, sets_in(np.array(Image.open("mask-0.png"))))) == sorted(map(sorted, sets_in(numbers)))


@pytest.mark.slow
def test_a_blend_is_followed(command):
    discs()
    runs = [train("fold=0", *each.split()) for each in (TILES, f"{TINY} resize=32x32 downsample=cubic")]
    assert check_masks([*runs, runs[0]], new_images(), command)[0][0].any()


@pytest.mark.slow
def test_bands_of_floats_go_through_the_window(command):
    def bands(image):
        return np.dstack([image, image[..., :2]]).astype(np.float32) * 3 - 100

    discs()
    for file in Path("set/images").iterdir():
        scenes.tiled(
            file.with_suffix(".tif"), bands(np.array(Image.open(file))), photometric="minisblack", planarconfig="contig"
        )
        file.unlink()
    np.save("a.npy", bands(scenes.scene(SIZE, 50, discs=5)[0]))
    assert check_masks([train(*TINY.split(), "data.bands=[0,1,4,2]", "fold=0")], ["a.npy"], command)[0][0].any()


@pytest.mark.slow
def test_a_card_says_what_no_short_program_can_do(command):
    volumes.decathlon()
    command("pack", volumes.train().path, "--out", "pack", "--onnx")
    card = Path("pack/README.md").read_text()
    assert "stacks of slices" in card and "```python" not in card and "uint8 of the shape" in card
