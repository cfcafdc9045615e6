"""Progress bars. A terminal gets rich's, and a notebook tqdm's. A log or a pipe gets none."""

import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from cloudseg.system.console import duration
from cloudseg.system.errors import printable

T = TypeVar("T")
Show = Callable[[float, str], None]
"""Takes the share that is done, and the words that go beside the bar."""
_LOG_SECONDS = 30
_WIDTH = 20


class _Terminal:
    def __init__(self, stack: ExitStack, console: Console) -> None:
        label, words = (TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[words]}"))
        # Output that goes to a file has to stay there, and must not be printed above the bar.
        bars = Progress(
            label, BarColumn(_WIDTH), words, console=console, transient=True, redirect_stdout=sys.stdout.isatty()
        )
        self.bars = stack.enter_context(bars)

    def add(self, label: str) -> Any:
        return self.bars.add_task(label, total=1, words="")

    def update(self, task: Any, share: float, words: str) -> None:
        self.bars.update(task, completed=share, words=words)

    def remove(self, task: Any) -> None:
        self.bars.remove_task(task)


class _Notebook:
    """tqdm's bars, which are widgets where the notebook has those. Short work shows none."""

    def __init__(self, stack: ExitStack, console: Console) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # It warns where it has to do without widgets.
            from tqdm.auto import tqdm
        self.new = partial(tqdm, total=1, leave=False, delay=1, mininterval=1, bar_format="{desc} {bar} {unit}")

    def add(self, label: str) -> Any:
        return self.new(desc=label, unit="")

    def update(self, task: Any, share: float, words: str) -> None:
        task.unit = words
        task.update(share - task.n)

    def remove(self, task: Any) -> None:
        task.close()


class _Display:
    """The one place where bars are shown. It opens with the first bar, and closes with the last."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.stack = ExitStack()
        self.bars = 0

    def open(self, console: Console) -> _Terminal | _Notebook:
        with self.lock:
            if not self.bars:
                self.surface = (_Notebook if console.is_jupyter else _Terminal)(self.stack, console)
            self.bars += 1
        return self.surface

    def close(self) -> None:
        with self.lock:
            self.bars -= 1
            if not self.bars:
                self.stack.close()


_DISPLAY = _Display()


def time_left(seconds: float) -> str:
    return f"{seconds:.0f} s left" if seconds < 100 else f"{duration(seconds)} left"


@contextmanager
def bar(label: str) -> Iterator[Show | None]:
    """Yields what moves a bar, or None where bars are not shown. A bar within a bar lies below it."""
    console = Console(stderr=True, soft_wrap=True)
    if not (console.is_terminal or console.is_jupyter):
        yield None
        return
    surface = _DISPLAY.open(console)
    task = surface.add(printable(label))
    try:
        yield lambda share, words: surface.update(task, share, printable(words))
    finally:
        surface.remove(task)
        _DISPLAY.close()


def _pace(total: int) -> Callable[[int], str]:
    """Starts a clock. The result says the time that is left once so much of `total` is done."""
    began = time.monotonic()
    return lambda done: time_left((time.monotonic() - began) * max(total - done, 0) / done)


def progress(items: Iterable[T], total: int, label: str) -> Iterator[T]:
    """`items`, with a bar."""
    left = _pace(total)
    with bar(label) as show:
        for done, item in enumerate(items, 1):
            yield item
            if show:
                show(done / max(total, 1), f"{done:,}/{total:,}  {left(done)}")


@contextmanager
def pixel_progress(total: int, label: str) -> Iterator[Callable[[int], None]]:
    """Yields a function that is told of each lot of pixels that is done. A log gets a line twice a minute."""
    left, logged, done = _pace(total), time.monotonic(), 0

    def advance(pixels: int) -> None:
        nonlocal done, logged
        done += pixels
        words = f"{done / 1e6:,.0f} of {total / 1e6:,.0f} megapixels, {left(done)}"
        if show:
            show(done / total, words)
        elif time.monotonic() - logged > _LOG_SECONDS and done < total:
            logged = time.monotonic()
            print(printable(f"{label}: {words}"), file=sys.stderr, flush=True)

    with bar(label) as show:
        yield advance
