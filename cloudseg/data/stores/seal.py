"""A store's seal: checksums of its files, so that damage is found before the store is trusted.

Reading a whole store at every use would cost more than it saves. So each use checks a sample of every file, and the
whole of a file only if its time stamps have moved since it was last found sound.
"""

import os
import shutil
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cloudseg.config.schema import CACHE_DIR
from cloudseg.system.digests import digest_of, stamp_of
from cloudseg.system.errors import warn
from cloudseg.system.files import CannotWrite, Damaged, advising, locked, read_json, reading, write_json, writing
from cloudseg.system.threads import few_cores, parallel_map

VERSION = 1
_SEAL = "seal.json"
_BLOCK = 1 << 24
_SAMPLES = 16
_SAMPLE_BYTES = 4096


def _sample(path: Path) -> bytes:
    """Blocks from all over a file."""
    step = max(path.stat().st_size // _SAMPLES, _SAMPLE_BYTES)
    return b"".join(_read(path, start, _SAMPLE_BYTES) for start in range(0, path.stat().st_size, step))


def _read(path: Path, start: int, length: int) -> bytes:
    with path.open("rb", buffering=0) as file:
        file.seek(start)
        return file.read(length)


def _checksum(path: Path) -> str:
    starts = range(0, path.stat().st_size, _BLOCK)
    return digest_of(list(parallel_map(lambda start: zlib.crc32(_read(path, start, _BLOCK)), starts, few_cores())))


def _quick_look(path: Path) -> list[int]:
    return [path.stat().st_size, zlib.crc32(_sample(path))]


def seal(folder: Path) -> None:
    """Record the files of a store that has just been built."""
    files = [path for path in folder.iterdir() if path.name != _SEAL and not path.name.startswith(".")]
    records = {
        each.name: {"look": _quick_look(each), "sum": _checksum(each), "stamp": stamp_of(each)} for each in files
    }
    write_json(folder / _SEAL, VERSION, {"files": records})


def _is_sound(folder: Path, names: Sequence[str]) -> bool:
    can_note = os.access(folder, os.W_OK)
    with suppress(Damaged), reading(folder / _SEAL, ""):
        records = read_json(folder / _SEAL, VERSION, "")["files"]
        if set(names) - set(records) or any(
            _quick_look(folder / name) != each["look"] for name, each in records.items()
        ):
            return False
        # A copy in a read-only place has new stamps for good, so there the sample has to do.
        moved = [name for name, each in records.items() if can_note and stamp_of(folder / name) != tuple(each["stamp"])]
        for name in moved:
            records[name]["stamp"] = stamp_of(folder / name)
            if _checksum(folder / name) != records[name]["sum"]:
                return False
        if moved:
            with suppress(CannotWrite):
                write_json(folder / _SEAL, VERSION, {"files": records})
        return True
    return False


def discard_if_damaged(folder: Path, names: Sequence[str]) -> None:
    """Delete a store that is not as it was built, so that it is built again. `names` are the files that it needs."""
    if not folder.exists() or _is_sound(folder, names):
        return
    with advising(f"{folder} is damaged. Name another place for the stores with ", CACHE_DIR, "."), locked(folder):
        if folder.exists() and not _is_sound(folder, names):  # Another process may have mended it meanwhile.
            warn(f"{folder} is damaged, and is built again.")
            with writing(folder):
                shutil.rmtree(folder)
