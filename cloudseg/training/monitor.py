"""The Monitor, which reports a fold's training: on the screen, in its log file, and to the callbacks."""

import time
from contextlib import AbstractContextManager

import torch

from cloudseg.config.schema import TrainerConfig
from cloudseg.runs.fold_folder import FoldFolder, LogRow
from cloudseg.runtime.hardware import Hardware
from cloudseg.system.console import duration, say
from cloudseg.training.callback import TrainingFold
from cloudseg.training.callbacks import callbacks_for
from cloudseg.training.live import LIVE, Tick

_TICK_SECONDS = 0.25
_LINE_SECONDS = 20


class Monitor(AbstractContextManager["Monitor"]):
    """Reports one fold. It is silent on ranks that do not write, whose `fold` is None."""

    def __init__(self, label: str, metric_name: str, trainer: TrainerConfig, fold: FoldFolder | None) -> None:
        self.label = label
        self.epochs = trainer.epochs
        self.fold = fold
        self.callbacks = callbacks_for(trainer)
        self.training: TrainingFold | None = None
        self.metric_name = metric_name
        self.ranks = 1
        self.tick = Tick(label, 0, 0, "")
        self.ticked = 0.0
        self.said = time.monotonic()

    def __exit__(self, *error: object) -> None:
        self._tell("on_fold_end")

    def _tell(self, event: str, *arguments: object) -> None:
        for callback in self.callbacks if self.training else ():
            getattr(callback, event)(self.training, *arguments)

    def begin(
        self, training: TrainingFold, items: str, held_out: str, hardware: Hardware, ranks: int, note: str
    ) -> None:
        self.training, self.ranks = training, ranks
        if self.fold:
            self.fold.path.mkdir(parents=True, exist_ok=True)
            where = f"{ranks} ranks, {hardware}" if ranks > 1 else hardware
            say(f"{self.label}: training on {items}, holding out {held_out}; {where}{note and '; ' + note}")
        self._tell("on_fold_start")

    def step(self, step: int, steps: int, loss: torch.Tensor) -> None:
        """Move the live bar, if there is one. `step` of the fold's `steps` are done, and `loss` is the last one's."""
        self._tell("on_step_end", step, loss)
        now, share = time.monotonic(), step / steps
        if self.fold and LIVE.listener and (now - self.ticked > _TICK_SECONDS or share == 1):
            self.ticked = now
            value = float(loss) * self.ranks  # Each rank has its share of it.
            self.tick = self.tick._replace(share=share, loss=0.7 * (self.tick.loss or value) + 0.3 * value)
            LIVE.tell(self.tick)

    def epoch(self, log: list[LogRow]) -> None:
        """Report the last row of the log."""
        self._tell("on_epoch_end", dict(log[-1]))
        if not self.fold:
            return
        self.fold.write_log(log)
        row = log[-1]
        score = "" if row["score"] is None else f"{self.metric_name} {row['score']:.4f}"
        if score:
            self.tick = self.tick._replace(score=score)
            LIVE.tell(self.tick)
        # An epoch without a score may take a second, and is only worth a line now and then where there is no bar.
        is_due = not LIVE.listener and (row["epoch"] == 1 or time.monotonic() - self.said > _LINE_SECONDS)
        if score or is_due or row["epoch"] == self.epochs:
            self.said = time.monotonic()
            say(
                f"{self.label}  epoch {row['epoch']:>{len(str(self.epochs))}}/{self.epochs}  loss {row['loss']:.4f}  "
                f"{score and score + '  '}{row['images_per_second']:,.1f} images/s  "
                f"data wait {row['data_wait']:.1%}  {duration(row['seconds'])}"
            )
