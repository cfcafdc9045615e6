"""Every preset goes through `train`, `runs`, `errors`, `pack` and `predict`, on drawn files."""

from pathlib import Path

import pytest

import cloudseg
from tests.guarantees.conftest import scene, write
from tests.helpers import PROJECT, slow

PRESETS = [
    f"{file.parent.name}={file.stem}"
    for group in ("data", "experiment")
    for file in sorted(PROJECT.glob(f"conf/{group}/*.yaml"))
    if file.stem not in ("volumes", "sennet", "contrails", "vesuvius_surface")
    and (group, file.stem) not in (("experiment", "uw_madison"), ("data", "vesuvius"))
]
"""The others need layouts of their own, and are in tests/volumes/ and tests/scenes/."""


@pytest.mark.filterwarnings("ignore::cloudseg.system.errors.CloudsegWarning")
@pytest.mark.parametrize("preset", [each if each == "data=camvid" else slow(each) for each in PRESETS])
def test_from_training_to_a_packs_predictions(preset, command):
    for number in range(10):
        image, mask = scene(number)
        split = "val" if "camvid" in preset and number > 6 else "train"
        write(f"set/{split}/images/car{number}_01.png", image)
        write(f"set/{split}/masks/car{number}_01.png", mask * (10 if "camvid" in preset else 255))
    write("set/test_images/new_01.png", scene(20)[0])
    small = "backbone=resnet10 backbone.pretrained=false resize=64x64 trainer.epochs=1 folds=2 fold=0 trainer.jobs=1"
    if "medal" in preset:  # Its head is for a transformer.
        small = small.replace("resnet10", "dinov2_small").replace("64x64", "56x56")
    data = (
        []
        if preset.startswith("data=") or preset.partition("=")[2] in ("camvid", "airbus", "dsb2018", "tgs_salt")
        else ["data=generic"]
    )
    command(
        "train",
        preset,
        *data,
        "data.root=set",
        "data.images=train/images",
        "data.test_images=test_images",
        *small.split(),
        "name=it",
    )
    assert "it" in command("runs").split()
    command("errors", "it")
    command("pack", "it", "--out", "pack")
    command("predict", "pack", "--images", "set/test_images", "--out", "out.csv")
    assert Path("out.csv").read_text() == cloudseg.Run("it").submission.read_text()
