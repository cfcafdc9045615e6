"""`cloudseg tune`."""

import json
import shlex
from pathlib import Path

import pytest

from cloudseg.experiments.tune import Tuning


@pytest.mark.slow
def test_tune_resumes_and_keeps_folds_out(tiny, command, monkeypatch):
    arguments = ["tune", *tiny, "data.submission_size=32x48", "trainer.epochs=6", "trainer.lr=0", "--trials", "5"]
    arguments += ["trainer.lr=tag(log,interval(1e-2,1e-1))", "loss=bce,bce_dice"]
    whole = command(*arguments, "output=whole")

    trained = []
    train = Tuning._train

    def killed(self, config, folds):
        trained.append(folds)
        if len(trained) == 6:
            raise KeyboardInterrupt
        return train(self, config, folds)

    with monkeypatch.context() as patched:
        patched.setattr(Tuning, "_train", killed)
        resumed = command(*arguments, status=130) + command(*arguments)
    assert [line for line in resumed.splitlines() if line.startswith("trial")] == [
        line for line in whole.splitlines() if line.startswith("trial")
    ]
    assert sum(2 in run["folds_done"] for run in json.loads(command("runs", "--json"))) == 2
    assert "The honest gain is" in resumed and not list(Path("runs").glob("*/submission.csv"))
    assert "3 of 3 folds already finished" in command(*shlex.split(resumed.splitlines()[-1])[1:])


def test_a_trial_that_is_stopped_does_not_shrink_a_comparison_to_its_one_fold(tiny, command, monkeypatch):
    monkeypatch.setattr("cloudseg.experiments.tune.is_behind", lambda study, *_: len(study.trials) == 2)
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
