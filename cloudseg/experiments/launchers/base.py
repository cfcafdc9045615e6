"""The Launcher protocol, and the steps before and after training that the launchers share."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from cloudseg.config.schema import Config
from cloudseg.data.stores.shared import Stores
from cloudseg.experiments import time_limit as budget
from cloudseg.experiments.arm import Arm, set_up_arm
from cloudseg.experiments.finish import score_and_submit
from cloudseg.runs.run import Run
from cloudseg.runtime.hardware import release_gpu
from cloudseg.runtime.stopping import Stop
from cloudseg.system.errors import warn
from cloudseg.training.live import LIVE

Configs = Mapping[str, Config]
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

    def launch(self, configs: Configs, stores: Stores, stop: Stop) -> Iterator[ArmResult]:
        """Train, score and submit the arms, and yield one result for each. A failure is yielded as soon as known."""


def set_up_arms(configs: Configs, stores: Stores) -> Generator[ArmResult, None, list[Arm]]:
    """Set up every arm. Use it as `arms = yield from set_up_arms(...)`: it yields the failures and returns the rest."""
    arms: list[Arm] = []
    for name, config in configs.items():
        try:
            arm = set_up_arm(config, name, stores)
        except Exception as error:
            yield ArmResult(name, error=error)
            continue
        for other in arms:
            if other.run.path == arm.run.path and set(other.folds) & set(arm.folds):
                warn(f"{other.name} and {name} share a run folder: paths, hardware and precision do not count.")
        arms.append(arm)
    return arms


def schedule_arms(
    arms: list[Arm], stores: Stores, stop: Stop, gpus: int = 1, ranks: int = 1
) -> Generator[ArmResult, None, list[Arm]]:
    """Settle `trainer.epochs=auto`, for folds that go to `gpus` GPUs or are each shared by `ranks`."""
    for arm in arms:
        budget.inherit_schedule(arm)
    if not all(arm.run.folder.epochs for arm in arms):
        arms = yield from _with_schedules(arms, stores, stop, gpus, ranks)
    stores.open_the_rest()
    LIVE.expect({label: epochs for arm in arms for label, epochs in arm.work.items()})
    return arms


def _with_schedules(
    arms: list[Arm], stores: Stores, stop: Stop, gpus: int, ranks: int
) -> Generator[ArmResult, None, list[Arm]]:
    costs = {}
    for arm in arms:
        try:
            if arm.pending:
                costs[arm] = budget.estimate(arm, stores, len(arms), ranks)
        except Exception as error:
            yield ArmResult(arm.name, error=error)
    release_gpu()
    if not all(arm.run.folder.epochs for arm in costs):
        minutes = next(arm.config.trainer.max_minutes for arm in costs if not arm.run.folder.epochs)
        budget.choose_schedule(costs, stop.deadline or Stop.after(minutes).deadline or 0, gpus)
        if stop.deadline:  # Should training overrun, it stops in time to score and to predict.
            stop.deadline -= sum(cost.submission for cost in costs.values())
            if len(arms) == 1 and gpus == ranks == 1:
                arms[0].pace = budget.pace_of(arms[0], costs[arms[0]], stop.deadline)
            stop.deadline -= budget.last_scoring(costs)
    return [arm for arm in arms if arm in costs or not arm.pending]


def sharing_run(arm: Arm, arms: Sequence[Arm]) -> list[Arm]:
    """The arms with this one's run, as in `-m fold=0,1`. They are finished together, so the test is predicted once."""
    return [other for other in arms if other.run.path == arm.run.path]


def finish_arm(arm: Arm, stores: Stores, stop: Stop) -> ArmResult:
    """Score and submit an arm, unless a signal has come. After the time limit, that is with the folds that it has."""
    if stop.signal or not arm.run.folder.finished:
        return ArmResult(arm.name, arm.run)
    try:
        score_and_submit(arm, stores)
    except Exception as error:
        return ArmResult(arm.name, error=error)
    return ArmResult(arm.name, arm.run, finished=not arm.pending)
