"""The one reader of users' text files: labels, samples, submissions, folds and lists.

It streams, so memory does not grow with the file, and it never retypes a cell.
"""

import csv
import gzip
import io
import itertools
import math
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from charset_normalizer import from_bytes

from cloudseg.system.digests import stamp_of
from cloudseg.system.errors import CloudsegError, some, warn
from cloudseg.system.names import folded

MAX_CELL = 64_000_000
"""Characters in a cell, and so in a line."""

_DELIMITERS = ",;\t|"
_TITLE_LINES = 50
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_JUDGED_BY = 1 << 26
"""The bytes at a file's start by which its encoding is judged."""


def plain(name: str) -> str:
    """A column's name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", folded(name))


@dataclass(frozen=True)
class Table:
    """A delimited text file whose header has been found."""

    path: Path
    header: list[str]
    header_line: int
    delimiter: str
    encoding: str

    @staticmethod
    def open(
        path: Path, is_header: Callable[[list[str]], object], expected: str, columns: list[str] | None = None
    ) -> "Table":
        """Find the first line whose `plain` cells pass `is_header`, under any delimiter.

        A file without such a line has these `columns`, if they are given. Its `header_line` is 0.
        """
        first = ""
        with _text(path) as text:
            for number, line in itertools.islice(_lines(path, text), _TITLE_LINES):
                first = first or line.strip()
                for delimiter in _DELIMITERS:
                    cells = _without_tail(_cells(line[:10_000], iter(()), delimiter, strict=False))
                    if is_header([plain(cell) for cell in cells]):
                        return Table(path, cells, number, delimiter, text.encoding)
        for delimiter in _DELIMITERS if columns else "":
            cells = _cells(first[:10_000], iter(()), delimiter, strict=False)
            if len(cells) >= len(columns or ()) >= len(_without_tail(cells)):
                return Table(path, list(columns or ()), 0, delimiter, text.encoding)
        found = f"it starts with {first[:80]!r}" if first else "it is empty"
        raise CloudsegError(f"{path} has no header that cloudseg knows: {found}. Expected {expected}.")

    def column(self, name: str) -> int:
        places = [index for index, cell in enumerate(self.header) if plain(cell) == plain(name)]
        if len(places) != 1:
            count = "more than one column" if places else "no column"
            raise CloudsegError(
                f"{self.path} has {count} named '{name}'; its header is: {', '.join(self.header)}. "
                "Mend the header or the setting."
            )
        return places[0]

    def first_column(self, names: Sequence[str]) -> int:
        """The place of the first of these `plain` names that the header has."""
        header = {plain(cell) for cell in self.header}
        return self.column(next((name for name in names if name in header), names[0]))

    def rows_as_written(self) -> Iterator[tuple[int, list[str]]]:
        """(line number, cells) from the header on, as a strict reader sees them: only blank lines are passed over."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
        with _text(self.path) as text:
            lines = (line for _, line in _lines(self.path, text))
            reader = csv.reader(itertools.islice(lines, max(self.header_line - 1, 0), None), delimiter=self.delimiter)
            with suppress(csv.Error):  # `rows` reports it.
                yield from ((reader.line_num + self.header_line - 1, cells) for cells in reader if cells)

    def rows(self, problems: list[str]) -> Iterator[tuple[int, list[str]]]:
        """(line number, a cell for each column) for every row with content. Broken rows go to `problems`."""
        width = len(self.header)
        with _text(self.path) as text:
            lines = itertools.islice(_lines(self.path, text), self.header_line, None)
            for number, line in lines:
                try:
                    cells = _without_tail(_cells(line, (more for _, more in lines), self.delimiter))
                except csv.Error as error:
                    problems.append(f"{self.path.name}, line {number}: its quotes do not pair up ({error})")
                    continue
                if len(cells) > width:
                    problems.append(
                        f"{self.path.name}, line {number} ({cells[0][:60]}): {len(cells)} cells under {width} "
                        f"columns; a cell that holds {self.delimiter!r} needs quotes"
                    )
                elif cells and cells != self.header:  # Files joined with `cat` repeat their header.
                    yield number, cells + [""] * (width - len(cells))


def read_list(path: Path) -> list[tuple[int, str]]:
    """(line number, entry) for a file of one entry a line. Blank lines and # comments are passed over."""
    with _text(path) as text:
        entries = [(number, line.strip().rstrip(",;\t ")) for number, line in _lines(path, text)]
    return [
        (number, entry[1:-1].replace('""', '"') if entry[0] == entry[-1] == '"' else entry)
        for number, entry in entries
        if entry and not entry.startswith("#")
    ]


def _cells(line: str, following: Iterator[str], delimiter: str, strict: bool = True) -> list[str]:
    if '"' in line:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
        lines = itertools.chain([line.rstrip(" \n") + "\n"], following)
        cells = next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict))
    else:
        cells = line.split(delimiter)  # Ten times faster than the csv module on long cells.
    return [cell.strip() for cell in cells]


def _without_tail(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _lines(path: Path, text: IO[str]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_CELL + 1), ""), 1):
        if len(line) > MAX_CELL:
            raise CloudsegError(
                f"{path}, line {number} is over the limit of {MAX_CELL:,} characters. "
                "Spread that mask over several rows, or give masks as images."
            )
        if "\0" in line:
            raise CloudsegError(f"{path}, line {number} is not text. Save the file as CSV in UTF-8.")
        yield number, line.replace("\x1a", "").lstrip("\ufeff")


def read_text(path: Path) -> str:
    """The whole of a text file."""
    with _text(path) as text:
        return text.read().lstrip("\ufeff").rstrip("\x1a")


def read_bytes(path: Path) -> bytes:
    """The whole of a file whose format has its own rule for the encoding, as JSON and XML have."""
    with _bytes(path) as stream:
        return bytes(stream.read())


@contextmanager
def _text(path: Path) -> Iterator[io.TextIOWrapper]:
    encoding = _encoding(path, stamp_of(path))
    with _bytes(path) as stream, io.TextIOWrapper(stream, encoding) as text:
        yield text


@contextmanager
def _bytes(path: Path) -> Iterator[Any]:
    """Open a file, out of a gzip or zip if it is packed. What goes wrong in reading it is explained."""
    try:
        with ExitStack() as stack:
            stream: Any = stack.enter_context(path.open("rb"))
            if stream.peek(2)[:2] == b"\x1f\x8b":
                stream = stack.enter_context(gzip.open(stream))
            elif stream.peek(4)[:4] == b"PK\3\4":
                archive = stack.enter_context(zipfile.ZipFile(stream))
                stream = stack.enter_context(archive.open(_only_member(path, archive)))
            yield stream
    except UnicodeError as error:
        raise CloudsegError(f"{path} is not text in one encoding ({error}). Save it in UTF-8.") from error
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise CloudsegError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise CloudsegError(f"{path} is cut or damaged ({error}). Download or save it again.") from error


def _only_member(path: Path, archive: zipfile.ZipFile) -> str:
    names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise CloudsegError(f"{path} is a spreadsheet workbook. Save its sheet as CSV.")
    if len(names) != 1:
        raise CloudsegError(f"{path} holds {len(names)} files ({some(names)}), not one table. Unzip it.")
    return names[0]


@lru_cache(maxsize=32)
def _encoding(path: Path, stamp: object) -> str:
    """A file's encoding, for each `stamp` of it. A table is no prose, so what counts is what decodes."""
    with _bytes(path) as stream:
        best = from_bytes(
            stream.read(_JUDGED_BY),
            steps=1,
            chunk_size=1,
            threshold=math.inf,
            cp_isolation=_ENCODINGS,
            preemptive_behaviour=False,
        ).best()
    if best and best.encoding == "cp1252":
        warn(f"{path} is not in UTF-8, so it is read as Windows-1252. If its names look wrong, save it in UTF-8.")
    return best.encoding.replace("_", "-") if best else "utf-8"
