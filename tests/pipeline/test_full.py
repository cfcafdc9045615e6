import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import cloudseg
from cloudseg.runs.run import Run
from cloudseg.system.errors import CloudsegWarning
from tests.helpers import only_run


def test_a_full_run_trains_on_everything_and_takes_the_rule_of_its_folds(tiny, scenes, command):
    settings = [*tiny, "trainer.epochs=8"]
    image = next((scenes / "test_images").iterdir())
    with pytest.warns(CloudsegWarning, match="threshold of 0.5.*fold=all"):
        printed = command("train", *settings, "fold=full")
        full = Run(only_run("runs"))
        model = cloudseg.load(full)
    assert "training on 18, holding out 0" in printed and "has no score" in printed and "Out-of-fold" not in printed
    assert full.score is None and not len(full.oof) and full.submission.exists()
    assert np.array_equal(model.predict(image), model.probabilities(image) > 0.5)
    plain = full.submission.read_text()

    other = cloudseg.train(*settings, "fold=all", "seed=1")
    with pytest.warns(CloudsegWarning, match="threshold of 0.5"):  # Another experiment lends no rule.
        cloudseg.load(full)
    folds = cloudseg.train(*settings, "fold=all")
    printed = command("train", *settings, "fold=full")
    assert f"Its rule is from {folds.path.name}" in printed and "epoch" not in printed
    assert full.submission.read_text() != plain
    written = full.submission.stat().st_mtime_ns
    command("train", *settings, "fold=full")
    assert full.submission.stat().st_mtime_ns == written  # Under the same rule, nothing is predicted again.

    moved = Path(shutil.copytree(full.path, "elsewhere/moved"))
    for place in (full.path, moved):
        model = cloudseg.load(place)
        assert model.rule.to_dict(model.classes) == folds.summary["rule"]
        assert not np.array_equal(model.probabilities(image), cloudseg.load(folds).probabilities(image))
        assert "there is no score" in command("submit", place, "--out", "again.csv")
        assert Path("again.csv").read_text() == full.submission.read_text()
    command("pack", moved, "--out", "pack")
    assert "Score: none" in Path("pack/README.md").read_text() and "fold=full" in Path("pack/README.md").read_text()
    assert np.array_equal(cloudseg.load("pack").predict(image), model.predict(image))

    # In a blend, the out-of-fold predictions of its folds stand in for it.
    assert f"{folds.score:.4f}  {full.path}" in command("submit", full.path, other.path, "--out", "blend.csv")
    assert "fold=all" in command("submit", moved, other.path, "--fit-weights", "--out", "blend.csv", status=1)
    assert [each["status"] for each in json.loads(command("runs", "--json"))] == ["scored", "scored", "full"]
    assert "fold=full has no score" in command("compare", "runs")
    assert "holds nothing out" in command("errors", full.path, status=1)
    for key in ("model.init_from", "data.pseudo"):
        assert "would leak" in command("train", *settings, f"{key}={full.path}", status=1)
    assert "training on 21" in command(
        "train", *tiny, "fold=full", f"data.pseudo={folds.path}", f"model.init_from={folds.path}"
    )
