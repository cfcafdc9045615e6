"""`cloudseg train`: one arm or many, on whatever devices there are."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass, field
from queue import SimpleQueue

from cloudseg.config import Config
from cloudseg.console import say
from cloudseg.errors import explained, warn
from cloudseg.pipeline.crew import Crew
from cloudseg.pipeline.plan import Job, Plan, Stores, make_plan
from cloudseg.pipeline.submit import conclude
from cloudseg.runs import Run
from cloudseg.training.hardware import device_count, release_gpu
from cloudseg.training.loop import train_fold
from cloudseg.training.ranks import Ranks, under_torchrun
from cloudseg.training.stopping import Stop


@dataclass
class Outcome:
    runs: list[Run] = field(default_factory=list)
    """Of the arms that did not fail."""
    failed: list[str] = field(default_factory=list)
    stopped: bool = False
    signal: int | None = None


def train(arms: Mapping[str, Config]) -> Outcome:
    """Train, score and submit each named arm. A lone arm's error is raised; in a sweep the others go on."""
    try:
        return Sweep(arms).run()
    finally:
        release_gpu()  # A notebook's process lives on, and its next command's workers need the memory.


class Sweep:
    def __init__(self, arms: Mapping[str, Config]) -> None:
        self.arms, self.stores, self.failed = arms, Stores(arms.values()), list[str]()
        # The machine is shared by all arms, so the first one's settings for it hold for all.
        self.trainer = next(iter(arms.values())).trainer
        self.stop = Stop.after(self.trainer.max_minutes)

    def run(self) -> Outcome:
        if under_torchrun():
            plans = self._under_torchrun()
        else:
            devices, plans = device_count(self.trainer), self._plan()
            if devices == 1:
                self._here(plans, Ranks())
            else:
                self._on_crews(plans, devices)
        plans = [plan for plan in plans if plan.name not in self.failed]
        stopped = self.stop.signal is not None or any(plan.pending for plan in plans)
        return Outcome([plan.run for plan in plans], self.failed, stopped, self.stop.signal)

    @contextmanager
    def _arm(self, name: str) -> Iterator[None]:
        """Report an arm's failure at once. Under torchrun the ranks could not agree to go on, so it ends all."""
        try:
            yield
        except Exception as error:
            self.failed.append(name)
            if len(self.arms) == 1 or under_torchrun():
                raise
            say(f"Arm {name} failed: {explained(error)}")

    def _plan(self) -> list[Plan]:
        plans: list[Plan] = []
        for name, config in self.arms.items():
            with self._arm(name):
                plan = make_plan(config, name, self.stores)
                for other in plans:
                    if other.run.path == plan.run.path and set(other.folds) & set(plan.folds):
                        warn(f"{other.name} and {name} share a run folder: paths, hardware and precision do not count.")
                plans.append(plan)
        return plans

    def _conclude(self, plan: Plan) -> None:
        if not (plan.pending or self.stop.signal or plan.name in self.failed):
            with self._arm(plan.name):
                conclude(plan, self.stores)

    def _here(self, plans: Sequence[Plan], ranks: Ranks) -> None:
        going = True
        for plan in plans:
            with self._arm(plan.name), self.stop.listening():
                while plan.pending and going:
                    job = plan.job(plan.pending[0])
                    ranks.from_leader((job, list(self.arms).index(plan.name)))
                    if train_fold(job.config, plan.store, job.run, job.fold, ranks, self.stop, job.label):
                        plan.pending.pop(0)
                        going = not self.stop.due
                    else:
                        going = False
            self._conclude(plan)

    def _under_torchrun(self) -> list[Plan]:
        """Every process runs the command. The leader plans as usual, and the others follow its jobs."""
        configs = list(self.arms.values())
        stores = [self.stores(config) for config in configs]  # On each node's own disk, before any collective.
        ranks, plans = Ranks.join_torchrun(self.trainer), []
        if ranks.leads:
            plans = self._plan()
            self._here(plans, ranks)
            ranks.from_leader(None)
        else:
            order: tuple[Job, int] | None = None
            with self.stop.listening():
                while order := ranks.from_leader(order):
                    job, arm = order
                    train_fold(configs[arm], stores[arm], job.run, job.fold, ranks, self.stop, job.label)
        ranks.leave()
        if not ranks.leads:
            raise SystemExit(0)  # The run folder, and all that is left to say, belong to the leader.
        return plans

    def _on_crews(self, plans: Sequence[Plan], devices: int) -> None:
        """One job gets all devices, with DDP. Several go one to a device, which spares the exchange of gradients."""
        jobs = [(plan, fold) for plan in plans for fold in plan.pending]
        # Counted as asked for, not as left to do, so that a resumed fold goes on as it began.
        together = sum(len(plan.folds) for plan in plans) == 1 or self.trainer.strategy == "ddp"
        groups = [list(range(devices))] if together else [[device] for device in range(devices)]
        crews = [Crew(group, devices) for group in groups]
        idle: SimpleQueue[Crew] = SimpleQueue()
        for crew in crews:
            idle.put(crew)

        def work(place: int, plan: Plan, fold: int) -> None:
            # The first jobs start even past the time limit, so that every command gets somewhere.
            if plan.name in self.failed or self.stop.signal or (self.stop.due and place >= len(crews)):
                return
            crew = idle.get()
            try:
                with self._arm(plan.name):
                    if crew.train(plan.job(fold), self.stop):
                        plan.pending.remove(fold)
            finally:
                idle.put(crew)

        pool = ThreadPoolExecutor(len(crews))
        try:
            with self.stop.listening():
                for future in as_completed([pool.submit(work, place, *job) for place, job in enumerate(jobs)]):
                    future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for crew in crews:
                crew.dismiss()
        for plan in plans:  # Now that the workers have let go of the GPUs.
            self._conclude(plan)
