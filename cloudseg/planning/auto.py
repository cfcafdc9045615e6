"""`experiment=auto` as a step of the job. A plan is made once, and is then kept in `output`."""

import time
from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from cloudseg.config.hashing import HASH_VERSION, hashed_settings
from cloudseg.config.overrides import key_of
from cloudseg.config.questions import Offer
from cloudseg.config.schema import Config, is_of_objects
from cloudseg.data.finding.layout import Layout
from cloudseg.data.labels.object_numbers import AS_OBJECTS, AS_ONE_CLASS
from cloudseg.data.sources.source import Source, open_source
from cloudseg.data.stores.shared import Stores
from cloudseg.kinds import all_kinds
from cloudseg.planning.budget import Budget
from cloudseg.planning.plan import MINUTES, Choice, Plan, load_plan, load_rival, overrides_of, save_plan, show_plan
from cloudseg.planning.planner import Brief, brief_for
from cloudseg.planning.quick_run import start_from, within
from cloudseg.planning.recipes.base import Candidate, Odds, is_dinov2
from cloudseg.planning.schedule import Scheduled, scheduled
from cloudseg.runs.run import Run
from cloudseg.system.console import say
from cloudseg.system.digests import digest_of
from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import advising, locked

_OF_THE_FOLDS = (
    *("folds", "fold", "max_held_out"),
    *("data.validation", "data.groups", "data.group_pattern", "data.test"),
)
_WORTH_ANOTHER_RUN = 0.25
"""The share of the time that has to be left."""

Compose = Callable[[list[str]], Config]
"""Gives the configuration that a command has under a plan's overrides."""


@dataclass
class Planning:
    """How one command plans."""

    stores: Stores = field(default_factory=Stores)
    """Trials open the data here, so that training finds it read."""
    keeps: bool = True
    """Whether a new plan is kept. If not, it is only shown, and has no trials."""
    runs_trials: bool = True
    began: float = field(default_factory=time.time)
    quick: Run | None = None
    """The best quick run of a long command, once those have ended."""
    rival: str | None = None
    """The backbone that the last plan's trials could not rule out."""
    _runners_up: tuple[Path, Brief, list[Candidate], Compose] | None = None

    def overrides(self, config: Config, typed: Collection[str], compose: Compose, implied: list[str]) -> list[str]:
        """The plan for a `config` that has the typed settings alone, and those that its command `implied`."""
        layout, source = self._opened(config)
        name = digest_of([HASH_VERSION, source.key, _request(config, typed)])[:16]
        path = Path(config.output) / "plans" / f"{name}.json"
        if self.keeps and not path.exists():
            with ExitStack() as stack:
                with advising("Name it with output=FOLDER."):
                    stack.enter_context(locked(path))
                if not path.exists():  # Another copy of the command may have planned meanwhile.
                    self._keep_new(path, self._brief(config, typed, layout, source), compose)
        choices = load_plan(path) if path.exists() else _guess(self._brief(config, typed, layout, source))
        self.rival = load_rival(path)
        say(f"The plan{f', kept in {path}' if path.exists() else ''}:\n{show_plan(choices, implied)}\n")
        return overrides_of(choices)

    def brief(self, config: Config, typed: Collection[str]) -> Brief:
        """What a new plan would start from."""
        return self._brief(config, typed, *self._opened(config))

    def begin_again(self, began: float, quick: Run | None = None) -> None:
        """Plan for another run of the same command, whose minutes count from `began`."""
        self.began, self.quick, self._runners_up = began, quick, None

    def take_next(self, error: Exception) -> bool:
        """After a plan's training has failed, keep the next candidate's in its place, if there is time for it."""
        if not self._runners_up:
            return False
        path, brief, (failed, *rest), compose = self._runners_up
        budget = self._left_of(brief)
        if not rest or budget.spent > (1 - _WORTH_ANOTHER_RUN) * 60 * budget.minutes:
            return False
        say(f"\n{error}\nThere is time for the next candidate.")
        rest[0].plan.note(f"The run of '{failed.name}' diverged, so '{rest[0].name}' takes its place.")
        self._keep(path, brief, rest, budget, compose)
        return True

    def _opened(self, config: Config) -> tuple[Layout, Source]:
        layout = self.stores.discover(replace(config.data.without_added(), objects=True))
        return layout, open_source(layout, "train", config.cache.folder)

    def _brief(self, config: Config, typed: Collection[str], layout: Layout, source: Source) -> Brief:
        """The first choices may be how to read the data: as another kind, or with its values as objects."""
        choices: list[Choice] = []
        start = self.quick.config if self.quick else None

        def read_with(choice: Choice, changes: Offer) -> None:
            nonlocal config, layout, source
            choices.append(choice)
            config = replace(config, data=replace(config.data, **changes))
            layout = self.stores.discover(replace(layout.data, **changes))
            source = open_source(layout, "train", config.cache.folder)

        claims = (kind.planner().claim(Plan(config, typed), layout, source) for kind in all_kinds())
        if claim := next(filter(None, claims), None):
            read_with(claim, {key_of(claim.settings[0]).removeprefix("data."): True})
        try:
            brief = brief_for(config, typed, layout, source, start)
        except CloudsegError as error:
            if not (error.question and AS_OBJECTS in error.question.offers and is_of_objects(config.metric)):
                raise
            reason = "The metric counts objects, and the masks' values look like their numbers."
            read_with(Choice(["data.values={other:object}"], reason), AS_ONE_CLASS)
            brief = brief_for(config, typed, layout, source, start)
        brief.plan.choices[:0] = choices
        return replace(brief, budget=self._left_of(brief)) if start else brief

    def _keep_new(self, path: Path, brief: Brief, compose: Compose) -> None:
        if not self.runs_trials:
            return self._keep(path, brief, brief.candidates(brief.budget)[:1], brief.budget, compose)
        from cloudseg.planning.checking import checked

        def config_of(candidate: Candidate) -> Config:
            return compose(overrides_of(self._scheduled(candidate, brief.budget, compose).choices))

        candidates = checked(brief, lambda: self._left_of(brief), config_of, self.stores)
        self._keep(path, brief, candidates, self._left_of(brief), compose)

    def _keep(self, path: Path, brief: Brief, candidates: list[Candidate], budget: Budget, compose: Compose) -> None:
        first, *others = candidates
        rivals = (each.backbone for each in others if each.odds < Odds.RESERVE and each.plan.planned("backbone"))
        rival = next((each for each in rivals if is_dinov2(each) != is_dinov2(first.backbone)), None)
        save_plan(path, self._scheduled(first, budget, compose).with_warning(), rival)
        self._runners_up = path, brief, candidates, compose

    def _scheduled(self, candidate: Candidate, budget: Budget, compose: Compose) -> Scheduled:
        """With a start from the quick run, where its weights fit."""
        if not self.quick or candidate.plan.planned("trainer.head_start"):
            return scheduled(candidate, budget)
        found = scheduled(replace(candidate, views=within(candidate.views, self.quick.config)), budget)
        start = start_from(self.quick, compose(overrides_of(found.choices)))
        return found._replace(choices=[*found.choices, start]) if start else found

    def _left_of(self, brief: Brief) -> Budget:
        return brief.budget._replace(spent=time.time() - self.began)


def _guess(brief: Brief) -> list[Choice]:
    first, *others = brief.candidates(brief.budget)
    if others:
        names = "".join(f"\n  {each.name}" for each in others)
        first.plan.note(f"This is the first guess, {first.name}. Training may try these too:{names}")
    return scheduled(first, brief.budget).with_warning()


def _request(config: Config, typed: Collection[str]) -> object:
    """All that a plan depends on, but for the data and the machine."""
    hashed = hashed_settings(config)
    chosen = {key: value for key, value in hashed.items() if {key, key.partition(".")[0]} & set(typed)}
    chosen.pop("seed", None)
    data = config.data
    folds = (
        config.folds,
        config.fold,
        data.validation,
        data.groups,
        data.group_pattern,
        bool(data.test),
        bool(data.folds_file),
        *filter(None, [config.max_held_out]),
    )
    own = sorted(
        key
        for key in typed
        if key in (*_OF_THE_FOLDS, "data.volumes", "data.scenes", "data.regions") or key.startswith("model.args.")
    )
    return (
        chosen,
        own,
        folds,
        config.model.args,
        config.task,
        config.metric,
        float(config.trainer.max_minutes or MINUTES),
        *filter(None, [config.predict.max_minutes, config.predict.cases]),
    )
