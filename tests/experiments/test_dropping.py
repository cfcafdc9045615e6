"""`cloudseg train -m --drop`."""

import json

import numpy as np
import pytest

import cloudseg
from benchmarks.dropping import simulated
from cloudseg.comparison.statistics import holm


def test_a_sweep_drops_arms_but_never_the_baseline(tiny, command, monkeypatch):
    monkeypatch.setattr(
        "cloudseg.experiments.dropping.hopeless", lambda scores: np.array([1, 0, 1]) * (scores.shape[1] > 1)
    )
    shown = command(
        "train", "-m", "--drop", *tiny, "data.submission_size=32x48", "fold=all", "trainer.lr=0,0.02,0.001", "seed=0,1"
    )
    found = {
        (run["settings"]["trainer.lr"], run["status"], len(run["folds_done"]))
        for run in json.loads(command("runs", "--json"))
    }
    assert found == {(0, "scored", 3), (0.02, "scored", 3), (0.001, "dropped", 2)}
    assert "Dropped trainer.lr=0.001 after 2 folds" in shown and "3 of 3 folds" in shown
    comparison = cloudseg.compare("runs")
    alone = cloudseg.compare([run for arm in comparison.arms for run in arm.runs])
    assert comparison.rows[1]["p"] == pytest.approx(min(1, 2 * alone.rows[1]["p"])) and "dropped" in str(comparison)
    assert holm(np.array([0.01, 0.04]), untested=2).tolist() == pytest.approx([0.04, 0.12])


@pytest.mark.parametrize("arms", [2, 4, 8, 16])
@pytest.mark.parametrize("spread", [0.5, 2, 8])
def test_the_true_best_is_seldom_dropped(arms, spread):
    lost, saving = simulated(arms, spread, sweeps=300)
    assert lost < 0.02 and (saving > 1.2 or spread < 8 or arms < 4)
