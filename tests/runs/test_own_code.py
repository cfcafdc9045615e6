"""A user's own code is part of a run's hash, travels with the run, and is never run from there unasked."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import cloudseg
from cloudseg import CloudsegError
from tests.helpers import noise

MINE = """
from pathlib import Path

import albumentations
from torch import nn

from helper import GAIN

Path("was-run").touch()


class Net(nn.Conv2d):
    def __init__(self, in_channels, classes):
        super().__init__(in_channels, classes, 1)

    def forward(self, images):
        return GAIN * super().forward(images)


class Loss(nn.BCEWithLogitsLoss):
    pass


class Flip(albumentations.HorizontalFlip):
    pass
"""
USES = ["model.arch=mine.Net", "loss.custom=mine.Loss", "augment.albumentations=[{name: mine.Flip}]"]


def forget():
    for name in ("mine", "helper"):
        sys.modules.pop(name, None)
    Path("was-run").unlink(missing_ok=True)


@pytest.fixture(autouse=True)
def _files(_in_own_folder, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    Path("mine.py").write_text(MINE)
    Path("helper.py").write_text("GAIN = 1")
    yield
    forget()


@pytest.mark.parametrize("use", USES)
def test_an_edit_starts_a_new_run_and_undoing_it_finds_the_old(use, tiny):
    first = cloudseg.train(*tiny, use)
    Path("helper.py").write_text("GAIN = 2")
    second = cloudseg.train(*tiny, use)
    Path("helper.py").write_text("GAIN = 1")
    assert cloudseg.train(*tiny, use).path == first.path != second.path
    assert (second.path / "code" / "helper.py").read_text() == "GAIN = 2"


def test_stored_code_runs_only_when_it_is_trusted(tiny, scenes, cli):
    run = cloudseg.train(*tiny, USES[0])
    expected = cloudseg.load(run).probabilities(noise((20, 30)))  # The user's own file needs no trust.
    assert cli("pack", run.path, "--out", "pack")[0] == 0
    Path("helper.py").write_text("GAIN = 5")
    with pytest.raises(CloudsegError, match="has been edited"):
        cloudseg.load(run)
    Path("mine.py").unlink()
    forget()
    for model in (run.path, "pack"):
        status, printed = cli("predict", model, "--images", scenes / "test_images", "--out", "out.csv")
        assert status == 1 and "--trust-code" in printed
    assert cli("submit", run.path, "--out", "out.csv")[0] == 1
    assert not Path("was-run").exists()
    for model in (run.path, "pack"):
        assert np.array_equal(cloudseg.load(model, trust_code=True).probabilities(noise((20, 30))), expected)
    assert cli("submit", run.path, "--out", "out.csv", "--trust-code")[0] == 0


def test_two_runs_of_one_file_name_keep_their_own_code_in_a_blend(tiny):
    first = cloudseg.train(*tiny, USES[0])
    Path("helper.py").write_text("GAIN = -3")
    second = cloudseg.train(*tiny, USES[0])
    image = noise((32, 48))
    alone = [cloudseg.load(run, trust_code=True).probabilities(image) for run in (first, second)]
    blend = cloudseg.load(first, second, trust_code=True).probabilities(image)
    assert np.abs(blend - np.mean(alone, axis=0)).max() < 0.005


def as_released(tiny, use, monkeypatch):
    """A run as the first release wrote it: its code is neither hashed nor kept."""
    with monkeypatch.context() as released:
        released.setattr("cloudseg.runs.create.code_contents", lambda config: {})
        run = cloudseg.train(*tiny, use)
    shutil.rmtree(run.folder.code_folder)
    (run.path / "code.json").unlink()
    return run
