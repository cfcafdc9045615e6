import numpy as np
import pytest
import torch
from torch.nn import functional as F

import cloudseg
from cloudseg.config.schema import LossConfig
from cloudseg.config.target import Target
from cloudseg.models.losses import Criterion
from tests.helpers import rows_of
from tests.models.test_build import network

MODEL = ["model.arch=MultiProbe", "backbone.name=tu-test_vit", "model.args.heads=[[1,3@2],[2]]", "model.args.cells=3"]


def test_a_tap_is_that_block_of_the_enlarged_image():
    taps = network(*MODEL).encoder.eval()
    images = torch.randn(2, 3, 64, 96)
    for (scale, block), found in zip([(1, 1), (1, 2), (2, 3)], taps(images), strict=True):
        whole = taps.encoder(F.interpolate(images, scale_factor=scale, mode="bicubic"))[block]
        normalised = (whole - whole.mean(1, keepdim=True)) / whole.std(1, correction=0, keepdim=True)
        assert torch.allclose(found, F.avg_pool2d(normalised, 2 * scale), atol=1e-3)


def test_each_head_learns_as_if_it_were_alone():
    model = network(*MODEL, "model.args.dropout=0").train()
    images, masks = torch.randn(3, 3, 64, 96), torch.rand(3, 4, 4, 6).round()
    head = model.body.heads[1]
    together = torch.autograd.grad(Criterion(LossConfig(bce=1), Target())(model(images), masks), head.segment.weight)
    alone = F.binary_cross_entropy_with_logits(head(model.encoder(images)[1]), masks)
    assert torch.allclose(2 * together[0], torch.autograd.grad(alone, head.segment.weight)[0], atol=1e-6)
    assert model.eval()(images).logits.shape == (3, 4, 4, 6)


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("model.args.heads=[1,2]", "for each head"),
        ("model.args.heads=[[1x2]]", "BLOCK@SCALE"),
        ("model.args.heads=[[99]]", "the last is"),
        ("model.head=true", "model.head=false"),
    ],
)
def test_mistakes(override, cause):
    with pytest.raises(cloudseg.CloudsegError, match=cause):
        network(*MODEL, override)


@pytest.mark.slow
def test_the_medal_recipe_ends_in_one_run_that_loads_and_packs(tiny, scenes, command):
    small = [*MODEL, "resize=64x96", "backbone.pretrained=false", "trainer.cpu_bf16=false", "trainer.epochs=4"]
    run = cloudseg.train("experiment=medal", *tiny, *small, "fold=0")
    name = next(iter(run.oof))
    found = cloudseg.load(run, device="cpu").probabilities(scenes / "train_images" / name, (350, 525))
    assert np.abs(found - run.oof[name]).max() <= 2 / 255
    assert "relative threshold" in command("submit", run.path, "--out", "again.csv")
    assert rows_of("again.csv") == rows_of(run.submission)
    command("pack", run.path, "--onnx", "--out", "pack")
    assert cloudseg.load("pack").rule.to_dict(run.catalog.classes) == run.summary["rule"]
