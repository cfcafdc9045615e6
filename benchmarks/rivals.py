"""nnU-Net and Ultralytics on the sets that have published scores. Each gets all of the minutes for training alone."""

import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from safetensors.torch import load_file

from benchmarks.attempts import Attempt
from benchmarks.sets import MINUTES, SETS
from cloudseg.config.data_schema import DataConfig
from cloudseg.config.schema import Config
from cloudseg.data.finding.layout import discover
from cloudseg.data.groups.folds import make_folds
from cloudseg.data.sources.source import open_source
from cloudseg.geometry.resize import METHODS
from cloudseg.geometry.tiles import WHOLE
from cloudseg.models.encoders import dinov2
from cloudseg.overrides.compose import to_config
from cloudseg.scoring.metrics import Areas, influences, metric_named, points_of, score_of
from cloudseg.submission.score import score as score_files
from cloudseg.system.console import table

PACKAGES = {
    "cleanlab": "cleanlab==2.9.0",
    "lightly": "lightly-train==0.18.0",
    "nnunet": "nnunetv2==2.8.1",
    "ultralytics": "ultralytics==8.4.190",
}


class Setup(NamedTuple):
    rival: str
    data: str
    side: int | None
    """What the images are shrunk to beforehand."""
    arguments: str


SETUPS = [
    Setup("nnunet", "kvasir", 96, "0.12"),
    Setup("nnunet", "drive", None, "0.15"),
    Setup("ultralytics", "kvasir", None, "160"),
    Setup("ultralytics", "drive", None, "128 48"),
]


def python_of(rival: str, environments: Path) -> Path:
    folder = environments / rival
    if not folder.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/python", "-m", "pip", "install", "--quiet", PACKAGES[rival]], check=True)
    return folder / "bin/python"


def save_dinov2(folder: Path) -> None:
    """Our DINOv2-small, as the file that its makers' own code loads."""
    state = dinov2.with_timm_names(load_file(dinov2.download("tu-vit_small_patch14_dinov2")))
    torch.save(state | {"mask_token": torch.zeros(1, 384)}, folder / "dinov2_vits14_pretrain.pth")


def _export(data: DataConfig, side: int | None, folder: Path, split: str) -> list[np.ndarray]:
    """Write numbered images, and but for the test split their masks. Returns the masks at their own size."""
    source = open_source(discover(data))
    masks = [source.catalog.masks(row)[0] for row in range(len(source.catalog))]
    for row, name in enumerate(source.catalog.ids):
        files = {"images": source.images.read(name, WHOLE, 1)[..., ::-1], "masks": masks[row]}
        for kind in ["images"] if split == "test" else files:
            (folder / kind / split).mkdir(parents=True, exist_ok=True)
            pixels = cv2.resize(files[kind], (side, side), interpolation=cv2.INTER_AREA) if side else files[kind]
            cv2.imwrite(str(folder / kind / split / f"{row}.png"), pixels)
    return masks


def _dice(folder: Path, truths: list[np.ndarray], config: Config) -> tuple[float, float]:
    """With its standard error."""
    metric, points = metric_named(config.metric), []
    for row, truth in enumerate(truths):
        small = cv2.imread(str(folder / f"{row}.png"), cv2.IMREAD_GRAYSCALE)
        mask = METHODS["area"].restore(255 * small, truth.shape, truth.shape) > 127
        points.append(points_of(metric, Areas.of(mask[None], truth[None] > 0)))
    spread = influences(metric, np.array(points)).std(ddof=1)
    return score_of(metric, np.array(points)), float(spread * len(points) ** 0.5)


def score(setup: Setup, root: Path, python: Path, minutes: float, folder: Path) -> Attempt:
    config = to_config(["data=generic", f"data.root={root}", *SETS[setup.data].settings.split()])
    _export(config.data, setup.side, folder, "train")
    truths = _export(replace(config.data, split="test"), setup.side, folder, "test")
    (folder / "predicted").mkdir()
    script = Path(__file__).with_name(f"rival_{setup.rival}.py").absolute()
    began = time.perf_counter()
    command = [python, "-I", script, folder, str(minutes), *setup.arguments.split()]
    subprocess.run(command, check=True, cwd=folder, stdout=sys.__stderr__)
    seconds = time.perf_counter() - began
    return Attempt(*_dice(folder / "predicted", truths, config), seconds / 60)


def on_volumes(root: Path, scratch: Path, environments: Path, configurations: Sequence[str] = ()) -> str:
    """nnU-Net on the Decathlon's hippocampi, with the volumes that `experiment=auto` holds out. Each has its batch."""
    python = python_of("nnunet", environments)
    catalog = open_source(discover(DataConfig(root=str(root)))).catalog
    held_out = make_folds(catalog, 10) == 0
    rows = []
    for configuration, batch in (each.split(":") for each in configurations or ("2d:32", "3d_fullres:2")):
        folder = scratch / f"nnunet-{configuration}"
        for name, is_held_out in zip(catalog.ids, held_out):
            for kind, source in (("images", "imagesTr"), ("masks", "labelsTr")):
                link = folder / kind / ("test" if is_held_out else "train") / f"{name}.nii.gz"
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(root.absolute() / source / link.name)
        (folder / "predicted").mkdir()
        began = time.perf_counter()
        script = Path(__file__).with_name("rival_nnunet.py").absolute()
        subprocess.run(
            [python, "-I", script, folder, "10", "8", configuration, batch],
            check=True,
            cwd=folder,
            stdout=sys.__stderr__,
        )
        minutes = (time.perf_counter() - began) / 60
        dice = score_files(folder / "predicted", folder / "masks/test", metric_named("volume_dice"))
        rows.append([f"{PACKAGES['nnunet']}, {configuration}", f"{dice:.3f}", f"{minutes:.1f} min"])
    return table(["rival", "held-out volume Dice", "its time"], rows)


def rivals(sets: Path, scratch: Path, environments: Path) -> str:
    rows = []
    for setup in (each for each in SETUPS if (sets / each.data).is_dir()):
        python = python_of(setup.rival, environments)
        attempt = score(setup, sets / setup.data, python, MINUTES, scratch / f"{setup.rival}-{setup.data}")
        rows.append([setup.data, PACKAGES[setup.rival], str(attempt)])
    return table(["data", "rival", "test Dice"], rows)
