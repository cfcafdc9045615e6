"""Patterns in settings that name files, such as `Tile */masks`. `*`, `?`, `**` and `{a,b}` work as in a shell."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import takewhile
from pathlib import Path

_WILD = re.compile(r"[*?\[{]")
_BRACES = re.compile(r"\{([^{}]*)\}")
_MOST_CHOICES = 12


def is_pattern(root: Path, typed: str | None) -> bool:
    """A name that exists as it stands is no pattern."""
    return bool(typed and _WILD.search(typed) and not (root / typed).exists() and not Path(typed).exists())


def matches(root: Path, pattern: str) -> list[Path]:
    """The files and folders that a pattern matches, starting from `root`."""
    if braces := _BRACES.search(pattern):
        choices = (pattern[: braces.start()] + each + pattern[braces.end() :] for each in braces[1].split(","))
        return sorted({path for each in choices for path in matches(root, each)})
    found = glob.glob(os.path.expanduser(pattern), root_dir=root, recursive=True)  # noqa: PTH111, PTH207
    return sorted(root / each for each in found)


def fixed_folder(root: Path, pattern: str) -> Path:
    """The folder that a pattern names before its first wildcard."""
    return root.joinpath(*takewhile(lambda part: not _WILD.search(part), Path(pattern).expanduser().parts))


def is_within(path: Path, places: Collection[Path]) -> bool:
    """Whether a file is one of these, or lies below one."""
    return path in places or any(folder in places for folder in path.parents)


def patterns_for(paths: Sequence[Sequence[str]]) -> list[str]:
    """Patterns that match all these paths, which are given as their parts. The simplest comes first."""
    *folders, names = zip(*paths) if len({len(each) for each in paths}) == 1 else _at_any_depth(paths)
    loose = [_for_all(set(each)) for each in folders]
    tight = [_one_of(set(each)) or wild for each, wild in zip(folders, loose)]
    name = _for_all(set(names))
    found = ["/".join(parts) for parts in (loose, [*loose, name], tight, [*tight, name])]
    if len({(len(each), Path(each).suffix) for each in names}) == 1:  # Others may differ only in being longer.
        found.append("/".join([*tight, "?" * len(Path(names[0]).stem) + glob.escape(Path(names[0]).suffix)]))
    if all(len(set(each)) == 1 for each in folders) and "**" not in loose:  # A plain path needs no escapes.
        plain = [each[0] for each in folders]
        found = ["/".join([*plain, names[0]] if len(set(names)) == 1 else plain), *found]
    return [each for each in found if each]


def _at_any_depth(paths: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    return [*([folder] for folder in shared_start(each[:-1] for each in paths)), ["**"], [each[-1] for each in paths]]


def _for_all(names: set[str]) -> str:
    """The names' shared start and end, as whole words, with a wildcard between them."""
    if len(names) == 1:
        return "**" if "**" in names else glob.escape(*names)
    start = "".join(shared_start(names))
    end = "".join(shared_start(name[len(start) :][::-1] for name in names))[::-1]
    return f"{glob.escape(start.rstrip('0123456789'))}*{glob.escape(end.lstrip('0123456789'))}"


def _one_of(names: set[str]) -> str | None:
    can_be_listed = 1 < len(names) <= _MOST_CHOICES and not any(re.search("[,{}]", name) for name in names)
    return f"{{{','.join(map(glob.escape, sorted(names)))}}}" if can_be_listed else None


def shared_start(sequences: Iterable[Sequence[str]]) -> tuple[str, ...]:
    """The letters, words or folders that all the sequences start with."""
    return tuple(column[0] for column in takewhile(lambda column: len(set(column)) == 1, zip(*sequences)))
