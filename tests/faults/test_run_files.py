"""Every file of a run is either verified or rebuilt from what remains."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import cloudseg
from cloudseg import CloudsegError
from cloudseg.runs.run import Run
from tests.faults.conftest import TRAIN
from tests.helpers import slow

COMMAND = [*TRAIN, "fold=all", "predict.flips=true"]
FILES = [
    *("run.json", "config.yaml", "labels.jsonl", "folds.csv", "summary.json", "tally.npz", "examples.json"),
    *("submission.csv", "fold-0/model.safetensors", "fold-0/oof.zip", "fold-0/counts.npz", "fold-0/checkpoint.pt"),
]
DAMAGE = {
    "cut": lambda file: file.write_bytes(file.read_bytes()[: file.stat().st_size // 2]),
    "deleted": Path.unlink,
}


def results(run):
    return [(run.path / name).read_bytes() for name in ("fold-0/model.safetensors", "fold-0/oof.zip", "submission.csv")]


@pytest.mark.filterwarnings("ignore:.*is damaged")
@pytest.mark.parametrize("damage", [slow(each) if each == "cut" else each for each in DAMAGE])
def test_a_damaged_file_never_changes_a_result_and_training_again_mends_it(run, cli, damage):
    before, score = results(run), run.score
    for name in FILES:
        DAMAGE[damage](run.path / name)
        status, printed = cli("submit", run.path, "--out", "out.csv")
        assert Path("out.csv").read_bytes() == before[2] if status == 0 else Path(name).name in printed, name
        status, printed = cli("compare", run.path)
        assert status == 0 or Path(name).name in printed or name == "summary.json", name
        again = cloudseg.train(*COMMAND, "trainer.accumulate=2")  # Training again would now give other weights.
        assert results(again) == before and again.score == score and cli("compare", "runs")[0] == 0, name


def test_a_config_that_is_cut_between_two_keys_is_refused(run, refused):
    config = run.path / "config.yaml"
    config.write_text(config.read_text().partition("predict:")[0])
    assert "config.yaml is damaged" in refused("submit", run.path, "--out", "out.csv")


def test_labels_and_weights_that_were_altered_in_place_are_refused(run, refused):
    model = run.folder.fold(1).model
    model.write_bytes(model.read_bytes()[:-3] + b"bad")
    assert "model.safetensors is damaged" in refused("submit", run.path, "--out", "out.csv")
    labels = run.path / "labels.jsonl"
    labels.write_text(labels.read_text().replace("train3.png", "train9.png"))
    assert "labels.jsonl is damaged" in refused("compare", "runs")


@pytest.mark.parametrize("also", [[], ["log.csv"]])
def test_lost_predictions_are_made_from_the_model_and_not_by_training_again(run, also):
    before = results(run)
    for name in ("oof.zip", "checkpoint.pt", *also):
        (run.folder.fold(0).path / name).unlink()
    assert results(cloudseg.train(*COMMAND, "trainer.accumulate=2")) == before


def test_a_fold_that_was_killed_before_its_last_log_row_takes_that_from_the_checkpoint(run):
    fold, losses = run.folder.fold(0), [row["loss"] for row in run.folder.fold(0).read_log()]
    fold.write_log(fold.read_log()[:-1])
    fold.predictions.unlink()
    assert [row["loss"] for row in cloudseg.train(*COMMAND).folder.fold(0).read_log()] == losses


@pytest.mark.parametrize("keep", [None, 0, 90, "four rows"])
def test_a_comparison_goes_on_without_a_log_and_names_it(run, cli, keep):
    other = cloudseg.train(*COMMAND, "trainer.epochs=1")
    for log in (run.folder.fold(0).path / "log.csv", *other.path.glob("*/log.csv")):
        text = log.read_text()
        log.unlink()
        if keep is not None and log.is_relative_to(run.path):
            log.write_text("".join(text.splitlines(True)[:5]) if keep == "four rows" else text[:keep])
    status, _ = cli("compare", "runs")
    result = json.loads(cli("compare", "runs", "--json")[1])
    assert (
        status == 0
        and str(run.folder.fold(0).path / "log.csv") in result["notes"][0]
        and Path("runs/report.html").exists()
    )
    assert [arm["train_minutes"] is None for arm in result["arms"]] == [False, True]


@pytest.mark.parametrize("rate", ["1e4", "1e5"])
def test_weights_that_diverge_are_never_saved(refused, rate):
    light = ["model.arch=Light", "backbone=resnet10", "backbone.pretrained=false", "trainer.epochs=1"]
    assert "diverged" in refused("train", *TRAIN, *light, "trainer.batch_size=2", f"trainer.lr={rate}")
    assert not list(Path("runs").rglob("*.safetensors")) and not list(Path("runs").rglob("submission.csv"))


def test_a_buffer_that_diverges_unseen_by_the_loss_is_caught_and_one_that_starts_infinite_is_not(refused):
    assert "running_var" in refused("train", *TRAIN, "model.arch=tests.plugins.Overflowing")
    assert cloudseg.train(*TRAIN, "model.arch=tests.plugins.Masked").score > 0


def test_stored_weights_that_predict_nan_are_refused(run, refused):
    fold = run.folder.fold(0)
    (fold.path / "hashes.json").unlink()
    state = {name: value * torch.nan if "decoder" in name else value for name, value in load_file(fold.model).items()}
    save_file(state, fold.model, {"format_version": "1"})
    assert "predictions are not finite" in refused("submit", run.path, "--out", "out.csv")


@pytest.mark.filterwarnings("ignore:Not even one epoch")
def test_a_lost_schedule_is_not_chosen_again():
    run = cloudseg.train(*TRAIN, "trainer.epochs=auto", "trainer.max_minutes=0.001")
    (run.path / "schedule.json").unlink()
    with pytest.raises(CloudsegError, match="schedule.json is missing"):
        Run(run.path).folder.epochs  # noqa: B018
