"""`cloudseg errors`."""

import csv
from pathlib import Path

import pytest

import cloudseg
from cloudseg.blending.ensemble import Ensemble
from cloudseg.comparison.errors import Errors


@pytest.mark.parametrize("metric", ["dice", "iou", "global_dice", "object_ap"])
@pytest.mark.sampled(3)
def test_errors_add_up_to_one_minus_the_score(metric, tiny, command):
    tiny = [*tiny, "data.submission_size=32x48"]
    run, other = (cloudseg.train(*tiny, "fold=all", f"metric={metric}", f"trainer.epochs={n}") for n in (6, 2))
    errors = Errors.of(run)
    assert sum(errors.parts.values()) == pytest.approx(1 - run.score)
    for section in (errors.by_class(), errors.by_size()):
        assert sum(float(row[-1]) for row in section.rows if row[0] != "all") == pytest.approx(1 - run.score, abs=3e-4)
    shown = command("errors", run.path, "--against", other.path, "--csv", "errors.csv")
    rows = list(csv.DictReader(Path("errors.csv").read_text().splitlines()))
    assert len(rows) == 18 * 4 and sum(float(row["against_lost"]) for row in rows) == pytest.approx(1 - other.score)
    assert f"{other.score - run.score:+.4f}" in shown and "each of 2 runs" in shown
    assert errors.headline in (run.path / "report.html").read_text()


def test_the_parts_of_dice_by_hand(tiny, command):
    run = cloudseg.train(*tiny, "fold=all", "trainer.epochs=6")
    ensemble = Ensemble([run])
    wanted = dict.fromkeys(["missed", "shape", "false alarm"], 0)
    for row, fold in enumerate(run.folds):
        for ours, true in zip(
            ensemble.scores.part_rules[fold].masks(ensemble.out_of_fold(row)), ensemble.truth(row).masks
        ):
            overlap = (ours & true).sum()
            if ours.any() or true.any():
                kind = "shape" if overlap else "missed" if true.any() else "false alarm"
                wanted[kind] += (1 - 2 * overlap / (ours.sum() + int(true.sum()))) / 72
    assert Errors.of(run).parts == pytest.approx(wanted)
    assert "each of 3 folds" in command("errors", run.path, "--every-fold")
