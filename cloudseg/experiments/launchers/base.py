"""The Launcher protocol, and the steps before and after training that the launchers share."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from cloudseg.config.schema import Config
from cloudseg.data.stores.shared import Stores
from cloudseg.experiments import budget
from cloudseg.experiments.finish import score_and_submit
from cloudseg.experiments.plan import Plan, make_plan
from cloudseg.runs.run import Run
from cloudseg.runtime.hardware import release_gpu
from cloudseg.runtime.stopping import Stop
from cloudseg.system.errors import warn
from cloudseg.training.live import LIVE

Arms = Mapping[str, Config]
"""Each arm's configuration, under the overrides that set it apart. A lone arm's name is empty."""


@dataclass(frozen=True)
class ArmResult:
    """How one arm ended: with a run, finished or not, or with an error."""

    name: str
    run: Run | None = None
    finished: bool = False
    error: Exception | None = None


class Launcher(Protocol):
    """Where folds are trained."""

    def launch(self, arms: Arms, stores: Stores, stop: Stop) -> Iterator[ArmResult]:
        """Train, score and submit the arms, and yield one result for each. A failure is yielded as soon as known."""


def plan_arms(arms: Arms, stores: Stores) -> Generator[ArmResult, None, list[Plan]]:
    """Plan every arm. Use it as `plans = yield from plan_arms(...)`: it yields the failures and returns the rest."""
    plans: list[Plan] = []
    for name, config in arms.items():
        try:
            plan = make_plan(config, name, stores)
        except Exception as error:
            yield ArmResult(name, error=error)
            continue
        for other in plans:
            if other.run.path == plan.run.path and set(other.folds) & set(plan.folds):
                warn(f"{other.name} and {name} share a run folder: paths, hardware and precision do not count.")
        plans.append(plan)
    return plans


def schedule_arms(
    plans: list[Plan], stores: Stores, stop: Stop, gpus: int = 1, ranks: int = 1
) -> Generator[ArmResult, None, list[Plan]]:
    """Settle `trainer.epochs=auto`, for folds that go to `gpus` GPUs or are each shared by `ranks`. As `plan_arms`."""
    for plan in plans:
        budget.inherit_schedule(plan)
    if not all(plan.run.folder.epochs for plan in plans):
        plans = yield from _with_schedules(plans, stores, stop, gpus, ranks)
    LIVE.expect({label: epochs for plan in plans for label, epochs in plan.work.items()})
    return plans


def _with_schedules(
    plans: list[Plan], stores: Stores, stop: Stop, gpus: int, ranks: int
) -> Generator[ArmResult, None, list[Plan]]:
    costs = {}
    for plan in plans:
        try:
            if plan.pending:
                costs[plan] = budget.estimate(plan, stores, len(plans), ranks)
        except Exception as error:
            yield ArmResult(plan.name, error=error)
    release_gpu()
    if not all(plan.run.folder.epochs for plan in costs):
        minutes = next(plan.config.trainer.max_minutes for plan in costs if not plan.run.folder.epochs)
        budget.choose_schedule(costs, stop.deadline or Stop.after(minutes).deadline or 0, gpus)
        if stop.deadline:  # Should training overrun, it stops in time to score and to predict.
            stop.deadline -= sum(cost.submission for cost in costs.values())
            if len(plans) == 1 and gpus == ranks == 1:
                plans[0].pace = budget.pace_of(plans[0], costs[plans[0]], stop.deadline)
            stop.deadline -= budget.last_scoring(costs)
    return [plan for plan in plans if plan in costs or not plan.pending]


def sharing_run(plan: Plan, plans: Sequence[Plan]) -> list[Plan]:
    """The plans with this one's run, as in `-m fold=0,1`. They are finished together, so the test is predicted once."""
    return [other for other in plans if other.run.path == plan.run.path]


def finish_arm(plan: Plan, stores: Stores, stop: Stop) -> ArmResult:
    """Score and submit an arm, unless a signal has come. After the time limit, that is with the folds that it has."""
    if stop.signal or not plan.run.folder.finished:
        return ArmResult(plan.name, plan.run)
    try:
        score_and_submit(plan, stores)
    except Exception as error:
        return ArmResult(plan.name, error=error)
    return ArmResult(plan.name, plan.run, finished=not plan.pending)
