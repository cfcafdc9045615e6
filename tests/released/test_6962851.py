"""What the release 6962851 stored must open in every later one."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import cloudseg
from tests.helpers import only_run, rows_of, weights
from tests.released.commands import PACKS, RUNS, STORES, TUNE, WRONG, settings


@pytest.fixture(autouse=True)
def _unpacked(_in_own_folder, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("6962851.zip"), ".")
    monkeypatch.syspath_prepend(Path.cwd())
    sys.modules.pop("released_code", None)


@pytest.mark.parametrize("name", RUNS)
def test_a_finished_run_has_nothing_left_to_train(name, command):
    printed = command("train", "--resume", name)
    assert f"Run: {cloudseg.Run(name).path} (" in printed and "epoch" not in printed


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
    assert "resuming after step 1" in command("train", "--resume", only_run("stopped"))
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
def test_the_files_still_give_the_labels_that_they_gave(name):
    root, options = STORES[name]
    released = [file.read_bytes() for file in Path("cache").glob("8x12-*/records.u8")]
    fresh = cloudseg.prepare(root, (8, 12), cache_dir="cache", **options)
    mark = "+" * (root == "bands")  # That release marked the hashes of planar files.
    entries = [replace(each, digest=each.digest + mark) for each in fresh.catalog.entries]
    assert replace(fresh.catalog, entries=entries).digest == json.loads(Path("digests.json").read_text())[name]
    assert (fresh.path / "records.u8").read_bytes() in released


@pytest.mark.filterwarnings("ignore::cloudseg.system.errors.CloudsegWarning")
@pytest.mark.parametrize("name", WRONG)
def test_a_run_whose_result_was_wrong_still_opens_and_goes_on(name, command):
    shutil.unpack_archive(Path(__file__).with_name("6962851-wrong.zip"), ".")
    own = WRONG[name]
    old = only_run(f"wrong-{name}")
    assert cloudseg.Run(old).score == json.loads((old / "summary.json").read_text())["score"]
    assert cloudseg.load(old).probabilities(next(Path(own.split()[0].partition("=")[2], "images").iterdir())).any()
    command("train", "--resume", old, "fold=all")
    assert cloudseg.Run(old).scored_folds == [0, 1]


def test_the_values_of_a_runs_masks_are_known_from_its_note(command):
    command("predict", "multiclass", "--images", "indices/images", "--out", "out")
    assert rows_of("out/_classes.csv") == [["0", "sky"], ["1", "a"], ["2", "b"]]
