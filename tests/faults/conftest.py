"""A small data set of one class in `set/`, and the command that trains on it."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import cloudseg
from tests.helpers import box, noise, save, slow_encode

SIZE = (32, 64)
TRAIN = [
    "report=false",
    *("data=generic", "data.root=set", "resize=32x64", "folds=2", "cache.dir=cache", "model.arch=tests.plugins.Tiny"),
    *("trainer.batch_size=4", "trainer.epochs=6", "trainer.lr=0.03", "trainer.accelerator=cpu", "augment=none"),
    "data.groups=none",  # The box moves a pixel from each image to the next, as in a video.
]


def scene(number):
    mask = box(SIZE, 2 + number % 5, 3 + number, 24, 30 + number)
    return (noise(SIZE, number) // 4 + mask[..., None] * 150).astype(np.uint8), mask


@pytest.fixture(scope="session")
def original_set(tmp_path_factory):
    root = tmp_path_factory.mktemp("set")
    tables = {"train": "Image_Label,EncodedPixels\n", "test": "Image_Label,EncodedPixels\n"}
    for split, count in ("train", 16), ("test", 4):
        for number in range(count):
            image, mask = scene(number + 20 * (split == "test"))
            save(root / f"{split}_images" / f"{split}{number}.png", image)
            tables[split] += f"{split}{number}.png_Fish,{slow_encode(mask) if split == 'train' else '1 1'}\n"
    (root / "train.csv").write_text(tables["train"])
    (root / "sample_submission.csv").write_text(tables["test"])
    return root


@pytest.fixture(autouse=True)
def data(original_set, _in_own_folder, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)  # `submit` takes a GPU, which rounds otherwise.
    return Path(shutil.copytree(original_set, "set"))


@pytest.fixture
def run(trained_once, original_set):
    def make():
        shutil.copytree(original_set, "set")
        return cloudseg.train(*TRAIN, "fold=all", "predict.flips=true")

    return trained_once("faults", make)


@pytest.fixture
def refused(cli):
    """Runs a command that must fail with one message, and gives all that it printed."""

    def call(*arguments):
        status, printed = cli(*arguments)
        assert status == 1 and printed.count("Error: ") == 1 and "Traceback" not in printed, printed
        return printed

    return call
