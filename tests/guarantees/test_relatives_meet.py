"""Relatives and their folds, where they meet other evidence, other data sets, `--resume` and comparisons."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import cloudseg
from cloudseg.data.cases.catalog import Catalog
from cloudseg.system.errors import CloudsegError, CloudsegWarning
from tests.guarantees.conftest import draw, settings, train
from tests.guarantees.kinds import SETTINGS, add, case_of, draw_kind, picture
from tests.guarantees.test_no_leak import ONE, plain, relatives
from tests.helpers import rows_of


def trained_on(run, fold=0):
    return {case_of(name) for name in np.array(run.catalog.ids)[run.folder.holdout.trained_on(fold)]}


def held_out(run):
    return set(map(case_of, run.image_scores.index))


def table(path, column, owners):
    Path(path).write_text("".join([f"image,{column}\n", *(f"{name},P{owner}\n" for name, owner in owners.items())]))


SPLIT = [*(("set/train", owner) for owner in [*range(7)] * 2), ("set/val", 0), ("set/val", 20)]


def test_a_table_for_some_images_leaves_the_names_of_the_others_in_force():
    owners, _ = relatives("masks", "names", SPLIT)
    table("set/meta.csv", "patient_id", dict(list(owners.items())[:-2]))
    assert {owners[name] for name in trained_on(plain())} == set(range(1, 7))


def test_each_split_may_have_a_table_of_its_own():
    owners, _ = relatives("masks", "nothing", SPLIT)
    table("set/train/metadata.csv", "patient_id", dict(list(owners.items())[:-2]))
    table("set/val/metadata.csv", "patient_id", dict(list(owners.items())[-2:]))
    assert {owners[name] for name in trained_on(plain())} == set(range(1, 7))


@pytest.mark.parametrize("counts", [[4] * 10, [40, 2, 2, 2]], ids=["a shared picture", "one with most images"])
def test_patients_stay_whole_however_they_are_joined(counts):
    owners, _ = relatives("masks", "names", [("set", owner) for owner in np.repeat(range(len(counts)), counts)])
    for owner in range(10) if len(counts) == 10 else ():
        add("masks", "set", f"Patient{owner}_title", *picture(7))
        owners[f"Patient{owner}_title"] = owner
    run = plain()
    assert {owners[name] for name in trained_on(run)}.isdisjoint(owners[name] for name in held_out(run))
    assert not any(name.endswith("title") for name in trained_on(run)) and len(trained_on(run)) > 20


def test_evaluate_goes_by_the_runs_group_column():
    owners, _ = relatives("masks", "nothing", [*(("set", n // 2) for n in range(8)), *(("new", n) for n in range(6))])
    table("set/train.csv", "who", dict(list(owners.items())[:8]))
    table("new/train.csv", "who", dict(list(owners.items())[8:]))
    run = train(*ONE, "data.group_column=who")
    scored = {owners[case_of(name)] for name in cloudseg.evaluate(run, data="new").image_scores.index}
    assert scored == set(range(6)) - {owners[name] for name in trained_on(run)}
    Path("new/train.csv").unlink()
    with pytest.warns(CloudsegWarning, match="no table with the column who"):
        cloudseg.evaluate(run, data="new")


def test_runs_with_the_same_folds_and_other_groups_compare_and_the_leak_shows(command):
    relatives("masks", "names", [("set", number // 4) for number in range(16)])
    first = train(*ONE, "data.groups=none", "fold=all")
    second = train(*ONE, f"data.folds_file={first.folder.folds_file}", "fold=all", "trainer.lr=0.01")
    assert cloudseg.compare(first, second).table.difference[1] == pytest.approx(second.score - first.score, abs=0.02)
    assert "[flattered]" in command("runs") and "trained on relatives" in second.caveats[0]
    with pytest.warns(CloudsegWarning, match="own folds divide relatives"):
        cloudseg.train(resume=first.path)


def test_extra_data_under_each_value_of_groups():
    places = [*(("set", number // 2) for number in range(8)), *(("more", number) for number in range(4))]
    owners, typed = relatives("masks", "pattern", places)
    runs = {each: train(*ONE, *typed, "data.extra=more", f"data.groups={each}") for each in ("within", "none", "auto")}
    for groups, run in runs.items():
        added = Catalog.load(run.folder.added(0, 0), "").ids
        ours = {owners[name] for name in trained_on(run)}
        assert ours.isdisjoint(owners[name] for name in held_out(run))
        assert {owners[case_of(name)] for name in added} == (set(range(4)) if groups == "within" else ours)


@pytest.mark.parametrize("key", ["data.extra=more", "model.init_from={other}", "data.pseudo={other}"])
def test_resume_takes_no_new_source(key):
    draw(), draw("more", first=50, test=0)
    run, other = train(), train("seed=1", "fold=all")
    with pytest.raises(CloudsegError, match=f"not made from this {key.partition('=')[0]}"):
        cloudseg.train("fold=all", key.format(other=other.path), resume=run.path)
    assert cloudseg.Run(run.path).scored_folds == [0]


def test_resume_follows_extra_data_that_has_moved():
    draw(), draw("more", first=50, test=0), draw("other", first=70, test=0)
    run = train("data.extra=more")
    shutil.move("more", "moved")
    with pytest.raises(CloudsegError, match="not made from this data.extra"):
        cloudseg.train("fold=all", "data.extra=other", resume=run.path)
    assert cloudseg.train("fold=all", "data.extra=moved", resume=run.path).scored_folds == [0, 1]


def test_resume_keeps_no_setting_that_failed_and_finishes_what_was_begun():
    draw()
    run = train("trainer.max_minutes=0")
    for wrong in ("fold=7", "data.test_images=typo"):
        with pytest.raises(CloudsegError):
            cloudseg.train(wrong, resume=run.path)
    assert cloudseg.train("fold=1", resume=run.path).folder.cuts
    assert not cloudseg.train(resume=run.path).folder.cuts


def test_a_typed_fold_and_dropping_mean_folds_beside_a_validation_split(command):
    draw("set/train", count=12, test=0), draw("set/val", first=50, count=4, test=0)
    given = [each for each in settings(*ONE) if not each.startswith("folds=")]
    assert plain("fold=0").config.data.validation is None
    command("train", "-m", "--drop", *given, "fold=all", "seed=0,1", "loss=bce,bce_dice", "output=sweep")
    assert len(cloudseg.leaderboard("sweep")) == 4


def test_a_validation_split_without_masks_gives_way_to_folds():
    draw("set/train", count=12, test=0), draw("set/val", first=50, count=4, test=0, values=[0, 0])
    assert plain().config.data.validation is None


@pytest.mark.parametrize("kind", ["scenes", "stack"])
def test_a_runs_folds_file_gives_the_same_split(kind):
    if kind == "scenes":
        draw_kind("scenes")
    for number in range(40) if kind == "stack" else ():
        image, mask = picture(0, side=200)
        add("masks", "set", f"slice_{number}", *(each[4 * number : 4 * number + 40] for each in (image, mask | 1)))
    typed = [*SETTINGS.get(kind, ["data.values={1:a}"]), "folds=5"]
    first = train(*ONE, *typed)
    again = train(*ONE, *typed, f"data.folds_file={first.folder.folds_file}")
    assert again.path == first.path and len(rows_of(first.folder.folds_file)) == len(first.catalog)
    assert bool(first.folder.holdout.given_up) == (kind == "stack")


@pytest.mark.parametrize("flags", [[], ["--no-label-values"]])
@pytest.mark.parametrize("values", [[255, 0], [255, 0, 100], [2, 1, 3]], ids=str)
@pytest.mark.sampled(3)
def test_masks_on_another_background_are_scored_as_they_were_meant(values, flags, command):
    for root, first in [("set", 0), ("new", 50)]:
        draw(root, classes=len(values) - 1, values=values, first=first, test=0)
    meaning = "data.values={" + ",".join(map("{}:{}".format, values, ["background", "a", "b"])) + "}"
    run = train(meaning, "trainer.epochs=12")
    for own in ([], flags):  # The second is written over the first.
        command("predict", run.path, "--images", "new/images", "--out", "out", *own)
    score = cloudseg.evaluate(run, data="new").score
    assert float(command("score", "out", "new/masks", meaning)) == pytest.approx(score, abs=6e-5) and score > 0.5
