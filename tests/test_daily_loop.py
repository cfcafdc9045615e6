"""`runs`, `errors`, `tune` and `--drop`."""

import csv
import json
import shlex
from pathlib import Path

import numpy as np
import pytest

import cloudseg
from benchmarks.dropping import simulated
from cloudseg.comparison.errors import Errors
from cloudseg.comparison.statistics import holm
from cloudseg.pipeline.tune import Search
from cloudseg.runs.ensemble import Ensemble
from tests.helpers import without_torch


def test_the_leaderboard(tiny, command, monkeypatch):
    runs = [cloudseg.train(*tiny, "trainer.epochs=5", f"trainer.lr={lr}", f"name=lr {lr}") for lr in (0.0, 0.05, 0.02)]
    cloudseg.train(*tiny, "metric=iou", "predict.submit=false")
    with pytest.raises(cloudseg.CloudsegError):
        cloudseg.train(*tiny, "trainer.lr=1e30")
    cloudseg.train(*tiny, "trainer.epochs=50", "trainer.max_minutes=0.00001")

    found = json.loads(command("runs", "--json"))
    by_dice = [each for each in found if each["metric"] == "dice"]
    assert [each["score"] for each in by_dice[:3]] == sorted((run.score for run in runs), reverse=True)
    assert [each["status"] for each in by_dice[3:]] == ["failed", "unfinished"] and Path(found[0]["path"]).is_dir()
    assert set(by_dice[0]["settings"]) == {"trainer.lr", "trainer.epochs"}
    assert cloudseg.leaderboard().set_index("name")["trainer.lr"]["lr 0.05"] == 0.05
    monkeypatch.setenv("COLUMNS", "80")
    shown = command("runs")
    assert max(map(len, shown.splitlines())) <= 80 and "5 runs: dice" in shown and "1 run: iou" in shown
    assert "lr=0.05" in shown and "[failed" in shown and "1/3" in shown
    without_torch("from cloudseg.cli.main import execute; assert execute(['runs']) == 0")

    assert cloudseg.train(*tiny, "trainer.epochs=5", "trainer.lr=0.05").name == "lr 0.05"
    assert {cloudseg.Run(each).path for each in ("lr 0.05", runs[1].hash[:6], "runs/lr 0.05")} == {runs[1].path}
    assert "Submission" in command("submit", "lr 0.05", runs[2].hash[:5], "--out", "blend.csv")
    assert "baseline" in command("compare", "lr 0.05", "lr 0.02", "--baseline", "lr 0.02")
    assert cloudseg.load("lr 0.05").classes == runs[1].catalog.classes
    cloudseg.train(*tiny, "trainer.epochs=5", "name=lr 0.05")
    assert "could mean" in command("errors", "lr 0.05", status=1)


@pytest.mark.parametrize("metric", ["dice", "iou", "global_dice", "object_ap"])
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


def test_tune_resumes_and_keeps_folds_out(tiny, command, monkeypatch):
    arguments = ["tune", *tiny, "trainer.epochs=6", "trainer.lr=0", "--trials", "5"]
    arguments += ["trainer.lr=tag(log,interval(1e-2,1e-1))", "loss=bce,bce_dice"]
    whole = command(*arguments, "output=whole")

    trained = []
    train = Search._train

    def killed(self, config, folds):
        trained.append(folds)
        if len(trained) == 6:
            raise KeyboardInterrupt
        return train(self, config, folds)

    with monkeypatch.context() as patched:
        patched.setattr(Search, "_train", killed)
        resumed = command(*arguments, status=130) + command(*arguments)
    assert [line for line in resumed.splitlines() if line.startswith("trial")] == [
        line for line in whole.splitlines() if line.startswith("trial")
    ]
    assert sum(2 in run["folds_done"] for run in json.loads(command("runs", "--json"))) == 2
    assert "The honest gain is" in resumed and not list(Path("runs").glob("*/submission.csv"))
    assert "3 of 3 folds already finished" in command(*shlex.split(resumed.splitlines()[-1])[1:])


def test_a_trial_that_is_stopped_does_not_shrink_a_comparison_to_its_one_fold(tiny, command, monkeypatch):
    monkeypatch.setattr("optuna.Trial.should_prune", lambda trial: trial.number == 1)
    command("tune", *tiny, "trainer.lr=0", "trainer.lr=tag(log,interval(1e-2,1e-1))", "--trials", "2")
    (stopped,) = [run for run in json.loads(command("runs", "--json")) if run["folds_done"] == [0]]
    assert stopped["status"] == "dropped"
    said = command("compare", "runs")
    assert "dropped" in said and "3 of 3 folds" in said


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("seed=1,2", "cannot be tuned"),
        ("loss=bce", "Nothing is searched"),
        ("trainer.lrr=interval(0,1)", "Did you mean"),
    ],
)
def test_a_bad_search_is_refused(setting, cause, tiny, command):
    assert cause in command("tune", *tiny, setting, status=1) and not Path("runs").exists()


def test_a_sweep_drops_arms_but_never_the_baseline(tiny, command, monkeypatch):
    monkeypatch.setattr(
        "cloudseg.pipeline.dropping.hopeless", lambda scores: np.array([1, 0, 1]) * (scores.shape[1] > 1)
    )
    shown = command("train", "-m", "--drop", *tiny, "fold=all", "trainer.lr=0,0.02,0.001", "seed=0,1")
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
