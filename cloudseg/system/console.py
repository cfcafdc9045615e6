"""Printing. Nothing here reads markup, so file and class names come out as typed."""

import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

from cloudseg.system.errors import CloudsegWarning, printable

T = TypeVar("T")


def say(message: str = "") -> None:
    """Print a line. What the output's encoding lacks, and what a terminal would act on, is shown as an escape."""
    encoding = sys.stdout.encoding or "utf-8"
    line = printable(message).encode(encoding, "backslashreplace").decode(encoding)
    sys.stdout.write(line + "\n")  # One write, so that lines from several threads stay whole.
    sys.stdout.flush()


def table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> str:
    """An aligned Markdown table, never wrapped. Columns after the first `text_columns` hold numbers."""
    grid = Table(box=box.MARKDOWN)
    for index, name in enumerate(header):
        grid.add_column(printable(name), justify="left" if index < text_columns else "right")
    for row in rows:
        grid.add_row(*map(printable, row))
    console = Console(width=10_000, markup=False, emoji=False, color_system=None, force_jupyter=False)
    with console.capture() as capture:
        console.print(grid)
    return "\n".join(line for line in capture.get().splitlines() if line.strip())


_shown: list[Progress] = []
"""The display of bars, while there is one. A terminal can have only one, so a bar within a bar joins it."""
_LOG_SECONDS = 30


@contextmanager
def _bar(label: str, total: float, count: Callable[[float], str]) -> Iterator[Callable[[float], None] | None]:
    """Yields what sets a bar's position, or None for a log or a pipe. `count` puts a position into words."""
    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        yield None
        return
    with ExitStack() as stack:
        if not _shown:
            name, figures = (TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[count]}"))
            display = Progress(name, BarColumn(), figures, TimeRemainingColumn(), console=console, transient=True)
            _shown.append(stack.enter_context(display))
            stack.callback(_shown.clear)
        (bars,) = _shown
        task = bars.add_task(printable(label), total=total, count=count(0))
        stack.callback(bars.remove_task, task)
        yield lambda done: bars.update(task, completed=done, count=count(done))


def progress(items: Iterable[T], total: int, label: str) -> Iterator[T]:
    """`items`, with a bar on a terminal or in a notebook. Logs and pipes get no bar."""
    with _bar(label, total, lambda done: f"{done:,}/{total:,}") as show:
        for done, item in enumerate(items, 1):
            yield item
            if show:
                show(done)


@contextmanager
def pixel_progress(total: int, label: str) -> Iterator[Callable[[int], None]]:
    """Yields a function that is told of each lot of pixels that is done. A log gets a line twice a minute."""
    began = logged = time.monotonic()
    done = 0

    def count(pixels: float) -> str:
        return f"{pixels / 1e6:,.0f} of {total / 1e6:,.0f} megapixels"

    def advance(pixels: int) -> None:
        nonlocal done, logged
        done += pixels
        if show:
            show(done)
        elif (now := time.monotonic()) - logged > _LOG_SECONDS and 0 < done < total:
            logged = now
            left = duration((now - began) * (total - done) / done)
            print(printable(f"{label}: {count(done)}, {left} left"), file=sys.stderr, flush=True)

    with _bar(label, total, count) as show:
        yield advance


def byte_size(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 100 else f"{seconds / 60:.1f} min"


def show_warnings_plainly() -> None:
    """Print cloudseg's warnings without a source file and line, which mean nothing to a command's user."""
    usual = warnings.formatwarning
    shown = set[str]()  # Python forgets what it has shown whenever a library changes the filters.

    def plainly(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> str:
        if category is not CloudsegWarning:
            return usual(message, category, *place, **more)
        is_new = str(message) not in shown
        shown.add(str(message))
        return f"Warning: {message}\n" if is_new else ""

    warnings.formatwarning = plainly
