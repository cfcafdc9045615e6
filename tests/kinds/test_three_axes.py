"""A user's own 3-D network, and the loader and the sliding window on three axes."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import torch

import cloudseg
from cloudseg import CloudsegError
from tests.helpers import slow_dice
from tests.volumes.conftest import SHAPE, decathlon, prepare, train, volume

PATCHES = "tiles=random", "tiles.size=8x8x12"


@pytest.mark.parametrize("task", ["multilabel", "multiclass"])
@pytest.mark.sampled(2)
def test_a_users_3d_network_trains_is_scored_and_predicts(task, command):
    decathlon(count=6)
    steps = (
        "trainer.epochs=8",
        "trainer.epoch_steps=10",
        "tiles.per_image=16",
        "trainer.batch_size=4",
        "trainer.lr=0.05",
    )
    more = "loss.dice=1", "loss.class_weights=balanced", "trainer.with_mask=0.5", "augment=flips", "predict.flips=true"
    run = train("model.arch=tests.plugins.Small3D", *PATCHES, f"task={task}", "trainer.validate_every=4", *steps, *more)
    assert run.score > 0.8 and next(iter(run.oof.values())).shape[1:] == SHAPE[::-1]
    command("pack", run.path, "--out", "pack")
    command("predict", "pack", "--images", "set/imagesTs", "--out", "out")
    predicted, (_, true) = np.asarray(nibabel.load("out/organ_006.nii.gz").dataobj).T, volume(6)
    assert min(slow_dice(predicted == value, true == value) for value in (3, 7)) > 0.7


@pytest.mark.parametrize(
    "tiles", [("tiles.size=4x12x12", "tiles.step=9"), ("tiles=grid", "tiles.size=16x32x6", "tiles.step=4")]
)
def test_patches_leave_no_seams(tiles):
    decathlon(values=(1,), names=False)
    run = train("model.arch=tests.plugins.Bright3D", "tiles=random", *tiles)
    (mask,) = cloudseg.load(run).predict("set/imagesTs/organ_004.nii.gz")
    assert run.score == 1 and np.array_equal(mask.T, volume(4, values=(1,))[1])


@pytest.mark.parametrize("augment", [False, {"turn": 0.5, "contrast": 0.2, "cutmix": 0.5}])
def test_both_loaders_move_every_slice_with_its_masks(augment):
    decathlon(values=(1,), names=False)
    patches = prepare().crops((6, 12, 12), per_image=4, with_mask=1)
    host, device = (next(iter(cloudseg.Loader(patches, 16, augment, resident=each))) for each in (False, True))
    for images, masks in (host, device):
        assert images.shape == masks.shape == (16, 1, 6, 12, 12) and masks.mean() > 0.02
        assert ((images > 0) != masks.bool()).float().mean() < 0.01
    assert (host[0] - device[0]).abs().mean() < 0.02 and (host[1] != device[1]).float().mean() < 0.005


def test_a_store_gives_volumes_and_windows_of_them_in_their_true_shape():
    decathlon()
    store = prepare()
    image, masks = store[1]
    assert store.size == SHAPE == store.ignored(1).shape and np.array_equal(masks[1], volume(1)[1] == 7)
    tiles = store.subset([1]).tiles((8, 8, 8), step=8)
    assert len(tiles) == 2 * 2 * 3 and np.array_equal(tiles[-1][0], image[-8:, -8:, -8:])
    assert torch.equal(next(iter(cloudseg.Loader(store, 4, shuffle=False)))[1][1], torch.tensor(masks).float())


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (("model.arch=Unet",), "this model takes two"),
        (("model.arch=tests.plugins.Small3D", "tiles=grid", "backbone.stored=all"), "is for a 2-D network"),
    ],
)
def test_what_needs_two_axes_is_refused(changes, cause):
    decathlon()
    with pytest.raises(CloudsegError, match=cause):
        train(*PATCHES, *changes)


def test_images_refuse_patches(tiny):
    with pytest.raises(CloudsegError, match="has three axes, and these are images"):
        cloudseg.train(*tiny, *PATCHES)


def test_a_step_that_leaves_gaps_is_refused_before_training():
    decathlon()
    with pytest.raises(CloudsegError, match="A step of 9 does not suit tiles of 8"):
        train("model.arch=tests.plugins.Small3D", *PATCHES, "tiles.step=9")
    assert not Path("runs").exists()


@pytest.mark.slow
def test_an_onnx_pack_of_a_3d_network(command):
    decathlon()
    run = train("model.arch=tests.plugins.Small3D", *PATCHES)
    command("pack", run.path, "--onnx", "--out", "pack")
    ours, theirs = (cloudseg.load(each).probabilities("set/imagesTs/organ_004.nii.gz") for each in (run, "pack"))
    assert np.abs(ours - theirs).max() < 2.1 / 255 < ours.std()
