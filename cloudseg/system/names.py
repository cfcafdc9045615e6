"""The one rule for comparing names that people have typed: of files, folders, classes and groups."""

import re
import time
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePath
from urllib.parse import unquote

from cloudseg.system.digests import stamp_of

_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")


def composed(name: str) -> str:
    """`name` with its accents in one normal form, as ids have them. macOS splits them from their letters."""
    return unicodedata.normalize("NFC", name)


def tidied(name: str) -> str:
    """`name` without URL quoting, in one Unicode form, and with one plain space wherever it has any."""
    text = unquote(name, errors="backslashreplace")
    return " ".join((text if text.isascii() else _INVISIBLE.sub("", unicodedata.normalize("NFKC", text))).split())


def folded(name: str) -> str:
    """Two names are the same if this is. It is never shown."""
    return tidied(name).casefold()


def one_spelling(names: Iterable[str]) -> dict[str, str]:
    """For each name, the commonest of those that are the same as it."""
    counts = Counter(names)
    commonest = {folded(name): name for name, _ in counts.most_common()[::-1]}
    return {name: commonest[folded(name)] for name in counts}


def find_path(folder: Path, name: str) -> Path | None:
    """The file or folder that a relative path means. One that is spelt just so comes first."""
    if (folder / name).exists():
        return folder / name
    for part in PurePath(name).parts:
        found = [part] if (folder / part).exists() else _listing(folder, state_of(folder)).get(folded(part), [])
        if len(found) != 1:
            return None
        folder /= found[0]
    return folder


def files_in(folder: Path, *suffixes: str) -> list[Path]:
    """A folder's own files with these extensions, in any letter case. Hidden ones are left out."""
    names = (name for key, own in _listing(folder, state_of(folder)).items() if key.endswith(suffixes) for name in own)
    return sorted(folder / name for name in names if name[0] != "." and (folder / name).is_file())


def state_of(folder: Path) -> object:
    """A key for caching what a folder holds. Time stamps are coarse, so one that has just changed gets a new key."""
    stamp = stamp_of(folder)
    return object() if stamp and 0 <= time.time_ns() - stamp[-1] < 20_000_000 else stamp


@lru_cache(maxsize=256)
def _listing(folder: Path, stamp: object) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    with suppress(OSError):
        for child in folder.iterdir():
            found.setdefault(folded(child.name), []).append(child.name)
    return found
