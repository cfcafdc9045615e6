"""The built-in 3-D networks, and the augmentation of patches."""

import nibabel
import numpy as np
import pytest
import torch
from scipy import ndimage

import cloudseg
from cloudseg import CloudsegError
from cloudseg.config.schema import AugmentConfig, BackboneConfig, ModelConfig
from cloudseg.loading.augment import draw
from cloudseg.loading.streams import Stream, generator
from cloudseg.models.build import build
from cloudseg.models.network import Network
from cloudseg.models.solid.parts import levels_for
from tests.helpers import slow_dice
from tests.volumes.conftest import decathlon, prepare, train, volume

TINY = {
    "Unet3D": {"channels": [8, 8, 8]},
    "Slim3D": {"encoder_depth": 3, "channels": [8, 8, 8]},
}
STILL = {"hflip": 0, "vflip": 0, "shift": 0, "scale": 0, "rotate": 0}


def network(arch, backbone="tu-test_resnet", head=False, **arguments):
    model = ModelConfig(arch, TINY[arch] | arguments, head)
    return build(model, BackboneConfig(backbone), 2, 3, pretrained=False).place(torch.device("cpu"))


def test_strides_and_kernels_are_those_that_nnunet_plans_for_acdc():
    levels = levels_for([5, 1.5625, 1.5625], 4)
    assert [each.stride for each in levels] == [(1, 1, 1), (1, 2, 2), (2, 2, 2), (2, 2, 2), (2, 2, 2)]
    assert [each.kernel for each in levels] == [(1, 3, 3), *[(3, 3, 3)] * 4]


@pytest.mark.parametrize("arch", TINY)
@pytest.mark.parametrize(("spacing", "size"), [([1, 1, 1], (9, 33, 20)), ([7, 1, 1], (1, 16, 31))])
def test_any_patch_gives_logits_of_its_size_and_every_weight_a_gradient(arch, spacing, size):
    model = network(arch, head=True, spacing=spacing)
    logits, head, _ = model(torch.randn(2, 2, *size))
    (logits.square().sum() + head.sum()).backward()
    assert logits.shape == (2, 3, *size) and head.shape == (2, 3)
    assert not [name for name, each in model.named_parameters() if each.grad is None and "encoder" not in name]


@pytest.mark.parametrize("backbone", ["resnet18", "tu-test_convnext", "tu-test_vit"])
def test_any_kind_of_encoder_sees_the_slices(backbone):
    logits = network("Slim3D", backbone)(torch.randn(1, 2, 8, 32, 32)).logits
    assert logits.shape[:2] == (1, 3) and logits.shape[2] / 8 == logits.shape[3] / 32


@pytest.mark.parametrize("slices", [1, 2])
def test_bf16_on_a_cpu_gives_right_values_where_there_are_fewer_slices_than_the_kernel_has(slices):
    torch.manual_seed(0)
    model, found = Network(torch.nn.Conv3d(1, 16, 3, padding=1), 16, [0.5], [0.2], multiple=1), []
    volumes = torch.randn(2, 1, slices, 8, 8)
    for is_mixed in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled=is_mixed):
            logits = model.place(torch.device("cpu"))(volumes).logits
        found.append([logits, *torch.autograd.grad(logits.square().mean(), model.body.weight)])
    torch.testing.assert_close(*found, atol=0.02, rtol=0.02)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("arch", TINY)
def test_it_learns_along_another_axis_and_predicts_from_a_pack(arch, command):
    decathlon(count=6)
    model = [
        f"model.arch={arch}",
        *(f"+model.args.{key}={value}".replace(" ", "") for key, value in TINY[arch].items()),
    ]
    model += ["backbone.name=tu-test_resnet", "backbone.pretrained=false"] * (arch == "Slim3D")
    patches = "tiles=random", "tiles.size=16x12x16", "tiles.per_image=16", "slices.axes=2", "trainer.with_mask=0.5"
    steps = "trainer.epochs=14", "trainer.epoch_steps=20", "trainer.batch_size=4", "trainer.lr=0.02", "loss.dice=1"
    run = train(*model, *patches, *steps, "task=multiclass", "slices.scout=2", "trainer.validate_every=99")
    command("pack", run.path, "--out", "pack")
    command("predict", "pack", "--images", "set/imagesTs", "--out", "out")
    predicted, (_, true) = np.asarray(nibabel.load("out/organ_006.nii.gz").dataobj).T, volume(6)
    assert run.score > 0.7 and min(slow_dice(predicted == value, true == value) for value in (3, 7)) > 0.6


def test_a_3d_network_needs_patches_of_volumes(tiny):
    decathlon()
    with pytest.raises(CloudsegError, match="Add tiles=random tiles.size=DxHxW"):
        train("model.arch=Unet3D")
    with pytest.raises(CloudsegError, match="is a 3-D network, and these are images"):
        cloudseg.train(*tiny, "model.arch=Slim3D")
    with pytest.raises(CloudsegError, match="three sides"):
        network("Unet3D", spacing=[1, 1])


def batch_of(store, augment, **options):
    return next(iter(cloudseg.Loader(store, len(store), augment, shuffle=False, normalize=False, **options)))


def test_a_tilted_patch_is_what_scipy_makes_of_it():
    decathlon(values=(1,), names=False)
    store, policy = prepare(), {"tilt": 25, "dflip": 0.5}
    warps = draw(AugmentConfig(**policy), generator(0, Stream.AUGMENT, 0), len(store), store.size).warps
    assert np.abs(warps[:, 2, :2]).max() > 0.1
    for (image, masks), warp, ours, our_masks in zip(store, warps, *batch_of(store, policy)):
        matrix, offset = warp[::-1, 2::-1], warp[::-1, 3]
        theirs = ndimage.affine_transform(image[..., 0] / 1, matrix, offset, order=1, mode="grid-constant")
        assert np.abs(ours[0].numpy() - theirs).max() <= 0.51
        their_mask = ndimage.affine_transform(masks[0], matrix, offset, order=0, mode="grid-constant")
        assert (our_masks[0].numpy() != their_mask).mean() < 0.001


@pytest.mark.parametrize("in_slices", [False, True])
def test_gamma_and_the_bias_field_are_the_same_on_both_loaders_and_leave_the_masks(in_slices):
    decathlon()
    store = prepare().slices() if in_slices else prepare()
    plain, masks = batch_of(store, False)
    for changes in ({"gamma": 1}, {"bias": 0.4}, {"gamma": 0.5, "bias": 0.3, "contrast": 0.2}):
        host, device = (batch_of(store, STILL | changes, resident=each) for each in (False, True))
        assert (host[0].int() - device[0].int()).abs().max() <= 2 < (host[0].int() - plain.int()).abs().max()
        assert torch.equal(host[1], masks) and torch.equal(device[1], masks)
    middle = (plain > 60) & (plain < 200) & (batch_of(store, STILL | {"gamma": 1})[0] > 20)
    powers = ((batch_of(store, STILL | {"gamma": 1})[0] / 255).log() / (plain / 255).log())[middle]
    assert 0.45 < powers.min() < powers.max() - 0.3 < 1.8


def test_no_part_of_a_3d_batch_waits_for_the_device():
    decathlon()
    loader = cloudseg.Loader(prepare(), 2, {"tilt": 10, "gamma": 0.3, "bias": 0.2}, "meta")
    assert [(images.device.type, *images.shape) for images, _ in loader] == [("meta", 2, 1, 12, 16, 20)] * 2


@pytest.mark.parametrize("accelerator", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("arch", TINY)
def test_tilted_patches_of_scribbles_are_trained_on_with_the_networks_own_labels(arch, accelerator):
    def strokes(seed):
        image, labels = volume(seed)
        return image, np.where(np.indices(labels.shape).sum(axis=0) % 3, np.uint8(9), labels)

    decathlon(names=False, draw=strokes)
    model = [f"model.arch={arch}", *["backbone.name=tu-test_resnet", "backbone.pretrained=false"] * (arch == "Slim3D")]
    patches = "tiles=random", "tiles.size=12x16x16", "tiles.per_image=8", "augment.tilt=10", "augment.bias=0.2"
    partial = "data.ignore=9", "loss.scribbles=1", "trainer.self_training=10", "task=multiclass"
    steps = "trainer.epochs=4", "trainer.epoch_steps=4", "trainer.batch_size=2", "trainer.validate_every=9"
    run = train(*model, *patches, *partial, *steps, f"trainer.accelerator={accelerator}")
    losses = [each["loss"] for each in run.folder.fold(run.scored_folds[0]).read_log()]
    assert losses[1] < losses[0] and np.isfinite(losses).all() and run.submission.exists()
