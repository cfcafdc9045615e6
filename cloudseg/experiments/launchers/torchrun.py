"""The launcher under torchrun, where every process runs the command. Rank 0 leads, and the others follow its jobs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from cloudseg.added.training_data import TrainingData
from cloudseg.config.schema import TrainerConfig
from cloudseg.data.stores.shared import Stores
from cloudseg.experiments.launchers.base import ArmResult, Configs
from cloudseg.experiments.launchers.in_process import InProcess
from cloudseg.runtime.ranks import Ranks
from cloudseg.runtime.stopping import Stop
from cloudseg.training.fold import Job, train_fold


@dataclass
class Torchrun:
    trainer: TrainerConfig

    def launch(self, configs: Configs, stores: Stores, stop: Stop) -> Iterator[ArmResult]:
        # On each node, before any collective.
        opened = {name: TrainingData.open(config, stores) for name, config in configs.items()}
        ranks = Ranks.join_torchrun(self.trainer)
        if ranks.leads:
            for result in InProcess(ranks).launch(configs, stores, stop):
                if result.error:  # The ranks could not agree on how to go on, so one failure ends all.
                    raise result.error
                yield result
            ranks.from_leader(None)
            ranks.leave()
            return
        order: tuple[str, Job] | None = None
        with stop.listening():
            while order := ranks.from_leader(order):
                name, job = order
                config = configs[name].with_epochs(job.config.trainer.epoch_count)  # With this node's paths.
                train_fold(replace(job, config=config), opened[name], ranks, stop)
        ranks.leave()
        raise SystemExit(0)  # The run folder, and all that is left to say, belong to the leader.
