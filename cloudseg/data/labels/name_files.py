"""The files in which downloads name their masks' values: CVAT's `labelmap.txt`, `class_dict.csv`, and the like."""

import re
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.mask_values import BACKGROUND, CLEAR, IGNORE, ZERO, Value, is_number, number, show_value
from cloudseg.data.files.listing import stem
from cloudseg.data.files.nnunet import DESCRIPTION, Description
from cloudseg.data.formats.tables import plain
from cloudseg.data.labels.masks.meaning import BACKGROUND_NAMES
from cloudseg.data.labels.name_rows import rows_in
from cloudseg.data.labels.regions import legend_of_values
from cloudseg.system.errors import CloudsegError, result_or_error, some
from cloudseg.system.names import composed, files_in, folded

_SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".yaml", ".yml", ".mat", ".names", ".ctbl")
_ITS_NAME = re.compile(
    r"(?=.*(class|label|legend|palette|colou?r|categor))(class(es)?|labels?|legend|palette|colou?rs?|categor(y|ies)"
    r"|map(ping)?|list|names?|dict|seg|ids?|index|info|rgb|mask|descriptions?|values?|2|to)+"
)
_MOST_BYTES = 1 << 20
_IGNORED = (IGNORE, "void", "ignored")
Names = dict[Value, str]


def name_files(folder: Path, root: Path) -> list[Path]:
    """The files that may name the classes, from a folder of labels up to the root. The nearest come first."""
    folder, root = folder.absolute(), root.absolute()
    above = [each for each in (folder, *folder.parents) if each.is_relative_to(root)]
    files = (file for each in dict.fromkeys([*above, root]) for file in files_in(each, *_SUFFIXES))
    named = (file for file in files if folded(file.name) == DESCRIPTION or _ITS_NAME.fullmatch(plain(file.stem)))
    return [file for file in named if file.stat().st_size < _MOST_BYTES]


def namings_in(path: Path, highest: float, names_0: bool = False) -> list[Names]:
    """The ways to read a file: by its colours, and by its indices.

    Args:
        highest: the masks' highest index.
        names_0: whether the value 0 may be a class.
    """
    if folded(path.name) == DESCRIPTION:
        return [{number(value): name for value, name in Description.read(path).names.items()}]
    every = rows_in(path)
    rows = [row for row in every if row.name != "__ignore__"]
    if not rows or any(stem(row.name) != row.name for row in rows):  # It is a table of images.
        return []
    names, count = [_special(row.name) for row in rows], len(rows[0].numbers)
    ways: list[list[Any]] = []
    if count >= 3:
        ways.append([tuple(row.numbers[count > 3 :][:3]) for row in rows])
    if count == 1 or count > 3:
        ways.append([number(row.numbers[0]) for row in rows])
    elif count != 2 and (names[0] == BACKGROUND or (not count and len(names) in (highest, highest + names_0))):
        first = int(names[0] != BACKGROUND and len(names) == highest)
        ways.append([number(first + at) for at in range(len(names))])
    void = {number(255): IGNORE} if len(rows) < len(every) else {}  # LabelMe's.
    return [void | dict(zip(values, names)) for values in ways if len(set(values)) == len(values)]


def _special(name: str) -> str:
    return BACKGROUND if plain(name) in BACKGROUND_NAMES else IGNORE if plain(name) in _IGNORED else composed(name)


class Naming(NamedTuple):
    """What came of looking for names."""

    names: Names
    file: Path | None = None
    by_colour: bool = False
    unused: Sequence[str] = ()
    """What to say of each file that was not used."""

    def regions(self, data: DataConfig) -> Description | None:
        """nnU-Net's description, if it has regions and the task lets classes overlap."""
        is_described = self.file and folded(self.file.name) == DESCRIPTION and not data.target.task.exclusive
        return described if is_described and (described := Description.read(self.file)).regions else None

    def legend(self, found: Collection[Value], data: DataConfig) -> dict[str, str]:
        """As `data.legend` has it. A name that no mask has is no class, and 0 is one only if every pixel needs one."""
        if described := self.regions(data):
            return legend_of_values(described)
        known = list(self.names)
        nearest = {known[np.abs(np.subtract(known, each)).max(axis=1).argmin()] for each in set(found) - {ZERO, CLEAR}}
        names = {value: name for value, name in self.names.items() if value in nearest or value in found}
        if ZERO in names and names[ZERO] != IGNORE and not data.target.task.exclusive:
            names[ZERO] = BACKGROUND
        return {show_value(value): name for value, name in names.items()}


def naming_of(
    files: Sequence[Path],
    indices: Collection[Value],
    colours: Collection[Value] = (),
    within: float = 0,
    names_0: bool = False,
) -> Naming:
    """The first file that names all that the masks hold: their `indices`, or else the `colours` of those.

    A JPEG's values need only come `within` so much of a name's.
    """
    unused = []
    highest = max((value[0] for value in indices if is_number(value) and value[0] != 255), default=0)
    for file in files:
        ways = result_or_error(partial(namings_in, file, highest, names_0))
        is_its_own = folded(file.name) == DESCRIPTION  # That belongs to the format, so it has to name all.
        if is_its_own and isinstance(ways, CloudsegError):
            raise ways
        lacking: list[Value] = []
        for names in filter(None, [] if isinstance(ways, CloudsegError) else ways):
            is_of_colours = not all(map(is_number, names))
            values = set(colours if colours and is_of_colours else indices) - {CLEAR}
            classes = set(names.values()) - {BACKGROUND, IGNORE}
            if len(classes) == 1 == len(values - {ZERO}) and values - {ZERO} - set(names):  # As 255 stands for 1.
                return Naming(dict.fromkeys(values - {ZERO}, classes.pop()), file, is_of_colours and bool(colours))
            lacking = [
                each for each in values - {ZERO} if np.abs(np.subtract(list(names), each)).max(axis=1).min() > within
            ]
            if not lacking or is_its_own:
                return Naming(names, file, is_of_colours and bool(colours))
        why = (
            f"it has no name for {some(map(show_value, sorted(lacking)))}"
            if lacking
            else "its rows fit no values of theirs"
        )
        unused.append(f"{file} may name the masks' classes, and is not used: {why}.")
    return Naming({}, unused=unused)
