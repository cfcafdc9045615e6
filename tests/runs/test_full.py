"""`fold=full`: a run whose validation is borrowed from the same experiment's folds, or that has none."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import cloudseg
from cloudseg.runs.run import Run
from cloudseg.runs.validation import Borrowed, HeldOut, NotValidated
from cloudseg.system.errors import CloudsegWarning
from tests.helpers import only_run

pytestmark = pytest.mark.filterwarnings("ignore:.*has no fitted rule")


@pytest.fixture(scope="module")
def settings(tiny):
    return [*tiny, "trainer.epochs=8"]


@pytest.fixture(scope="module")
def trained(settings, tmp_path_factory):
    """A folder with a full run that has no rule yet, its cross-validated run, and that of another seed."""
    output = tmp_path_factory.mktemp("trained")
    for name, own in {"full": ["fold=full"], "other": ["fold=all", "seed=1"], "folds": ["fold=all"]}.items():
        cloudseg.train(*settings, *own, f"name={name}", f"output={output}")
    return output


@pytest.fixture(autouse=True)
def _runs(trained, _in_own_folder):
    shutil.copytree(trained, "runs")


@pytest.fixture
def image(scenes):
    return next((scenes / "test_images").iterdir())


@pytest.fixture
def moved(settings):
    """The full run, once it has kept its rule, alone in another folder."""
    return Path(shutil.copytree(cloudseg.train(*settings, "fold=full").path, "elsewhere/moved"))


def test_it_trains_on_every_image_and_has_no_score(settings, command):
    with pytest.warns(CloudsegWarning, match="threshold of 0.5.*fold=all"):
        printed = command("train", *settings, "fold=full", "output=alone")
    full = Run(only_run("alone"))
    assert (
        "training on 18 images, holding out 0" in printed and "has no score" in printed and "Out-of-fold" not in printed
    )
    assert full.score is None and not len(full.oof) and full.submission.exists()


def test_validation_is_held_out_borrowed_or_none():
    assert isinstance(Run("folds").validation, HeldOut)
    assert isinstance(Run("full").validation, Borrowed) and Run("full").cross_validated.name == "folds"
    shutil.rmtree(Run("folds").path)
    assert isinstance(Run("full").validation, NotValidated) and Run("full").cross_validated is None


def test_another_experiment_lends_no_rule(image):
    shutil.rmtree(Run("folds").path)
    with pytest.warns(CloudsegWarning, match="threshold of 0.5"):
        model = cloudseg.load("full")
    assert np.array_equal(model.predict(image), model.probabilities(image) > 0.5)


def test_the_same_command_takes_the_rule_of_its_folds_and_submits_once(settings, command):
    submission = Run("full").submission
    plain = submission.read_text()
    printed = command("train", *settings, "fold=full")
    assert f"Its rule is from {Run('folds').path.name}" in printed and "epoch" not in printed
    assert submission.read_text() != plain
    written = submission.stat().st_mtime_ns
    command("train", *settings, "fold=full")
    assert submission.stat().st_mtime_ns == written


def test_it_predicts_with_its_own_weights_and_the_borrowed_rule_anywhere(moved, image, command):
    full, folds = Run("full"), Run("folds")
    for place in (full.path, moved):
        model = cloudseg.load(place)
        assert model.rule.to_dict(model.classes) == folds.summary["rule"]
        assert not np.array_equal(model.probabilities(image), cloudseg.load(folds).probabilities(image))
        assert "there is no score" in command("submit", place, "--out", "again.csv")
        assert Path("again.csv").read_text() == full.submission.read_text()


def test_it_packs_and_its_card_claims_no_score(moved, image, command):
    command("pack", moved, "--out", "pack")
    assert "Score: none" in Path("pack/README.md").read_text() and "fold=full" in Path("pack/README.md").read_text()
    assert np.array_equal(cloudseg.load("pack").predict(image), cloudseg.load(moved).predict(image))


def test_in_a_blend_its_folds_stand_in_for_it(moved, command):
    assert f"{Run('folds').score:.4f}  {Run('full').path}" in command("submit", "full", "other", "--out", "blend.csv")
    assert "fold=all" in command("submit", moved, "other", "--fit-weights", "--out", "blend.csv", status=1)


def test_commands_that_need_a_score_say_that_it_has_none(command):
    assert [each["status"] for each in json.loads(command("runs", "--json"))] == ["scored", "scored", "full"]
    assert "fold=full has no score" in command("compare", "runs")
    assert "holds nothing out" in command("errors", "full", status=1)


@pytest.mark.parametrize("key", ["model.init_from", "data.pseudo"])
def test_a_fold_cannot_build_on_it(key, settings, command):
    assert "would leak" in command("train", *settings, f"{key}=full", status=1)


def test_it_can_build_on_folds(tiny, command):
    assert "training on 21" in command("train", *tiny, "fold=full", "data.pseudo=folds", "model.init_from=folds")
