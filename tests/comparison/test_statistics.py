import numpy as np
import pytest
from scipy import stats

from cloudseg.comparison.charts import efficient
from cloudseg.comparison.statistics import holm, judge, seed_noise, seeds_to_settle
from cloudseg.scoring.bootstrap import bootstrap
from cloudseg.scoring.counts import dice_points
from cloudseg.scoring.metrics import DICE, totals_by


def test_the_corrected_t_test_by_hand():
    differences = np.array([0.01, 0.02, 0.015, 0.005, 0.02])
    (found,) = judge(differences[None], 5, 0.005)
    error = np.sqrt((1 / 5 + 1 / 4) * 4.25e-5)
    assert found.p == pytest.approx(2 * stats.t.sf(0.014 / error, 4))
    assert (found.low, found.high) == pytest.approx((0.014 - 2.7764 * error, 0.014 + 2.7764 * error), abs=1e-6)
    assert stats.nct.sf(2.7764, 4, found.detectable / error) == pytest.approx(0.8, abs=1e-4)
    assert found.verdict == "better"


@pytest.mark.parametrize(("folds", "arms"), [(3, 1), (5, 2), (5, 6)])
def test_the_detectable_difference_is_found_eighty_times_in_a_hundred(folds, arms):
    """The folds' errors correlate by 1 / folds, as the test assumes. The other arms differ by nothing."""
    random = np.random.default_rng(0)
    ramp = np.arange(folds) / np.arange(folds).std(ddof=1)
    detectable = judge(np.tile(ramp, (arms, 1)), folds, 1e-9)[0].detectable
    noise = random.normal(size=(10_000, arms, folds)) + random.normal(size=(10_000, arms, 1)) / np.sqrt(folds - 1)
    noise[:, 0] += detectable
    assert np.mean([judge(each, folds, 1e-9)[0].verdict == "better" for each in noise]) == pytest.approx(0.8, abs=0.012)


def test_holm():
    assert holm(np.array([0.04, 0.01, 0.03, 0.6])).tolist() == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_verdicts():
    wobble = np.array([-1, 0, 1, 0.5, -0.5])
    arms = [0.02 + 0.002 * wobble, -0.02 + 0.002 * wobble, 0.0005 * wobble, 0.02 * wobble, 0 * wobble]
    verdicts = [each.verdict for each in judge(np.array(arms), 5, 0.005)]
    assert verdicts == ["better", "worse", "equivalent", "cannot tell", "equivalent"]
    assert judge(np.array([[0.3]]), 5, 0.005)[0].verdict == "cannot tell"


def simulated(random, gain, shared=0.2, images=100):
    """(3 arms, 5 folds, images) of Dice. Folds train on much the same images, so their luck is partly shared."""
    luck = 0.004 * (
        np.sqrt(shared) * random.normal(size=(3, 1, 1)) + np.sqrt(1 - shared) * random.normal(size=(3, 5, 1))
    )
    difficulty = random.normal(0.6, 0.2, (1, 5, images))
    return difficulty + luck + random.normal(0, 0.02, (3, 5, images)) + np.reshape([0, gain, 0], (3, 1, 1))


def sweeps(gain, count):
    random = np.random.default_rng(0)
    for _ in range(count):
        folds = simulated(random, gain).mean(axis=2)
        yield judge(folds[1:] - folds[0], 5, 0.005)


def test_with_no_true_difference_at_most_one_sweep_in_twenty_finds_one():
    assert np.mean([any(each.verdict in ("better", "worse") for each in found) for found in sweeps(0, 3000)]) <= 0.055


def as_points(dice):
    """Each image's Dice as the points of one seed and one class."""
    return dice_points(dice.reshape(1, -1, 1))


def test_the_image_bootstrap_alone_would_cry_wolf():
    random = np.random.default_rng(0)
    scores = [simulated(random, 0) for _ in range(60)]
    intervals = [bootstrap(DICE, as_points(each[1]), as_points(each[0]), draws=200) for each in scores]
    assert np.mean([low > 0 or high < 0 for low, high in intervals]) > 0.2


def test_a_difference_of_the_detectable_size_is_found_and_not_called_equivalent():
    detectable = np.mean([found[0].detectable for found in sweeps(0, 300)])
    assert 0.7 < np.mean([found[0].verdict == "better" for found in sweeps(detectable, 500)]) < 0.9
    assert np.mean([found[0].verdict == "equivalent" for found in sweeps(0.005, 500)]) <= 0.05


def test_the_bootstrap_matches_the_standard_error_and_draws_whole_groups():
    values = np.random.default_rng(0).normal(size=400)
    low, high = bootstrap(DICE, as_points(values), as_points(0 * values))
    assert high - low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.08)
    groups = [totals_by(np.arange(400).repeat(3), as_points(each.repeat(3))[0])[None] for each in (values, 0 * values)]
    assert bootstrap(DICE, *groups) == pytest.approx((low, high))


def noisy(random, gain, seeds, from_images=0.0):
    """(seeds, 5 folds) of differences."""
    return gain + random.normal(0, from_images, 5) + random.normal(0, 0.008, (seeds, 5))


def test_the_advised_seeds_settle_a_difference_about_four_times_in_five():
    random = np.random.default_rng(0)
    trial = noisy(random, 0, 3)
    trial = (trial - trial.mean(axis=0)) * 0.008 / np.sqrt(trial.var(axis=0, ddof=1).mean()) + 0.007
    total = seeds_to_settle(trial, 5, 0.005, arms=1)

    def settled(seeds):
        verdicts = [judge(noisy(random, 0.007, seeds).mean(axis=0)[None], 5, 0.005)[0].verdict for _ in range(600)]
        return np.mean([verdict == "better" for verdict in verdicts])

    assert 0.75 < settled(total) < 0.9 and settled(total // 2) < 0.6


def test_no_seeds_settle_what_comes_from_the_images():
    steady = np.array([0.02, -0.01, 0.015, -0.02, 0.01]) + np.array([[1e-4], [-1e-4]])
    assert seeds_to_settle(steady, 5, 0.005, arms=1) is None
    # One seed cannot show that. Equivalence needs an error of 0.002 / 3.068, and 0.45 * var / n gives it.
    variance = (steady[0] / 10).var(ddof=1)
    wanted = np.ceil(0.45 * variance / (0.002 / 3.068) ** 2)
    assert seeds_to_settle(steady[:1] / 10, 5, steady[0].mean() / 10 + 0.002, arms=1) == wanted > 1


def test_seed_noise():
    assert seed_noise([[0.5, 0.7], [0.1, 0.3], [0.9]]) == pytest.approx(np.sqrt(0.02)) and seed_noise([[0.5]]) is None


def test_the_efficient_frontier():
    assert efficient([3, 1, 2, 4], [0.7, 0.5, 0.4, 0.7]) == [1, 0]
