"""`model=hybrid`, `model=guided` and quarter turns, from training to a pack's predictions."""

import numpy as np
import pytest
import torch

import cloudseg
from cloudseg import Loader, Store
from cloudseg.config.schema import BackboneConfig, LossConfig, ModelConfig
from cloudseg.config.target import Target
from cloudseg.models.build import build
from cloudseg.models.losses import Criterion
from cloudseg.models.output import Output
from tests.guarantees.conftest import draw, scene, train
from tests.helpers import noise, slow


@pytest.mark.parametrize("task", ["multilabel", slow("multiclass"), slow("instances"), slow("objects")])
@pytest.mark.parametrize("arch", ["Guided", "Hybrid"])
def test_a_stored_head_predicts_new_images_as_it_did_the_held_out_ones(arch, task, command):
    draw(classes=2)
    model = f"model.arch={arch}", "backbone=dinov2_small", "backbone.pretrained=false", "model.args.stages=[1]"
    run = train(
        *model,
        "backbone.stored=all",
        "resize=42x56",
        "augment=flips",
        "augment.cutmix=0.5",
        f"task={task}",
        "predict.flips=true",
        "trainer.lr=0.01",
    )
    name = next(iter(run.oof))
    found = cloudseg.load(run).probabilities(f"set/images/{name}")
    assert np.abs(found - run.oof[name]).max() < 0.01 < found.std()
    if (arch, task) == ("Guided", "multiclass"):
        command("pack", run.path, "--out", "pack", "--onnx")
        assert np.abs(cloudseg.load("pack").probabilities(f"set/images/{name}") - found).max() < 0.02


def test_the_guided_heads_coarse_logits_have_a_loss_of_their_own():
    model = ModelConfig("Guided", {"dropout": 0}, head=True)
    network = build(model, BackboneConfig("tu-test_resnet"), 3, 2, pretrained=False).train()
    images, masks = torch.randn(3, 3, 50, 70), torch.rand(3, 2, 50, 70).round()
    criterion, both = Criterion(LossConfig(bce=0.5, dice=0.5), Target(["a", "b"])), network(images)
    alone = [criterion(Output(*each), masks) for each in zip(both.logits.chunk(2), both.head.chunk(2))]
    assert both.logits.shape == (6, 2, 13, 18) and network.eval()(images).logits.shape == (3, 2, 13, 18)
    assert criterion(both, masks).item() == pytest.approx(sum(alone).item() / 2)
    assert torch.autograd.grad(both.logits[3:].sum(), network.body.detail[0].weight)[0].abs().max() == 0


@pytest.mark.parametrize("resident", [False, True])
def test_a_quarter_turn_moves_whole_pixels(resident):
    image = noise((12, 12))
    store = Store.from_arrays(image[None].repeat(40, 0), (image[None, None, ..., 0] > 128).repeat(40, 0))
    policy = {"hflip": 0, "vflip": 0, "shift": 0, "scale": 0, "rotate": 0, "turn": 0.6}
    images, masks = next(iter(Loader(store, 40, policy, normalize=False, resident=resident)))
    turns = [
        [np.array_equal(each, np.rot90(image, k)) for k in range(4)].index(True) for each in images.permute(0, 2, 3, 1)
    ]
    assert set(turns) == {0, 1, 3} and np.array_equal(masks[:, 0], images[:, 0] > 128)


@pytest.mark.parametrize("flags", [[], slow(["--onnx"])])
def test_averaging_the_turns_makes_a_turned_image_give_the_turned_map(flags, command):
    draw()
    run = train("predict.turns=true", "resize=native")
    command("pack", run.path, "--out", "pack", *flags)
    model, image = cloudseg.load("pack"), scene(40, size=(32, 64))[0]
    upright, turned = model.probabilities(image), model.probabilities(np.ascontiguousarray(np.rot90(image)))
    assert np.abs(np.rot90(upright, 1, (1, 2)) - turned).max() < 0.005 < upright.std()
