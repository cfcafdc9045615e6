"""The planner: from a data set, a machine and some minutes to candidates. docs/auto.md gives its rules."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from typing import Any, Generic, Protocol, TypeVar

from cloudseg.config.schema import Config
from cloudseg.config.target import Target
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.finding.layout import Layout
from cloudseg.data.groups.assignment import assign_folds
from cloudseg.data.groups.kin import Assignment
from cloudseg.data.groups.traces import traces_of
from cloudseg.data.images.base import ImageSet
from cloudseg.data.labels.plausibility import refuse_odd_labels
from cloudseg.data.sources.acceptance import accepted
from cloudseg.data.sources.source import Source
from cloudseg.planning.budget import Budget
from cloudseg.planning.machine import Machine, measure_machine
from cloudseg.planning.plan import MINUTES, Choice, Plan
from cloudseg.planning.question import plan_folds
from cloudseg.planning.recipes.base import Candidate, Odds, Recipe, is_dinov2
from cloudseg.planning.trials.race import ROUND
from cloudseg.system.errors import CloudsegError
from cloudseg.system.threads import importing

_STEPS_FOR_A_TASK = 200
"""In a shorter trial, the task that is learned sooner always wins."""


class HasCount(Protocol):
    @property
    def images(self) -> int: ...


F = TypeVar("F", bound=HasCount)


class Planner(ABC, Generic[F]):
    """The choices that depend on the kind of data. `F` is its fingerprint."""

    recipes: Sequence[Recipe[F]]
    """Among candidates with the same odds, those of an earlier recipe come first."""
    chooses_folds = True
    """Whether the number of folds follows from the number of cases."""

    def claim(self, plan: Plan, layout: Layout, source: Source) -> Choice | None:
        """The setting that makes data of another kind this one, if it should be."""
        return None

    @abstractmethod
    def fingerprint(self, catalog: Catalog, images: ImageSet, test: ImageSet | None) -> F: ...

    def test_load(self, catalog: Catalog, test: ImageSet) -> int:
        """How many of the catalog's entries take as long to predict as the test cases do."""
        return len(test.ids)

    @abstractmethod
    def plan_tasks(self, plan: Plan, data: F, has_sample: bool) -> list[tuple[Plan, Target]]:
        """A fork of the plan for each task that may suit the metric, the likelier first, with its loss and its rule."""

    def as_scored(self, data: F, plan: Plan) -> F:
        """The fingerprint with its objects weighed as the plan's metric weighs them."""
        return data


@dataclass(frozen=True)
class Brief:
    """All that is known before any trial."""

    planner: Planner[Any]
    data: Any
    plan: Plan
    """It has the folds."""
    budget: Budget
    has_sample: bool

    @staticmethod
    def of(
        planner: Planner[F],
        plan: Plan,
        data: F,
        assign: Callable[[Config], Assignment],
        machine: Machine,
        test: int,
        has_sample: bool,
    ) -> "Brief":
        given = plan.given
        assignment = plan_folds(plan, assign, planner.chooses_folds)
        folds = assignment.count
        passes = assignment.catalog.kind.test_passes(given)
        held_out = max(data.images // folds if folds > 1 else assignment.held_out, 1)
        plan.choose(
            "No time goes on scores between epochs, and bf16 is used where it is faster.",
            {"trainer.validate_every": 1000, "trainer.cpu_bf16": True},
        )
        budget = Budget(
            machine,
            minutes=given.trainer.max_minutes or MINUTES,
            images=data.images,
            held_out=held_out,
            test=test * bool(passes),
            test_passes=passes,
            folds=folds,
            pixels=median(math.prod(entry.size) for entry in assignment.catalog.entries),
            classes=len(assignment.catalog.classes),
            trained=folds if given.fold == "all" else 1,
        )
        return Brief(planner, data, plan, budget, has_sample)

    def candidates(self, budget: Budget) -> list[Candidate]:
        """The likelier come first. A second task adds its likeliest candidate as a rival, if a trial can judge it."""
        found, tasks = [], self.planner.plan_tasks(self.plan, self.data, self.has_sample)
        settled = [(plan, target) for plan, target in tasks if plan.start and plan.start.task == target.task.name]
        for place, (plan, target) in enumerate(settled or tasks):
            data = self.planner.as_scored(self.data, plan)
            own = [each for recipe in self.planner.recipes for each in recipe.candidates(plan, data, target, budget)]
            if place:
                best = min(own, key=lambda each: each.odds)
                is_fair = ROUND * budget.seconds >= _STEPS_FOR_A_TASK * best.batch * best.speed.training
                odds = Odds.RIVAL if is_fair else Odds.RESERVE
                own = [replace(best, name=f"{best.name}, {target.task.name}", odds=odds)]
            found += own
        if start := self.plan.start:
            family = is_dinov2(start.backbone.name)
            found = [each for each in found if is_dinov2(each.backbone) == family] or found
        return sorted(found, key=lambda each: each.odds)


def brief_for(config: Config, typed: Collection[str], layout: Layout, source: Source, start: Config | None) -> Brief:
    """`source` keeps single objects where the labels have them."""
    planner = source.kind.planner()
    with importing("cloudseg.experiments.sweep"):
        catalog = accepted(source, source.catalog, [])
        refuse_odd_labels(catalog, config.data)
        test = layout.open_test_images(source.hashes, catalog.reading) if layout.has_test_images else None
        data = planner.fingerprint(catalog, source.images, test)
        # Large cases are looked at once they are stored. Their names and tags say enough for a plan.
        traces = traces_of(catalog, None if source.kind.is_large else source.images, config.data, config.cache.folder)
        assign = partial(assign_folds, layout=layout, catalog=catalog, traces=traces)
        assign(config)
    machine = measure_machine(
        replace(config.trainer, cpu_bf16=config.trainer.cpu_bf16 or "trainer.cpu_bf16" not in typed)
    )
    tests = planner.test_load(catalog, test) if test else 0
    brief = Brief.of(planner, Plan(config, typed, start=start), data, assign, machine, tests, bool(layout.sample))
    if not (minutes := config.predict.max_minutes):
        return brief
    if not (test or config.predict.cases):
        raise CloudsegError("predict.max_minutes needs to know how many cases are predicted. Add predict.cases=N.")
    load = config.predict.cases * (tests / len(test.ids) if test else 1) if config.predict.cases else tests
    return replace(brief, budget=brief.budget._replace(limit=60 * minutes / load))
