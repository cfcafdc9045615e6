"""The launcher for several devices on one machine, with a worker process for each."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from queue import SimpleQueue

from cloudseg.pipeline.launchers.base import ArmResult, Arms, finish_arm, plan_arms
from cloudseg.pipeline.launchers.worker_group import WorkerGroup
from cloudseg.pipeline.plan import Plan
from cloudseg.pipeline.stores import Stores
from cloudseg.runtime.stopping import Stop


@dataclass
class LocalWorkers:
    """One fold gets all the devices, with DDP. Several go one to a device, which spares the exchange of gradients."""

    devices: int
    always_ddp: bool = False

    def launch(self, arms: Arms, stop: Stop) -> Iterator[ArmResult]:
        stores = Stores(arms.values())
        plans = yield from plan_arms(arms, stores)
        # Folds are counted as asked for, not as left to do, so that a resumed fold goes on as it began.
        together = self.always_ddp or sum(len(plan.folds) for plan in plans) == 1
        devices = list(range(self.devices))
        groups = [WorkerGroup(each, self.devices) for each in ([devices] if together else [[one] for one in devices])]
        failed: set[str] = set()
        try:
            with stop.listening():
                yield from _train(plans, groups, stop, failed)
        finally:
            for group in groups:
                group.close()
        for plan in plans:  # Now that the workers have let go of the GPUs.
            if plan.name not in failed:
                yield finish_arm(plan, stores, stop)


def _train(plans: Sequence[Plan], groups: Sequence[WorkerGroup], stop: Stop, failed: set[str]) -> Iterator[ArmResult]:
    """Give each pending fold to the next idle group. Yields each arm's first failure, and adds it to `failed`."""
    idle: SimpleQueue[WorkerGroup] = SimpleQueue()
    for group in groups:
        idle.put(group)

    def work(number: int, plan: Plan, fold: int) -> ArmResult | None:
        # The first folds start even past the time limit, so that every command gets somewhere.
        if plan.name in failed or stop.signal or (stop.due and number >= len(groups)):
            return None
        group = idle.get()
        try:
            if group.train(plan.job(fold), stop):
                plan.pending.remove(fold)
        except Exception as error:
            if plan.name not in failed:
                failed.add(plan.name)
                return ArmResult(plan.name, error=error)
        finally:
            idle.put(group)
        return None

    folds = [(plan, fold) for plan in plans for fold in plan.pending]
    pool = ThreadPoolExecutor(len(groups))
    try:
        for future in as_completed([pool.submit(work, number, *each) for number, each in enumerate(folds)]):
            if failure := future.result():
                yield failure
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
