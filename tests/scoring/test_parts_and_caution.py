"""The rule for connected parts, and the rule that falls back to 0.5."""

import numpy as np
import pytest
from scipy import ndimage

from cloudseg.scoring.caution import with_clear_gains
from cloudseg.scoring.counts import ThresholdCounts
from cloudseg.scoring.evidence import Evidence, Truth
from cloudseg.scoring.metrics import DICE, score_of
from cloudseg.scoring.rule import Rule, fit
from cloudseg.scoring.steps import STEPS
from cloudseg.tasks.multilabel.rule import Thresholds
from tests.helpers import box

SIZE = (24, 32)


def counts_of(maps, true, family):
    pairs = enumerate(zip(maps, true))
    return ThresholdCounts.join(
        [
            ThresholdCounts.of(row, Evidence(a, a.max((1, 2)) / 255), Truth(np.uint8(b)), DICE, family)
            for row, (a, b) in pairs
        ]
    )


def blurred(random, count, blur=1.5):
    field = ndimage.gaussian_filter(random.normal(size=(count, 1, *SIZE)), (0, 0, blur, blur))
    return field / field.std()


@pytest.mark.parametrize("seed", range(5))
def test_each_candidate_counts_the_mask_that_it_gives(seed):
    random = np.random.default_rng(seed)
    (maps,), (true,) = (128 + 60 * blurred(random, 1, 1)).clip(0, 255).astype(np.uint8), blurred(random, 1) > 0
    counts = counts_of([maps], [true], Thresholds([STEPS["parts"]]))
    for choice, candidate in enumerate(Thresholds([STEPS["parts"]]).candidates):
        right = maps[0] > int(255 * candidate["threshold"])
        numbers, _ = ndimage.label(ndimage.binary_fill_holes(right) if candidate["fill_holes"] else right)
        areas = np.bincount(numbers.ravel())[1:]
        right = np.isin(numbers, 1 + np.flatnonzero(areas >= candidate["min_part"] * areas.max()))
        assert np.array_equal(Thresholds([STEPS["parts"]]).masks(Evidence(maps, np.ones(1)), [choice])[0], right)
        assert (counts.predicted[0, 0, choice], counts.overlaps[0, 0, choice]) == (right.sum(), (right & true).sum())


def test_holes_and_specks_are_mended_where_that_gains():
    true = box(SIZE, 2, 2, 16, 16)[None]
    maps = 255 * (true - box(SIZE, 6, 6, 9, 9) + box(SIZE, 20, 20, 23, 23))
    counts = counts_of([maps] * 4, [true] * 4, Thresholds([STEPS["parts"]]))
    rule = Rule.from_dict(
        with_clear_gains(fit(counts, DICE, family=Thresholds([STEPS["parts"]])), counts, DICE, 1.5).to_dict(["a"])
    )
    assert np.array_equal(rule.masks(Evidence(maps, np.ones(1))), true)


def test_caution_loses_less_to_chance_and_keeps_a_real_gain():
    random = np.random.default_rng(0)

    def drawn(count, bias):
        field = blurred(random, count, 3) + random.normal(-1, 1, (count, 1, 1, 1))
        seen = field + 0.3 * blurred(random, count) + random.normal(bias, 0.4, (count, 1, 1, 1))
        return counts_of((128 + 100 * seen).clip(0, 255).astype(np.uint8), field > 0, Thresholds())

    def scores(images, bias):
        unseen = drawn(300, bias)
        rules = [
            (
                rule := fit(counts, DICE, Thresholds()),
                with_clear_gains(rule, counts, DICE, 1.5),
                Rule.plain(1, Thresholds()),
            )
            for counts in (drawn(images, bias) for _ in range(12))
        ]
        return np.mean([[score_of(DICE, rule.points(unseen, DICE)) for rule in each] for each in rules], axis=0)

    fitted, cautious, plain = scores(5, 0)
    assert fitted < cautious > plain - 0.01
    fitted, cautious, plain = scores(60, 0.7)
    assert cautious - plain > 0.8 * (fitted - plain) > 0.03
