"""The Monitor, which reports a fold's training: on the screen, in its log file, and to TensorBoard."""

import time
from contextlib import AbstractContextManager

import torch

from cloudseg.config.schema import TrainerConfig
from cloudseg.runs.fold_folder import FoldFolder, LogRow
from cloudseg.runtime.hardware import Hardware
from cloudseg.system.console import duration, say
from cloudseg.system.errors import CloudsegError
from cloudseg.training.live import LIVE, Tick

_TICK_SECONDS = 0.25
_LINE_SECONDS = 20


class Monitor(AbstractContextManager["Monitor"]):
    """Reports one fold. It is silent on ranks that do not write, whose `fold` is None."""

    def __init__(self, label: str, metric_name: str, trainer: TrainerConfig, fold: FoldFolder | None) -> None:
        self.label = label
        self.epochs = trainer.epochs
        self.fold = fold
        self.board = None
        self.metric_name = metric_name
        self.ranks = 1
        self.tick = Tick(label, 0, 0, "")
        self.ticked = 0.0
        self.said = time.monotonic()
        if fold and trainer.tensorboard:
            try:
                from torch.utils.tensorboard import SummaryWriter
            except ImportError:
                raise CloudsegError("trainer.tensorboard needs its package. Run: pip install tensorboard") from None
            self.board = SummaryWriter(fold.tensorboard)

    def __exit__(self, *error: object) -> None:
        if self.board:
            self.board.close()

    def begin(self, items: str, held_out: str, hardware: Hardware, ranks: int, note: str) -> None:
        self.ranks = ranks
        if self.fold:
            where = f"{ranks} ranks, {hardware}" if ranks > 1 else hardware
            say(f"{self.label}: training on {items}, holding out {held_out}; {where}{note and '; ' + note}")

    def step(self, share: float, loss: torch.Tensor) -> None:
        """Move the live bar, if there is one. `share` of the fold is done, and `loss` is this step's."""
        now = time.monotonic()
        if self.fold and LIVE.listener and (now - self.ticked > _TICK_SECONDS or share == 1):
            self.ticked = now
            value = float(loss) * self.ranks  # Each rank has its share of it.
            self.tick = self.tick._replace(share=share, loss=0.7 * (self.tick.loss or value) + 0.3 * value)
            LIVE.tell(self.tick)

    def epoch(self, log: list[LogRow]) -> None:
        """Report the last row of the log."""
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
        for name in ("loss", "dice", "score", "images_per_second", "data_wait"):
            if self.board and row[name] is not None:
                self.board.add_scalar(name, row[name], row["epoch"])
