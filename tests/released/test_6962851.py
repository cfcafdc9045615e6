"""What the release 6962851 stored must open in every later one, and the commands that made it must find it again."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import cloudseg
from tests.helpers import only_run, rows_of, weights
from tests.released.commands import PACKS, RUNS, STOPPED, STORES, TUNE, WRONG, settings


@pytest.fixture(autouse=True)
def _unpacked(_in_own_folder, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("6962851.zip"), ".")
    monkeypatch.syspath_prepend(Path.cwd())
    sys.modules.pop("released_code", None)


def folders():
    return sorted(Path().glob("*/*/"))


@pytest.mark.parametrize("name", RUNS)
def test_the_same_command_finds_its_run_and_stores(name, command):
    before = folders()
    printed = command("train", *settings(RUNS[name]))
    assert f"Run: {cloudseg.Run(name).path} (" in printed and "epoch" not in printed
    assert {folder.name for folder in set(folders()) - set(before)} <= {"digests-v1", "decodes-v1", "related-v1"}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_writes_the_submission_that_it_wrote(name, command):
    command("submit", name, "--out", "again.csv")
    assert Path("again.csv").read_text() == (cloudseg.Run(name).path / "submission.csv").read_text()


@pytest.mark.parametrize("name", sorted(set(RUNS) - {"full"}))
def test_a_run_scores_what_it_scored(name):
    run = cloudseg.Run(name)
    stored = json.loads((run.path / "summary.json").read_text())
    assert cloudseg.compare(run).table.score[0] == pytest.approx(stored["score"]) == run.score
    assert len(run.oof) == len(run.image_scores) == 8


def test_the_leaderboard_knows_each_kind_of_run():
    table = cloudseg.leaderboard()
    assert dict(zip(table.name, table.status)) == dict.fromkeys(RUNS, "scored") | {"full": "full"}


def test_a_checkpoint_on_stored_layers_ends_in_the_weights_that_the_release_gave(command):
    printed = command("train", *settings(STOPPED))
    assert "resuming after step 1" in printed and "Storing" not in printed
    ours, theirs = weights(only_run("stopped")), load_file("resumed.safetensors")
    assert ours.keys() == theirs.keys() and all(np.allclose(ours[name], theirs[name], atol=1e-3) for name in ours)


@pytest.mark.parametrize("name", PACKS)
def test_a_pack_predicts_as_it_did(name, command):
    command("predict", f"packs/{name}", "--images", "table/test_images", "--out", "again.csv", "--trust-code")
    assert Path("again.csv").read_text() == Path(f"packs/{name}.csv").read_text()
    maps = cloudseg.load(f"packs/{name}", trust_code=True).probabilities("table/test_images/8.png")
    assert np.abs(255 * maps - np.load(f"packs/{name}.npy")).max() < 1.01


def test_a_study_goes_on_from_its_journal(command):
    printed = command("tune", *settings(TUNE), "--trials", "3")
    assert "trial 3/3" in printed and "trial 2/3" not in printed and len(list(Path("tuned").glob("*.jsonl"))) == 1


@pytest.mark.parametrize("name", STORES)
def test_a_store_is_found_and_the_files_still_give_its_labels(name, capsys):
    root, options = STORES[name]
    stored = cloudseg.prepare(root, (8, 12), cache_dir="cache", **options)
    assert "Preparing" not in capsys.readouterr().out
    fresh = cloudseg.prepare(root, (8, 12), cache_dir="empty", **options)
    assert fresh.catalog.digest == stored.catalog.digest == json.loads(Path("digests.json").read_text())[name]
    assert (fresh.path / "records.u8").read_bytes() == (stored.path / "records.u8").read_bytes()


@pytest.mark.filterwarnings("ignore::cloudseg.system.errors.CloudsegWarning")
@pytest.mark.parametrize("name", WRONG)
def test_a_run_whose_result_was_wrong_starts_anew_and_is_named(name, command):
    shutil.unpack_archive(Path(__file__).with_name("6962851-wrong.zip"), ".")
    own, fault = WRONG[name]
    old = only_run(f"wrong-{name}")
    printed = command("train", *settings(own), f"output=wrong-{name}")
    assert f"in place of {old}" in printed and fault in printed
    assert cloudseg.Run(old).score == json.loads((old / "summary.json").read_text())["score"]
    assert cloudseg.load(old).probabilities(next(Path(own.split()[0].partition("=")[2], "images").iterdir())).any()


def test_the_values_of_a_runs_masks_are_known_from_its_note(command):
    command("predict", "multiclass", "--images", "indices/images", "--out", "out", "--label-values")
    assert rows_of("out/_classes.csv") == [["0", "sky"], ["1", "a"], ["2", "b"]]
