"""Stopping early without losing work: Ctrl-C, SIGTERM, Slurm's warning, a time limit and a pause."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from cloudseg.config.schema import TrainerConfig

# Slurm sends SIGUSR2 ahead of a job's end when submitit asks it to.
_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR2") if hasattr(signal, name)]


@dataclass
class Stop:
    """A request to stop, by a deadline or a signal. The loop checks `due` after every step."""

    deadline: float | None = None
    signal: int | None = None
    pause: float | None = None
    """A time to stop at, which no schedule is made to fit."""

    @staticmethod
    def of(trainer: TrainerConfig, began: float | None = None) -> "Stop":
        stop = Stop.after(trainer.max_minutes, began)
        return replace(stop, pause=Stop.after(trainer.pause_minutes, began).deadline)

    @staticmethod
    def after(minutes: float | None, began: float | None = None) -> "Stop":
        return Stop(None if minutes is None else (began or time.time()) + 60 * minutes)

    @property
    def first(self) -> float | None:
        """The sooner of its two times."""
        return min((each for each in (self.deadline, self.pause) if each is not None), default=None)

    @property
    def due(self) -> bool:
        return self.signal is not None or (self.first is not None and time.time() >= self.first)

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Record signals in `signal`, instead of letting them end the process. A second Ctrl-C stops at once."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return

        def note(number: int, frame: object) -> None:
            if number == self.signal == signal.SIGINT:
                raise KeyboardInterrupt
            self.signal = self.signal or number
            if number == signal.SIGINT:
                with suppress(OSError):  # The same Ctrl-C may have ended the reader of a pipe.
                    os.write(2, b"\nSaving before stopping. Press Ctrl-C again to stop at once.\n")

        before = {number: signal.signal(number, note) for number in _SIGNALS}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)
