"""Checkpoints: a fold's TrainState and Progress. The last two are kept until the fold is finished."""

import io
import time
import zipfile
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch

from cloudseg.runs.fold_folder import FoldFolder
from cloudseg.runs.migrations.records import with_score
from cloudseg.system.errors import CloudsegError, warn
from cloudseg.system.files import check_version, from_disk, reading, replacing, to_disk
from cloudseg.training.meter import Progress
from cloudseg.training.state import TrainState

VERSION = 1

# The names in the file. These are released: rename a field on the left only.
_PROGRESS_ON_DISK = {"step": "step", "log": "log", "loss": "loss", "seconds": "seconds", "data_wait": "waiting"}
_STATE_ON_DISK = "learner"

_SAVING_SHARE = 0.05
"""An epoch's end is saved unless saving would then take more than this share of the time."""
_SAVED_A_SECOND = 3e7
"""A guess at the parameters that are saved in a second, with their optimiser's state, until a save is timed."""


class Checkpointer(AbstractContextManager["Checkpointer"]):
    """Saves checkpoints, and knows when one is due. `fold` is None on ranks that do not write.

    A checkpoint is copied at once and written by a thread, while the work goes on. Leaving the context waits for it.
    """

    def __init__(self, fold: FoldFolder | None, state: TrainState, progress: Progress, every_seconds: float) -> None:
        self.fold = fold
        self.state = state
        self.progress = progress
        self.every_seconds = every_seconds
        self.saved_at = time.monotonic()
        self.cost = sum(each.numel() for each in state.network.parameters()) / _SAVED_A_SECOND
        self.writer = ThreadPoolExecutor(1, thread_name_prefix="cloudseg")
        self.writing: Future[None] | None = None

    def __exit__(self, *error: object) -> None:
        with self.writer:
            self.wait()

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self.saved_at >= self.every_seconds

    @property
    def is_cheap(self) -> bool:
        """Whether a save now would take only a small share of the time since the last one."""
        return self.cost <= _SAVING_SHARE * (time.monotonic() - self.saved_at)

    def save(self) -> None:
        began = time.monotonic()
        self.state.check_finite()
        if self.fold:
            self.wait()
            self.writing = self.writer.submit(_write, self.fold, _serialised(self.progress, self.state.state_dict()))
        self.saved_at = time.monotonic()
        self.cost = self.saved_at - began

    def wait(self) -> None:
        """Wait until the last checkpoint is on disk, and raise the error if it could not be written."""
        writing = self.writing
        self.writing = None
        if writing:
            writing.result()


def _serialised(progress: Progress, state: dict[str, Any]) -> memoryview:
    content = {"format_version": VERSION, "progress": to_disk(progress, _PROGRESS_ON_DISK), _STATE_ON_DISK: state}
    buffer = io.BytesIO()
    torch.save(content, buffer)
    return buffer.getbuffer()


def _write(fold: FoldFolder, content: memoryview) -> None:
    latest, previous = fold.checkpoints
    with replacing(latest, keep_as=previous) as file:
        file.write(content)


def load(fold: FoldFolder) -> tuple[Progress, dict[str, Any]] | None:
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
    progress = Progress(**from_disk(content["progress"], _PROGRESS_ON_DISK))
    progress.log = [with_score(row) for row in progress.log]
    return progress, content[_STATE_ON_DISK]
