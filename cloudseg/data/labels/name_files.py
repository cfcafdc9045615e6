"""The files in which downloads name their masks' values: CVAT's `labelmap.txt`, `class_dict.csv`, and the like.

Whatever its format, each is rows of a name with an index, a colour, both or neither.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from itertools import dropwhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.mask_values import BACKGROUND, CLEAR, IGNORE, ZERO, Value, is_number, number, show_value
from cloudseg.data.files.listing import stem
from cloudseg.data.files.nnunet import DESCRIPTION, Description
from cloudseg.data.formats import matlab
from cloudseg.data.formats.stored import decoding
from cloudseg.data.formats.tables import plain, read_list
from cloudseg.data.labels.annotations.documents import expecting, read_json, read_yaml
from cloudseg.data.labels.masks.meaning import BACKGROUND_NAMES
from cloudseg.data.labels.regions import legend_of_values
from cloudseg.system.errors import CloudsegError, result_or_error, some
from cloudseg.system.names import composed, files_in, folded

_SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".yaml", ".yml", ".mat", ".names", ".ctbl")
_ITS_NAME = re.compile(
    r"(?=.*(class|label|legend|palette|colou?r|categor))(class(es)?|labels?|legend|palette|colou?rs?|categor(y|ies)"
    r"|map(ping)?|list|names?|dict|seg|ids?|index|info|rgb|mask|values?|2|to)+"
)
_MOST_BYTES = 1 << 20
_OF_THE_ROWS = ("labels", "classes", "categories", "id2label", "names")
_OF_A_ROW = ("name", "title", "label", "class", "id", "index", "value", "color", "colour", "rgb")
_IGNORED = (IGNORE, "void", "ignored")
Names = dict[Value, str]
_Row = tuple[str, list[float]]


def name_files(folder: Path, root: Path) -> list[Path]:
    """The files that may name the classes, from a folder of labels up to the root. The nearest come first."""
    folder, root = folder.absolute(), root.absolute()
    above = [each for each in (folder, *folder.parents) if each.is_relative_to(root)]
    files = (file for each in dict.fromkeys([*above, root]) for file in files_in(each, *_SUFFIXES))
    named = (file for file in files if folded(file.name) == DESCRIPTION or _ITS_NAME.fullmatch(plain(file.stem)))
    return [file for file in named if file.stat().st_size < _MOST_BYTES]


def namings_in(path: Path, highest: float) -> list[Names]:
    """The ways to read a file: by its colours, and by its indices. `highest` is the masks' highest index."""
    if folded(path.name) == DESCRIPTION:
        return [{number(value): name for value, name in Description.read(path).names.items()}]
    lines = expecting(partial(_lines_of, path))
    is_reversed = any(re.search("bgr|bluegreenred", plain(line)) for line in lines[:3])
    rows = [row for row in map(_row, lines) if row[0] and row[0] != "__ignore__"]
    if any(numbers for _, numbers in rows[-1:]):
        rows = list(dropwhile(lambda row: not row[1], rows))  # A title, and a header.
    counts = {len(numbers) for _, numbers in rows}
    if counts == {0} or len(counts) != 1 or len(dict(rows)) < len(rows):  # Then any digits are part of the names.
        rows, counts = [(line, []) for line in lines if line != "__ignore__"], {0}
        rows = rows[1:] if rows and re.fullmatch("(class|label)?(e?s|names?)?", plain(rows[0][0])) else rows
        if any(re.search("[,;\t]", name) or stem(name) != name for name, _ in rows):
            return []
    names, (count,) = [_special(name) for name, _ in rows], counts
    ways = []
    if count >= 3:
        colours = (numbers[count > 3 :][:3][:: -1 if is_reversed else 1] for _, numbers in rows)
        ways.append({(red, green, blue): name for (red, green, blue), name in zip(colours, names)})
    if count == 1 or count > 3:
        ways.append({number(numbers[0]): name for (_, numbers), name in zip(rows, names)})
    elif count != 2 and names and (names[0] == BACKGROUND or (not count and len(names) in (highest, highest + 1))):
        first = int(names[0] != BACKGROUND and len(names) == highest)
        ways.append({number(index): name for index, name in enumerate(names, first)})
    return [way | {number(255): IGNORE} if "__ignore__" in lines and number(255) not in way else way for way in ways]


def _special(name: str) -> str:
    return BACKGROUND if plain(name) in BACKGROUND_NAMES else IGNORE if plain(name) in _IGNORED else composed(name)


def _lines_of(path: Path) -> list[str]:
    suffix = path.suffix.lower()
    if suffix == ".mat":
        with decoding(path):
            return matlab.texts_in(path)
    if suffix not in (".json", ".yaml", ".yml"):
        return [line for _, line in read_list(path)]
    content = read_json(path) if suffix == ".json" else read_yaml(path)
    content = next((content[key] for key in _OF_THE_ROWS if isinstance(content, dict) and key in content), content)

    def cells(value: Any) -> Iterable[str]:
        if isinstance(value, dict):
            value = [value[key] for key in _OF_A_ROW if key in value]
        return (cell for each in value for cell in cells(each)) if isinstance(value, list | tuple) else [str(value)]

    return ["\t".join(cells(row)) for row in (content.items() if isinstance(content, dict) else content)]


def _row(line: str) -> _Row:
    """A line's first words, and its numbers. A colour such as #ff8000 is three."""
    line = re.sub(r"#([0-9a-fA-F]{6})\b", lambda found: ",".join(map(str, bytes.fromhex(found[1]))), line)
    pieces = re.split(r"(?<![^\s,;:=|(\[\"'])(\d+)(?:\.0)?(?![^\s,;:=|)\]\"'])", line)
    texts = (cell.strip(" \"'=") for piece in pieces[::2] for cell in re.split("[,;:|\t]", piece))
    return next((text for text in texts if re.search(r"\w", text)), ""), list(map(float, pieces[1::2]))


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
    files: Sequence[Path], indices: Collection[Value], colours: Collection[Value] = (), within: float = 0
) -> Naming:
    """The first file that names all that the masks hold: their `indices`, or else the `colours` of those.

    A JPEG's values need only come `within` so much of a name's.
    """
    unused = []
    highest = max((value[0] for value in indices if is_number(value) and value[0] != 255), default=0)
    for file in files:
        ways = result_or_error(partial(namings_in, file, highest))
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
            if not lacking or folded(file.name) == DESCRIPTION:  # That is the format's own, so it has to name all.
                return Naming(names, file, is_of_colours and bool(colours))
        why = (
            f"it has no name for {some(map(show_value, sorted(lacking)))}"
            if lacking
            else "its rows fit no values of theirs"
        )
        unused.append(f"{file} may name the masks' classes, and is not used: {why}.")
    return Naming({}, unused=unused)
