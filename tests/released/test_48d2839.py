"""What the release 48d2839 stored must open in every later one. The archives beside this file are never rewritten."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

import cloudseg
from cloudseg.runs.run import Run
from tests.helpers import box, masks_of, slow_encode, weights

# Spelt out in full, since what a preset sets may change from release to release.
SETTINGS = {
    "v1": """
        data=generic data.root=data cache.dir=cache resize=16x24 downsample=area folds=2 augment=default loss=bce_dice
        model.arch=tests.plugins.Tiny trainer.epochs=8 trainer.batch_size=2 trainer.lr=0.05 trainer.encoder_lr_scale=1
        trainer.warmup=0.1 trainer.sharp_finish=0.25 trainer.accelerator=cpu
    """,
    "v1-clouds": """
        data=clouds data.root=data cache.dir=cache resize=16x24 downsample=stride folds=2 augment=colour loss=bce_dice
        model.arch=tests.plugins.Tiny model.args.head=true trainer.epochs=4 trainer.batch_size=3 trainer.lr=0.05
        trainer.ema=0.9 trainer.encoder_lr_scale=0.5 trainer.warmup=0.1 trainer.sharp_finish=0.25
        trainer.accelerator=cpu predict.flips=true data.submission_size=28x42
    """,
}


def unpacked(name):
    """Unpack data, stores, and a run whose fold 0 is finished and whose fold 1 was stopped. Returns the run."""
    shutil.unpack_archive(Path(__file__).parent / f"{name}.zip", ".")
    (file,) = Path("runs").glob("*/run.json")
    return Run(file.parent)


@pytest.mark.parametrize(("kind", "codec"), [("memmap", "raw"), ("lmdb", "png")])
def test_stores_are_built_again_beside_the_old_ones(kind, codec):
    unpacked("v1")
    store = cloudseg.prepare("data", (16, 24), cache_dir="cache", cache_format=kind, cache_codec=codec)
    assert masks_of(store)["3.png", "mask"] == slow_encode(box((16, 24), 3, 4, 12, 20))
    assert np.array_equal(store[3][0][..., 0], box((16, 24), 3, 4, 12, 20) * 200)


@pytest.mark.parametrize("name", SETTINGS)
def test_the_run_compares_and_predicts(name, cli):
    released = unpacked(name)
    comparison = cloudseg.compare("runs")
    comparison.write_report("report.html")
    assert comparison.table.dice[0] == pytest.approx(released.dice) == released.score
    status, printed = cli("submit", released.path, "--out", "again.csv", "--data", "data")
    assert status == 0 and f"Dice {released.dice:.4f}" in printed
    assert cli("score", "again.csv", released.submission)[1] == "1.0000\n"


@pytest.mark.parametrize(("name", "step"), [("v1", 1), ("v1-clouds", 3)])
def test_the_run_goes_on(name, step, capsys):
    released = unpacked(name)
    run = cloudseg.train("fold=all", "data.root=data", "cache.dir=cache", resume=released)
    assert run.path == released.path and run.summary["folds"] == [0, 1]
    assert f"resuming after step {step}" in capsys.readouterr().out


def test_a_released_checkpoint_ends_in_the_weights_that_the_release_gave():
    ours = weights(
        cloudseg.train("fold=all", "data.root=data", "cache.dir=cache", resume=unpacked("v1-clouds")), fold=1
    )
    theirs = load_file("fold-1-when-resumed.safetensors")
    assert ours.keys() == theirs.keys()
    assert all(np.allclose(ours[name], theirs[name], atol=1e-3) for name in ours if ours[name].dtype.kind == "f")


def test_new_files_keep_the_released_spellings():
    def spellings(run):
        catalog, entry = map(json.loads, (run.path / "labels.jsonl").read_text().splitlines()[:2])
        saved = torch.load(run.folder.fold(0).checkpoints[0], weights_only=True)
        summary, identity = (json.loads((run.path / name).read_text()) for name in ("summary.json", "run.json"))
        parts = catalog, entry, summary, identity, np.load(run.folder.counts_file), weights(run), saved
        return [set(part) for part in (*parts, saved["progress"], saved["progress"]["log"][0], saved["learner"])]

    released = spellings(unpacked("v1-clouds"))
    new = spellings(cloudseg.train(*SETTINGS["v1-clouds"].split(), "output=new"))
    assert [theirs - ours for theirs, ours in zip(released, new)] == [set()] * len(released)
