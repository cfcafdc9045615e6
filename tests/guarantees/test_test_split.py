"""`data.test` is scored from the submission's own predictions, and gets the score that `evaluate` gives."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import cloudseg
from cloudseg.inference.predictor import Predictor
from tests.guarantees.conftest import scene, train, write
from tests.guarantees.kinds import SETTINGS, draw_kind


@pytest.fixture
def predicted(monkeypatch):
    """How many inputs the networks have been given."""
    counts, usual = [], Predictor.results

    def results(self, images, store):
        for each in usual(self, images, store):
            counts.append(1)
            yield each

    monkeypatch.setattr(Predictor, "results", results)
    return counts


def same_as_evaluate(run, **options):
    kept, anew = json.loads((run.path / "test.json").read_text()), cloudseg.evaluate(run, **options).to_dict()
    assert anew["score"] > 0 and {key: kept[key] for key in anew} == json.loads(json.dumps(anew))


def colours(split, seeds, classes=2):
    for seed in seeds:
        image, mask = scene(seed, classes)
        mask[:3] = 255 * (seed % 2)
        write(f"set/{split}/images/{seed}.png", image)
        write(f"set/{split}/masks/{seed}.png", np.roll(mask, seed % 3, 1))


@pytest.mark.parametrize("kind", ["masks", "dicom", "volumes", "scenes"])
def test_it_costs_the_passes_that_are_planned(kind, predicted):
    draw_kind(kind, "set/train")
    draw_kind(kind, "set/test", count=3, first=20)
    counts = {}
    for name, changes in {"no": ["predict.submit=false"], "submitted": [], "scored": ["data.test=test"]}.items():
        predicted.clear()
        run = train(*SETTINGS[kind], "trainer.epochs=12", f"output={name}", *changes)
        counts[name] = len(predicted)
    one_pass, passes = counts["submitted"] - counts["no"], 2 if kind == "scenes" else 1
    assert one_pass > 0 and counts["scored"] - counts["no"] == passes * one_pass
    assert run.catalog.kind.test_passes(run.config) == passes
    same_as_evaluate(run, data="set", split="test")


@pytest.mark.parametrize("changes", [["task=multiclass"], ["metric=object_ap"], ["data.submission_size=20x24"]])
def test_ignored_pixels_copies_and_relatives(changes):
    colours("train", range(8))
    colours("test", [0, 20, 21, 22])
    shutil.copy("set/test/images/20.png", "set/test/images/23.png")
    shutil.copy("set/test/masks/21.png", "set/test/masks/23.png")
    run = train("data.test=test", "data.ignore=255", "trainer.epochs=15", *changes)
    assert json.loads((run.path / "test.json").read_text())["images"] == 4
    same_as_evaluate(run, data="set", split="test")


def test_images_that_the_submission_lacks_are_predicted():
    colours("train", range(8))
    colours("test", [20, 21])
    colours("../other/all", [21, 30, 31])
    run = train("data.test=other/all", "data.ignore=255", "trainer.epochs=15")
    assert len(Path(run.submission).read_text().splitlines()) == 1 + 2 * 2
    same_as_evaluate(run, data="other/all")
