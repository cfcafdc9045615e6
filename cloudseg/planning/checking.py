"""Checking the candidates: by a race of trials where that can be run, and else by timing the first one."""

from collections.abc import Callable
from dataclasses import replace

from cloudseg.added.training_data import TrainingData
from cloudseg.config.schema import Config
from cloudseg.data.stores.shared import Stores
from cloudseg.experiments.speed import measure, remember_speed
from cloudseg.planning.budget import SCORING_SHARE, Budget
from cloudseg.planning.planner import Brief
from cloudseg.planning.recipes.base import Candidate
from cloudseg.planning.schedule import LEAST_HELD_OUT
from cloudseg.planning.trials.bench import Bench
from cloudseg.planning.trials.race import ROUND
from cloudseg.runtime.hardware import release_gpu

_LEAST_SECONDS = 15
"""In less time, a trial would end before it had shown anything."""
_MOST_TIMING_SECONDS = 10


def checked(
    brief: Brief, budget: Callable[[], Budget], config_of: Callable[[Candidate], Config], stores: Stores
) -> list[Candidate]:
    """The candidates in the order in which to run them. `budget` gives what is left at any moment."""
    found = _checked(brief.candidates(budget()), budget(), config_of, stores)
    first, left = found[0], budget()
    least_scoring = left._replace(held_out=min(left.held_out, LEAST_HELD_OUT)).scoring(first.speed)
    scoring, predicting = least_scoring / (SCORING_SHARE * left.seconds), left.share_of_the_limit(first.speed)
    if scoring > 1.5 or predicting > 1:
        smaller = brief.candidates(left._replace(slowness=max(scoring, 1.2 * predicting)))
        if config_of(smaller[0]).tier != config_of(first).tier or smaller[0].name != first.name:
            smaller[0].plan.note(
                f"At first a case took {first.speed.prediction:.2g} s to score, so this plan is smaller."
            )
            found = _checked(smaller[:1], left, config_of, stores)
    release_gpu()
    return found


def _checked(
    candidates: list[Candidate], budget: Budget, config_of: Callable[[Candidate], Config], stores: Stores
) -> list[Candidate]:
    first, seconds = candidates[0], budget.seconds
    if epochs := first.plan.typed_epochs:
        seconds = min(seconds, epochs * first.items * first.speed.training + budget.images * first.speed.features)
    if seconds < _LEAST_SECONDS:
        return candidates
    config = config_of(first)
    if (
        _can_be_raced(config, stores, first.speed.prediction / seconds)
        and (bench := Bench(config, config_of, stores, seconds)).has_judges
    ):
        return bench.raced(candidates)
    stores.source(config).kind.check_settings(config)
    one_view = replace(config, predict=replace(config.predict, flips=False, turns=False))
    short = replace(one_view, trainer=replace(config.trainer, epochs=1, sharp_finish=0))
    speed = measure(short, TrainingData(stores(config)), min(ROUND * seconds, _MOST_TIMING_SECONDS))
    remember_speed(config, speed)
    return [replace(first, speed=replace(speed, features=0)), *candidates[1:]]


def _can_be_raced(config: Config, stores: Stores, to_judge: float) -> bool:
    """A trial needs a few cases that stand alone and are quick to judge, and a network that starts anew.

    `to_judge` is the share of the time that predicting one case takes.
    """
    kind, is_own_start = stores.source(config).kind, config.model.init_from or "trainer.head_start" in config.typed
    is_slow = kind.is_large and (to_judge > ROUND / 2 or not kind.scores_whole_cases)
    return not (is_slow or config.data.frames > 1 or is_own_start)
