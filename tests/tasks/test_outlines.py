"""The parts of `task=objects`, without training: its targets, its loss and its decoding."""

import math

import numpy as np
import pytest
import torch

import cloudseg
from cloudseg.config.schema import LossConfig
from cloudseg.config.target import Target
from cloudseg.geometry import rle
from cloudseg.geometry.flips import FLIPS_AND_TURNS, Flippable, flipped, sum_over_flips
from cloudseg.geometry.numbered import Numbered, in_one_image
from cloudseg.geometry.objects import Objects
from cloudseg.models.losses import Criterion
from cloudseg.models.output import Output
from cloudseg.planning.object_counts import object_counts
from cloudseg.scoring.evidence import Evidence, Truth
from cloudseg.scoring.metrics import metric_named
from cloudseg.scoring.predictions import enlarged
from cloudseg.scoring.rule import Decision, Rule
from cloudseg.scoring.scorer import CaseScore, RleMask, overall_score
from cloudseg.tasks.objects.loss import _numbers, _true_reach
from cloudseg.tasks.objects.rule import Outlines
from cloudseg.tasks.objects.targets import BITS, object_masks, true_reach
from tests.helpers import box
from tests.plugins import ByColour
from tests.tasks.fibres import SIZE, fibres, write_fibres


def objects_of(masks):
    return Objects.of(map(np.flatnonzero, masks))


def perfect(*by_class, zoom=1):
    objects, size = list(map(objects_of, by_class)), by_class[0][0].shape
    cores, overlaps, *_ = 255 * np.array(object_masks(objects, size, (0, 0)))
    maps = np.uint8([*(255 * np.any(each, axis=0) for each in by_class), cores, overlaps, cores | 224])
    maps = np.concatenate([maps, true_reach(objects, size)])
    maps = enlarged(np.float32(maps), tuple(np.multiply(size, zoom)))
    return Evidence(maps, np.ones(len(maps)), zoom=tuple(np.broadcast_to(zoom, 2)))


def decoded(evidence, overlaps=True):
    return Rule.plain(len(evidence.maps) - 11, Outlines(overlaps)).objects(evidence)


def masks_in(found):
    return [np.any([layer == number for layer in found.layers], axis=0) for number in np.flatnonzero(found.areas)]


def least_iou(found, true):
    assert len(found) == len(true)
    return min(max((ours & theirs).sum() / (ours | theirs).sum() for ours in found) for theirs in true)


@pytest.mark.parametrize("seed", range(8))
def test_crossing_fibres_and_two_parts_are_decoded_whole(seed):
    masks = fibres(seed)
    (found,) = decoded(perfect(masks))
    assert least_iou(masks_in(found), masks) == 1
    assert (found.confidences[found.labels] >= found.confidences[found.under]).all()
    (flat,) = decoded(perfect(masks), overlaps=False)
    assert flat.under is None and np.array_equal(flat.labels > 0, masks.any(axis=0)) and len(masks_in(flat)) == 3


@pytest.mark.parametrize("zoom", [(2, 2), (3, 5)])
def test_outlines_are_in_the_networks_pixels_at_any_zoom(zoom):
    masks = fibres(0)
    (found,) = decoded(perfect(masks, zoom=zoom))
    assert least_iou(masks_in(found), masks.repeat(zoom[0], 1).repeat(zoom[1], 2)) > 0.85


def test_an_object_inside_another_keeps_its_class_and_leaves_no_hole():
    doors = [box(SIZE, 5, left, 55, left + 30) > 0 for left in (5, 35)]
    windows = [box(SIZE, 10, left, 25, left + 14) > 0 for left in (13, 43)]
    found = decoded(perfect(doors, windows))
    assert least_iou(masks_in(found[0]), doors) == least_iou(masks_in(found[1]), windows) == 1
    apart = decoded(perfect(doors, windows), overlaps=False)
    assert not (apart[0].labels * apart[1].labels).any()


@pytest.mark.parametrize("overlaps", [False, True])
@pytest.mark.parametrize("metric", ["object_ap", "mask_ap", "panoptic", "dice"])
def test_counts_of_each_candidate_are_those_of_its_written_objects(metric, overlaps):
    masks, metric, family = fibres(1), metric_named(metric), Outlines(overlaps)
    evidence = perfect(masks)
    evidence.maps[3] = np.where(masks[0], 110, 200)  # Some cuts drop one fibre.
    evidence.maps[0] -= np.uint8(evidence.maps[0] * np.random.default_rng(0).random(SIZE) ** 6)
    truth = Truth(np.uint8([masks.any(axis=0)]), objects=[objects_of(masks)] if metric.by_objects else None)
    counts = family.candidate_counts(evidence, truth, metric, len(family.candidates))
    true = RleMask([rle.encode(mask, "rows") for mask in masks])
    for choice in range(0, len(family.candidates), 3):
        (found,) = Decision(Rule(np.array([choice]), np.zeros(1), np.zeros(1), family), evidence).objects()
        parts = found.encoded("rows")
        written = CaseScore.of_runs(
            [RleMask(list(parts.values()), list(found.confidences[list(parts)]))], [true], metric
        )
        assert (counts.overlaps[0, choice], counts.predicted[0, choice]) == (*written.areas[0], *written.areas[1])
        if metric.by_objects:
            counted = CaseScore.from_counts(written.areas, [counts.matches[0][choice]], metric)
            assert counted.points == pytest.approx(written.points)


def test_every_view_gives_the_same_outlines():
    image, model = torch.from_numpy(fibres(2)).float()[None], ByColour(3, 12).requires_grad_(False)
    for flip in FLIPS_AND_TURNS:
        seen = Flippable(lambda flip: [(model(flipped(image, flip)), None)], [flip], has_directions=True)
        torch.testing.assert_close(sum_over_flips([seen]).maps, model(image), atol=1e-3, rtol=0)


@pytest.mark.parametrize("resident", [False, True], ids=["host", "device"])
def test_targets_follow_the_augmentation(resident):
    write_fibres("set", range(4))
    store = cloudseg.prepare("set", task="objects", cache_dir="cache")
    policy = {"hflip": 0.5, "vflip": 0.5, "rotate": 60, "scale": 0.3, "shift": 0.2}
    ((images, masks),) = cloudseg.Loader(store, 4, policy, extra_masks=True, resident=resident)
    numbers = _numbers(masks[:, -BITS:])
    for image, own, reach in zip(images.numpy(), numbers[:, 0].numpy(), _true_reach(numbers, (1, 1)).numpy()):
        assert len(np.unique(own)) > 2
        for number in np.unique(own)[1:]:
            assert (image[:, own == number] > -1).mean(axis=1).max() > 0.95  # It is all of one colour.
            rows, columns = np.nonzero(own == number)
            assert reach[1, rows, columns] == pytest.approx(rows - rows.min() + 0.5)
            assert reach[4, rows, columns] == pytest.approx(columns.max() - columns + 0.5)
            slant = (rows - columns) / math.sqrt(2)
            assert reach[5, rows, columns] == pytest.approx(slant.max() - slant + 0.5, abs=1e-4)


@pytest.mark.parametrize("stride", [1, 4])
def test_the_loss_is_lowest_for_outlines_of_the_true_size(stride):
    masks = [box(SIZE, 8, 8, 40, 32) > 0, box(SIZE, 8, 32, 24, 72) > 0]
    planes = torch.tensor(np.array([[np.any(masks, 0), *object_masks([objects_of(masks)], SIZE, (0, 0))]])).float()
    shares = torch.from_numpy(perfect(masks).maps[None] / 255).float().clamp(0.01, 0.99)
    shares = torch.nn.functional.avg_pool2d(shares, stride)
    criterion = Criterion(LossConfig(bce=1), Target.of("objects", "a"))

    def loss(factor):
        shifted = torch.cat([shares[:, :4], (shares[:, 4:] + math.log(factor) / 5.3).clamp_min(0.01)], 1)
        return criterion(Output(shifted.logit(), None), planes)

    assert loss(1) < min(loss(0.85), loss(1.15))


def test_the_loss_never_reads_back_from_the_device():
    criterion = Criterion(LossConfig(bce=1), Target.of("objects", "ab", ignores=True))
    logits = torch.zeros(2, 13, 8, 8, device="meta", requires_grad=True)
    criterion(Output(logits, logits.mean((2, 3))), torch.zeros(2, 19, 32, 32, device="meta")).backward()
    assert logits.grad.shape == logits.shape


def test_windows_of_a_scene_agree_on_an_objects_number():
    masks = fibres(3)[2:]
    whole = np.array(object_masks([objects_of(masks)], SIZE, (300, 500)))
    part = np.array(object_masks([objects_of(masks[:, 41:, 3:])], (23, 77), (341, 503)))
    assert np.array_equal(whole[:, 41:, 3:], part)


def test_the_fingerprint_counts_what_a_watershed_cannot_do():
    masks = fibres(0)
    assert object_counts(objects_of(masks), np.uint8(masks.any(axis=0))) == (3, 2, 2, 1)


@pytest.mark.parametrize("seed", range(10))
def test_the_surer_object_wins_a_pixel(seed):
    random = np.random.default_rng(seed)
    masks, confidences = random.random((4, 6, 9)) < 0.5, random.random(4)
    winners = np.where(masks.any(axis=0), (masks * confidences[:, None, None]).argmax(axis=0), -1)
    rows = rle.apart([rle.encode(mask, "rows") for mask in masks], confidences.argsort())
    assert [rle.pixels(each).tolist() for each in rows] == [np.flatnonzero(winners == at).tolist() for at in range(4)]
    merged = in_one_image([Numbered(np.int32(mask), np.array([0, each])) for mask, each in zip(masks, confidences)])
    assert np.array_equal(merged, np.unique(winners, return_inverse=True)[1].reshape(6, 9) + (winners.min() >= 0))


def test_only_cocos_own_number_stops_at_a_hundred_objects():
    objects = RleMask([np.array([2 * at, 2 * at + 1]) for at in range(400)])
    metrics = map(metric_named, ("mask_ap", "mask_ap:all"))
    scores = [overall_score([CaseScore.of_runs([objects], [objects], each)], each) for each in metrics]
    assert scores == pytest.approx([26 / 101, 1])
