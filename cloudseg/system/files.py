"""Atomic writes, locks and versioned JSON. A killed process never leaves a half-written file in place."""

import csv
import errno
import io
import itertools
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, Timeout

from cloudseg.system.console import say
from cloudseg.system.errors import Advice, CloudsegError


class Interrupted(Exception):
    """A build was given up because of a signal. Nothing of it is left."""


class CannotWrite(CloudsegError):
    """A file could not be written."""


class Damaged(CloudsegError):
    """One of cloudseg's own files is missing, or is not what was written."""


@contextmanager
def advising(*cure: str | Advice) -> Iterator[None]:
    """Add `cure`, which names the setting that chooses the place, to any failure to write."""
    try:
        yield
    except CannotWrite as error:
        raise CloudsegError(f"{error} ", *cure) from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an OSError in writing `path` into a CloudsegError that says what to do."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cause = "the disk is full" if full else error.strerror or error
        cure = "Free some space and run the same command again" if full else "Choose a writable place"
        raise CannotWrite(f"Cannot write {path}: {cause}. What was saved before is intact. {cure}.") from error


@contextmanager
def synced(path: Path) -> Iterator[IO[bytes]]:
    """Open a file for writing. On success, what was written is on the disk itself."""
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def replacing(path: Path, keep_as: Path | None = None) -> Iterator[IO[bytes]]:
    """Open a temporary file that is renamed to `path` on success. The file that it replaces moves to `keep_as`."""
    temporary = path.with_name(f".{path.name[:40]}.{uuid.uuid4().hex[:8]}.part")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with synced(temporary) as file:
                yield file
            if keep_as and path.exists():
                path.replace(keep_as)
            temporary.replace(path)
    finally:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def building(folder: Path) -> Iterator[Path]:
    """Make a temporary folder that is renamed to `folder` on success. Hold the folder's lock around this."""
    temporary = folder.with_name(f".{folder.name}.part")
    shutil.rmtree(temporary, ignore_errors=True)
    try:
        with writing(folder):
            temporary.mkdir(parents=True)
            yield temporary
            temporary.rename(folder)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


@contextmanager
def locked(path: Path, give_up: Callable[[], bool] = lambda: False) -> Iterator[bool]:
    """Hold a lock on `path` between processes. Yields False, with no lock, only if `give_up` ended the wait.

    The system frees the lock when its holder dies.
    """
    lock = FileLock(path.with_name(f".{path.name}.lock"))
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        for attempt in itertools.count():
            with suppress(Timeout):
                lock.acquire(timeout=1)
            if lock.is_locked or give_up():
                break
            if attempt == 1:
                say(f"Waiting for another process that is working on {path}")
    try:
        yield lock.is_locked
    finally:
        lock.release()


def remove_leftovers(folder: Path) -> None:
    """Delete what killed writers left in `folder`. Hold the folder's lock around this."""
    for leftover in folder.glob(".*.part"):
        leftover.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="surrogateescape"))  # A file name that is not text keeps its bytes.


def csv_line(cells: Iterable[object]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(cells)  # Only with its own line ending does it quote a carriage return.
    return text.getvalue().removesuffix("\r\n") + "\n"


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """CSV for people to open. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return "".join(
        csv_line(f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell for cell in row)
        for row in rows
    )


def to_disk(value: object, names: Mapping[str, str]) -> dict[str, Any]:
    """A dataclass's fields under their names in a file. `names` maps each field to that name."""
    return {stored: getattr(value, field) for field, stored in names.items()}


def from_disk(content: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    """The inverse of `to_disk`: keyword arguments for the dataclass."""
    return {field: content[stored] for field, stored in names.items()}


def write_json(path: Path, version: int, content: dict[str, Any]) -> None:
    write_text(path, json.dumps({"format_version": version, **content}, indent=2) + "\n")


def read_versioned(path: Path, newest: int, cure: str) -> tuple[int, dict[str, Any]]:
    """A JSON file's format version, and the rest of it."""
    with reading(path, cure):
        content = json.loads(path.read_bytes())
        check_version(path, version := content.pop("format_version"), newest)
    return version, content


def read_json(path: Path, version: int, cure: str) -> dict[str, Any]:
    return read_versioned(path, version, cure)[1]


@contextmanager
def reading(path: Path, cure: str) -> Iterator[None]:
    """Report whatever goes wrong in parsing one of cloudseg's own files as damage to that file."""
    try:
        yield
    except (CloudsegError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise Damaged(f"{path} is missing. {cure}") from error
    except Exception as error:
        cause = error if type(error) is ValueError else f"{type(error).__name__}: {error}"
        raise Damaged(f"{path} is damaged ({cause}). {cure}") from error


def is_whole(read: Callable[[], object]) -> bool:
    """Whether `read` finds its file there and undamaged."""
    try:
        read()
    except Damaged:
        return False
    return True


def check_version(path: Path, found: int, known: int) -> None:
    if found > known:
        raise CloudsegError(
            f"{path} has format version {found}, and this cloudseg reads up to {known}. Upgrade cloudseg."
        )
