"""The Tracker: a callback that sends settings, curves, scores and pictures to an experiment tracker."""

import base64
import io
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from cloudseg.config.keys import settings
from cloudseg.runs.run import Run
from cloudseg.system.digests import digest_of
from cloudseg.system.errors import CloudsegError, warn
from cloudseg.system.extras import require
from cloudseg.training.callback import Callback, TrainingFold

PROJECT = "cloudseg"
_CURVES = ("loss", "dice", "score", "images_per_second", "data_wait")
_RESULTS = ("score", "dice", "standard_error")


class TrackedRun:
    """What a tracker calls a run. Each fold has one, and a fold that resumes finds it again by its `id`."""

    def __init__(self, run: Run, fold: str) -> None:
        self.folder = run.path / fold
        self.group = run.name or run.path.name
        self.name = f"{self.group}/{fold}"
        self.id = digest_of([run.identity.hash, run.identity.created, fold])[:16]
        self.settings = {name: each.value for name, each in settings(run.config).items()}


class Tracker(Callback, ABC):
    """The run's own scores and pictures go to the entry of its first fold. No failure here ends the training."""

    module: ClassVar[str]
    extra: ClassVar[str]

    def __init__(self) -> None:
        self.library = require(self.module, f"trainer.tracker={self.extra}", f"'cloudseg[{self.extra}]'")
        self.is_open = False

    def connect(self) -> None:
        """Reach its server or its files."""

    @abstractmethod
    def open(self, entry: TrackedRun) -> None:
        """Create an entry with its settings, or go on with it."""

    @abstractmethod
    def log_numbers(self, values: dict[str, float], epoch: int) -> None: ...

    @abstractmethod
    def log_picture(self, name: str, pixels: np.ndarray) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def check(self) -> None:
        try:
            self.connect()
        except Exception as error:
            raise CloudsegError(f"trainer.tracker={self.extra} cannot start ({error}). Mend or remove it.") from error

    def on_fold_start(self, fold: TrainingFold) -> None:
        if fold.run:
            self._open(TrackedRun(fold.run, fold.name))

    def on_epoch_end(self, fold: TrainingFold, row: dict[str, Any]) -> None:
        if self.is_open:
            with self._surviving():
                self.log_numbers({name: row[name] for name in _CURVES if row[name] is not None}, row["epoch"])

    def on_fold_end(self, fold: TrainingFold) -> None:
        self._close()

    def on_run_end(self, run: Run) -> None:
        summary = run.summary or {}
        results = {f"held_out/{name}": summary.get(name) for name in _RESULTS} | {"test/score": run.test_score}
        self._open(TrackedRun(run, run.folder.fold(run.folder.finished[0]).path.name))
        if self.is_open:
            with self._surviving():
                numbers = {name: value for name, value in results.items() if value is not None}
                self.log_numbers(numbers, run.folder.epochs or 0)
                for name, pixels in _pictures(run) if summary else ():
                    self.log_picture(name, pixels)
        self._close()

    def _open(self, entry: TrackedRun) -> None:
        with self._surviving():
            self.connect()
            self.open(entry)
            self.is_open = True

    def _close(self) -> None:
        if self.is_open:
            self.is_open = False
            with self._surviving():
                self.close()

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            warn(f"trainer.tracker={self.extra} failed, and is left out for this fold ({error}).")
            self._close()


def _pictures(run: Run) -> Iterator[tuple[str, np.ndarray]]:
    """The best and the worst held-out predictions, as the report has them."""
    examples = run.folder.examples
    for kind, pictures in {"best": examples.best, "worst": examples.worst}.items():
        for place, each in enumerate(pictures, 1):
            content = base64.b64decode(each.picture.partition(",")[2])
            yield f"{kind}/{place}", np.array(Image.open(io.BytesIO(content)).convert("RGB"))
