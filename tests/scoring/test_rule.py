import itertools
from dataclasses import replace

import cv2
import numpy as np
import pytest

from cloudseg.blending.blend import peaks
from cloudseg.scoring import rule
from cloudseg.scoring.counts import ThresholdCounts
from cloudseg.scoring.evidence import Evidence, Truth
from cloudseg.scoring.metrics import DICE, points_of
from cloudseg.scoring.predictions import Prediction
from cloudseg.scoring.rule import Rule, fit
from cloudseg.scoring.steps import STEPS
from cloudseg.tasks.multilabel.rule import THRESHOLDS, Thresholds
from tests.helpers import box, slow_dice

SIZE = (20, 30)


@pytest.fixture(scope="module")
def cases():
    """Smooth maps that are higher, but not always, where a class is present."""
    random, made = np.random.default_rng(0), []
    for _ in range(30):
        truth = np.stack([box(SIZE, 2, 3, *random.integers(8, 20, 2)) * (random.random() < 0.6) for _ in range(2)])
        noise = cv2.resize(random.random((4, 6, 2)), SIZE[::-1]).transpose(2, 0, 1)
        maps = (255 * (0.3 * truth + 0.6 * noise)).astype(np.uint8)
        made.append((Evidence(maps, peaks(Prediction(maps, maps[0]), 0.05)), truth.astype(np.uint8)))
    return made


def counts_of(cases):
    return ThresholdCounts.join(
        [ThresholdCounts.of(row, a, Truth(b), DICE, Thresholds()) for row, (a, b) in enumerate(cases)]
    )


def dice_under(chosen, counts):
    return points_of(DICE, chosen.areas(counts))[..., 0]


def test_fitting_equals_a_plain_grid_search(cases):
    fitted = fit(counts_of(cases), DICE, Thresholds())
    for label in range(2):
        totals = np.zeros((len(THRESHOLDS), len(rule.GATES), len(rule.AREAS)))
        for (index, threshold), (evidence, truth) in itertools.product(enumerate(THRESHOLDS), cases):
            mask = evidence.maps[label] / 255 > threshold + 1e-9
            keep = (evidence.presence[label] >= rule.GATES)[:, None] & (mask.mean() >= rule.AREAS)
            totals[index] += np.where(keep, slow_dice(mask, truth[label]), not truth[label].any())
        threshold, gate, area = rule.best_on_grid(totals)
        assert (fitted.choices[label], fitted.gates[label], fitted.min_areas[label]) == (
            threshold,
            rule.GATES[gate],
            rule.AREAS[area],
        )
    assert dice_under(fitted, counts_of(cases)).mean() > counts_of(cases).plain_dice.mean() + 0.1


def test_a_lucky_spike_loses_to_a_plateau():
    totals = np.zeros((1, 50, 1))
    totals[0, 10], totals[0, 30:35] = 3, 2
    assert rule.best_on_grid(totals) == (0, 32, 0)


@pytest.mark.parametrize("at_least_one", [False, True])
@pytest.mark.parametrize("allowed", [None, box(SIZE, 0, 0, 20, 9) * 255])
def test_the_score_is_that_of_the_masks_that_would_be_submitted(cases, at_least_one, allowed):
    cases = [(evidence._replace(allowed=allowed), truth) for evidence, truth in cases]
    chosen = replace(fit(counts_of(cases), DICE, Thresholds()), at_least_one=at_least_one)
    masks = [chosen.masks(evidence) for evidence, _ in cases]
    wanted = [list(map(slow_dice, mask, truth)) for mask, (_, truth) in zip(masks, cases)]
    assert np.allclose(dice_under(chosen, counts_of(cases)), wanted)
    assert allowed is None or not np.any(np.array(masks)[..., 9:])


def test_at_least_one_keeps_the_class_that_is_nearest_its_gate():
    evidence = Evidence(np.full((3, 2, 2), 200, np.uint8), np.array([0.7, 0.5, 0.1]))
    strict = Rule(np.zeros(3, int), np.array([0.95, 0.6, 0.6]), np.zeros(3), Thresholds())
    assert not strict.masks(evidence).any()
    assert replace(strict, at_least_one=True).masks(evidence).all(axis=(1, 2)).tolist() == [False, True, False]


def test_at_least_one_stays_off_where_some_images_are_clean(cases):
    labelled = [case for case in cases if case[1].any()]
    clean = cases[0][0], 0 * cases[0][1]
    assert fit(counts_of(labelled), DICE, Thresholds(), at_least_one=True).at_least_one
    assert not fit(counts_of([*labelled, clean]), DICE, Thresholds(), at_least_one=True).at_least_one


def test_with_no_images_the_rule_is_plain(cases):
    counts = counts_of(cases)
    assert np.allclose(dice_under(fit(counts[np.zeros(30, bool)], DICE, Thresholds()), counts), counts.plain_dice)


def test_peak():
    plane = np.uint8([[255, 0, 51, 102, 51]])
    assert peaks(Prediction(plane[None], plane), 0.6) == pytest.approx([(1 + 0.4 + 0.2) / 3])


def test_predictions_are_stored_without_loss(cases):
    stored = Prediction.from_bytes(Prediction(cases[0][0].maps, cases[0][1][0] * 255, [0.25, 1.0]).to_bytes())
    assert np.array_equal(stored.maps, cases[0][0].maps) and stored.head == [0.25, 1.0]
    assert np.array_equal(stored.black, cases[0][1][0] * 255)


def test_a_relative_threshold_is_a_share_of_the_presence_score(cases):
    task = Thresholds([STEPS["relative"]])
    counts = ThresholdCounts.join([ThresholdCounts.of(0, a, Truth(b), DICE, task) for a, b in cases])
    fitted = Rule.from_dict(fit(counts, DICE, family=task).to_dict(["a", "b"]))
    shares = np.take(THRESHOLDS, fitted.choices)
    for (evidence, truth), scored in zip(cases, dice_under(fitted, counts)):
        for label, mask in enumerate(fitted.masks(evidence)):
            wanted = evidence.maps[label] / 255 > shares[label] * evidence.presence[label]
            assert not mask.any() or np.array_equal(mask, wanted)
            assert scored[label] == pytest.approx(slow_dice(mask, truth[label]))
        assert np.array_equal(Rule.plain(2, task).masks(evidence), evidence.maps > 127)
    assert np.array_equal(counts.plain_dice, counts_of(cases).plain_dice)
    assert dice_under(fitted, counts).mean() > (counts.true == 0).mean()
