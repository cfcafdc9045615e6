"""Multiclass and instances, from files to a score and a submission, and ignored pixels on the way."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional as F

import cloudseg
from cloudseg.blending.ensemble import Ensemble
from cloudseg.config.schema import LossConfig
from cloudseg.config.target import Target
from cloudseg.geometry.cores import cores_of
from cloudseg.geometry.objects import Objects
from cloudseg.models.losses import Criterion
from cloudseg.models.output import Output
from cloudseg.tasks.instances.decoding import grow
from tests.data.drawn import INDICES, draw
from tests.helpers import TINY, box, rows_of, same_weights, save, slow_decode, slow_encode
from tests.scoring.by_hand import of_objects, pooled_iou, sets_in

SMALL = [
    *TINY,
    "model.arch=Slim",
    "backbone=resnet10",
    "backbone.pretrained=false",
    "model.args.encoder_depth=3",
    "resize=native",
    "trainer.lr=0.01",
    "trainer.validate_every=20",
    "augment=flips",
]
TERMS = ["bce", "dice", "focal", "lovasz"]


def with_void(indices):
    return np.where(np.arange(48) < 10, 255, indices).astype(np.uint8)


@pytest.mark.parametrize("term", TERMS)
@pytest.mark.parametrize("exclusive", [False, True])
def test_ignored_pixels_give_no_loss_and_no_gradient(term, exclusive):
    torch.manual_seed(0)
    masks = F.one_hot(torch.randint(4, (3, 6, 8))).permute(0, 3, 1, 2).float()
    masks[2] = torch.tensor([0.0, 0, 0, 1])[:, None, None]
    ignored = masks[:, 3:].bool().expand(-1, 3, -1, -1)
    logits = torch.randn(3, 3, 6, 8, requires_grad=True)
    criterion = Criterion(
        LossConfig(**{term: 1.0}), Target.of("multiclass" if exclusive else "multilabel", ignores=True)
    )
    loss = criterion(Output(logits, None), masks)
    loss.backward()
    assert not logits.grad[ignored].any() and logits.grad[~ignored].any()
    assert criterion(Output(logits + 9 * ignored, None), masks) == loss
    assert criterion(Output(40 * masks[:, :3] - 20, None), masks) < 1e-3


def test_cross_entropy_lovasz_and_class_weights_by_hand():
    masks = torch.tensor([[[[1.0, 1, 0]], [[0, 0, 1]]]])
    output = Output(torch.zeros(1, 2, 1, 3), None)
    assert Criterion(LossConfig(bce=1.0), Target.of("multiclass"), [1, 4])(output, masks) == pytest.approx(
        2 * math.log(2)
    )
    assert Criterion(LossConfig(bce=1.0), Target(), [1, 4])(output, masks) == pytest.approx(2.5 * math.log(2))
    # At certain predictions it is one minus IoU: the first class has 2/3, and the second 0.
    wrong = Output(torch.tensor([[[[50.0, 50, 50]], [[0, 0, 0]]]]), None)
    assert Criterion(LossConfig(lovasz=1.0), Target.of("multiclass"))(wrong, masks) == pytest.approx((1 / 3 + 1) / 2)


@pytest.mark.parametrize("resident", [False, True])
def test_ignored_pixels_move_with_the_warp(resident, tmp_path):
    draw(tmp_path, with_void, image=lambda pixels: np.where(np.arange(48)[:, None] < 10, 255, 0 * pixels))
    store = cloudseg.prepare(tmp_path, ignore=255)
    images, masks = next(iter(cloudseg.Loader(store, 5, True, normalize=False, extra_masks=True, resident=resident)))
    assert masks.shape[1] == 3 and ((images[:, 0] > 127) != masks[:, 2].bool()).float().mean() < 0.005
    assert next(iter(cloudseg.Loader(store, 5, resident=resident)))[1].shape[1] == 2


@pytest.mark.parametrize("more", [[], ["backbone.stored=2"], ["tiles=random", "tiles.size=32x32"]])
@pytest.mark.sampled(2)
def test_multiclass(more, tmp_path, command):
    for split in ("train", "val"):
        draw(tmp_path / "set" / split, with_void)
    settings = "task=multiclass metric=iou data.ignore=255 data.validation=val data.classes=[sky,a,b] trainer.epochs=25"
    run = cloudseg.train(
        *SMALL, *settings.split(), "data.root=set", "loss.class_weights=balanced", "fold=all", "data.groups=none", *more
    )
    assert run.finished_folds == [0] and list(run.oof) == [f"val/{n}.png" for n in range(5)]
    assert np.abs(run.oof["val/0.png"].sum(axis=0) - 1).max() < 0.02

    ensemble = Ensemble([run])
    scores = ensemble.scores
    masks = np.stack(
        [scores.part_rules[part].masks(ensemble.out_of_fold(5 + n)) for n, part in enumerate(scores.parts)]
    )
    true = np.array(INDICES)[:, None] == np.arange(3)[:, None, None]
    assert (masks.sum(axis=1) == 1).all() and run.score > 0.5  # One class everywhere gives 0.32.
    assert run.score == pytest.approx(pooled_iou(masks[..., 10:], true[..., 10:]))
    assert run.folder.examples.confusion == np.einsum("nthw,nphw->tp", 1 * true[..., 10:], masks[..., 10:]).tolist()
    cloudseg.compare([run]).write_report("report.html")
    assert "Confusion matrix" in Path("report.html").read_text()
    command("predict", run.path, "--images", "set/val/images", "--out", "out")
    assert np.array_equal(Image.open("out/0.png"), cloudseg.load(run.path).predict("set/val/images/0.png").argmax(0))


def test_multiclass_refuses_classes_that_overlap(tiny):
    with pytest.raises(cloudseg.CloudsegError, match="its classes overlap"):
        cloudseg.train(*tiny, "task=multiclass")


def cells(seed):
    """Two squares that touch, and one apart, as an image of their numbers."""
    top, left = np.random.default_rng(seed).integers(1, 8, 2)
    corners = [(top, left), (top, left + 10), (20, 34)]
    return sum(number * box((32, 48), y, x, y + 10, x + 10) for number, (y, x) in enumerate(corners, 1))


def test_cores_and_the_watershed_give_touching_objects_back():
    labels = cells(0)
    cores = cores_of([Objects.in_labels(labels)], labels.shape)
    assert of_objects("object_ap", sets_in(grow(cores * 255, 127, labels > 0)), sets_in(labels)) == 1


def test_instances(tmp_path, command, capsys):
    rows = {"train": [], "test": []}
    for seed in range(14):
        split = "train" if seed < 12 else "test"
        save(tmp_path / f"set/{split}_images/{seed}.png", np.uint8([0, 250, 120, 250])[cells(seed)])
        rows[split] += [f"{seed},{slow_encode(cells(seed) == number)}" for number in (1, 2, 3)]
    for name, lines in [("set/train.csv", rows["train"]), ("true.csv", rows["test"])]:
        Path(name).write_text("\n".join(["ImageId,EncodedPixels", *lines]))
    Path("set/sample_submission.csv").write_text("ImageId,EncodedPixels\n12,1 1\n13,1 1\n")
    settings = [*SMALL, "data.root=set", "task=instances", "trainer.epochs=40", "augment=none"]
    run = cloudseg.train(*settings, "metric=object_ap")

    ensemble = Ensemble([run])
    scores = ensemble.scores
    found = [
        scores.part_rules[p].objects(ensemble.out_of_fold(row))[0] for row, p in zip(scores.counts.rows, scores.parts)
    ]
    by_hand = [
        of_objects("object_ap", sets_in(each.labels), sets_in(cells(row)))
        for row, each in zip(scores.counts.rows, found)
    ]
    assert run.score == pytest.approx(np.mean(by_hand)) and run.score > 0.5

    model = cloudseg.load(run.path)
    objects = model.objects("set/test_images/12.png")
    submitted = [slow_decode(text, (32, 48)) for name, text in rows_of(run.submission) if name == "12"]
    assert objects.dtype == np.int32 and objects.max() == 3
    assert sorted(map(sorted, sets_in(objects))) == sorted(np.flatnonzero(mask).tolist() for mask in submitted)
    assert model.probabilities("set/test_images/12.png").shape == (1, 32, 48)
    command("check", run.submission, "--sample", "set/sample_submission.csv")
    assert float(command("score", run.submission, "true.csv", "--metric", "object_ap")) > 0.5

    command("pack", run.path, "--out", "pack")
    command("predict", "pack", "--images", "set/test_images", "--sample", "set/sample_submission.csv", "--out", "p.csv")
    assert Path("p.csv").read_text() == run.submission.read_text()
    assert (
        same_weights(run, cloudseg.train(*settings, "metric=object_f2")) and "epoch 1/" not in capsys.readouterr().out
    )
