"""Small drawn data sets, and the settings that train on them in a fraction of a second."""

from pathlib import Path

import numpy as np
import pytest
import tifffile

import cloudseg
from tests.helpers import save

QUICK = {
    **{"data": "generic", "data.root": "set", "resize": "32x32", "folds": 2, "cache.dir": "cache", "augment": "none"},
    **{"model.arch": "tests.plugins.Tiny", "trainer.batch_size": 4, "trainer.epochs": 4, "trainer.lr": 0.05},
    **{"trainer.accelerator": "cpu", "trainer.validate_every": 99, "report": "false"},
}


def settings(*changes):
    return [f"{key}={value}" for key, value in (QUICK | dict(each.split("=", 1) for each in changes)).items()]


def train(*changes):
    return cloudseg.train(*settings(*changes))


def scene(seed, classes=1, size=(32, 32)):
    """An image, and a mask with two squares of each value from 1. A square's colour shows its class."""
    random = np.random.default_rng(seed)
    image, mask = random.integers(20, 90, (*size, 3), np.uint8), np.zeros(size, np.uint8)
    for value in range(1, classes + 1):
        for top in random.integers(0, 6, 2) + np.array([0, 17]):
            mask[top : top + 9, 10 * value - 9 : 10 * value - 1] = value
        image[mask == value, value - 1] += 150
    return image, mask


def write(path, pixels, **options):
    if Path(path).suffix != ".tif":
        return save(Path(path), pixels, **options)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    options.setdefault("photometric", "rgb" if pixels.shape[2:] == (3,) else "minisblack")
    tifffile.imwrite(path, pixels, planarconfig="contig" if pixels.ndim == 3 else None, **options)
    return Path(path)


def draw(root="set", classes=1, count=8, first=0, values=None, stored=np.asarray, suffix="png", test=2, **options):
    """`values` are what the masks hold for the background and each class. `stored` converts each image."""
    values = np.array(values or ([0, 255] if classes == 1 else range(classes + 1)), np.uint8)
    for number in range(first, first + count + test):
        image, mask = scene(number, classes)
        is_test = number >= first + count
        write(Path(root, "test_images" if is_test else "images", f"{number}.{suffix}"), stored(image), **options)
        if not is_test:
            write(Path(root, "masks", f"{number}.png"), values[mask])
    return Path(root)


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


@pytest.fixture(autouse=True)
def _on_the_cpu(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)


@pytest.fixture
def run(trained_once):
    return trained_once("guarantees", lambda: draw() and train())
