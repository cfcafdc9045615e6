"""Groups that the images' names show: the versions of one picture, or the images of one patient, video or slide."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from cloudseg.data.listing import stem
from cloudseg.data.split_names import split_of_name

_ROBOFLOW = re.compile(r"\.rf\.[0-9a-f]{32}$")
_CHANGE = r"(?:aug(?:mented)?|[hv]?flip(?:ped)?(?:_?(?:lr|ud|[hv]))?|mirror(?:ed)?|rot(?:ated?)?|copy)"
_AUGMENTED = re.compile(rf"^{_CHANGE}\d*[-_]|(?:[-_ ]+{_CHANGE}(?:[-_ ]?\d+)?)+$", re.IGNORECASE)
_UNIT = re.compile(
    r"(?<![a-z])(?:(?:patient|pat|case|subject|subj|sub|study|volume|video|seq|sequence|slide|wsi)[-_ ]?\d+"
    r"|tcga[-_]\w\w[-_][^\W_]{4})"
)
_PART = re.compile(r"(.+?)[-_ ]+(?:slice|frame|tile|patch|crop)[-_ ]?\d.*")
_NUMBERED = re.compile(r"(.*\d.*?)[-_]\d+")
_MANY = 10

Keys = Sequence[str | None]
"""For each image, what it shares with the rest of its group."""


class NameGroups(NamedTuple):
    keys: Keys
    reason: str
    """What two images of a group are, in the words of messages."""


def original_name(name: str) -> str | None:
    """What an image was called before Roboflow made versions of it. It is None for any other image."""
    last = stem(name).rpartition("/")[2]
    return _ROBOFLOW.sub("", last) if _ROBOFLOW.search(last) else None


def groups_by_name(ids: Sequence[str], least: int) -> Iterator[NameGroups]:
    """Each way in which the names group images. A guess counts only if it gives `least` groups or more."""
    yield NameGroups(list(map(original_name, ids)), "Roboflow's versions of one picture")
    names = [original_name(name) or stem(name) for name in ids]
    yield NameGroups([_plain(name) for name in names], "named as copies of one picture")
    guesses: list[tuple[Callable[[], Keys], int, str]] = [
        (
            lambda: [_first(_UNIT.search(name.casefold()), 0) for name in names],
            least,
            "named after one patient, case or video",
        ),
        (lambda: _folders(names, least), least, "in one numbered folder"),
        (lambda: [_first(_PART.fullmatch(name.casefold()), 1) for name in names], least, "named as parts of one whole"),
        (lambda: _series(names), max(least, _MANY), "named alike but for a last number"),
    ]
    for guess, needed, reason in guesses:
        keys = guess()
        sizes = Counter(filter(None, keys))
        if needed <= len(sizes) < sizes.total() and 2 * sizes.total() > len(ids):
            yield NameGroups(keys, reason)
            return


def _plain(name: str) -> str:
    folder, slash, last = name.rpartition("/")
    return folder + slash + _AUGMENTED.sub("", last)


def _first(found: re.Match[str] | None, group: int) -> str | None:
    return found[group] if found else None


def _folders(names: Sequence[str], least: int) -> Keys:
    """The outermost level with enough folders that have a number in their names. Those without are often classes."""
    paths = [[part for part in name.split("/")[:-1] if not split_of_name(part)] for name in names]
    for depth in range(1, max(map(len, paths), default=0) + 1):
        keys = [
            "/".join(path[:depth]) if re.search(r"\d", "".join(path[depth - 1 : depth])) else None for path in paths
        ]
        if len(set(filter(None, keys))) >= least:
            return keys
    return [None] * len(names)


def _series(names: Sequence[str]) -> Keys:
    """Names such as `0cdf5b_01` to `0cdf5b_16`, if most images have a namesake. A few would be chance."""
    keys = [_first(_NUMBERED.fullmatch(name.rpartition("/")[2]), 1) for name in names]
    sizes = Counter(filter(None, keys))
    return keys if 2 * sum(size for size in sizes.values() if size > 1) > len(names) else [None] * len(names)
