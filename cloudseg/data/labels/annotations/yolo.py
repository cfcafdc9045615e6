"""YOLO segments: a text file for each image, with a line for each object. They are filled as Ultralytics fills them."""

import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.data.cases.problems import Problems
from cloudseg.data.files import locate
from cloudseg.data.files.split_names import split_of_name
from cloudseg.data.formats.tables import read_list, read_text
from cloudseg.data.images.base import ImageSet
from cloudseg.data.labels.annotations.base import AnnotationFiles, BoxesAlone, Document, Sheet
from cloudseg.data.labels.annotations.documents import read_yaml
from cloudseg.data.labels.annotations.shapes import Canvas, Role, Shape
from cloudseg.data.labels.base import Labels, Unlisted
from cloudseg.geometry import polygons
from cloudseg.system.errors import CloudsegError
from cloudseg.system.names import files_in, find_path, folded

_LISTS_OF_NAMES = ("classes.txt", "obj.names")


class Yolo(AnnotationFiles):
    key_name = "Yolo"
    name = "yolo"
    title = "YOLO"
    suffixes = (".txt",)
    unlisted = Unlisted.EMPTY
    numbers_are_values = False  # They start at 0.

    @staticmethod
    def recognises(text: str) -> bool:
        return bool(
            re.search(r"^[ \t]*\d+(\.0*)?([ \t,;]+-?[\d.,]+(e-?\d+)?){4}", text[:2000], re.MULTILINE | re.IGNORECASE)
        )

    @cached_property
    def _names_file(self) -> Path | None:
        """The nearest `data.yaml` or list of names. A split's own folder has its `data.yaml` above it."""
        root = locate.root_of(self.data).absolute()
        start = self.path.absolute()
        inside = [start, *(folder for folder in start.parents if folder.is_relative_to(root))]
        for folder in inside:
            yamls = sorted(files_in(folder, ".yaml", ".yml"), key=lambda file: folded(file.stem) != "data")
            lists = filter(None, (find_path(folder, name) for name in _LISTS_OF_NAMES))
            if found := [
                *(file for file in yamls if re.search(r"^\W*names\W*:", read_text(file), re.MULTILINE)),
                *lists,
            ]:
                return found[0]
        return find_path(root.parent, "data.yaml") if split_of_name(root.name) else None

    @cached_property
    def _names(self) -> dict[int, str]:
        file = self._names_file
        if not file or folded(file.name) in _LISTS_OF_NAMES:
            return dict(enumerate([name for _, name in read_list(file)] if file else self.data.classes or ()))
        content = read_yaml(file)
        if "kpt_shape" in content:
            raise BoxesAlone(f"{file} is for poses, whose labels are boxes and points. Export them for segmentation.")
        names = content.get("names")
        if isinstance(names, list):
            return dict(enumerate(map(str, names)))
        if isinstance(names, dict) and all(number.isdecimal() for number in names):
            return {int(number): str(name) for number, name in names.items()}
        raise CloudsegError(f"{file}: `names` lists the classes, as in [cat, dog]; got {names}. Mend it.")

    @property
    def files(self) -> list[Path]:
        return [*super().files, *filter(None, [self._names_file])]

    def read(self, images: ImageSet, problems: Problems) -> Labels:
        self._names  # noqa: B018 - A fault in these is no fault of each file.
        return super().read(images, problems)

    def parse(self, path: Path) -> Document:
        lines = {f"line {number}": line.strip(" \t,;") for number, line in enumerate(read_text(path).splitlines(), 1)}
        items = {place: line for place, line in lines.items() if line and not line.startswith("#")}
        names = {str(number): name for number, name in sorted(self._names.items())}
        unnamed = {word: word for line in items.values() if (word := line.split()[0]).isdecimal()}
        return Document({None: Sheet(items)}, list(names.values()), names or unnamed)

    def shape(self, item: Any, canvas: Canvas) -> Shape:
        index, *values = _numbers(item)
        if index % 1 or index < 0 or (self._names and index not in self._names):
            raise CloudsegError(f"its class is {index:g}, and {self._names_file or 'data.classes'} has no such number")
        label = self._names.get(int(index), str(int(index)))
        if len(values) % 2:
            raise CloudsegError(
                f"it has an odd count of coordinates ({len(values)}); if the last is a confidence, remove it"
            )
        shares = np.reshape(values, (-1, 2))
        if len(shares) < 2 or np.abs(shares - 0.5).max() > 1.5:
            raise CloudsegError("after the class come x and y, as shares of the image from 0 to 1")
        scale = np.array(canvas.size[::-1], np.float32)
        if len(shares) == 2:
            centre, extent = canvas.points(shares * scale)
            box = polygons.rectangle(*(centre - extent / 2), *(centre + extent / 2))
            return Shape(label, polygons.fill_centres([box], canvas.size), Role.BOX)
        return Shape(label, polygons.fill_with_border(canvas.points(shares.astype(np.float32) * scale), canvas.size))


def _numbers(line: str) -> list[float]:
    """A comma between digits separates numbers if nothing else does, and else is a decimal comma."""
    words = re.split(r",?\s+|;\s*", line)
    with suppress(ValueError):
        return [float(word.replace(",", ".")) for word in (words if len(words) > 1 else line.split(","))]
    raise CloudsegError(f"expected a class's number and then coordinates; got {line[:40]!r}")
