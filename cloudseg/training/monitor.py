"""What a fold says as it trains: on the screen, in its log, and to TensorBoard."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

from cloudseg.config import TrainerConfig
from cloudseg.console import duration, progress, say
from cloudseg.errors import CloudsegError
from cloudseg.runs import Fold
from cloudseg.training.hardware import Hardware


class Monitor(AbstractContextManager["Monitor"]):
    """Silent on ranks that have no `folder`."""

    def __init__(self, label: str, trainer: TrainerConfig, folder: Fold | None) -> None:
        self.label, self.epochs, self.folder, self.board = label, trainer.epochs, folder, None
        if folder and trainer.tensorboard:
            try:
                from torch.utils.tensorboard import SummaryWriter
            except ImportError:
                raise CloudsegError("trainer.tensorboard needs its package. Run: pip install tensorboard") from None
            self.board = SummaryWriter(folder.tensorboard)

    def __exit__(self, *error: object) -> None:
        if self.board:
            self.board.close()

    def begin(self, items: int, held_out: int, hardware: Hardware, ranks: int, note: str) -> None:
        if self.folder:
            where = f"{ranks} ranks, {hardware}" if ranks > 1 else hardware
            say(f"{self.label}: training on {items:,}, holding out {held_out:,}; {where}{note and '; ' + note}")

    def steps(self, epoch: int, count: int) -> Iterable[int]:
        return progress(range(count), count, f"epoch {epoch + 1}") if self.folder else range(count)

    def epoch(self, log: list[dict[str, Any]]) -> None:
        if not self.folder:
            return
        self.folder.write_log(log)
        row = log[-1]
        dice = "     -" if row["dice"] is None else f"{row['dice']:.4f}"
        say(
            f"{self.label}  epoch {row['epoch']:>{len(str(self.epochs))}}/{self.epochs}  loss {row['loss']:.4f}  "
            f"Dice {dice}  {row['images_per_second']:,.1f} images/s  data wait {row['data_wait']:.1%}  "
            f"{duration(row['seconds'])}"
        )
        for name in ("loss", "dice", "images_per_second", "data_wait"):
            if self.board and row[name] is not None:
                self.board.add_scalar(name, row[name], row["epoch"])
