import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import cloudseg
from cloudseg.blending.ensemble import Ensemble
from cloudseg.packs.load import open_models
from cloudseg.runs.run import Run


@pytest.fixture(scope="module")
def members(tiny, tmp_path_factory):
    common = [*tiny, "trainer.epochs=10", "fold=all", f"output={tmp_path_factory.mktemp('members')}"]
    return cloudseg.train(*common), cloudseg.train(
        *common, "resize=64x96", "downsample=stride", "model.args.head=true", "seed=1"
    )


def test_a_moved_run_predicts_the_same_file(members, scenes, cli, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)  # `submit` takes a GPU, which rounds otherwise.
    moved = Path(shutil.copytree(members[0].path, "moved"))
    config = moved / "config.yaml"
    config.write_text(config.read_text().replace(str(scenes), "/gone"))
    assert "--data ROOT" in cli("submit", moved, "--out", "out.csv")[1]
    shutil.copytree(scenes / "test_images", "new/test_images")
    shutil.copy(scenes / "sample_submission.csv", "new")
    assert cli("submit", moved, "--out", "out.csv", "--data", "new")[0] == 0
    assert Path("out.csv").read_text() == members[0].submission.read_text()
    assert re.search(r"_\w+,\d+ \d+", Path("out.csv").read_text())


def test_a_blend_is_the_mean_and_its_roles_can_be_split(members):
    first, second = (Ensemble([run]).out_of_fold(0) for run in members)
    both, split = Ensemble(members).out_of_fold(0), Ensemble(members[:1], members[1:]).out_of_fold(0)
    assert np.abs(both.maps - (first.maps / 2 + second.maps / 2)).max() <= 0.5
    assert np.allclose(both.presence, (first.presence + second.presence) / 2)
    assert np.array_equal(split.maps, first.maps) and np.array_equal(split.presence, second.presence)


def test_a_blend_prints_its_score_before_it_writes(members, scenes, cli):
    status, printed = cli("submit", members[0].path, "--presence", members[1].path, "--out", "blend.csv")
    assert status == 0 and f"{members[1].dice:.4f}  {members[1].path}" in printed
    assert printed.index("Out-of-fold Dice") < printed.index("Submission: blend.csv")
    assert cli("check", "blend.csv", "--sample", scenes / "sample_submission.csv")[0] == 0


@pytest.mark.parametrize("lost", ["fold-1/model.safetensors", "fold-2/oof.zip", "run.json"])
def test_a_missing_member_is_an_error(members, lost, cli):
    (Path(shutil.copytree(members[1].path, "copy")) / lost).unlink()
    status, printed = cli("submit", members[0].path, "copy", "--out", "blend.csv")
    assert status == 1 and lost in printed and not Path("blend.csv").exists()


@pytest.mark.parametrize(
    "damaged", ["fold-1/model.safetensors", "fold-2/oof.zip", "labels.jsonl", "folds.csv", "config.yaml"]
)
def test_a_damaged_file_is_named(members, damaged, cli):
    file = Path(shutil.copytree(members[1].path, "copy")) / damaged
    file.write_bytes(file.read_bytes()[:60] + b"\n\0: [")
    status, printed = cli("submit", Run("copy").path, "--out", "out.csv")
    assert status == 1 and f"{damaged} is damaged" in printed


def test_objects_stay_apart_under_a_users_metric_that_counts_them(tiny, command):
    Path("found.py").write_text(
        "from cloudseg import Metric\n"
        "class Found(Metric):\n"
        "    by_objects = True\n"
        "    def count(self, matched, predicted, true):\n"
        "        return (matched + 1) / (predicted + true - matched + 1), 1\n"
    )
    run = cloudseg.train(*tiny, "metric=found.Found")
    command("pack", run.path, "--out", "pack")
    assert all(open_models([folder], False).target.keeps_objects for folder in (run.path, Path("pack")))
    assert not open_models([cloudseg.train(*tiny).path], False).target.keeps_objects
