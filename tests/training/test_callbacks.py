"""Callbacks, and the trackers against their real libraries, on local files."""

import json
from pathlib import Path

import numpy as np
import pytest

import cloudseg
from cloudseg import CloudsegError
from cloudseg.system.errors import CloudsegWarning
from cloudseg.training.trackers.tensorboard import TensorBoard
from tests.helpers import same_weights

DIARY = "trainer.callbacks=[tests.plugins.Diary]"


def events():
    return [line.split() for line in Path("events.txt").read_text().splitlines()]


def curve(run, name, fold=0):
    return [row[name] for row in run.folder.fold(fold).read_log()]


def test_a_callback_hears_of_each_event_in_order_and_changes_nothing(tiny):
    run, heard = cloudseg.train(*tiny, DIARY), events()
    epoch = ["step"] * 3 + ["epoch"]
    assert [each[0] for each in heard] == ["start", *epoch, *epoch, "end", "run"]
    assert heard[0][1:] == ["fold-0", "Tiny", "True"] and heard[-1][1:] == [str(run.score), "True"]
    steps = np.array([each[1:] for each in heard if each[0] == "step"], float)
    assert steps[:, 0].tolist() == [1, 2, 3, 4, 5, 6]
    assert steps[:, 1].reshape(2, 3).mean(1) == pytest.approx(curve(run, "loss"), abs=1e-4)
    assert [float(each[2]) for each in heard if each[0] == "epoch"] == pytest.approx(curve(run, "score"), abs=1e-4)
    assert same_weights(run, cloudseg.train(*tiny))


def test_a_callback_can_set_the_rates(tiny):
    halted, still = (
        cloudseg.train(*tiny, "trainer.callbacks=[tests.plugins.Halting]"),
        cloudseg.train(*tiny, "trainer.lr=0"),
    )
    assert same_weights(halted, still)


@pytest.mark.slow
def test_each_rank_has_a_callback_and_only_the_first_a_folder(tiny):
    cloudseg.train(*tiny, DIARY, "trainer.devices=2")
    assert sorted(each[3] for each in events() if each[0] == "start") == ["False", "True"]
    assert [[each[0] for each in events()].count(name) for name in ("step", "epoch", "end", "run")] == [12, 4, 2, 1]


def test_what_is_no_callback_is_refused_before_a_run_is_made(tiny):
    with pytest.raises(CloudsegError, match=r"trainer\.callbacks.*Callback"):
        cloudseg.train(*tiny, "trainer.callbacks=[tests.plugins.Tiny]")
    assert not list(Path().glob("runs/*/run.json"))


def test_tensorboard_gets_settings_curves_the_score_and_pictures(tiny):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = cloudseg.train(*tiny, "trainer.tracker=tensorboard")
    board = EventAccumulator(str(run.path / "fold-0" / "tensorboard")).Reload()
    assert [each.value for each in board.Scalars("loss")] == pytest.approx(curve(run, "loss"), abs=1e-4)
    assert board.Scalars("held_out/score")[0].value == pytest.approx(run.score)
    assert b"trainer.lr: 0.02" in board.Tensors("settings/text_summary")[0].tensor_proto.string_val[0]
    assert board.Images("worst/1")[0].width > 50


def test_a_tracker_that_fails_leaves_the_training_alone(tiny, monkeypatch):
    monkeypatch.setattr(TensorBoard, "log_numbers", lambda *_: 1 / 0)
    with pytest.warns(CloudsegWarning, match="tensorboard failed"):
        assert cloudseg.train(*tiny, "trainer.tracker=tensorboard").submission.exists()


@pytest.mark.slow
def test_mlflow_gets_them_too_and_a_resumed_fold_keeps_its_entry(tiny, monkeypatch):
    mlflow = pytest.importorskip("mlflow")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path('mlflow.db').absolute()}")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    cloudseg.train(*tiny, "trainer.tracker=mlflow", "trainer.pause_minutes=0")
    run = cloudseg.train(*tiny, "trainer.tracker=mlflow", "fold=all")
    client = mlflow.MlflowClient()
    entries = client.search_runs([client.get_experiment_by_name("cloudseg").experiment_id])
    first, *_ = entries = sorted(entries, key=lambda each: each.info.run_name)
    assert [(each.info.run_name[-6:], each.info.status) for each in entries] == [
        (f"fold-{at}", "FINISHED") for at in range(3)
    ]
    history = sorted(client.get_metric_history(first.info.run_id, "loss"), key=lambda each: each.timestamp)
    assert [each.step for each in history] == [1, 1, 2]  # The pause ended a first epoch early.
    assert [each.value for each in history[1:]] == pytest.approx(curve(run, "loss"), abs=1e-4)
    assert first.data.params["trainer.lr"] == "0.02" and first.data.metrics["held_out/score"] == pytest.approx(
        run.score
    )
    assert "worst/1.png" in [each.path for each in client.list_artifacts(first.info.run_id, "worst")]


@pytest.mark.slow
def test_weights_and_biases_gets_them_too(tiny, monkeypatch):
    wandb = pytest.importorskip("wandb")
    for name in ("DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(Path.cwd()))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    try:
        run = cloudseg.train(*tiny, "trainer.tracker=wandb")
    finally:
        wandb.teardown()
    folders = sorted(Path("wandb").glob("offline-run-*"))
    written = b"".join(file.read_bytes() for each in folders for file in each.glob("*.wandb"))
    assert len({each.name.split("-")[3] for each in folders}) == 1  # A second in the same second gets a suffix.
    assert b"trainer.lr" in written and b"images_per_second" in written and json.dumps(run.score).encode() in written
    assert list(Path("wandb").glob("*/files/media/images/worst/*.png"))
