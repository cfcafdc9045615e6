"""The launcher for several worker processes on one machine: one for each device, or several that share one."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue

from cloudseg.data.stores.shared import Stores
from cloudseg.experiments.arm import Arm
from cloudseg.experiments.launchers.base import ArmResult, Configs, finish_arm, schedule_arms, set_up_arms, sharing_run
from cloudseg.experiments.launchers.worker_group import WorkerGroup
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

    def launch(self, configs: Configs, stores: Stores, stop: Stop) -> Iterator[ArmResult]:
        arms = yield from set_up_arms(configs, stores)
        # Folds are counted as asked for, not as left to do, so that a resumed fold goes on as it began.
        asked = sum(len(arm.folds) for arm in arms)
        together = self.always_ddp or asked == 1
        on_gpus = any(uses_cuda(arm.config.trainer) for arm in arms)
        gpus = self.devices if on_gpus else 1  # Workers on a CPU divide its cores, so they add no speed.
        ranks = gpus if together else 1
        arms = yield from schedule_arms(arms, stores, stop, gpus // ranks, ranks)
        devices = list(range(self.devices))
        places = [devices] if together else [[device] for device in devices * self.jobs]
        groups = [WorkerGroup(each, max(self.devices, min(len(places), asked))) for each in places]
        # Predicting beside the workers takes memory, which a GPU that one model may fill cannot spare.
        finish_early = self.jobs > 1 or not on_gpus
        ended: set[Arm] = set()
        try:
            for group in groups[: sum(len(arm.pending) for arm in arms)]:
                group.start()
            for arm in arms if not on_gpus else ():
                _store_features(arm)
            with stop.listening():
                for arm, error in _train(arms, groups, stop):
                    trained = not any(each.pending for each in sharing_run(arm, arms))
                    if error:
                        ended.add(arm)
                        yield ArmResult(arm.name, error=error)
                    elif finish_early and trained and arm not in ended:
                        ended.add(arm)
                        yield finish_arm(arm, stores, stop)
        finally:
            for group in groups:
                group.close()
        yield from (finish_arm(arm, stores, stop) for arm in arms if arm not in ended)


def _store_features(arm: Arm) -> None:
    """Compute an arm's features here, on all the cores. A worker would have only its share, while the others wait."""
    if kind_of_inputs(arm.config).computes_features and arm.pending:
        with suppress(Exception):  # The worker will meet it again, and it is then this arm's failure.
            network, initial = find_initial_state(arm.config, arm.run.folder, arm.pending[0], arm.data)
            give_weights(network, initial.weights, arm.config.model.arch)
            inputs_for(arm.config, network, arm.data.own, Hardware.of(arm.config.trainer)).prepare(arm.data.added)


def _train(arms: Sequence[Arm], groups: Sequence[WorkerGroup], stop: Stop) -> Iterator[tuple[Arm, Exception | None]]:
    """Give each pending fold to the next idle group. Yields an arm as each fold ends, with its first error."""
    idle: SimpleQueue[WorkerGroup] = SimpleQueue()
    for group in groups:
        idle.put(group)
    failed: dict[Arm, Exception] = {}

    def work(number: int, arm: Arm, fold: Fold) -> tuple[Arm, Exception | None]:
        # The first folds start even past the time limit, so that every command gets somewhere.
        if arm in failed or stop.signal or (stop.due and number >= len(groups)):
            return arm, None
        group = idle.get()
        try:
            if group.train(arm.job(fold), stop):
                arm.pending.remove(fold)
        except Exception as error:
            if failed.setdefault(arm, error) is error:
                return arm, error
        finally:
            idle.put(group)
        return arm, None

    folds = [(arm, fold) for arm in arms for fold in arm.pending]
    pool = ThreadPoolExecutor(len(groups))
    try:
        for future in as_completed([pool.submit(work, number, *each) for number, each in enumerate(folds)]):
            yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
