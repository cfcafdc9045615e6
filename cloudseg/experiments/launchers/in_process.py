"""The launcher for one device: every fold in turn, in this process."""

from collections.abc import Iterator

from cloudseg.data.stores.shared import Stores
from cloudseg.experiments.arm import Arm
from cloudseg.experiments.launchers.base import ArmResult, Configs, finish_arm, schedule_arms, set_up_arms, sharing_run
from cloudseg.runtime.ranks import Ranks
from cloudseg.runtime.stopping import Stop
from cloudseg.training.fold import train_fold


class InProcess:
    """With `ranks`, this process leads them, and tells them of each fold before it starts."""

    def __init__(self, ranks: Ranks | None = None) -> None:
        self.ranks = ranks or Ranks()
        self.stopped = False

    def launch(self, configs: Configs, stores: Stores, stop: Stop) -> Iterator[ArmResult]:
        arms = yield from set_up_arms(configs, stores)
        arms = yield from schedule_arms(arms, stores, stop, ranks=self.ranks.size)
        trained = []
        for arm in arms:
            try:
                with stop.listening():
                    self._train(arm, stop)
                trained.append(arm)
            except Exception as error:
                yield ArmResult(arm.name, error=error)
            if arm is sharing_run(arm, arms)[-1]:
                yield from (finish_arm(each, stores, stop) for each in sharing_run(arm, trained))

    def _train(self, arm: Arm, stop: Stop) -> None:
        # The first fold starts even past the time limit, so that every command gets somewhere.
        while arm.pending and not self.stopped:
            job = arm.job(arm.pending[0])
            self.ranks.from_leader((arm.name, job))
            finished = train_fold(job, arm.data, self.ranks, stop)
            if finished:
                arm.pending.pop(0)
            self.stopped = stop.due or not finished
