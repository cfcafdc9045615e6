"""Hashes of files' contents, remembered so that an unchanged data set is not read again."""

import hashlib
import json
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import write_text
from cloudseg.system.threads import parallel_map

# A file that was written this recently can change again without its time stamps moving.
_SETTLED_NS = 2_000_000_000


def digest_of(value: object) -> str:
    """A hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()[:24]


def stamp_of(path: Path) -> tuple[int, ...] | None:
    """What changes whenever a file is written or replaced. None if there is no such file."""
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def file_digests(paths: Sequence[Path], cache: Path | None) -> dict[Path, str]:
    """Each file's hash; an unreadable file gets "". A memo in `cache` spares reading unchanged files."""
    if not paths:
        return {}
    memo = cache and cache / "digests-v1" / f"{digest_of(str(paths[0].absolute()))[:16]}.json"
    known: dict[str, str] = {}
    with suppress(OSError, ValueError):
        known = dict(json.loads(memo.read_bytes())) if memo else {}
    settled: dict[str, str] = {}

    def digest(path: Path) -> str:
        stamp = stamp_of(path)
        if stamp is None:
            return ""
        name = ":".join([*map(str, stamp), path.name])
        try:
            value = known.get(name) or file_digest(path)
        except OSError:
            return ""
        if time.time_ns() - stamp[-1] > _SETTLED_NS and stamp_of(path) == stamp:
            settled[name] = value
        return value

    digests = dict(zip(paths, map(digest, paths) if known else parallel_map(digest, paths)))
    if memo and settled != known:
        with suppress(CloudsegError):
            write_text(memo, json.dumps(settled))
    return digests
