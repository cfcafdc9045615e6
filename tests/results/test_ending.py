"""What `train` shows while it runs, and how it ends."""

import os
import pty
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import cloudseg
from cloudseg.comparison.advice import next_step
from cloudseg.comparison.errors import Errors
from cloudseg.system.errors import CloudsegWarning
from tests.helpers import PROJECT, only_run, slow
from tests.results.conftest import SETTINGS, discs, train

LEARNING = "model.arch=tests.plugins.Tiny", "trainer.lr=0.02", "trainer.epoch_steps=10", "trainer.batch_size=4"


@pytest.mark.parametrize(
    "more", [["fold=all"], slow(["fold=all", "trainer.devices=2", "trainer.accelerator=cpu"])], ids=str
)
def test_a_terminal_gets_one_bar_for_all_folds(more):
    discs()
    ours, theirs = pty.openpty()
    settings = [each for each in SETTINGS if each.partition("=")[0] not in " ".join(LEARNING) + " trainer.epochs"]
    command = [sys.executable, PROJECT / "train.py", *settings, *LEARNING, "trainer.epochs=20", "report=false", *more]
    process = subprocess.Popen(
        command, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    )
    os.close(theirs)
    printed = b""
    with suppress(OSError):
        while part := os.read(ours, 65536):
            printed += part
    text = re.sub(r"\x1b\[[0-9;?]*\w", "", printed.decode())
    assert process.wait() == 0, text
    shares = list(map(int, re.findall(r"Training \S+ +(\d+)% .*?loss \d", text)))
    assert shares == sorted(shares) and shares[0] < 50 < shares[-1]
    assert re.search(r"\d+%  \d+ s left  loss \d\.\d+  Dice \d\.\d+  fold 1", text)


def test_a_log_has_no_bar_and_ends_with_the_score_a_report_and_a_command(command):
    discs()
    printed = command("train", *SETTINGS, "fold=all", "trainer.epochs=8", "trainer.validate_every=1", "report=null")
    run = cloudseg.Run(only_run("runs"))
    assert "\x1b" not in printed and "\r" not in printed and "submission" not in printed.lower()
    assert run.path.name.startswith("set-") and "1 run: set, " in command("runs")
    low, high = map(float, re.search(r"95% interval (\S+) to (\d\.\d+)", printed).groups())
    assert low < run.score < high
    assert f"Report: {run.path.relative_to(Path.cwd()) if run.path.is_absolute() else run.path}/report.html" in printed
    command("errors", run.path, "--csv", "masks.csv")
    true, predicted, overlap = np.loadtxt("masks.csv", delimiter=",", skiprows=1, usecols=(6, 7, 8)).sum(axis=0)
    ratios = overlap / predicted, overlap / true, overlap / (true + predicted - overlap)
    assert re.search(r"[ |]+".join(f"{each:.4f}" for each in ratios), printed)
    assert printed.splitlines()[-1].startswith("  cloudseg predict ")
    assert not re.search(r"\b(tiers?|stores?|arms?|cross-fitted)\b", printed, re.IGNORECASE)


@pytest.mark.parametrize(
    ("settings", "erased", "words"),
    [
        (["resize=12x16"], [], "resize=32x32"),
        ([], [1, 4, 7], "--labels"),
        (["trainer.epochs=34", "trainer.epoch_steps=3", "trainer.batch_size=3"], range(1, 20), "cloudseg inspect"),
        (["trainer.epochs=2"], range(1, 20), "trainer.epochs=4"),
        ([*LEARNING, "trainer.epochs=3"], [], "trainer.epochs=6"),
    ],
    ids=["near the ceiling", "suspect labels", "nothing learned", "too few steps", "still rising"],
)
def test_the_next_command_suits_the_result_and_runs(settings, erased, words, command):
    discs(20, lambda number, mask: mask * (number not in erased))
    advice = command("train", *SETTINGS, "fold=all", *settings).splitlines()[-1]
    assert words in advice
    command(*shlex.split(advice)[1:])


def test_an_arm_of_a_sweep_gets_a_report_on_request(command):
    discs(4)
    command("train", "-m", *SETTINGS, "seed=0,1", "report=null")
    assert not list(Path("runs").glob("*/report.html"))
    command("train", "-m", *SETTINGS, "seed=0,1", "report=true")
    assert len(list(Path("runs").glob("*/report.html"))) == 2


def test_a_fixed_split_is_not_called_a_fold(command):
    for split, count in (("train", 4), ("val", 3), ("test", 2)):
        discs(count, size=(40 + count, 64))
        Path("all").mkdir(exist_ok=True)
        Path("set").rename(f"all/{split}")
    printed = command("train", *SETTINGS, "data.root=all", "data.validation=val", "resize=48x64") + command("runs")
    assert not re.search(r"of.fold|\d folds|fold \d|\d/2\b.*now", printed) and "of the split 'val'" in printed
    assert "Test predictions: " in printed and (only_run("runs") / "submission.csv").exists()


def test_a_name_that_another_run_has_is_warned_of_but_not_in_a_sweep(command, recwarn):
    discs(4)
    command("train", "-m", *SETTINGS, "seed=0,1", "name=both")
    train("name=first")
    train("name=first")
    assert not [each for each in recwarn if "is named" in str(each.message)]
    with pytest.warns(CloudsegWarning, match="is named first too"):
        train("name=first", "seed=2")


def test_a_run_of_a_few_steps_is_told_to_train_for_longer():
    discs(4)
    errors = Errors.of(train("trainer.epochs=8", "trainer.validate_every=1"))
    assert "predict" in next_step(errors, []).command
    trainer = errors.run.config.trainer
    trainer.epochs, trainer.max_minutes = "auto", 2
    reason, command = next_step(errors, [])
    assert reason.startswith("Only 8 steps") and command == "cloudseg train trainer.max_minutes=6"


def test_a_stray_background_is_named_with_a_setting_that_ignores_it(command):
    def in_colours(number, mask):
        colours = np.where(mask[..., None], np.uint8([250, 0, 0]), np.uint8([155, 155, 155]))
        colours[:3, :3] = 0
        return colours

    discs(6, in_colours)
    settings = *SETTINGS, "task=multiclass", "model.arch=tests.plugins.Tiny"
    found = re.search(r"only 0.29% of the pixels.* add (\S+)\.\n", command("train", *settings))
    assert (155, 155, 155) in cloudseg.Run(only_run("runs")).catalog.colours
    assert "The background has" not in command("train", *settings, *shlex.split(found[1]))
