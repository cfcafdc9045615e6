"""`backbone.stored`, through whole commands."""

import shutil
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
import torch

import cloudseg
from cloudseg import CloudsegError
from cloudseg.features import store as features
from cloudseg.features.inputs import StoredInputs
from cloudseg.features.maps import MapLayout
from cloudseg.features.split import FrozenLayers
from cloudseg.features.store import FeatureShapes, build_once
from cloudseg.models.weights import load_fold
from cloudseg.pipeline import planned
from cloudseg.runs.fold import Fold
from cloudseg.runtime.hardware import Hardware
from cloudseg.scoring.predictions import PredictionFile
from cloudseg.system.errors import CloudsegWarning
from cloudseg.system.files import Interrupted
from cloudseg.training.initial_state import new_network
from cloudseg.training.inputs import PixelInputs
from tests.experiments.test_ranks import TWO, assert_close
from tests.helpers import finish, only_run, same_weights, start, weights

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture
def stored(tiny):
    return [*tiny, "resize=32x64", "backbone.stored=all", "augment=flips", "cache.dir=cache"]


@pytest.fixture
def encoded(monkeypatch):
    """The number of images in each batch that goes through stored layers on its way to a store."""
    counts, call = [], FrozenLayers.__call__
    monkeypatch.setattr(FrozenLayers, "_check", lambda self: None)
    monkeypatch.setattr(FrozenLayers, "__call__", lambda self, images: counts.append(len(images)) or call(self, images))
    return counts


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("extra", [[], ["trainer.resident=false"], ["tiles=grid", "tiles.size=32x32"]])
def test_batches_of_features_are_those_of_the_flipped_pixels(stored, scenes, device, extra):
    config = planned([*stored, "model.arch=tests.plugins.Pointwise", *extra])
    store, hardware = cloudseg.prepare(scenes, (32, 64)), Hardware(torch.device(device))
    network = new_network(config, Fold(0), store, pretrained=False)
    some = store.subset([1, 3, 4, 8, 9, 11, 12, 17])
    inputs = StoredInputs(config, network, store, hardware, lambda: False)
    assert inputs.features.resident == (device == "cuda" and "trainer.resident=false" not in extra)
    pixels = PixelInputs(config, network, store, hardware, lambda: False).loader(some, 0)
    for (maps, coarse), (images, masks) in zip(inputs.loader(some, 0), pixels, strict=True):
        wanted = network.encoder.to(device).eval()(images)
        assert torch.allclose(maps, wanted.permute(0, 2, 3, 1).flatten(1), atol=2e-3)
        assert torch.equal(coarse, torch.nn.functional.avg_pool2d(masks, 4))


def test_each_image_is_encoded_once_for_all_folds_seeds_and_arms(stored, cli, encoded):
    status, printed = cli("train", "-m", *stored, "fold=all", "seed=0,1", "loss=bce,focal", "predict.flips=true")
    assert status == 0 and sum(encoded) == 18 + 3 and "about frozen features" in printed
    cloudseg.train(*stored, "trainer.lr=0.5", "output=elsewhere")
    assert sum(encoded) == 18 + 3


@pytest.mark.parametrize(
    "change", ["trainer.precision=bf16", "downsample=stride", "resize=32x32", "model.args.norm=false", "one pixel"]
)
@pytest.mark.sampled(2)
def test_what_changes_the_features_changes_their_store(stored, scenes, change, encoded):
    cloudseg.train(*stored)
    if change == "one pixel":
        shutil.copytree(scenes, "data")
        shutil.copy(
            "data/test_images/" + min(path.name for path in Path("data/test_images").iterdir()),
            "data/train_images/0003.jpg",
        )
        change = "data.root=data"
    cloudseg.train(*stored, change, "output=other")
    assert sum(encoded) >= 2 * 18 + 3


def test_stored_layers_keep_their_weights_and_statistics_and_frozen_ones_do_not(tiny):
    light = [*tiny, "model=light", "model.arch=Light", "backbone.name=tu-test_resnet", "backbone.pretrained=false"]
    runs = [cloudseg.train(*light, "augment=flips", f"backbone.{key}=3") for key in ("stored", "freeze")]
    counted = [int(load_fold(run.folder, Fold(0))["body.encoder.model.bn1.num_batches_tracked"]) for run in runs]
    assert counted == [0, 6] and runs[0].path != runs[1].path
    assert not any(".layer2." in name for name in weights(runs[0])) and any(
        ".layer3." in name for name in weights(runs[0])
    )


def test_stopping_after_every_step_changes_nothing(stored):
    command = [*stored, "trainer.ema=0.9"]
    for _ in range(6):
        assert cloudseg.train(*command, "trainer.max_minutes=0").score is not None
        shutil.rmtree("cache")
    run, unbroken = cloudseg.train(*command), cloudseg.train(*command, "output=unbroken")
    assert same_weights(run, unbroken) and run.submission.read_text() == unbroken.submission.read_text()


@pytest.mark.slow
def test_two_ranks_make_the_updates_of_one(stored):
    command = [*stored, "model.args.dropout=0", "trainer.batch_size=5"]
    assert_close(cloudseg.train(*command, *TWO), cloudseg.train(*command, "output=one"))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.slow
def test_jobs_that_share_a_device_give_the_results_of_turns(stored, cli, device):
    command = [*stored, "fold=all", f"trainer.accelerator={device}", "trainer.devices=1"]
    status, printed = cli("train", *command, "trainer.jobs=2")
    alone = cloudseg.train(*command, "output=alone")
    assert status == 0 and printed.count("Storing the frozen layers' output for 18") == 1
    for fold in range(3):
        assert_close(only_run("runs"), alone, fold)
    assert device == "cuda" or (only_run("runs") / "submission.csv").read_text() == alone.submission.read_text()


@pytest.mark.slow
def test_two_commands_at_once_build_one_store(stored):
    printed = [finish(each) for each in [start(*stored, f"seed={seed}") for seed in (0, 1)]]
    assert "".join(printed).count("Storing the frozen layers' output for 18") == 1


def test_the_saved_weights_give_the_held_out_predictions_as_a_whole_network(stored, scenes):
    run = cloudseg.train(*stored, "model.arch=tests.plugins.Pointwise", "predict.flips=true", "trainer.epochs=8")
    store = cloudseg.prepare(scenes, (32, 64))
    network = new_network(run.config, Fold(0), store, pretrained=False).eval()
    network.load_state_dict(load_fold(run.folder, Fold(0)))
    rows = np.flatnonzero(run.folds == 0)
    ((images, _),) = cloudseg.Loader(store.subset(rows), 99, shuffle=False)
    mean = sum(network(images.flip(axes)).logits.flip(axes).sigmoid() for axes in ([], [2], [3], [2, 3])) / 4
    wanted = 255 * torch.nn.functional.interpolate(mean, (32, 64), mode="bilinear").detach().numpy()
    found = np.stack([PredictionFile(run.folder.fold(0).predictions)[row].maps for row in rows])
    assert np.abs(found - wanted).max() < 0.6 and np.ptp(found) > 30


def test_fine_tuning_can_start_from_a_stored_run_and_the_reverse(stored):
    first = cloudseg.train(*stored, "fold=all")
    tuned = cloudseg.train(*stored, "fold=all", "backbone.stored=0", f"model.init_from={first.path}")
    again = cloudseg.train(*stored, "fold=all", f"model.init_from={tuned.path}", "trainer.lr=0")
    name = "body.encoder.0.weight"
    assert all(
        np.array_equal(load_fold(again.folder, Fold(fold))[name], weights(tuned, fold)[name]) for fold in range(3)
    )
    assert len(list(again.path.glob("stored-*"))) == 3 and len(list(first.path.glob("stored-*"))) == 1
    assert again.submission.exists()


def test_a_setting_that_cannot_apply_is_named(stored):
    with pytest.warns(CloudsegWarning, match="no effect: augment.rotate, augment.contrast"):
        cloudseg.train(*stored, "augment.rotate=10", "augment.contrast=0.1")


def test_a_damaged_store_or_missing_weights_are_named(stored, cli):
    run = cloudseg.train(*stored)
    for file in Path("cache").glob("*features*/maps-0.bin"):
        file.write_bytes(b"cut")
    features.forget_features()
    with pytest.warns(CloudsegWarning, match="features.* is damaged, and is built again"):
        cloudseg.train(*stored, "seed=1")
    next(run.path.glob("stored-*")).unlink()
    status, printed = cli("submit", run.path, "--out", "out.csv")
    assert status == 1 and "safetensors is missing" in printed


CONTENTS = FeatureShapes(4, [MapLayout(2, 3, (1, 2))], torch.float32)


def test_space_is_checked_before_anything_is_computed(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(95))
    with pytest.raises(CloudsegError, match="disk space.*cache.dir"):
        build_once(Path("cache/store"), CONTENTS, lambda: pytest.fail("computed"), lambda: False)


def test_an_interrupted_build_leaves_nothing():
    answers = iter([False, True])
    with pytest.raises(Interrupted):
        build_once(Path("cache/store"), CONTENTS, lambda: [[torch.ones(2, 2, 3)]] * 2, lambda: next(answers))
    assert not [path for path in Path("cache").iterdir() if path.suffix != ".lock"]


@pytest.mark.parametrize("device", DEVICES)
def test_a_transformer_trains_and_submits(scenes, device):
    small = ["backbone.name=tu-test_vit", "backbone.pretrained=false", "resize=70x105", "trainer.batch_size=4"]
    run = cloudseg.train(f"data.root={scenes}", "experiment=instant", *small, f"trainer.accelerator={device}")
    losses = [row["loss"] for row in run.folder.fold(0).read_log()]
    assert losses[-1] < 0.9 * losses[0] and run.submission.exists()
