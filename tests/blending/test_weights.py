import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import cloudseg
from cloudseg.blending.ensemble import Ensemble
from cloudseg.blending.fitted_ensemble import FittedEnsemble
from cloudseg.blending.weights import fit_weights, products
from cloudseg.scoring.evidence import Truth
from tests.helpers import rows_of, slow_dice


def weights_for(*maps, truth, counted=None):
    levels = np.rint(np.clip(maps, 0, 1) * 255).astype(np.uint8)
    return np.array(fit_weights(products(levels, Truth(truth, counted))))


def test_weights_go_by_the_inverse_variance_whatever_the_scale():
    random = np.random.default_rng(0)
    truth = (random.random((1, 200, 200)) < 0.5).astype(np.uint8)
    good, worse = (0.45 + 0.1 * truth + random.normal(0, spread, truth.shape) for spread in (0.06, 0.06 * 3**0.5))
    assert weights_for(good, worse, random.random(truth.shape), truth=truth).tolist() == [3, 1, 0]
    assert weights_for(worse, good / 3, truth=truth).tolist() in ([1, 8], [1, 9], [1, 7])
    assert weights_for(1 - truth, worse, truth=truth).tolist() == [0, 1]
    counted = np.zeros((200, 200), np.uint8)
    counted[:50] = 255
    assert weights_for(worse, np.where(counted, truth, 1 - truth), truth=truth, counted=counted).tolist() == [0, 1]


@pytest.fixture(scope="module")
def runs(tiny, tmp_path_factory):
    common = [
        *tiny,
        "trainer.epochs=10",
        "fold=all",
        f"output={tmp_path_factory.mktemp('pool')}",
        "predict.submit=false",
    ]
    arms = [["trainer.lr=0", "trainer.epochs=1"], [], ["seed=1", "resize=64x96"], ["seed=2", "loss=bce"]]
    return [cloudseg.train(*common, *arm) for arm in arms]


def test_each_fold_is_scored_under_weights_and_a_rule_from_the_other_folds(runs):
    fitted = FittedEnsemble(runs)
    lead = runs[0]
    dice = []
    for fold in range(3):
        others = np.flatnonzero(lead.folds != fold)
        size = (64, 96)
        maps = ([Ensemble([run]).prediction(0, row, size).maps for run in runs] for row in others)
        truths = (Truth(lead.catalog.masks(row, size)) for row in others)
        weights = fit_weights(sum(products(np.stack(each), truth) for each, truth in zip(maps, truths)))
        assert weights == fitted.part_weights[fold]
        named = Ensemble([run for run, weight in zip(runs, weights) for _ in range(weight)])
        rule = named.scores.part_rules[fold]
        for row in np.flatnonzero(lead.folds == fold):
            dice += map(slow_dice, rule.masks(named.out_of_fold(row)), named.truth(row).masks)
    assert fitted.scores.score == pytest.approx(np.mean(dice))
    assert len({*fitted.part_weights.values(), fitted.final_weights}) > 1


@pytest.fixture
def folder(runs, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    for run in runs:
        shutil.copytree(run.path, Path("runs", run.path.name))


def test_runs_of_a_folder_that_cannot_blend_are_left_out_and_named(folder, tiny, command):
    short, unlike = cloudseg.train(*tiny, "seed=3"), cloudseg.train(*tiny, "folds=2")
    printed = command("submit", "runs", "--out", "chosen.csv")
    assert re.search(f"not finished folds.*{short.path.name}", printed)
    assert re.search(f"folds differ.*{unlike.path.name}", printed)
    assert re.search(r"The blend of \d of 4 runs", printed) and "on 18 images" in printed

    assert "folds differ" in command(
        "submit", cloudseg.train(*tiny, "folds=4", "output=b").path, "runs", "--out", "a.csv", status=1
    )


@pytest.mark.slow
def test_a_folders_blend_packs(folder, scenes, command):
    command("submit", "runs", "--out", "chosen.csv")
    command("pack", "runs", "--out", "pack")
    members = json.loads(Path("pack/pack.json").read_text())["members"]
    assert len(members) > 1 and all(member["config"]["trainer"]["lr"] for member in members)
    sample = scenes / "sample_submission.csv"
    command("predict", "pack", "--images", scenes / "test_images", "--sample", sample, "--out", "packed.csv")
    assert rows_of("packed.csv") == rows_of("chosen.csv")
    assert "is a pack" in command("submit", "pack", "--out", "a.csv", status=1)


def test_weights_are_fitted_beside_runs_that_decide_presence(runs, command):
    printed = command(
        "submit", runs[0].path, runs[1].path, "--presence", runs[2].path, "--fit-weights", "--out", "a.csv"
    )
    assert "The blend of 1 of 2 runs" in printed and f"Presence is decided by {runs[2].path}." in printed


def test_a_file_among_the_runs_is_pointed_out(runs, command):
    Path("chosen.csv").touch()
    assert "FOLDER/*/" in command("submit", runs[1].path, "chosen.csv", "--out", "a.csv", status=1)


def test_the_listing_gives_each_named_runs_part(runs, command):
    first, second = (run.path for run in runs[1:3])
    assert f"{first}\n" in (printed := command("submit", first, second, second, "--out", "a.csv"))
    assert f"{second}  (weight 2)\n" in printed
    printed = command("submit", first, "--presence", second, "--out", "a.csv")
    assert f"{second}  (weight 0 in the masks, 1 in presence)" in printed


def test_a_full_run_and_its_folds_share_their_fitted_weight(tiny, command):
    folds, full = (cloudseg.train(*tiny, "trainer.epochs=10", f"fold={each}") for each in ("all", "full"))
    assert re.search(f"Left out.*{full.path.name}.*name it too", printed := command("submit", "runs", "--out", "a.csv"))
    assert f"one run to choose from: {folds.path}" in printed
    other = cloudseg.train(*tiny, "trainer.epochs=10", "fold=all", "seed=1")
    own, others = FittedEnsemble([folds, other]).final_weights
    weights = np.array(FittedEnsemble([full, other, folds]).final_weights)
    assert own and weights / weights.sum() == pytest.approx(np.array([own / 2, others, own / 2]) / (own + others))
    printed = command("submit", "runs", full.path, "--out", "a.csv")
    assert "Left out" not in printed
    shares = [re.search(rf"\| {run.path} .*?(\d+)%", printed)[1] for run in (full, folds)]
    assert shares == [f"{100 * own / 2 / (own + others):.0f}"] * 2


def test_runs_compare_and_blend_if_their_held_out_images_agree(runs, tiny, scenes, command):
    """One run has lost an image that comes first and is in a fold that is never trained, so its rows are shifted."""
    lead = runs[1]
    gone = lead.catalog.ids[0]
    fold = (lead.folds[0] + 1) % 3
    fewer = Path(shutil.copytree(scenes, "fewer"))
    (fewer / "train_images" / gone).unlink()
    rows = [",".join(row) for row in rows_of(scenes / "train.csv") if not row[0].startswith(gone)]
    (fewer / "train.csv").write_text("\n".join(["Image_Label,EncodedPixels", *rows]))
    settings = [*tiny, "trainer.epochs=10", f"data.folds_file={lead.folder.folds_file}", f"fold={fold}"]
    whole, other = cloudseg.train(*settings), cloudseg.train(*settings, "data.root=fewer")

    comparison = cloudseg.compare("runs")
    assert comparison.table["score"].tolist() == pytest.approx([whole.score, other.score])
    assert cloudseg.leaderboard()["group"].nunique() == 1
    command("errors", whole.path, "--against", other.path)
    for row in np.flatnonzero(whole.folds == fold):
        name = whole.catalog.ids[row]
        blended = Ensemble([whole, other]).out_of_fold(row).maps / 255
        assert np.abs(blended - (whole.oof[name] + other.oof[name]) / 2).max() < 0.003
    command("submit", "runs", "--out", "blend.csv")

    for root in (scenes, fewer):  # This fold's images differ.
        cloudseg.train(*settings, f"fold={lead.folds[0]}", f"data.root={root}")
    assert "their data differ" in command("compare", "runs", status=1)
