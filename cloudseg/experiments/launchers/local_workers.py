"""The launcher for several worker processes on one machine: one for each device, or several that share one."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue

from cloudseg.data.stores.shared import Stores
from cloudseg.experiments.launchers.base import ArmResult, Arms, finish_arm, plan_arms, schedule_arms, sharing_run
from cloudseg.experiments.launchers.worker_group import WorkerGroup
from cloudseg.experiments.plan import Plan
from cloudseg.models.weights import give_weights
from cloudseg.runs.fold import Fold
from cloudseg.runtime.hardware import Hardware, uses_cuda
from cloudseg.runtime.stopping import Stop
from cloudseg.training.initial_state import find_initial_state
from cloudseg.training.inputs import inputs_for, kind_of_inputs


@dataclass
class LocalWorkers:
    """One fold gets all the devices, with DDP. Several go `jobs` to a device, and exchange no gradients."""

    devices: int
    always_ddp: bool = False
    jobs: int = 1

    def launch(self, arms: Arms, stores: Stores, stop: Stop) -> Iterator[ArmResult]:
        plans = yield from plan_arms(arms, stores)
        # Folds are counted as asked for, not as left to do, so that a resumed fold goes on as it began.
        asked = sum(len(plan.folds) for plan in plans)
        together = self.always_ddp or asked == 1
        on_gpus = any(uses_cuda(plan.config.trainer) for plan in plans)
        gpus = self.devices if on_gpus else 1  # Workers on a CPU divide its cores, so they add no speed.
        ranks = gpus if together else 1
        plans = yield from schedule_arms(plans, stores, stop, gpus // ranks, ranks)
        devices = list(range(self.devices))
        places = [devices] if together else [[device] for device in devices * self.jobs]
        groups = [WorkerGroup(each, max(self.devices, min(len(places), asked))) for each in places]
        # Predicting beside the workers takes memory, which a GPU that one model may fill cannot spare.
        finish_early = self.jobs > 1 or not on_gpus
        ended: set[Plan] = set()
        try:
            for group in groups[: sum(len(plan.pending) for plan in plans)]:
                group.start()
            for plan in plans if not on_gpus else ():
                _store_features(plan)
            with stop.listening():
                for plan, error in _train(plans, groups, stop):
                    trained = not any(each.pending for each in sharing_run(plan, plans))
                    if error:
                        ended.add(plan)
                        yield ArmResult(plan.name, error=error)
                    elif finish_early and trained and plan not in ended:
                        ended.add(plan)
                        yield finish_arm(plan, stores, stop)
        finally:
            for group in groups:
                group.close()
        yield from (finish_arm(plan, stores, stop) for plan in plans if plan not in ended)


def _store_features(plan: Plan) -> None:
    """Compute an arm's features here, on all the cores. A worker would have only its share, while the others wait."""
    if kind_of_inputs(plan.config).computes_features and plan.pending:
        with suppress(Exception):  # The worker will meet it again, and it is then this arm's failure.
            network, initial = find_initial_state(plan.config, plan.run.folder, plan.pending[0], plan.data)
            give_weights(network, initial.weights, plan.config.model.arch)
            inputs_for(plan.config, network, plan.data.own, Hardware.of(plan.config.trainer)).prepare(plan.data.added)


def _train(plans: Sequence[Plan], groups: Sequence[WorkerGroup], stop: Stop) -> Iterator[tuple[Plan, Exception | None]]:
    """Give each pending fold to the next idle group. Yields a plan as each fold ends, with its first error."""
    idle: SimpleQueue[WorkerGroup] = SimpleQueue()
    for group in groups:
        idle.put(group)
    failed: dict[Plan, Exception] = {}

    def work(number: int, plan: Plan, fold: Fold) -> tuple[Plan, Exception | None]:
        # The first folds start even past the time limit, so that every command gets somewhere.
        if plan in failed or stop.signal or (stop.due and number >= len(groups)):
            return plan, None
        group = idle.get()
        try:
            if group.train(plan.job(fold), stop):
                plan.pending.remove(fold)
        except Exception as error:
            if failed.setdefault(plan, error) is error:
                return plan, error
        finally:
            idle.put(group)
        return plan, None

    folds = [(plan, fold) for plan in plans for fold in plan.pending]
    pool = ThreadPoolExecutor(len(groups))
    try:
        for future in as_completed([pool.submit(work, number, *each) for number, each in enumerate(folds)]):
            yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
