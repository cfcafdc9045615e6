"""Scribbles, and volumes with a few labelled slices."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from cloudseg import CloudsegError
from cloudseg.config.schema import LossConfig, SlicesConfig, TilesConfig
from cloudseg.config.target import Target
from cloudseg.kinds.volume.slices import SliceStacks
from cloudseg.models.losses import Criterion
from cloudseg.models.network import Network
from cloudseg.models.output import Output
from cloudseg.models.scribbles import nearest_to_background
from cloudseg.runtime.hardware import Hardware
from cloudseg.tasks import task_named
from cloudseg.training.self_training import with_own_labels
from tests.plugins import Levels
from tests.volumes.conftest import decathlon, nifti, prepare, settings, train, volume

UNLABELLED = 9


def scribbles(size=(96, 110)):
    """A stroke on an object, and a ring of background round it."""
    y, x = np.indices(size)
    radius = np.hypot(y - 40, x - 36)
    return np.abs(radius - 22) < 1, (np.abs(y - 40) < 1.5) & (radius < 8)


def test_background_spreads_where_its_scribble_is_the_nearest():
    background, foreground = scribbles()
    maps = (torch.tensor(np.stack([each, 0 * each]), dtype=torch.float32)[None, None] for each in scribbles())
    found, without_scribbles = nearest_to_background(*maps)[0, 0].numpy()
    to_background, to_foreground = (ndimage.distance_transform_edt(~each) for each in (background, foreground))
    assert not found[to_foreground < to_background].any() and not without_scribbles.any()
    assert found[2 * to_background < to_foreground].mean() > 0.98


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_only_what_lies_beyond_the_background_is_pushed_to_it(task):
    background, foreground = scribbles()
    planes = [background, foreground, ~background & ~foreground][task == "multilabel" :]
    target = Target.of(task, ["background", "cell"][task == "multilabel" :], ignores=True)
    masks = torch.tensor(np.stack(planes)[None], dtype=torch.float32)
    for weight in (0, 1):
        logits = torch.zeros(1, target.outputs, *background.shape, requires_grad=True)
        Criterion(LossConfig(bce=1, scribbles=weight), target)(Output(logits, None), masks).backward()
        pull = logits.grad[0, -1]
        assert pull[40, 36] < 0 == pull[44, 36] and (pull[40, 64] > 0) == bool(weight)


def sparse(seed):
    image, labels = volume(seed)
    labels[np.arange(len(labels)) % 5 != 0] = UNLABELLED
    return image, labels


def test_unlabelled_slices_are_drawn_only_for_self_training():
    decathlon(count=2, test=0, names=False, draw=sparse)
    store = prepare(ignore=UNLABELLED)
    labelled, mixed = (
        SliceStacks(store, SlicesConfig(empty=1), TilesConfig(), draws_unlabelled=each).places[:, 1]
        for each in (False, True)
    )
    assert sorted(labelled) == [0, 0, 5, 5, 10, 10] and len(mixed) == 12 and (mixed % 5 > 0).sum() == 6


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_the_network_labels_what_it_is_sure_of_and_given_labels_stay(task):
    network = Network(
        Levels(1, 3 if task == "multiclass" else 2), 3 if task == "multiclass" else 2, [0], [1], multiple=1
    )
    network.task = task_named(task)
    levels = torch.tensor([-2, 0.3, 2.5, -0.6, 2.5])  # Nothing, grey, bright, unsure, and bright but labelled grey.
    masks = torch.zeros(1, network.classes + 1, 1, 5)
    masks[0, -1, 0, :4] = masks[0, -3, 0, 4] = 1
    _, filled = with_own_labels((levels.view(1, 1, 1, 5), masks), network, Hardware(torch.device("cpu"), "fp32"))
    assert filled[0, -3:, 0].tolist() == [[0, 1, 0, 0, 1], [0, 0, 1, 0, 0], [0, 0, 0, 1, 0]]


def test_a_run_trains_on_a_few_slices_and_is_scored_on_whole_labels():
    for number in range(6):
        split, (image, labels) = ("train", sparse(number)) if number < 4 else ("val", volume(number))
        nifti(f"set/{split}/images/c{number}.nii", image), nifti(f"set/{split}/labels/c{number}.nii", labels)
    given = f"data.ignore={UNLABELLED}", "data.validation=val", "trainer.self_training=1", "loss.scribbles=1"
    run = train(*given, "trainer.epochs=3", "folds=5")
    assert run.score == 1
    with pytest.raises(CloudsegError, match="Use data.pseudo"):
        train(*given, "task=instances")


def test_auto_knows_scribbles_and_few_slices(command):
    def strokes(seed):
        image, labels = volume(seed, shape=(8, 64, 64))
        labels[np.indices(labels.shape).sum(axis=0) % 8 > 0] = UNLABELLED
        return image, labels

    plans = {}
    for name, draw in {"strokes": strokes, "slices": sparse, "whole": volume}.items():
        decathlon(name, count=6, test=0, names=False, draw=draw)
        given = [each for each in settings(f"data.root={name}") if each.startswith(("data", "cache"))]
        plans[name] = command("inspect", "experiment=auto", *given, *[f"data.ignore={UNLABELLED}"] * (name != "whole"))
    assert ["loss.scribbles=1" in each for each in plans.values()] == [True, False, False]
    assert ["trainer.self_training=" in each for each in plans.values()] == [False, True, False]
