"""The race: which candidates get a trial, for how long, and which of them wins."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from cloudseg.planning.recipes.base import Candidate, Odds
from cloudseg.planning.trials.result import Result

ROUND = 0.02
"""The share of the time that a trial first trains for."""
_FOR_RIVALS = 0.17
"""No rival is begun that would end after this share of the time."""
_FOR_A_FINAL = 0.25
_FOR_A_RESCUE = 0.4
"""The same while no trial has learned anything."""


class Runner(Protocol):
    candidate: Candidate
    result: Result
    seconds: float
    """How long it has trained."""

    @property
    def is_telling(self) -> bool:
        """Whether it has made enough steps for a low score to count against it."""

    def go_on(self, seconds: float) -> None:
        """Train for longer, and be judged again."""


R = TypeVar("R", bound=Runner)


@dataclass
class Race(Generic[R]):
    seconds: float
    """What there is for the race and the run together."""
    start: Callable[[Candidate], R]
    cost_of: Callable[[Candidate], float]
    """The seconds that a trial is reckoned to need, besides its training."""
    share: float = 1
    """Of the run's images, those that a trial trains on."""
    clock: Callable[[], float] = time.perf_counter
    trials: list[R] = field(default_factory=list)
    failures: list[tuple[Candidate, Exception]] = field(default_factory=list)

    def run(self, candidates: Sequence[Candidate]) -> list[R]:
        """Returns the trials, the winner first. If every candidate fails, the first one's error is raised."""
        began, each = self.clock(), ROUND * self.seconds

        def fits(seconds: float, share: float) -> bool:
            return self.clock() - began + seconds <= (share if self._has_learned else _FOR_A_RESCUE) * self.seconds

        for candidate in candidates:
            if self.trials and not self.trials[0].is_telling:  # It would lose to whatever learns sooner.
                break
            is_wanted = candidate.odds < Odds.RESERVE or not self._has_learned
            if not self.trials or (is_wanted and fits(each + self.cost_of(candidate), _FOR_RIVALS)):
                self._train(candidate, None, each)
        if len(finalists := self._finalists()) > 1 and fits(2 * each * len(finalists), _FOR_A_FINAL):
            for trial in finalists:
                self._train(trial.candidate, trial, 2 * each)
        if not self.trials:
            raise self.failures[0][1]
        return self._ranked()

    def forecast(self, trial: R) -> float:
        """Its score, with the lead that its recipe is given for each doubling of its passes over the images."""
        doublings = math.log2(self.share * self.seconds / trial.seconds)
        return trial.result.after(trial.candidate.lead * max(doublings, 0))

    @property
    def _has_learned(self) -> bool:
        return any(each.result.has_learned for each in self.trials)

    def _train(self, candidate: Candidate, trial: R | None, seconds: float) -> None:
        try:
            trial = trial or self.start(candidate)
            trial.go_on(seconds)
        except Exception as error:  # Such as weights that cannot be fetched, or training that diverges.
            self.failures.append((candidate, error))
            self.trials = [each for each in self.trials if each is not trial]
        else:
            self.trials += [] if any(each is trial for each in self.trials) else [trial]

    def _near_the_best(self, errors: float) -> list[R]:
        """In the order in which they were proposed."""
        learners = [each for each in self.trials if each.result.has_learned] or self.trials
        best = max(learners, key=self.forecast, default=None)
        return [
            each
            for each in learners
            if best and self.forecast(best) - self.forecast(each) <= errors * best.result.error_against(each.result)
        ]

    @property
    def in_reach(self) -> list[R]:
        """The trials that may yet be the best."""
        return self._near_the_best(2)

    def _finalists(self) -> list[R]:
        """The best of each recipe that is still in reach. More time seldom reorders the trials of one recipe."""
        by_lead = {each.candidate.lead: each for each in sorted(self.in_reach, key=self.forecast)}
        return list(by_lead.values())

    def _ranked(self) -> list[R]:
        """A favourite has to be beaten by a standard error."""
        near = self._near_the_best(1)
        winner = near[0] if near[0].candidate.odds is Odds.FAVOURITE else max(near, key=self.forecast)
        return [winner, *sorted((each for each in self.trials if each is not winner), key=self.forecast, reverse=True)]
