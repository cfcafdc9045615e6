"""The launcher for one device: every fold in turn, in this process."""

from collections.abc import Iterator

from cloudseg.pipeline.launchers.base import ArmResult, Arms, finish_arm, plan_arms
from cloudseg.pipeline.plan import Plan
from cloudseg.pipeline.stores import Stores
from cloudseg.runtime.ranks import Ranks
from cloudseg.runtime.stopping import Stop
from cloudseg.training.fold import train_fold


class InProcess:
    """With `ranks`, this process leads them, and tells them of each fold before it starts."""

    def __init__(self, ranks: Ranks | None = None, stores: Stores | None = None) -> None:
        self.ranks = ranks or Ranks()
        self.stores = stores
        self.stopped = False

    def launch(self, arms: Arms, stop: Stop) -> Iterator[ArmResult]:
        stores = self.stores or Stores(arms.values())
        plans = yield from plan_arms(arms, stores)
        for plan in plans:
            try:
                with stop.listening():
                    self._train(plan, stop)
            except Exception as error:
                yield ArmResult(plan.name, error=error)
            else:
                yield finish_arm(plan, stores, stop)

    def _train(self, plan: Plan, stop: Stop) -> None:
        # The first fold starts even past the time limit, so that every command gets somewhere.
        while plan.pending and not self.stopped:
            job = plan.job(plan.pending[0])
            self.ranks.from_leader((plan.name, job))
            finished = train_fold(job, plan.store, self.ranks, stop)
            if finished:
                plan.pending.pop(0)
            self.stopped = stop.due or not finished
