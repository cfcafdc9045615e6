"""TensorBoard, whose files lie in each fold's folder."""

from textwrap import indent

import numpy as np
import yaml

from cloudseg.training.trackers.base import TrackedRun, Tracker


class TensorBoard(Tracker):
    module, extra = "torch.utils.tensorboard", "tensorboard"

    def open(self, entry: TrackedRun) -> None:
        self.writer = self.library.SummaryWriter(entry.folder / "tensorboard")
        self.writer.add_text("settings", indent(yaml.safe_dump(entry.settings, allow_unicode=True), "    "))

    def log_numbers(self, values: dict[str, float], epoch: int) -> None:
        for name, value in values.items():
            self.writer.add_scalar(name, value, epoch)

    def log_picture(self, name: str, pixels: np.ndarray) -> None:
        self.writer.add_image(name, pixels, dataformats="HWC")

    def close(self) -> None:
        self.writer.close()
