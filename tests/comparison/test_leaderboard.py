"""`cloudseg runs`, and calling a run by its name or hash."""

import json
import shutil
from pathlib import Path

import pytest

import cloudseg
from cloudseg.runs.records import RunLabel
from tests.helpers import without_torch

RATES = (0.0, 0.05, 0.02)


@pytest.fixture(scope="module")
def trained(tiny, tmp_path_factory):
    """Three named runs, one of another metric, one that failed and one that was stopped."""
    output = tmp_path_factory.mktemp("trained")
    common = [*tiny, f"output={output}"]
    for rate in RATES:
        cloudseg.train(*common, "trainer.epochs=5", f"trainer.lr={rate}", f"name=lr {rate}")
    cloudseg.train(*common, "metric=iou", "predict.submit=false")
    with pytest.raises(cloudseg.CloudsegError):
        cloudseg.train(*common, "trainer.lr=1e30")
    stopped = cloudseg.train(*common, "trainer.epochs=50", "trainer.max_minutes=0.00001")
    assert cloudseg.leaderboard(output).status.tolist().count("cut short") == 1
    for file in (stopped.folder.summary_file, stopped.folder.fold(0).model):  # As a signal would have left it.
        file.unlink()
    return output


@pytest.fixture(autouse=True)
def runs(trained, _in_own_folder):
    shutil.copytree(trained, "runs")
    return [cloudseg.Run(f"lr {rate}") for rate in RATES]


def test_runs_are_ranked_and_those_without_a_score_come_last(runs, command):
    found = json.loads(command("runs", "--json"))
    by_dice = [each for each in found if each["metric"] == "dice"]
    assert [each["score"] for each in by_dice[:3]] == sorted((run.score for run in runs), reverse=True)
    assert [each["status"] for each in by_dice[3:]] == ["failed", "unfinished"] and Path(found[0]["path"]).is_dir()
    assert set(by_dice[0]["settings"]) == {"trainer.lr", "trainer.epochs"}


def test_the_dataframe_has_a_column_for_each_key_that_differs():
    assert cloudseg.leaderboard().set_index("name")["trainer.lr"]["lr 0.05"] == 0.05


def test_the_text_fits_the_terminal_and_keeps_metrics_apart(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    shown = command("runs")
    assert max(map(len, shown.splitlines())) <= 80 and "5 runs: clouds, dice" in shown and "1 run: clouds, iou" in shown
    assert "lr=0.05" in shown and "[failed" in shown and "1/3" in shown


def test_it_needs_no_torch():
    assert "lr 0.05" in without_torch("from cloudseg.cli.main import execute; assert execute(['runs']) == 0")


def test_a_name_stays_when_the_command_is_repeated_without_it(tiny):
    assert cloudseg.train(*tiny, "trainer.epochs=5", "trainer.lr=0.05").name == "lr 0.05"


def test_commands_take_a_name_or_the_start_of_a_hash(runs, command):
    spellings = "lr 0.05", runs[1].identity.hash[:6], "runs/lr 0.05"
    assert {cloudseg.Run(each).path for each in spellings} == {runs[1].path}
    assert "Submission" in command("submit", "lr 0.05", runs[2].identity.hash[:5], "--out", "blend.csv")
    assert "baseline" in command("compare", "lr 0.05", "lr 0.02", "--baseline", "lr 0.02")
    assert cloudseg.load("lr 0.05").classes == runs[1].catalog.classes


def test_a_name_that_two_runs_have_is_refused(runs, command):
    runs[0].folder.write_label(RunLabel("lr 0.05"))
    assert "could mean" in command("errors", "lr 0.05", status=1)
