"""The Trial: one candidate's head start on a few images, timed and judged."""

import time
from collections.abc import Collection
from dataclasses import replace
from itertools import islice

import numpy as np

from cloudseg.config.schema import Config
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.stores.store import Store
from cloudseg.experiments.speed import WARM_UP_STEPS, each_takes, remember_speed, with_scoring
from cloudseg.planning.recipes.base import Candidate
from cloudseg.planning.trials.result import Result
from cloudseg.planning.views import FLIP_OF, Views
from cloudseg.runs.fold import Fold
from cloudseg.runtime.hardware import Hardware, memory_advice
from cloudseg.runtime.ranks import Ranks
from cloudseg.runtime.speed import Speed
from cloudseg.scoring.evidence import Truth
from cloudseg.scoring.metrics import Areas, Metric, points_of, score_of, totals_by
from cloudseg.scoring.scorer import areas_of_all, of_entries, points_in
from cloudseg.scoring.volume_metrics import VolumeMetric
from cloudseg.training.head_start import HeadStart, for_head_start
from cloudseg.training.initial_state import new_network
from cloudseg.training.inputs import inputs_for
from cloudseg.training.validation import Validator

_TIMING_SECONDS = 0.4
_TELLING_STEPS = 50
_MOST_PASSES = 30
"""After so many passes in one round, it would only learn its few images by heart."""
_COSTLY_VIEW = 0.25
"""A view changes what the labels mean if it costs this share of what the trial has won over predicting nothing."""
_JUDGES_OF_A_VIEW = 12
"""So large a loss shows in few images."""


class Trial:
    """`judges` has the group of each image that it is scored on, by id. `part` has the ids that it trains on."""

    def __init__(
        self,
        candidate: Candidate,
        config: Config,
        sample: Store,
        part: Collection[str],
        judges: dict[str, int],
        fold: Fold,
    ) -> None:
        self.candidate, self.config, self.sample, self.judges = candidate, config, sample, judges
        with memory_advice(config.trainer):
            network = new_network(config, fold, sample, pretrained=True)
            self.inputs = inputs_for(for_head_start(config), network, sample, Hardware.of(config.trainer))
            self.head_start = HeadStart(config, self.inputs, sample.subset(np.isin(sample.ids, list(part))), fold)
            self.steps = self.head_start.steps()
            for _ in range(WARM_UP_STEPS):
                next(self.steps)
        self.speed = replace(candidate.speed, features=self.inputs.feature_seconds / len(sample))
        self.seconds = 0.0
        self.result: Result

    @property
    def is_telling(self) -> bool:
        return self.head_start.done >= _TELLING_STEPS

    def go_on(self, seconds: float) -> None:
        """It takes up to twice as long, if that makes it telling."""
        batch, began = self.head_start.feed.batch_size, time.perf_counter()
        steps = islice(self.steps, max(_MOST_PASSES * self.head_start.feed.steps, _TELLING_STEPS))
        with memory_advice(self.config.trainer):
            each = each_takes((batch for _ in steps), seconds, self.inputs.hardware.synchronize, warm_up=0)
            lacking = _TELLING_STEPS - self.head_start.done
            for _ in range(lacking if lacking * batch * each <= seconds else 0):
                next(self.steps)
            self.head_start.state.check_finite()
            self.speed = replace(self.speed, training=each)
            self.seconds += time.perf_counter() - began
            self.result = self.judged()

    def judged(self, flip: int = 0, count: int | None = None) -> Result:
        validator = self._validator(list(self.judges)[:count])
        cases = validator.case_scores(validator.segmenter(self.head_start.state.result, final=False, flips=[flip]))
        catalog, metric, areas = validator.store.catalog, validator.metric, areas_of_all(cases)
        groups = np.array([self.judges[name] for name in catalog.ids])
        empty = _score_of_nothing(metric, catalog, areas.true)
        overlap, predicted, true = (each[:, catalog.target.foreground].sum() for each in areas)
        points = totals_by(groups, points_in(catalog, cases, metric))
        return Result(metric, points, empty, 2 * overlap / max(predicted + true, 1))

    def timed(self) -> Speed:
        """Its speed, with that of scoring as a finished fold does, on as many judges as that takes to time."""
        for count in (1, 4, 16) if self.sample.catalog.kind.is_large else (2, 8, 32):
            validator = self._validator(list(self.judges)[:count])
            speed = with_scoring(self.speed, validator, self.head_start.state.result, _TIMING_SECONDS)
            if count * speed.prediction > _TIMING_SECONDS / 2:
                break
        return speed

    def safe_views(self) -> Views:
        """The candidate's flips and turns, less those that cost much. A head start has seen none of them."""
        views, plan, plain, scores = self.candidate.views, self.candidate.plan, self.result, {}
        if not self.is_telling or plain.score <= plain.empty:
            return views
        names, count = views.as_typed(plan).open_in(plan), None
        if names and len(self.judges) > 2 * _JUDGES_OF_A_VIEW:
            few = self.judged(count=_JUDGES_OF_A_VIEW)
            plain, count = (few, _JUDGES_OF_A_VIEW) if few.score > few.empty else (plain, None)
        for name in names:
            seen = self.judged(FLIP_OF[name], count)
            if plain.score - seen.score > max(_COSTLY_VIEW * (plain.score - plain.empty), plain.error_against(seen)):
                scores[name] = seen.score
        if not scores:
            return views
        under = " and ".join(f"{score:.3f} under {name}" for name, score in scores.items())
        reason = f"The trial's score fell from {plain.score:.3f} to {under}. Such a view changes what the labels mean."
        return views.without(list(scores), reason)

    def hand_over(self, speed: Speed) -> None:
        """Leave its weights, its features and its speed to the run that goes on from it."""
        self.head_start.keep()
        self.inputs.lend()
        remember_speed(self.config, speed)

    def _validator(self, ids: Collection[str]) -> Validator:
        return Validator(
            self.config, self.inputs, self.sample, np.flatnonzero(np.isin(self.sample.ids, list(ids))), Ranks()
        )


def _score_of_nothing(metric: Metric, catalog: Catalog, true: np.ndarray) -> float:
    areas = Areas(0 * true, 0 * true, true)
    if isinstance(metric, VolumeMetric):
        truths = (Truth.of(catalog, row, None, metric) for row in range(len(catalog)))
        points = np.array([metric.points_of_nothing(each.masks_3d or ()) for each in truths])
    else:
        points = points_of(metric, areas)
    return score_of(metric, of_entries(metric, catalog, areas, points))
