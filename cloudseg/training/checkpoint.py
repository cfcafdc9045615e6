"""Checkpoints: where a fold's training stands. The last two are kept until the fold is finished."""

import io
import zipfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from cloudseg.errors import CloudsegError, warn
from cloudseg.files import check_version, reading, replacing
from cloudseg.runs import Fold

VERSION = 1


@dataclass
class Progress:
    step: int = 0
    """Optimiser steps done, over all epochs."""
    log: list[dict[str, Any]] = field(default_factory=list)
    """A row for each epoch that is done."""
    # Totals of the epoch under way:
    loss: float = 0.0
    seconds: float = 0.0
    waiting: float = 0.0

    def end_epoch(self, steps: int, batch_size: int, dice: float | None) -> None:
        speed = {"images_per_second": steps * batch_size / self.seconds, "data_wait": self.waiting / self.seconds}
        row = {"epoch": len(self.log) + 1, "step": self.step, "loss": self.loss / steps, "dice": dice}
        self.log.append({**row, **speed, "seconds": self.seconds})
        self.loss = self.seconds = self.waiting = 0.0


def save(fold: Fold, progress: Progress, learner: dict[str, Any]) -> None:
    # Through memory, since torch.save reports a full disk as an obscure RuntimeError.
    content = io.BytesIO()
    torch.save({"format_version": VERSION, "progress": asdict(progress), "learner": learner}, content)
    latest, previous = fold.checkpoints
    with replacing(latest, keep_as=previous) as file:
        file.write(content.getbuffer())


def load(fold: Fold) -> tuple[Progress, dict[str, Any]] | None:
    """The newest checkpoint that is whole, if there is any."""
    latest, previous = fold.checkpoints
    if not latest.exists():
        return _unpacked(previous, _read(previous)) if previous.exists() else None
    try:
        content = _read(latest)
    except CloudsegError:
        if not previous.exists():
            raise
        content = _read(previous)
        latest.replace(latest.with_suffix(".damaged"))  # Or the next save would put it over the good one.
        warn(f"{latest} is damaged. Going on from the checkpoint before it.")
    return _unpacked(latest, content)


def _read(path: Path) -> dict[str, Any]:
    with reading(path, "Delete it to train this fold from its start."), zipfile.ZipFile(path) as archive:
        if archive.testzip():  # torch.load does not look at checksums.
            raise ValueError("a checksum is wrong")
        return torch.load(path, "cpu", weights_only=True)


def _unpacked(path: Path, content: dict[str, Any]) -> tuple[Progress, dict[str, Any]]:
    check_version(path, content["format_version"], VERSION)
    return Progress(**content["progress"]), content["learner"]
