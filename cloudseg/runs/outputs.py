"""The rule for every file that a user may have made or mended: it is replaced only if cloudseg wrote it, unchanged.

Each folder that cloudseg writes such files to has a hidden record of their names and hashes, which moves with it.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import count
from pathlib import Path

from cloudseg.system.digests import file_digest
from cloudseg.system.errors import CloudsegError, counted, some, warn
from cloudseg.system.files import writing

RECORD = ".cloudseg-written"


def _recorded(folder: Path) -> dict[str, str]:
    """The last hash that was noted for each name."""
    found = {}
    with suppress(OSError):
        for line in (folder / RECORD).read_bytes().splitlines():
            with suppress(ValueError, TypeError):  # A line may be cut, and its file then counts as the user's.
                name, digest = json.loads(line)
                found[name] = digest
    return found


def note_written(file: Path) -> None:
    """Record a file that has just been written."""
    with writing(file.parent / RECORD), (file.parent / RECORD).open("a", encoding="ascii") as record:
        record.write(json.dumps([file.name, file_digest(file)]) + "\n")


def not_ours(files: Iterable[Path]) -> list[Path]:
    """Those of some files that exist, and that cloudseg did not write as they are."""
    recorded = cache(_recorded)
    existing = (file for file in files if file.is_file())
    return [file for file in existing if recorded(file.parent).get(file.name) != file_digest(file)]


@contextmanager
def in_place_of_ours(file: Path) -> Iterator[None]:
    """For a file whose name the user did not choose, such as a report. One of theirs by that name is renamed."""
    if not_ours([file]):
        names = (file.with_name(f"kept-{number}-{file.name}") for number in count(1))
        with writing(file):
            kept = file.rename(next(name for name in names if not name.exists()))
        warn(f"{file} was not as cloudseg wrote it, so it is kept as {kept.name}.")
    yield
    if file.exists():
        note_written(file)


class Destination:
    """What a command may replace among the files that the user named. `inputs` are the files that it reads."""

    def __init__(self, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
        self.overwrite = overwrite
        self.inputs = {each.resolve() for each in inputs}

    def check(self, files: Iterable[Path]) -> None:
        """Refuse to go on if any of these files may be the user's own."""
        if self.overwrite:
            return
        existing = [file for file in files if file.is_file()]
        read = [file for file in existing if file.resolve() in self.inputs]
        if found := read or not_ours(existing):
            why = "this command reads" if read else "cloudseg did not write, or that changed since"
            raise CloudsegError(
                f"This would overwrite {counted(len(found), 'file')} that {why}: {some(found, 3)}. Name another "
                "place, or add --overwrite. Nothing was written."
            )
