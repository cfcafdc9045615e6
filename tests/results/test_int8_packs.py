"""`pack --int8`."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cloudseg
from cloudseg.packs import quantising
from cloudseg.system.errors import CloudsegWarning
from tests.helpers import slow, slow_dice, without_torch
from tests.results.conftest import discs
from tests.volumes import conftest as volumes

pytestmark = pytest.mark.slow
LEARNS = {"epochs": 30, "lr": 0.03, "batch_size": 4, "folds": 2, "data": "set"}


def train(*settings):
    return cloudseg.train("model.arch=tests.plugins.Tiny", "data.groups=none", *settings, **LEARNS)


@pytest.mark.parametrize("settings", ["resize=native fold=all", slow("resize=native tiles=grid tiles.size=32x32")])
def test_it_is_scored_and_timed_and_runs_without_torch(settings, capsys, monkeypatch):
    monkeypatch.setattr(quantising, "MOST_LOSS", 0.02)  # So few images move a score by more than real sets do.
    discs()
    run = train(*settings.split())
    pack = cloudseg.pack(run, int8=True)
    assert f"On {len(run.oof)} held-out images, Dice is 0.9" in capsys.readouterr().out
    assert len(list(pack.glob("*/*-int8.onnx"))) == len(run.finished_folds)
    card = (pack / "README.md").read_text()
    assert "ms in fp32, and " in card and "ms in int8" in card and "- Size: " in card

    exact, rounded = (cloudseg.load(pack, backend=each).probabilities("set/images/00.png") for each in ("onnx", "int8"))
    assert 0 < np.abs(exact - rounded).mean() < 0.01
    program, image = runpy.run_path(pack / "predict.py"), np.asarray(Image.open("set/images/00.png"))
    graphs = list(program["open_pack"](pack))
    assert all("int8" in graph._model_path for graph, _ in graphs[0])
    assert slow_dice(program["predict"](graphs, image), cloudseg.load(pack, backend="int8").predict(image)) > 0.99
    without_torch("import cloudseg; cloudseg.load('pack').predict('set/images/00.png')")


def test_graphs_that_score_less_are_not_kept(monkeypatch):
    usual = quantising.write_in_int8
    grey = [np.full((1, 3, 48, 64), 116, np.uint8)]
    monkeypatch.setattr(quantising, "write_in_int8", lambda file, out, _, kept: usual(file, out, grey, kept))
    discs()
    run = train("resize=native")
    with pytest.warns(CloudsegWarning, match="stays in fp32"):
        pack = cloudseg.pack(run, int8=True)
    assert not list(pack.glob("*/*int8*")) and "in int8" not in (pack / "README.md").read_text()
    assert slow_dice(cloudseg.load(pack).predict("set/images/00.png"), run.predict("set/images/00.png")) > 0.99


def test_volumes(capsys, monkeypatch):
    monkeypatch.setattr(quantising, "MOST_LOSS", 1)
    for number in range(4):
        for folder, values in zip(("images", "labels"), volumes.volume(number)):
            volumes.stack(f"set/{folder}/{number}.tif", values)
    run = train("data.volumes=true")
    pack = cloudseg.pack(run, int8=True)
    assert "On 2 held-out volumes" in capsys.readouterr().out
    exact, rounded = (cloudseg.load(pack, backend=each).probabilities("set/images/0.tif") for each in ("onnx", "int8"))
    assert 0 < np.abs(exact - rounded).mean() < 0.02


def test_a_run_that_holds_nothing_out_is_refused_at_once(command):
    discs()
    run = train("resize=native", "fold=full")
    assert "held-out" in command("pack", run.path, "--int8", "--out", "pack", status=1) and not Path("pack").exists()
