"""The callbacks that a configuration names: the user's own, and then the trackers."""

from cloudseg.config.schema import TrainerConfig
from cloudseg.system.plugins import call, subclass_of
from cloudseg.training.callback import Callback
from cloudseg.training.trackers.base import Tracker
from cloudseg.training.trackers.mlflow import Mlflow
from cloudseg.training.trackers.tensorboard import TensorBoard
from cloudseg.training.trackers.wandb import WeightsAndBiases

_TRACKERS: dict[str, type[Tracker]] = {"tensorboard": TensorBoard, "mlflow": Mlflow, "wandb": WeightsAndBiases}


def callbacks_for(trainer: TrainerConfig) -> list[Callback]:
    own = [call(subclass_of(Callback, path, "trainer.callbacks"), path) for path in trainer.callbacks]
    names = {trainer.tracker, "tensorboard" if trainer.tensorboard else None}
    return [*own, *(tracker() for name, tracker in _TRACKERS.items() if name in names)]


def check_callbacks(trainer: TrainerConfig) -> None:
    """Raise now whatever error they would give once training has begun."""
    for each in callbacks_for(trainer):
        if isinstance(each, Tracker):
            each.check()
