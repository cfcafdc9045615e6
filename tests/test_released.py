"""What a released version stored must open in every later one. The files in `released/` are never rewritten."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import cloudseg
from cloudseg.runs.run import Run
from tests.helpers import box, masks_of, slow_encode

# Spelt out in full, since what a preset sets may change from release to release.
SETTINGS = """
    data=generic data.root=data cache.dir=cache resize=16x24 downsample=area folds=2 augment=default loss=bce_dice
    model.arch=tests.plugins.Tiny trainer.epochs=8 trainer.batch_size=2 trainer.lr=0.05 trainer.encoder_lr_scale=1
    trainer.warmup=0.1 trainer.sharp_finish=0.25 trainer.accelerator=cpu
""".split()  # noqa: SIM905


@pytest.fixture(params=sorted((Path(__file__).parent / "released").glob("*.zip")), ids=lambda path: path.stem)
def released(request):
    """Data, stores, and a run whose fold 0 is finished and whose fold 1 stopped after one step."""
    shutil.unpack_archive(request.param, ".")
    (facts,) = Path("runs").glob("*/run.json")
    return Run(facts.parent)


@pytest.mark.parametrize(("kind", "codec"), [("memmap", "raw"), ("lmdb", "png")])
def test_stores_are_found_and_read(released, kind, codec, capsys):
    store = cloudseg.prepare("data", (16, 24), cache_dir="cache", cache_format=kind, cache_codec=codec)
    assert "Preparing" not in capsys.readouterr().out
    assert masks_of(store)["3.png", "mask"] == slow_encode(box((16, 24), 3, 4, 12, 20))
    assert np.array_equal(store[3][0][..., 0], box((16, 24), 3, 4, 12, 20) * 200)


def test_the_run_compares_and_predicts(released, cli):
    assert cloudseg.compare("runs").table.dice[0] == pytest.approx(released.dice)
    status, printed = cli("submit", released.path, "--out", "again.csv", "--data", "data")
    assert status == 0 and f"Dice {released.dice:.4f}" in printed
    assert cli("score", "again.csv", released.submission)[1] == "1.0000\n"


def test_the_same_command_finds_the_run_and_resumes_it(released, capsys):
    run = cloudseg.train(*SETTINGS, "fold=all")
    assert run.path == released.path and run.summary["folds"] == [0, 1]
    assert "resuming after step 1" in capsys.readouterr().out
