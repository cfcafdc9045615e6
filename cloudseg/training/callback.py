"""The Callback: a user's own code in the training loop. The trackers are callbacks too."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch

    from cloudseg.runs.run import Run


@dataclass(frozen=True)
class TrainingFold:
    """A fold while it trains, as a callback sees it."""

    name: str
    """That of its folder in the run, such as "fold-0" or "stretch-0"."""
    model: "torch.nn.Module"
    optimizer: "torch.optim.Optimizer"
    """Before each step, a group's rate is set from its "peak_lr" and the schedule."""
    run: "Run | None"
    """It is None on the ranks that must not write, which are all but the first."""

    @property
    def folder(self) -> Path | None:
        """Where to keep files, on the rank that writes."""
        return self.run.path / self.name if self.run else None


class Callback:
    """Subclass it, override any of its methods, and name it in `trainer.callbacks=[module.Class]`.

    Each fold makes one of its own on each rank, without arguments. Another is made for `on_run_end`.
    """

    def on_fold_start(self, fold: TrainingFold) -> None:
        """Before its first step, and again whenever it resumes."""

    def on_step_end(self, fold: TrainingFold, step: int, loss: "torch.Tensor") -> None:
        """After `step` updates in all. The loss is this rank's share, and reading it makes the host wait for a GPU."""

    def on_epoch_end(self, fold: TrainingFold, row: dict[str, Any]) -> None:
        """`row` is the epoch's in `log.csv`. Its "score" is None if the epoch was not validated."""

    def on_fold_end(self, fold: TrainingFold) -> None:
        """When it has finished, been stopped or failed."""

    def on_run_end(self, run: "Run") -> None:
        """Once the run has its scores and its submission."""
