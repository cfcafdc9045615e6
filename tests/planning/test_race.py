"""The race, with runners whose scores are given and a clock that they move."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from cloudseg.planning.recipes.base import Odds
from cloudseg.planning.trials.race import Race
from cloudseg.planning.trials.result import Result
from cloudseg.scoring.metrics import metric_named

FAVOURITE, RIVAL, RESERVE = Odds


def result(scores, empty=0.0):
    points = np.stack([scores, np.ones(len(scores))], axis=1)[:, None]
    return Result(metric_named("dice"), points, empty, dice=0)


def entrant(score, odds=RIVAL, lead=0, cost=1, noise=0.01, steps_a_second=100):
    """Its `score` is a number, a function of the seconds that it has trained, or an error to raise."""
    return SimpleNamespace(**locals())


def raced(seconds=300, share=1, **entrants):
    """The names of those that had a trial, the winner first, and the race."""
    now = SimpleNamespace(seconds=0)

    class Runner:
        def __init__(self, candidate):
            self.candidate, self.seconds = candidate, 0
            now.seconds += candidate.cost

        def go_on(self, seconds):
            own = self.candidate
            if isinstance(own.score, Exception):
                raise own.score
            self.seconds += seconds
            now.seconds += seconds
            self.is_telling = self.seconds * own.steps_a_second >= 50
            noise = np.random.default_rng(list(entrants).index(own.name)).normal(0, own.noise, 20)
            self.result = result((own.score(self.seconds) if callable(own.score) else own.score) + noise - noise.mean())

    for name, each in entrants.items():
        each.name = name
    race = Race(seconds, Runner, lambda candidate: candidate.cost, share, lambda: now.seconds)
    return [each.candidate.name for each in race.run(list(entrants.values()))], race


def test_the_best_trial_wins_but_a_favourite_must_be_beaten_by_more_than_noise():
    assert raced(a=entrant(0.3, FAVOURITE), b=entrant(0.5), c=entrant(0.6))[0] == ["c", "b", "a"]
    assert raced(a=entrant(0.5, FAVOURITE, noise=0.2), b=entrant(0.52))[0][0] == "a"
    assert raced(a=entrant(0.5, noise=0.2), b=entrant(0.52))[0][0] == "b"


def test_a_slow_learner_has_a_lead_and_a_longer_trial_if_that_brings_it_near():
    assert raced(head=entrant(0.7), cnn=entrant(0.66, lead=0.1))[0][0] == "cnn"
    assert raced(head=entrant(0.7), cnn=entrant(0.4, lead=0.1))[0][0] == "head"
    rising = entrant(lambda seconds: 0.55 if seconds < 10 else 0.75, lead=0.1, noise=0.1)
    order, race = raced(head=entrant(0.7, FAVOURITE), cnn=rising)
    assert order[0] == "cnn" and [each.seconds for each in race.trials] == [18, 18]


def test_it_has_no_lead_if_the_run_makes_no_more_passes_over_its_images_than_the_trial_did():
    assert raced(share=0.02, head=entrant(0.7), cnn=entrant(0.66, lead=0.1))[0][0] == "head"


def test_a_reserve_is_tried_only_if_nothing_has_learned():
    assert raced(a=entrant(0.2, FAVOURITE), b=entrant(0.9, RESERVE))[0] == ["a"]
    assert raced(a=entrant(0, FAVOURITE, noise=0), b=entrant(0.9, RESERVE))[0] == ["b", "a"]


def test_no_rival_meets_a_trial_that_is_too_short_to_judge():
    assert raced(a=entrant(0.1, FAVOURITE, steps_a_second=2), b=entrant(0.9))[0] == ["a"]


@pytest.mark.parametrize("seed", range(20))
def test_the_trials_keep_to_a_quarter_of_the_time(seed):
    random = np.random.default_rng(seed)
    entrants = {
        str(number): entrant(
            random.uniform(0.3, 0.6), lead=random.choice([0, 0.1]), cost=random.uniform(0, 30), noise=0.2
        )
        for number in range(8)
    }
    assert raced(**entrants)[1].clock() <= 75


def test_a_candidate_that_fails_is_passed_over_unless_all_do():
    order, race = raced(a=entrant(OSError("no weights"), FAVOURITE), b=entrant(0.1, RESERVE))
    assert order == ["b"] and [each.name for each, _ in race.failures] == ["a"]
    with pytest.raises(OSError, match="no weights"):
        raced(a=entrant(OSError("no weights")), b=entrant(ValueError()))


def test_a_lead_adds_to_the_log_odds_of_the_skill():
    half_way = result([0.7, 0.7], empty=0.4)
    assert half_way.after(math.log(3)) == pytest.approx(0.4 + 0.6 * 3 / 4) and half_way.after(0) == pytest.approx(0.7)
    assert result([0.3, 0.3], empty=0.4).after(5) == pytest.approx(0.3)


def test_the_error_is_that_of_the_paired_differences():
    first, second = np.random.default_rng(0).uniform(size=(2, 30))
    assert result(first).error_against(result(second)) == pytest.approx((first - second).std(ddof=1) / 30**0.5)


def test_a_win_that_rests_on_one_large_mask_is_within_the_error():
    def pooled(large):
        areas = np.array([1000.0, *[10.0] * 19])
        points = np.stack([areas * [large, *[0.5] * 19], areas], axis=1)[:, None]
        return Result(metric_named("global_dice"), points, 0, dice=0)

    lucky, other = pooled(0.9), pooled(0.1)
    assert 0.9 * (lucky.score - other.score) < lucky.error_against(other)
