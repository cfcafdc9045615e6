"""The contract of a Segmenter: from run folders and images alone, it gives the masks that are submitted."""

import csv
import shutil
from pathlib import Path

import pytest

import cloudseg
from cloudseg.inference.from_runs import load_segmenter
from cloudseg.runs.ensemble import Ensemble
from tests.helpers import slow_encode

KINDS = {
    "one run": [[]],
    "flips and a head": [["predict.flips=true", "model.args.head=true", "downsample=stride", "trainer.epochs=30"]],
    "tiles": [["tiles=grid", "tiles.size=32x32"]],
    "stored layers": [["backbone.stored=all", "predict.flips=true", "model.args.head=true", "trainer.epochs=30"]],
    "stored layers and tiles, blended with pixels": [["backbone.stored=all", "tiles=grid", "tiles.size=32x32"], []],
    "a blend of two tiers": [[], ["resize=64x96", "downsample=stride"]],
}


@pytest.mark.parametrize("kind", KINDS)
def test_it_gives_the_submitted_masks_without_the_training_data(kind, tiny, scenes, cli, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)  # `submit` takes a GPU, which rounds otherwise.
    shutil.copytree(scenes, "data")
    common = [*tiny, "data.root=data", "cache.dir=cache", "trainer.epochs=10", "fold=all"]
    runs = [cloudseg.train(*common, *settings) for settings in KINDS[kind]]
    assert cli("submit", *(run.path for run in runs), "--out", "out.csv")[0] == 0
    for folder in ("data/train_images", "cache"):
        shutil.rmtree(folder)
    Path("data/train.csv").unlink()
    monkeypatch.setattr("cloudseg.models.split._cuts", {})  # As in a process that has not trained.
    if len(runs) == 1:  # Its rule is stored, and not fitted again.
        monkeypatch.setattr("cloudseg.scoring.scores.fit", None)

    segmenter = load_segmenter(Ensemble(runs), [3] * len(runs), [run.config for run in runs])
    tests = [cloudseg.prepare("data", run.config.resize, run.config.downsample, split="test") for run in runs]
    found = {
        f"{name}_{label}": slow_encode(mask)
        for name, masks in zip(tests[0].ids, segmenter.masks(tests), strict=True)
        for label, mask in zip(segmenter.classes, masks, strict=True)
    }
    with Path("out.csv").open() as file:
        assert found == dict(list(csv.reader(file))[1:]) and any(found.values())


def test_each_image_is_read_once(tiny, scenes, monkeypatch):
    run = cloudseg.train(*tiny, "rule.skip_black=true", "predict.flips=true")
    store = cloudseg.prepare(scenes, (32, 48), split="test")
    read, asked = store.read, []
    monkeypatch.setattr(store, "read", lambda index, *window: asked.append(index) or read(index, *window))
    list(load_segmenter(Ensemble([run]), [3], [run.config]).masks([store]))
    assert sorted(asked) == [0, 1, 2]
