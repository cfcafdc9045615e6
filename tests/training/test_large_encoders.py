"""Rates by layer, checkpointed blocks, further outputs, scales, and steps that do not fit the memory."""

import math
from pathlib import Path

import pytest
import torch
from segmentation_models_pytorch.losses import LovaszLoss
from torch import nn
from torch.nn import functional as F

import cloudseg
from benchmarks.drawn import squares
from cloudseg import CloudsegError
from cloudseg.config.schema import LossConfig
from cloudseg.config.target import Target
from cloudseg.models.build import build
from cloudseg.models.deep_supervision import DeeplySupervised
from cloudseg.models.losses import Criterion
from cloudseg.models.network import Network
from cloudseg.models.output import Output, output_of
from cloudseg.models.weights import load_fold
from cloudseg.overrides.compose import to_config
from cloudseg.runs.fold import Fold
from cloudseg.training.optimizers import make_optimizer
from tests.helpers import TINY, same_weights, weights
from tests.training.test_step import PLAIN, Stepper, batch, flat

SLIM = ["model=slim", "backbone.name=tu-test_resnet", "backbone.pretrained=false"]


def network_of(*overrides):
    config = to_config(overrides)
    return build(config.model, config.backbone, 3, 4, pretrained=False), config


def rates_of(*overrides):
    """The network, and each parameter's peak rate."""
    network, config = network_of(*overrides)
    groups = make_optimizer(network, network, config.trainer, fused=False).param_groups
    return network, {each: group["peak_lr"] for group in groups for each in group["params"]}


def test_each_block_of_a_transformer_learns_a_fifth_more_slowly_than_the_next():
    network, rates = rates_of("backbone=dinov2_small", "model=guided")
    model = network.encoder.model
    found = [{rates[each] for each in block.parameters()} for block in model.blocks]
    assert [rate for (rate,) in found] == pytest.approx([1e-4 * 0.8 ** (11 - depth) for depth in range(12)])
    assert rates[model.patch_embed.proj.weight] == rates[model.pos_embed] == pytest.approx(1e-4 * 0.8**12)
    assert {rates[each] for each in network.body.project.parameters()} == {2e-3}


@pytest.mark.parametrize(
    ("overrides", "lowest", "highest"),
    [
        ("backbone=resnet18", 1e-3, 1e-3),
        ("backbone=resnet18 trainer.layer_decay=0.5", 1e-3 / 2**8, 1e-3),
        ("backbone.name=tu-test_convnext", 1e-4, 1e-4),
        ("backbone.name=tu-test_convnext trainer.lr=1e-4", 5e-5, 5e-5),
        ("backbone.name=tu-test_convnext trainer.optimizer=sgd", 1e-3, 1e-3),
        ("backbone.name=tu-test_vit backbone.pretrained=false", 1e-3, 1e-3),
        ("backbone.name=tu-test_vit trainer.encoder_lr_scale=0.1", 2e-4, 2e-4),
    ],
)
def test_an_encoders_rates_follow_its_family_unless_they_are_set(overrides, lowest, highest):
    network, rates = rates_of(
        "model=slim", "model.args.encoder_depth=5", "model.args.channels=[8,8,8,8,8]", *overrides.split()
    )
    own = [rates[each] for each in network.encoder.parameters()]
    assert (min(own), max(own)) == pytest.approx((lowest, highest))


@pytest.mark.parametrize("backbone", ["tu-test_resnet", "tu-test_vit", "tu-test_convnext"])
def test_checkpointed_blocks_keep_less_and_change_neither_weights_nor_statistics(backbone):
    def trained(checkpoints):
        model = Stepper(*SLIM, f"backbone.name={backbone}", f"trainer.gradient_checkpointing={checkpoints}")
        kept = []
        with torch.autograd.graph.saved_tensors_hooks(lambda each: kept.append(each) or each, lambda each: each):
            for step in range(2):
                model.step(step, [batch()], 6)
        return model.network.state_dict(), sum(each.numel() for each in kept)

    states, (usual, less) = zip(trained(False), trained(True))
    assert less < 0.8 * usual
    torch.testing.assert_close(*states)


def short_of_memory(model, most):
    """Fail in the backward pass, once some gradients are made, for over `most` images. Returns the sizes that pass."""
    passed = []

    def check(gradient):
        if len(gradient) > most:
            raise torch.cuda.OutOfMemoryError
        passed.append(len(gradient))

    model.network.body.encoder.register_forward_hook(lambda _, __, output: output.register_hook(check) and None)
    return passed


def test_a_step_that_does_not_fit_makes_the_same_update_in_parts(capsys):
    whole, parted = Stepper(*PLAIN, "trainer.optimizer=sgd"), Stepper(*PLAIN, "trainer.optimizer=sgd")
    passed = short_of_memory(parted, most=2)
    for step in range(2):
        torch.testing.assert_close(parted.step(step, [batch()], 6), whole.step(step, [batch()], 6))
    torch.testing.assert_close(flat(parted.network), flat(whole.network))
    assert passed == [2] * 6
    assert "blocks are checkpointed" in (printed := capsys.readouterr().out) and "in parts of 2" in printed


def test_a_single_image_that_does_not_fit_is_an_error():
    short_of_memory(model := Stepper(*PLAIN), most=0)
    with pytest.raises(torch.cuda.OutOfMemoryError):
        model.step(0, [batch()], 6)


def test_the_forms_in_which_models_return_further_outputs():
    fine, coarse, head = torch.ones(2, 4, 8, 8), torch.zeros(2, 4, 4, 4), torch.zeros(2, 4)
    for result in [(coarse, fine, head), [[fine, coarse], head], {"aux": coarse, "cls": head, "seg": fine}]:
        found = output_of(result, 4, 2)
        assert (
            found.logits is fine and found.head is head and [each.shape for each in found.auxiliary] == [coarse.shape]
        )
    assert output_of({"aux": fine, "out": coarse}, 4, 2).logits is coarse
    with pytest.raises(CloudsegError, match=r"got \(2, 4, 8, 8\), \(2, 9, 8, 8\)"):
        output_of((fine, torch.ones(2, 9, 8, 8)), 4, 2)


def test_auxiliary_outputs_share_their_weight():
    def logits(probability, side):
        return torch.full((1, 1, side, side), math.log(probability / (1 - probability)))

    output = Output(logits(0.5, 4), None, (logits(0.25, 2), logits(0.125, 1)))
    loss = Criterion(LossConfig(bce=1, dice=0, auxiliary=0.4), Target())(output, torch.ones(1, 1, 4, 4))
    assert loss == pytest.approx(math.log(2) + 0.2 * math.log(4) + 0.2 * math.log(8))


def test_deep_supervision_reads_the_decoders_finest_coarser_maps():
    network, _ = network_of("model=unet", "backbone=resnet18")
    images = torch.randn(2, 3, 64, 96)
    output = DeeplySupervised(network, 2, images)(images)
    assert [each.shape for each in output.auxiliary] == [(2, 4, 32, 48), (2, 4, 16, 24)]
    with pytest.raises(CloudsegError, match="this decoder has 5 maps"):
        DeeplySupervised(network, 9, images)


@pytest.mark.sampled(3)
@pytest.mark.parametrize("more", ["task=multilabel", "task=multiclass", "task=objects", "backbone.stored=all"])
def test_a_deeply_supervised_run_saves_the_plain_network(more):
    root = squares(Path("set"), 48, 3, 12, images=12, classes=2)
    settings = [f"data.root={root}", *(each for each in TINY if "model.arch" not in each), *SLIM, "augment=flips", more]
    plain, deep = cloudseg.train(*settings), cloudseg.train(*settings, "trainer.deep_supervision=1")
    assert weights(plain).keys() == weights(deep).keys() and not same_weights(plain, deep)


def test_logits_are_averaged_over_scales_outside_training():
    torch.manual_seed(0)
    network, images = Network(nn.Conv2d(3, 2, 3, padding=1), 2, [0], [1], multiple=1), torch.randn(1, 3, 8, 12)
    network.scales = [1, 2]
    larger = network.body(F.interpolate(images, (16, 24), mode="bilinear"))
    torch.testing.assert_close(network(images).logits, network.body(images))
    torch.testing.assert_close(network.eval()(images).logits, (network.body(images) + F.avg_pool2d(larger, 2)) / 2)


def test_scales_take_the_trained_weights_and_reach_the_saved_model(tiny, capsys):
    plain, scaled = cloudseg.train(*tiny), cloudseg.train(*tiny, "predict.scales=[0.5,1,2]")
    assert "predicting with the weights of" in capsys.readouterr().out and same_weights(plain, scaled)
    files = [each.folder.fold(0).predictions.read_bytes() for each in (plain, scaled)]
    image = torch.randint(256, (140, 210, 3), dtype=torch.uint8).numpy()
    a, b = (cloudseg.load(each.path).probabilities(image) for each in (plain, scaled))
    assert files[0] != files[1] and a.shape == b.shape and (a != b).any()
    with pytest.raises(CloudsegError, match=r"backbone\.stored takes one size"):
        cloudseg.train(*tiny, "predict.scales=[0.5,1]", "backbone.stored=all")


@pytest.mark.parametrize("stored", [0, 4])
def test_a_larger_run_starts_from_a_head_that_was_trained_on_stored_layers(tiny, stored):
    own = [each for each in tiny if not each.startswith(("model.arch", "resize", "trainer.lr"))]
    own += ["model=guided", "backbone.name=tu-test_vit", "backbone.pretrained=false", "augment=flips"]
    head = cloudseg.train(*own, "resize=32x48", "backbone.stored=all")
    tuned = cloudseg.train(
        *own, "resize=48x64", f"backbone.stored={stored}", f"model.init_from={head.path}", "trainer.lr=1e-6"
    )
    before, after = (load_fold(each.folder, Fold(0)) for each in (head, tuned))
    names = [name for name in before if name.endswith(".weight")]
    assert all((before[name] - after[name]).abs().max() < 1e-4 for name in names)
    moved = {
        int(name.split("blocks.")[1][0]) for name in names if "blocks." in name and not before[name].equal(after[name])
    }
    assert moved == set(range(stored, 6))


@pytest.mark.parametrize("seed", range(3))
def test_lovasz_losses_equal_smps(seed):
    torch.manual_seed(seed)
    logits, labels = torch.randn(3, 4, 9, 7, requires_grad=True), torch.randint(3, (3, 9, 7))
    masks = F.one_hot(labels, 4).movedim(-1, 1).float()
    config = LossConfig(bce=0, dice=0, lovasz=1)
    hinge = LovaszLoss("binary", per_image=True)
    wanted = {
        "multilabel": sum(hinge(logits[:, at].contiguous(), masks[:, at].contiguous()) for at in range(4)) / 4,
        "multiclass": LovaszLoss("multiclass", per_image=True)(logits, labels),
    }
    for task, right in wanted.items():
        found = Criterion(config, Target.of(task))(Output(logits, None), masks)
        torch.testing.assert_close(found, right)
        torch.testing.assert_close(*(torch.autograd.grad(each, logits) for each in (found, right)))
