"""`cloudseg train`: one arm or many, through the launcher that suits this machine."""

from dataclasses import dataclass, field

from cloudseg.data.stores.shared import Stores
from cloudseg.experiments.launchers.base import Configs, Launcher
from cloudseg.experiments.launchers.in_process import InProcess
from cloudseg.experiments.launchers.local_workers import LocalWorkers
from cloudseg.experiments.launchers.torchrun import Torchrun
from cloudseg.runs.run import Run
from cloudseg.runtime.hardware import device_count, release_gpu
from cloudseg.runtime.ranks import under_torchrun
from cloudseg.runtime.stopping import Stop
from cloudseg.system.console import say
from cloudseg.system.errors import explained
from cloudseg.training.live import LIVE


@dataclass
class Outcome:
    """How a command ended."""

    by_arm: dict[str, Run] = field(default_factory=dict)
    """The runs of the arms that did not fail, in the arms' order."""
    failed: list[str] = field(default_factory=list)
    stopped: bool = False
    signal: int | None = None

    @property
    def runs(self) -> list[Run]:
        return list(self.by_arm.values())


def local_launcher(arms: Configs) -> Launcher:
    first = next(iter(arms.values()))  # The arms share the machine, so the first one's settings for it hold.
    trainer = first.trainer
    if under_torchrun():
        return Torchrun(trainer)
    devices = device_count(trainer)
    jobs = trainer.jobs if len(arms) > 1 or first.fold == "all" else 1
    return InProcess() if devices * jobs == 1 else LocalWorkers(devices, trainer.strategy == "ddp", jobs)


def train(
    arms: Configs, launcher: Launcher | None = None, stores: Stores | None = None, stop: Stop | None = None
) -> Outcome:
    """Train, score and submit each arm. A lone arm's error is raised; in a sweep it is shown and the others go on.

    `stores` and `stop` are for a caller that has already begun to prepare, and so to spend the time limit.
    """
    stores = stores or Stores(arms.values())
    stop = stop or Stop.of(next(iter(arms.values())).trainer)
    results = {}
    try:
        with LIVE.watching():
            for result in (launcher or local_launcher(arms)).launch(arms, stores, stop):
                results[result.name] = result
                if result.error and len(arms) == 1:
                    raise result.error
                if result.error:
                    say(f"Arm {result.name} failed: {explained(result.error)}")
    finally:
        release_gpu()  # A notebook's process lives on, and its next command's workers need the memory.
    ended = [results[name] for name in arms]
    return Outcome(
        by_arm={result.name: result.run for result in ended if result.run},
        failed=[result.name for result in ended if result.error],
        stopped=stop.signal is not None or any(result.run and not result.finished for result in ended),
        signal=stop.signal,
    )
