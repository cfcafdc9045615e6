"""`trainer.final_stretch`: new images get a model that has seen the held-out ones, and no score ever does."""

import shutil
from contextlib import nullcontext

import numpy as np
import pytest
from safetensors.numpy import load_file

import cloudseg
from cloudseg.runs.fold import Fold
from cloudseg.runs.saved import SavedMember
from cloudseg.system.errors import CloudsegWarning
from cloudseg.training import loop
from tests.guarantees.conftest import draw, scene, train, write

STRETCH = "trainer.final_stretch=0.5"


@pytest.fixture(autouse=True)
def _data():
    draw()


def weights(run, folder):
    return np.concatenate(
        [each.ravel() for _, each in sorted(load_file(run.path / folder / "model.safetensors").items())]
    )


def test_the_score_is_that_of_a_run_without_it(capsys):
    plain, stretched = train(), train(STRETCH)
    assert np.array_equal(weights(plain, "fold-0"), weights(stretched, "fold-0"))
    assert stretched.summary["rule"] == plain.summary["rule"]
    assert stretched.score == plain.score
    printed = capsys.readouterr().out
    assert "final stretch: training on 8 images, holding out 0" in printed
    assert "from before the final stretch" in printed
    assert [row["step"] for row in stretched.folder.fold(0).final.read_log()] == [2, 4]


@pytest.mark.filterwarnings("ignore:folds has no effect")
def test_held_out_labels_reach_the_stretch_alone():
    first = train(STRETCH)
    name = first.catalog.ids[first.held_out_rows([0])[0]]
    write(f"set/masks/{name}", 255 * scene(99)[1])
    second = train(STRETCH, f"data.folds_file={first.folder.folds_file}")
    assert np.array_equal(weights(first, "fold-0"), weights(second, "fold-0"))
    assert not np.array_equal(weights(first, "stretch-0"), weights(second, "stretch-0"))


def test_new_images_get_the_stretch_and_teachers_do_not():
    run = train(STRETCH, "fold=all")
    assert [each.trained.parent.name for each in SavedMember.of(run.folder).weights] == ["stretch-0", "stretch-1"]
    assert SavedMember.without(run.folder, Fold(1)).weights[0].trained.parent.name == "fold-1"
    plain = train("fold=all")
    students = [train(f"data.pseudo={each.path}") for each in (run, plain)]
    assert np.array_equal(*(weights(each, "fold-0") for each in students))
    image = scene(50)[0]
    assert not np.array_equal(cloudseg.load(run).probabilities(image), cloudseg.load(plain).probabilities(image))


def test_evaluate_knows_that_every_image_was_seen():
    with pytest.raises(cloudseg.CloudsegError, match="learned from every image"):
        cloudseg.evaluate(train(STRETCH), data="set")


def test_lost_predictions_are_made_again_without_it():
    run = train(STRETCH)
    before = {name: run.oof[name] for name in run.oof}
    (run.path / "fold-0/oof.zip").unlink()
    again = train(STRETCH)
    assert all(np.array_equal(again.oof[name], maps) for name, maps in before.items())


@pytest.mark.parametrize("damage", ["stopped", "deleted", "cut"])
def test_an_unfinished_stretch_ends_with_the_same_weights(damage, monkeypatch):
    whole = train(STRETCH, "output=whole")
    if damage == "stopped":
        step, calls = loop.train_step, iter(range(7))
        with monkeypatch.context() as patch, pytest.raises((StopIteration, RuntimeError)):
            patch.setattr(loop, "train_step", lambda *given: (next(calls), step(*given))[1])
            train(STRETCH, "trainer.save_seconds=0")
        assert next(whole.path.parent.parent.glob("runs/*/stretch-0/checkpoint.pt"))
    elif damage == "deleted":
        shutil.rmtree(train(STRETCH).path / "stretch-0")
    else:
        (train(STRETCH).path / "stretch-0/model.safetensors").write_bytes(b"cut")
    with pytest.warns(CloudsegWarning, match="damaged") if damage == "cut" else nullcontext():
        resumed = train(STRETCH)
    assert np.array_equal(weights(resumed, "stretch-0"), weights(whole, "stretch-0"))


def test_another_rule_trains_nothing_again(monkeypatch):
    first = train(STRETCH)
    monkeypatch.setattr(loop, "train_step", None)
    second = train(STRETCH, "predict.flips=true")
    assert second.path != first.path
    assert np.array_equal(weights(first, "stretch-0"), weights(second, "stretch-0"))


def test_a_pack_has_the_stretch_of_each_fold(command):
    run = train(STRETCH, "fold=all")
    command("pack", str(run.path), "--out", "pack")
    image = scene(50)[0]
    packed = cloudseg.load("pack", trust_code=True)
    assert np.array_equal(packed.probabilities(image), cloudseg.load(run).probabilities(image))


def test_fold_full_has_none_and_still_borrows_its_rule():
    folds = train(STRETCH, "fold=all")
    with pytest.warns(CloudsegWarning, match="final_stretch has no effect"):
        full = train(STRETCH, "fold=full")
    assert full.cross_validated.path.samefile(folds.path)
    assert not list(full.path.glob("stretch-*"))


@pytest.mark.slow
def test_two_ranks_end_with_the_weights_of_one():
    alike = STRETCH, "model.args.dropout=0", "model.args.norm=false"
    one, two = train(*alike, "output=one"), train(*alike, "trainer.devices=2", "trainer.strategy=ddp")
    assert np.allclose(weights(one, "stretch-0"), weights(two, "stretch-0"), atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "way",
    [
        "task=multiclass",
        "task=instances metric=object_ap",
        "task=objects metric=mask_ap",
        "trainer.epochs=auto trainer.max_minutes=0.2 trainer.schedule=hold",
        "model=probe model.arch=Probe backbone.pretrained=false backbone.stored=all augment=flips",
        "resize=1.5x tiles=random tiles.size=16x16 trainer.ema=0.9",
    ],
)
def test_it_works_with_every_way_of_training(way):
    run = train(STRETCH, *way.split())
    assert run.submission.exists()
    assert not np.array_equal(weights(run, "fold-0"), weights(run, "stretch-0"))
