"""The Monitor, which reports a fold's training: on the screen, in its log file, and to TensorBoard."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import TypeVar

from cloudseg.config.schema import TrainerConfig
from cloudseg.runs.fold_folder import FoldFolder, LogRow
from cloudseg.runtime.hardware import Hardware
from cloudseg.system.console import duration, progress, say
from cloudseg.system.errors import CloudsegError

T = TypeVar("T")


class Monitor(AbstractContextManager["Monitor"]):
    """Reports one fold. It is silent on ranks that do not write, whose `fold` is None."""

    def __init__(self, label: str, metric_name: str, trainer: TrainerConfig, fold: FoldFolder | None) -> None:
        self.label = label
        self.epochs = trainer.epochs
        self.fold = fold
        self.board = None
        self.metric_name = metric_name
        if fold and trainer.tensorboard:
            try:
                from torch.utils.tensorboard import SummaryWriter
            except ImportError:
                raise CloudsegError("trainer.tensorboard needs its package. Run: pip install tensorboard") from None
            self.board = SummaryWriter(fold.tensorboard)

    def __exit__(self, *error: object) -> None:
        if self.board:
            self.board.close()

    def begin(self, items: int, held_out: int, hardware: Hardware, ranks: int, note: str) -> None:
        if self.fold:
            where = f"{ranks} ranks, {hardware}" if ranks > 1 else hardware
            say(f"{self.label}: training on {items:,}, holding out {held_out:,}; {where}{note and '; ' + note}")

    def steps(self, batches: Iterable[T], epoch: int, count: int) -> Iterable[T]:
        """`batches`, with a progress bar."""
        return progress(batches, count, f"epoch {epoch + 1}") if self.fold else batches

    def epoch(self, log: list[LogRow]) -> None:
        """Report the last row of the log."""
        if not self.fold:
            return
        self.fold.write_log(log)
        row = log[-1]
        score = "     -" if row["score"] is None else f"{row['score']:.4f}"
        say(
            f"{self.label}  epoch {row['epoch']:>{len(str(self.epochs))}}/{self.epochs}  loss {row['loss']:.4f}  "
            f"{self.metric_name} {score}  {row['images_per_second']:,.1f} images/s  "
            f"data wait {row['data_wait']:.1%}  {duration(row['seconds'])}"
        )
        for name in ("loss", "dice", "score", "images_per_second", "data_wait"):
            if self.board and row[name] is not None:
                self.board.add_scalar(name, row[name], row["epoch"])
