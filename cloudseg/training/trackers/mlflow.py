"""MLflow, at its own `MLFLOW_TRACKING_URI` and `MLFLOW_EXPERIMENT_NAME`. Any run that the user has open stays so."""

import os
import time

import numpy as np

from cloudseg.training.trackers.base import PROJECT, TrackedRun, Tracker


class Mlflow(Tracker):
    module = extra = "mlflow"

    def connect(self) -> None:
        self.client = self.library.MlflowClient()
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", PROJECT)
        found = self.client.get_experiment_by_name(name)
        self.experiment = found.experiment_id if found else self.client.create_experiment(name)

    def open(self, entry: TrackedRun) -> None:
        if found := self.client.search_runs([self.experiment], f"tags.cloudseg_id = '{entry.id}'"):
            self.id = found[0].info.run_id
            self.client.update_run(self.id, "RUNNING")
            return
        tags = {"cloudseg_id": entry.id, "cloudseg_run": entry.group}
        self.id = self.client.create_run(self.experiment, tags=tags, run_name=entry.name).info.run_id
        params = [self.library.entities.Param(name, str(value)) for name, value in entry.settings.items()]
        self.client.log_batch(self.id, params=params)

    def log_numbers(self, values: dict[str, float], epoch: int) -> None:
        now = int(1000 * time.time())
        self.client.log_batch(self.id, [self.library.entities.Metric(*each, now, epoch) for each in values.items()])

    def log_picture(self, name: str, pixels: np.ndarray) -> None:
        self.client.log_image(self.id, pixels, f"{name}.png")

    def close(self) -> None:
        self.client.set_terminated(self.id)
