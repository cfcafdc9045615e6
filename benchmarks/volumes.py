"""Peak memory for volumes: at ten times as many, and for one of 1000x1000x1000."""

import shutil
import time
from pathlib import Path

import nibabel
import numpy as np

from benchmarks.whole import CLOUDSEG, peak_private_memory
from cloudseg.system.console import duration, table

SETTINGS = [
    *("resize=native", "model.arch=benchmarks.plugins.bright.Bright", "trainer.with_mask=0.33"),
    *("tiles=random", "tiles.size=128x128", "tiles.step=128", "trainer.epochs=1", "trainer.epoch_steps=60"),
]


def _write(root: Path, name: str, side: int, seed: int, is_labelled: bool) -> None:
    """A bright ball in noise, as 16-bit NIfTI."""
    random = np.random.default_rng(seed)
    z, y, x = (np.square(np.arange(side) - each * side) for each in random.uniform(0.4, 0.6, 3))
    image, labels = np.empty((side,) * 3, np.int16), np.empty((side,) * 3, np.uint8)
    for index in range(side):
        labels[index] = z[index] + y[:, None] + x < (side / 4) ** 2
        image[index] = random.integers(0, 500, (side, side), np.int16) + np.int16(600) * labels[index]
    files = {"imagesTr": image, "labelsTr": labels} if is_labelled else {"imagesTs": image}
    for folder, values in files.items():
        (root / folder / name).parent.mkdir(parents=True, exist_ok=True)
        nibabel.save(nibabel.Nifti1Image(values.T, np.diag([-1, -1, 1, 1])), root / folder / f"{name}.nii")


def _measured(*arguments: object) -> tuple[float, float]:
    began = time.perf_counter()
    return peak_private_memory([*CLOUDSEG, *map(str, arguments)]), time.perf_counter() - began


def _commands(root: Path, images: str, *more: str) -> dict[str, tuple[float, float]]:
    places = f"data.root={root}", f"cache.dir={root.parent / 'cache'}", f"output={root.parent / 'runs'}"
    found = {command: _measured(command, *places, *SETTINGS, *more) for command in ("prepare", "train")}
    run = next(root.parent.glob("runs/*/run.json")).parent
    found["predict"] = _measured("predict", run, "--images", root / images, "--out", root.parent / "out")
    shutil.rmtree(root.parent)
    return found


def volumes(scratch: Path, count: int = 8, side: int = 128, large: int = 1000) -> str:
    root = scratch / "volumes" / "set"
    columns = []
    for volumes in (count, 10 * count):
        for number in range(volumes):
            _write(root, f"v{number}", side, number, is_labelled=number % 2 == 0)
        columns.append(_commands(root, "imagesTs", "folds=2"))
    _write(root, "val/large", large, 0, is_labelled=True)
    for number in range(count // 2):
        _write(root, f"train/v{number}", side, number, is_labelled=True)
    columns.append(_commands(root, "imagesTr/val", "data.validation=val"))
    rows = [
        [f"`{name}`", f"{few:,.0f} MB", f"{many:,.0f} MB", f"{many / few:.2f}x", f"{one:,.0f} MB, {duration(seconds)}"]
        for name in columns[0]
        for (few, _), (many, _), (one, seconds) in [[each[name] for each in columns]]
    ]
    header = ["peak private memory", f"{count} volumes of {side}^3", "ten times as many", "growth", f"one of {large}^3"]
    return table(header, rows)
