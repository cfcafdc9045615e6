"""The one bar of a training command: how far all its folds are, the live loss, the last score and the time left."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from cloudseg.system.progress import Show, bar, time_left


class Tick(NamedTuple):
    """What a fold says of itself, a few times a second. A worker process sends it to its parent."""

    label: str
    share: float
    """How much of the fold's training is done."""
    loss: float
    score: str
    """The last score with its metric's name, if there is any."""


class LiveBar:
    """Adds up the folds' ticks. There is one for each process, and it listens only while it is `watching`."""

    def __init__(self) -> None:
        self.listener: Callable[[Tick], None] | None = None
        """It is None while nobody is watching. Then no fold need read its loss from the GPU."""
        self.weights: dict[str, float] = {}
        self.shares: dict[str, float] = {}
        self.score = ""
        self.start: tuple[float, float] | None = None
        """The time of the first tick, and the share that was done by then."""

    def expect(self, weights: dict[str, float]) -> None:
        """Name the folds that will be trained, each with its part of the work."""
        self.weights, self.shares, self.score, self.start = weights, {}, "", None

    def tell(self, tick: Tick) -> None:
        if listener := self.listener:
            listener(tick)

    @contextmanager
    def watching(self) -> Iterator[None]:
        with ExitStack() as stack:
            if show := stack.enter_context(bar("Training")):
                show(0, "getting ready")
                self.listener = lambda tick: self._draw(show, tick)
                stack.callback(setattr, self, "listener", None)
            yield

    def _draw(self, show: Show, tick: Tick) -> None:
        self.shares[tick.label] = tick.share
        self.score = tick.score or self.score
        done = sum(weight * self.shares.get(label, 0) for label, weight in self.weights.items())
        share, now = min(done / (sum(self.weights.values()) or 1), 1), time.monotonic()
        began, first = self.start = self.start or (now, share)
        left = time_left((now - began) * (1 - share) / (share - first)) if first < share < 1 else ""
        show(share, "  ".join(filter(None, [f"{share:.0%}", left, f"loss {tick.loss:.4f}", self.score, tick.label])))


LIVE = LiveBar()
