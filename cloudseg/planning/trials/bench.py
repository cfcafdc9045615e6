"""The Bench: the images that all the trials share, and the race on them from candidates to checked candidates."""

import math
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from cloudseg.config.schema import Config
from cloudseg.data.groups.assignment import assign_folds
from cloudseg.data.groups.folds import excluded
from cloudseg.data.groups.traces import traces_of
from cloudseg.data.sources.acceptance import accepted
from cloudseg.data.sources.source import Source
from cloudseg.data.stores.sample import Sample
from cloudseg.data.stores.shared import Stores
from cloudseg.data.stores.store import Store
from cloudseg.geometry.resize import Tier
from cloudseg.planning.recipes.base import Candidate, Odds
from cloudseg.planning.trials.race import Race
from cloudseg.planning.trials.trial import Trial
from cloudseg.runs.fold import chosen_folds
from cloudseg.scoring.metrics import show_score
from cloudseg.system.console import say, table
from cloudseg.system.errors import CloudsegError, counted
from cloudseg.training.head_start import drawn_from, rows_for, sides_of

_IMAGES = (24, 256)
"""The fewest and the most that trials train on. Between those, it is one for every four seconds."""
_PIXELS_A_SECOND = 2e6
_MOST_PIXELS = 5e8
"""These two bound the time and the memory that large images take to decode."""
_JUDGING = 0.008
"""The share of the time that scoring the judges once may take."""
_LEAST_JUDGES = 2


class Bench:
    """The judges come from the first fold's training images, so those that it holds out have no say in the plan."""

    def __init__(self, first: Config, config_of: Callable[[Candidate], Config], stores: Stores, seconds: float) -> None:
        self.config_of, self.stores, self.seconds = config_of, stores, seconds
        source = stores.source(first)
        catalog = accepted(source, source.catalog, [])
        self.is_large = source.kind.is_large
        """Such cases are decoded just once, so trials read them from the run's own store."""
        if self.is_large:
            catalog, traces = stores(first).catalog, stores.traces(first, stores(first))
        else:
            traces = traces_of(catalog, source.images, first.data, first.cache.folder)
        found = assign_folds(first, stores.layout(first.data), catalog, traces)
        catalog, self.fold = found.catalog, chosen_folds(first.fold, found.count)[0]
        trained_on = found.holdout.trained_on(self.fold.number) & ~excluded(first.trainer.exclude, catalog)

        pixels = np.mean([math.prod(entry.size) for entry in catalog.entries])
        most = max(8, int(min(_PIXELS_A_SECOND * seconds, _MOST_PIXELS) / pixels))
        self.images = min(int(np.clip(seconds / 4, *_IMAGES)), most)
        self.part = [catalog.ids[row] for row in rows_for(catalog, trained_on, self.images)]
        self.share = len(self.part) / max(trained_on.sum(), 1)
        judges = drawn_from(catalog, trained_on & sides_of(catalog), self.images // 2)
        units = catalog.units
        self.judges = {catalog.ids[row]: int(units[row]) for row in judges if catalog.ids[row] not in self.part}
        self.samples: dict[tuple[Source, Tier], Store] = {}
        self.noun, self.encoded = catalog.noun, set[Tier]()

    @property
    def has_judges(self) -> bool:
        return len(self.judges) >= _LEAST_JUDGES

    def raced(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """The winner, with its head start; the others that had a trial, with their speeds; and then the untried."""
        plans = "up to " * (len(candidates) > 1) + counted(len(candidates), "plan")
        say(f"Trying {plans} on {counted(len(self.part), self.noun)}")
        with tempfile.TemporaryDirectory(prefix="cloudseg-trials-", ignore_cleanup_errors=True) as self.scratch:
            race = Race(self.seconds, self._start, self._cost_of, self.share)
            winner, *others = race.run(candidates)
            speed, views = winner.timed(), winner.safe_views()
            winner.hand_over(speed)
        note = self._note(race, winner, candidates)

        def checked(trial: Trial) -> Candidate:
            plan = trial.candidate.plan.fork()
            plan.note(note)
            odds = Odds.RIVAL if any(each is trial for each in race.in_reach) else Odds.RESERVE
            return replace(trial.candidate, plan=plan, speed=trial.speed, odds=odds)

        first = replace(checked(winner), speed=speed, views=views)
        first.plan.choose(
            "Training goes on from where the trial ended.",
            {"trainer.head_start": winner.head_start.done, "trainer.head_start_images": self.images},
        )
        tried = {each.candidate.name for each in race.trials} | {each.name for each, _ in race.failures}
        untried = [each for each in candidates if each.name not in tried]
        return [first, *map(checked, others), *untried]

    def _start(self, candidate: Candidate) -> Trial:
        config = self.config_of(candidate)
        source = self.stores.source(config)
        source.kind.check_settings(config)
        is_first = not self.samples
        if (source, config.tier) not in self.samples:
            self.samples[source, config.tier] = self._sample(source, config)
        self.encoded |= {config.tier} if config.backbone.stored else set()
        in_scratch = replace(config, cache=replace(config.cache, dir=self.scratch))
        trial = Trial(candidate, in_scratch, self.samples[source, config.tier], self.part, self.judges, self.fold)
        if is_first:  # Scoring takes a time that only doing it shows.
            count = max(_LEAST_JUDGES, int(_JUDGING * self.seconds / trial.timed().validation))
            trial.judges = self.judges = dict(list(self.judges.items())[:count])
        return trial

    def _sample(self, source: Source, config: Config) -> Store:
        ids = [*self.part, *self.judges]
        if not self.is_large:
            return Sample(source, ids, config.tier)
        store = self.stores(config)
        return store.subset(map(store.ids.index, ids))

    def _cost_of(self, candidate: Candidate) -> float:
        speed, judges = candidate.speed, len(self.judges)
        is_read = self.config_of(candidate).tier in self.encoded
        return speed.start + judges * speed.validation + (0 if is_read else (len(self.part) + judges) * speed.features)

    def _note(self, race: Race[Trial], winner: Trial, candidates: Sequence[Candidate]) -> str:
        rows = {each.name: ["", "", "", "not tried"] for each in candidates}
        for each in race.trials:
            scores = [show_score(each.result.score), show_score(race.forecast(each))]
            verdict = "chosen" if each is winner else "" if each.result.has_learned else "learned nothing"
            rows[each.candidate.name] = [f"{each.head_start.done:,}", *scores, verdict]
        rows |= {candidate.name: ["", "", "", "failed"] for candidate, _ in race.failures}
        result = winner.result
        return "\n".join(
            [
                f"Trials trained on {counted(len(self.part), self.noun)}, and were scored on {len(self.judges)} others "
                f"that are not held out. Predicting nothing scores {show_score(result.empty)}.",
                table(["plan", "steps", result.metric.name, "with its lead", ""], [[a, *b] for a, b in rows.items()]),
                *(f"{candidate.name} failed: {_first_line(error)}" for candidate, error in race.failures),
            ]
        )


def _first_line(error: Exception) -> str:
    text = str(error) if isinstance(error, CloudsegError) else repr(error)
    return text.partition("\n")[0]
