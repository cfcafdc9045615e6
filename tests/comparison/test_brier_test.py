"""The Brier score of each held-out image, and what a comparison says of it."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import t

import cloudseg
from cloudseg.runs.find import find_runs
from cloudseg.scoring.brier import brier
from cloudseg.scoring.evidence import Truth

UNDECIDED = 1e-6
"""A margin within which no arms are equivalent."""


@pytest.mark.parametrize("seed", range(5))
def test_it_is_the_mean_squared_error_of_the_counted_pixels(seed):
    random = np.random.default_rng(seed)
    classes, *size = random.integers(1, 5), *random.integers(1, 400, 2)
    maps = random.integers(256, size=(classes + 1, *size), dtype=np.uint8)  # The last is that of objects' cores.
    masks = random.integers(2, size=(classes, *size), dtype=np.uint8)
    counted = random.random(size) < 0.7
    errors = (maps[:-1] / 255 - masks) ** 2
    assert brier(maps, Truth(masks)) == pytest.approx(errors.mean())
    assert brier(maps, Truth(masks, np.uint8(255 * counted))) == pytest.approx(errors[:, counted].mean())
    assert brier(maps, Truth(masks, np.zeros(size, np.uint8))) == 0


def by_fold(run):
    size = run.config.data.scoring_size
    errors = [((run.oof[name] - run.catalog.masks(row, size)) ** 2).mean() for row, name in enumerate(run.catalog.ids)]
    return [np.mean(errors, where=run.folds == fold) for fold in range(3)]


def test_it_gets_the_same_test_as_the_metric(study):
    stride, area = np.reshape(list(map(by_fold, find_runs([study]))), (2, 2, 3)).mean(axis=1)
    table = cloudseg.compare(study).table
    assert table.brier.tolist() == pytest.approx([stride.mean(), area.mean()], rel=1e-5)
    error = (stride - area).std(ddof=1) * (1 / 3 + 1 / 2) ** 0.5
    assert table.brier_p[1] == pytest.approx(2 * t.sf(abs((stride - area).mean()) / error, 2), abs=0.005)


@pytest.mark.parametrize(("added", "word"), [(-0.01, "better"), (0.01, "worse")])
def test_it_speaks_only_where_the_metric_cannot_tell_and_changes_no_verdict(study, command, added, word):
    before = cloudseg.compare(study, margin=UNDECIDED).verdict
    shutil.copytree(study, "copy")
    for run in find_runs(["copy"])[2:]:
        replace(run.folder.counts, brier=run.folder.counts.brier + added).save(run.folder.counts_file)
    printed = command("compare", "copy", "--margin", UNDECIDED)
    finding = f"is not the metric: downsample=area is {word} than downsample=stride"
    assert finding in printed and finding in Path("copy/report.html").read_text() and before in printed
    assert finding in json.loads(command("compare", "copy", "--margin", UNDECIDED, "--json"))["brier_verdict"]
    assert "Brier" not in command("compare", "copy", "--margin", 0.9)


@pytest.mark.parametrize("change", ["loss.dice=0.01", "rule.peak_share=0.02"])
def test_it_says_where_it_does_not_apply(study, tiny, change):
    other = cloudseg.train(*tiny, "downsample=stride", "fold=all", change)
    comparison = cloudseg.compare(find_runs([study])[0], other, margin=1e-15)
    assert comparison.rows[1]["brier_p"] is None and comparison.to_dict()["brier_verdict"] is None
    assert f"the two differ in settings ({change.partition('=')[0]})" in str(comparison)


def test_a_run_that_kept_none_gets_them_from_its_predictions(study):
    shutil.copytree(study, "old")
    for run in find_runs(["old"]):
        arrays = dict(np.load(run.folder.counts_file))
        del arrays["brier"]
        np.savez(run.folder.counts_file, **arrays)
    old, new = (cloudseg.compare(each, margin=UNDECIDED).table for each in ("old", study))
    assert old.brier.tolist() == new.brier.tolist() and old.brier_p[1] == new.brier_p[1]
    run.folder.fold(0).predictions.write_bytes(b"cut")
    assert "predictions of one of them cannot be read" in str(cloudseg.compare("old", margin=UNDECIDED))
