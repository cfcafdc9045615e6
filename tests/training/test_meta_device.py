"""Each kind, task and recipe's step on the meta device, which stands in for a GPU.

Its tensors have no values. So whatever would make the host wait for a GPU fails here, as does a tensor that was left
on the host.
"""

import copy
from pathlib import Path

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

import cloudseg
from benchmarks.drawn import squares
from cloudseg.runtime.hardware import Hardware
from cloudseg.runtime.ranks import Ranks
from cloudseg.training import loop
from cloudseg.training.loop import train_step
from cloudseg.training.state import TrainState
from tests.scenes import conftest as scenes
from tests.volumes import conftest as volumes

META = torch.device("meta")
CNN = "model=slim backbone.name=tu-test_resnet"
VIT = "backbone.name=tu-test_vit augment=flips"
SOLID = "tiles=random tiles.size=8x16x16 model.args.channels=[8,8,8]"
IGNORING = "data.ignore=2"


class Done(Exception):
    pass


class NoUploads(TorchFunctionMode):
    """A copy from the host's ordinary memory waits for a GPU too, and a CUDA graph cannot hold one."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        tensors = [each for each in tree_leaves([args, kwargs]) if isinstance(each, torch.Tensor)]
        is_made = func in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor) and not isinstance(
            args[-1], torch.Tensor
        )
        is_indexed = func in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and any(
            isinstance(each, list) for each in (args[1] if isinstance(args[1], tuple) else [args[1]])
        )
        is_mixed = any(each.is_cpu and each.ndim for each in tensors)
        if any(isinstance(each, torch.Tensor) and each.is_meta for each in tree_leaves([result, tensors])):
            assert not (is_made or is_indexed or is_mixed), f"{func.__name__} takes values from the host"
        return result


@pytest.fixture
def on_meta(monkeypatch):
    """Turns a run's first step into two on the meta device, of which the second may take nothing from the host."""

    def step(self, epoch, stop):
        monkeypatch.setattr(TrainState, "_not_finite", lambda self: set())
        network, model, criterion = copy.deepcopy((self.state.network, self.state.trained, self.state.criterion))
        model.to(META)
        state = TrainState(network, criterion, self.feed.trainer, Hardware(META), Ranks(), model)
        parts = [tuple(each.to(META) for each in part) for part in next(self.feed.epoch(0, 0))]
        train_step(state, self.schedule, 1, parts, self.feed.batch_size)
        with NoUploads():
            assert train_step(state, self.schedule, 2, parts, self.feed.batch_size).is_meta
            network.probabilities(network.eval()(parts[0][0]).logits)
        raise Done

    monkeypatch.setattr(loop.Loop, "train_epoch", step)

    def train(root, settings):
        with pytest.raises(Done):
            cloudseg.train(
                f"data.root={root}", "backbone.pretrained=false", "trainer.batch_size=2", "folds=2", *settings.split()
            )

    return train


@pytest.mark.sampled(4)
@pytest.mark.parametrize(
    "settings",
    [
        f"{CNN} loss.lovasz=0.5 loss.focal=0.5 loss.dice_on=present loss.class_weights=balanced model.head=true",
        f"{CNN} task=multiclass loss.lovasz=0.5 loss.focal=0.5 loss.dice_on=present loss.class_weights=balanced",
        f"{CNN} task=instances",
        f"{CNN} trainer.ema=0.99 trainer.clip=1 trainer.deep_supervision=1 trainer.gradient_checkpointing=true",
        f"{CNN} task=objects",
        f"{CNN} {IGNORING} loss.lovasz=0.5 trainer.self_training=1",
        f"{CNN} {IGNORING} task=multiclass loss.lovasz=0.5 loss.scribbles=0.1 trainer.self_training=1",
        f"{CNN} tiles=random tiles.size=32x32 trainer.accumulate=2",
        f"{VIT} model=guided backbone.stored=all task=objects",
        f"{VIT} model=guided backbone.stored=4 task=multiclass",
        f"{VIT} model=hybrid backbone.stored=all model.head=true",
        f"{VIT} model=probe backbone.stored=all",
        f"{VIT} model=multi_probe backbone.stored=all",
        f"{VIT} model=guided",
        f"{VIT} model.arch=DPT",
        f"{VIT} model.arch=UPerNet",
        "model=unet backbone=resnet10",
        "model=fpn backbone.name=tu-test_convnext",
        "model=deeplabv3plus backbone=resnet10",
    ],
)
def test_images(on_meta, settings):
    on_meta(squares(Path("set"), 64, 3, 12, images=8, classes=2), f"resize=64x64 {settings}")


@pytest.mark.sampled(4)
@pytest.mark.parametrize(
    "settings",
    [
        f"{SOLID} model=unet3d trainer.deep_supervision=1",
        f"{SOLID} model=slim3d backbone.name=tu-test_resnet model.args.encoder_depth=3",
        f"{SOLID} model=unet3d task=instances",
        f"{CNN} slices.neighbours=3",
    ],
)
def test_volumes(on_meta, settings):
    volumes.decathlon()
    on_meta("set", f"data=volumes {settings}")


@pytest.mark.slow
def test_scenes(on_meta):
    scenes.write_set(2)
    on_meta("set", f"{CNN} data.scenes=true resize=native tiles=random tiles.size=64x64")


@pytest.mark.parametrize(
    "fault",
    [
        lambda logits: logits.sum().item(),
        lambda logits: logits[logits > 0],
        lambda logits: logits[:, [0]],
        lambda logits: logits * torch.ones(4),
        lambda logits: logits * torch.ones(4).to(logits),
        lambda logits: logits * logits.new_tensor([1.0]),
    ],
)
def test_the_stand_in_catches_waits_and_tensors_on_the_host(fault):
    with pytest.raises((RuntimeError, AssertionError)), NoUploads():
        fault(torch.ones(2, 4, device=META))
