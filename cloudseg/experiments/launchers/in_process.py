"""The launcher for one device: every fold in turn, in this process."""

from collections.abc import Iterator

from cloudseg.data.stores.shared import Stores
from cloudseg.experiments.launchers.base import ArmResult, Arms, finish_arm, plan_arms, schedule_arms, sharing_run
from cloudseg.experiments.plan import Plan
from cloudseg.runtime.ranks import Ranks
from cloudseg.runtime.stopping import Stop
from cloudseg.training.fold import train_fold


class InProcess:
    """With `ranks`, this process leads them, and tells them of each fold before it starts."""

    def __init__(self, ranks: Ranks | None = None) -> None:
        self.ranks = ranks or Ranks()
        self.stopped = False

    def launch(self, arms: Arms, stores: Stores, stop: Stop) -> Iterator[ArmResult]:
        plans = yield from plan_arms(arms, stores)
        plans = yield from schedule_arms(plans, stores, stop, ranks=self.ranks.size)
        trained = []
        for plan in plans:
            try:
                with stop.listening():
                    self._train(plan, stop)
                trained.append(plan)
            except Exception as error:
                yield ArmResult(plan.name, error=error)
            if plan is sharing_run(plan, plans)[-1]:
                yield from (finish_arm(each, stores, stop) for each in sharing_run(plan, trained))

    def _train(self, plan: Plan, stop: Stop) -> None:
        # The first fold starts even past the time limit, so that every command gets somewhere.
        while plan.pending and not self.stopped:
            job = plan.job(plan.pending[0])
            self.ranks.from_leader((plan.name, job))
            finished = train_fold(job, plan.data, self.ranks, stop)
            if finished:
                plan.pending.pop(0)
            self.stopped = stop.due or not finished
