"""Printing. Nothing here reads markup, so file and class names come out as typed."""

import sys
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from rich import box
from rich.console import Console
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
