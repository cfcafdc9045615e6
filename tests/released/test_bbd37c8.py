"""What the release bbd37c8 stored must open, compare, blend and go on in every later one."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import cloudseg
from cloudseg.models.build import ARCHITECTURES
from cloudseg.overrides.compose import to_config
from cloudseg.planning.plan import load_plan, overrides_of
from cloudseg.runs.migrations.settings import upgraded_settings
from cloudseg.system.plugins import import_path
from tests.guarantees.conftest import _on_the_cpu, contents  # noqa: F401
from tests.helpers import only_run
from tests.released.commands import LATEST, LATEST_PACKS, LATEST_RUNS, LATEST_STOPPED


@pytest.fixture(autouse=True)
def _unpacked(_in_own_folder, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("bbd37c8.zip"), ".")
    monkeypatch.syspath_prepend(Path.cwd())
    sys.modules.pop("released_code", None)


def folder(name):
    return cloudseg.Run(f"runs/{name}").path


def gives_what_it_gave(models, name, expected):
    root = Path(cloudseg.Run(folder(name)).config.data.root)
    image = next(file for part in ("test_images", "imagesTs") for file in root.glob(f"{part}/*"))
    found = cloudseg.load(models, trust_code=True).probabilities(image)
    return np.abs(255 * found - np.load(f"expected/{expected}.npy")).max() < (6 if name == "int8" else 1.01)


@pytest.mark.parametrize("name", LATEST_RUNS)
def test_a_run_scores_and_predicts_as_it_did(name):
    run = cloudseg.Run(folder(name))
    assert cloudseg.compare(run).table.score[0] == pytest.approx(
        json.loads(run.folder.summary_file.read_text())["score"]
    )
    assert gives_what_it_gave(run, name, name)


@pytest.mark.parametrize("names", ["volumes+volumes-1", "scene+scene-1", "planned+stretch"])
def test_runs_compare_and_blend_as_they_did(names):
    runs = list(map(folder, names.split("+")))
    assert len(cloudseg.compare(*runs).table) >= 1
    assert gives_what_it_gave(runs, names.partition("+")[0], names)


def test_a_released_run_compares_and_blends_with_a_new_one(command):
    new = cloudseg.train(*LATEST.split(), "data.root=photos", "resize=32x32", "loss=bce")
    assert len(cloudseg.compare(folder("planned"), new).table) == 2
    assert "The blend of these 2 runs" in command("submit", folder("planned"), new.path, "--out", "blend.csv")


@pytest.mark.parametrize("name", LATEST_PACKS)
def test_a_pack_predicts_as_it_did(name):
    assert gives_what_it_gave(f"packs/{name}", LATEST_PACKS[name].split()[0], f"pack-{name}")


def test_a_run_and_a_pack_know_what_they_learned_from():
    for model in (folder("white"), "packs/white"):
        result = cloudseg.evaluate(model, data="deep", trust_code=True)
        assert result.catalog.ids == list(cloudseg.Run(folder("white")).oof)


def test_a_plan_opens_and_its_settings_compose():
    (file,) = Path("runs/plans").glob("*.json")
    assert to_config(overrides_of(load_plan(file))).fold == cloudseg.Run(folder("planned")).config.fold


@pytest.mark.parametrize("name", LATEST_STOPPED)
def test_a_stopped_run_ends_in_the_weights_that_the_release_gave(name, command):
    assert "resuming after step 1" in command("train", "--resume", only_run(name))
    ours, theirs = (
        load_file(cloudseg.Run(only_run(name)).folder.fold(0).final.model),
        load_file(f"expected/{name}.safetensors"),
    )
    assert ours.keys() == theirs.keys() and all(np.allclose(ours[key], theirs[key], atol=1e-3) for key in ours)


@pytest.mark.parametrize("name", ["white", "marked", "boxes", "rows", "stretch"])
def test_a_run_trains_a_further_fold_on_the_data_as_it_read_it(name):
    before = cloudseg.Run(folder(name))
    run = cloudseg.train("fold=all", resume=before.path)
    assert run.scored_folds == [0, 1] and run.summary["images"] == 8 and run.identity.hash == before.identity.hash


def test_a_read_only_run_goes_on_in_a_copy_with_data_that_has_moved(command):
    path = only_run("stopped")
    shutil.move("photos", "elsewhere")
    for each in [path, *path.rglob("*")]:
        each.chmod(0o555 if each.is_dir() else 0o444)
    before = contents(path)
    assert "data.root=FOLDER" in command("train", "--resume", path, "output=next", status=1)
    assert "read-only" in command("train", "--resume", path, "output=next", "data.root=elsewhere")
    assert contents(path) == before and cloudseg.Run(only_run("next")).score is not None
    assert "already finished" in command("train", "--resume", path, "output=next", "data.root=elsewhere")
    assert "trainer.lr cannot be set" in command("train", "--resume", only_run("next"), "trainer.lr=1", status=1)
    assert "Name the original data" in command("train", "--resume", only_run("next"), "data.root=deep", status=1)
    assert cloudseg.Run(only_run("next")).config.data.root.endswith("elsewhere")


@pytest.mark.parametrize("path", ["hybrid.Hybrid", "light.Light", "multi_probe.MultiProbe", "probe.Probe", "slim.Slim"])
def test_a_model_that_was_named_by_its_import_path_is_found(path):
    stored = cloudseg.Run(folder(next(iter(LATEST_RUNS)))).folder.stored_settings
    stored["model"]["arch"] = f"cloudseg.models.{path}"
    found = import_path(upgraded_settings(stored)["model"]["arch"], "model.arch")
    assert found is ARCHITECTURES[path.partition(".")[2]]
