"""Whatever is stored is checked before it is trusted, and what can be made again is."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import optuna
import pytest

import cloudseg
from cloudseg.experiments.study import ended_trials, is_behind, open_study
from cloudseg.system.disk_space import free_bytes
from cloudseg.system.errors import CloudsegError, CloudsegWarning
from tests.guarantees.conftest import draw, settings, train
from tests.helpers import same_weights, slow

STORED = "model.arch=Probe", "backbone=resnet10", "backbone.pretrained=false", "backbone.stored=all", "trainer.epochs=1"


def zero(file, random):
    file.write_bytes(bytes(file.stat().st_size))


def flip_a_bit(file, random):
    content = bytearray(file.read_bytes())
    content[random.integers(len(content))] ^= 1
    file.write_bytes(content)


def cut(file, random):
    file.write_bytes(file.read_bytes()[: random.integers(file.stat().st_size)])


def delete(file, random):
    file.unlink()


@pytest.mark.parametrize("damage", [slow(zero), flip_a_bit, slow(cut), delete])
@pytest.mark.parametrize("changes", [("trainer.epochs=1",), STORED], ids=["pixels", "features"])
def test_a_damaged_store_is_built_again(changes, damage):
    draw(test=0)
    right = train(*changes)
    (seal,) = [
        each for each in Path("cache").glob("*/seal.json") if ("features" in each.parent.name) == (changes == STORED)
    ]
    random = np.random.default_rng(0)
    for number, name in enumerate(json.loads(seal.read_text())["files"]):
        damage(seal.with_name(name), random)
        with pytest.warns(CloudsegWarning, match="is built again"):
            assert same_weights(train(*changes, f"output=again-{number}"), right)


def test_one_changed_digit_in_a_pack_or_a_rule_is_noticed(run, command):
    command("pack", run.path, "--out", "pack")
    manifest = Path("pack/pack.json")
    text = manifest.read_text()
    places = [found.start() for found in re.finditer(r"[1-8](?![0-9]{4})", text)]
    for place in np.random.default_rng(0).choice(places, 30):
        manifest.write_text(text[:place] + str(int(text[place]) + 1) + text[place + 1 :])
        with pytest.raises(CloudsegError, match="pack"):
            cloudseg.load("pack")
    summary = run.path / "summary.json"
    right = run.submission.read_text()
    summary.write_text(re.sub(r'"gate": [\d.]+', '"gate": 0.999', summary.read_text()))
    assert "summary.json is damaged" in command("predict", run.path, "--images", "set/images", "--out", "out", status=1)
    assert train().submission.read_text() == right


@pytest.mark.parametrize("schedule", [{}, {"epochs": 0}, {"epochs": "3"}])
def test_a_schedule_without_epochs_is_named(schedule, command):
    draw(test=0)
    changes = "trainer.epochs=auto", "trainer.max_minutes=0.0001"
    with pytest.warns(CloudsegWarning, match="Not even one epoch"):
        run = train(*changes)
    (run.path / "schedule.json").write_text(json.dumps({"format_version": 1, **schedule}))
    assert "schedule.json is damaged" in command("train", *settings(*changes), status=1)


def test_a_journal_that_is_cut_anywhere_opens(tmp_path):
    journal = tmp_path / "study.jsonl"
    study = open_study(journal)
    for _ in range(3):
        study.tell(study.ask({"x": optuna.distributions.FloatDistribution(0, 1)}), 0.5)
    whole = journal.read_bytes()
    for length in [len(whole) - 25, *np.random.default_rng(0).integers(1, len(whole), 10)]:
        journal.write_bytes(whole[:length])
        with pytest.warns(CloudsegWarning, match="damaged"):
            study = open_study(journal)
        assert len(ended_trials(study)) == whole[:length].count(b'"values":[0.5]') - (
            whole[:length].rpartition(b"\n")[2].count(b'"values":[0.5]')
        )
        study.tell(study.ask(), 1)
        assert open_study(journal).best_value == 1


def test_a_trial_is_judged_by_its_running_score_and_the_lock_is_no_link(tmp_path, monkeypatch):
    monkeypatch.setattr("os.symlink", lambda *_: pytest.fail("Windows may refuse a link"))
    study = open_study(tmp_path / "study.jsonl")
    for score in (0.5, 0.6, 0.7):
        assert not is_behind(study, 2, 0)
        trial = study.ask()
        trial.report(0.9, 1)
        trial.report(score, 2)
        study.tell(trial, score)
    assert is_behind(study, 2, 0.59) and not is_behind(study, 2, 0.61)


def test_a_named_search_gives_each_run_a_name_of_its_own(command):
    draw(test=0)
    command("tune", *settings("name=x", "trainer.epochs=1", "trainer.lr=interval(1e-3,1e-1)"), "--trials", 2)
    names = [cloudseg.Run(file.parent).name for file in Path("runs").glob("*/run.json")]
    assert len(set(names)) == len(names) == 3 and "x" in names


def test_a_custom_metric_needs_no_second_store():
    draw(test=0)
    train("trainer.epochs=1")
    train("trainer.epochs=1", "metric=tests.plugins.Matched")
    assert len(list(Path("cache").glob("*/store.json"))) == 1


def test_kaggles_disk_counts_for_less_than_it_shows(monkeypatch, tmp_path):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=2**40, used=0, total=2**40))
    assert free_bytes(tmp_path) == 2**40
    monkeypatch.setenv("KAGGLE_KERNEL_RUN_TYPE", "Batch")
    assert 40e9 < free_bytes(tmp_path) <= 50e9
