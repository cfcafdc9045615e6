"""Weights & Biases, under its own `WANDB_PROJECT`, `WANDB_MODE` and so on. A run's folds are one group."""

import os

import numpy as np

from cloudseg.training.trackers.base import PROJECT, TrackedRun, Tracker


class WeightsAndBiases(Tracker):
    module = extra = "wandb"

    def connect(self) -> None:
        if self.library.setup().settings.mode == "online":
            self.library.login()  # It may ask for a key, which a worker process cannot.

    def open(self, entry: TrackedRun) -> None:
        self.run = self.library.init(
            project=os.environ.get("WANDB_PROJECT", PROJECT),
            group=entry.group,
            name=entry.name,
            id=entry.id,
            config=entry.settings,
            resume="allow",
            reinit="create_new",
            settings={"quiet": True, "console": "off"},
        )
        self.run.define_metric("*", step_metric="epoch")

    def log_numbers(self, values: dict[str, float], epoch: int) -> None:
        self.run.log(values | {"epoch": epoch})

    def log_picture(self, name: str, pixels: np.ndarray) -> None:
        self.run.log({name: self.library.Image(pixels)})

    def close(self) -> None:
        self.run.finish()
