"""What the formats of annotation files share. A subclass parses a file, and turns one item of it into a Shape."""

import math
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from cloudseg.config.mask_values import BACKGROUND, IGNORE
from cloudseg.config.questions import ask
from cloudseg.data.cases.packed import pack, united
from cloudseg.data.cases.problems import ProblemKind, Problems
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.formats.reading import Reading
from cloudseg.data.formats.rle_tables import ONLY_CLASS
from cloudseg.data.images.base import ImageSet
from cloudseg.data.images.files import ImageFiles
from cloudseg.data.labels.annotations.classes import ClassNames
from cloudseg.data.labels.annotations.documents import expecting
from cloudseg.data.labels.annotations.properties import Properties
from cloudseg.data.labels.annotations.shapes import EVERY_CLASS, Canvas, Role, Shape, objects_of, visible_parts
from cloudseg.data.labels.base import ImageLabels, Labels, Unlisted
from cloudseg.data.labels.paired import PairedFiles
from cloudseg.geometry import rle
from cloudseg.geometry.resize import MAX_PIXELS, MAX_SCENE_PIXELS, Size, show_size
from cloudseg.system.errors import CloudsegError, counted, result_or_error, some

T = TypeVar("T")


_NO_OUTLINE = "\0box"
"""In place of a class, for an object that has only a box."""


class BoxesAlone(CloudsegError):
    """The labels are for detection."""


class Sheet(NamedTuple):
    """What a file says of one image."""

    items: dict[str, Any]
    """What was drawn, lowest first, under the words that say where in the file it is."""
    size: Size | None = None
    """The size that it was drawn at, if the file says."""


@dataclass
class Document:
    """A parsed file. One that describes a single image has one sheet, under None."""

    sheets: dict[str | None, Sheet]
    classes: list[str] = field(default_factory=list)
    """The classes that it declares, in order."""
    ids: dict[str, str] = field(default_factory=dict)
    """The class of each of its category numbers."""
    properties: Sequence[Mapping[str, Any]] = ()
    """Those of its shapes, if none is known to be the class."""


@dataclass
class _Tally:
    """What has been read so far."""

    names: ClassNames
    problems: Problems
    roles: Counter[Role] = field(default_factory=Counter)
    without_pixels: list[str] = field(default_factory=list)
    rescaled: list[str] = field(default_factory=list)
    declared: dict[str, None] = field(default_factory=dict)
    ids: dict[str, str] = field(default_factory=dict)
    properties: Properties = field(default_factory=Properties)


class AnnotationFiles(PairedFiles):
    """The base class of annotation formats. They are listed in `ANNOTATIONS`, and are found by their files' content."""

    settings: ClassVar[tuple[str, ...]] = (
        "labels",
        "masks",
        "empty_images",
        "classes",
        "class_from",
        "rename",
        "fill_boxes",
    )
    is_found = True
    suffixes: ClassVar[tuple[str, ...]]
    unlisted: ClassVar[Unlisted] = Unlisted.SKIP
    is_stacked: ClassVar[bool] = False
    """Whether the tool lays later shapes over earlier ones. If not, smaller ones lie on top."""
    numbers_are_values: ClassVar[bool] = True
    """Whether masks that are made of such labels usually hold the classes' numbers."""
    shows_upright: ClassVar[bool] = True
    """Whether the tool shows photos turned as their EXIF orientation says."""

    has_own_properties: ClassVar[bool] = True
    """Whether the tool gives shapes properties by itself. If not, any property may be the class."""

    @staticmethod
    @abstractmethod
    def recognises(text: str) -> bool:
        """Whether a file that starts and ends with this text is of the format."""

    def image_names(self) -> list[str] | None:
        """The images that the file at `path` describes. It is None if each image has a file, named like it."""
        return None

    @abstractmethod
    def parse(self, path: Path) -> Document: ...

    @abstractmethod
    def shape(self, item: Any, canvas: Canvas) -> Shape: ...

    def items_on(self, sheet: Sheet, canvas: Canvas) -> dict[str, Any]:
        """The items of a sheet, as `shape` takes them."""
        return sheet.items

    @property
    def place(self) -> object:
        return self.path

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys(file.path for files in self.pairs.files.values() for file in files))

    def contents(self, images: ImageSet, hashes: FileHashes, test_ids: Sequence[str]) -> object:
        digests = hashes.of(self.files)
        links = [(name, file.name, digests[file.path]) for name, files in self.pairs.files.items() for file in files]
        return images.contents(), links, sorted(digests.values()), len(self.pairs.orphans), *test_ids

    def open_images(self, hashes: FileHashes, scaled_like: Reading | None) -> ImageSet:
        data = self.data
        if self.shows_upright and data.orientation == "auto":
            data = replace(data, orientation="upright")
        paths = self.pairs.images
        return ImageFiles(self.image_folder, paths, data, hashes, mask_size=self.drawn_size, scaled_like=scaled_like)

    def drawn_size(self, name: str) -> Size | None:
        """The size that the files give for an image, for a format in which that shows its way up."""
        return None

    def read(self, images: ImageSet, problems: Problems) -> Labels:
        problems.found += self.pairs.orphans
        problems.warn(*self.pairs.warnings)
        tally = _Tally(ClassNames(self.data), problems)
        drawn = {}
        for name, sheets in self._sheets(images, tally):
            if size := self._size(images, name, sheets, tally):
                canvas = Canvas(size, self.pairs.images[name])
                shapes = [shape for file, sheet in sheets for shape in self._shapes(file, sheet, name, canvas, tally)]
                drawn[name] = size, self._packed(objects_of(shapes, size), size)
        self._check_for_areas(tally)
        if not (tally.names.met - {"", ONLY_CLASS} or len(self.data.classes or ()) == 1):
            tally.properties.check_for_classes(self.data, self.place, self.has_own_properties)
        classes = tally.names.settle(list(tally.declared), self.place)
        numbers = {key: number for number, key in enumerate(classes)}
        labels = Labels(list(classes.values()), {}, self.unlisted)
        for name, (size, objects) in drawn.items():
            ignored = united(objects.pop(IGNORE)) if IGNORE in objects else None
            labels.images[name] = ImageLabels(size, {}, {numbers[key]: each for key, each in objects.items()}, ignored)
        labels.unreadable = self.pairs.files.keys() - drawn.keys()
        labels.notes = [*self.pairs.notes, *tally.names.notes, *self._notes(tally, len(classes))]
        named = {number: classes.get(tally.names.key_alone(name), name) for number, name in tally.ids.items()}
        labels.categories = named
        labels.legend = {
            number: name
            for number, name in named.items()
            if name in labels.classes and int(number) and self.numbers_are_values
        }
        problems.warn(*self._warnings(tally))
        return labels

    def _sheets(self, images: ImageSet, tally: _Tally) -> Iterator[tuple[str, list[tuple[Path, Sheet]]]]:
        """Each image with its sheets. A file is parsed once, and is let go after its last image."""
        files = {name: self.pairs.files[name] for name in images.ids if name in self.pairs.files}
        uses = Counter(file.path for each in files.values() for file in each)
        documents: dict[Path, Document | None] = {}
        for name, own in files.items():
            sheets = []
            for path, _, inner in own:
                if path not in documents:
                    documents[path] = _attempt(partial(self.parse, path), str(path), tally.problems)
                if document := documents[path]:
                    sheets.append((path, document.sheets.get(inner or None, Sheet({}))))
                uses[path] -= 1
                if not uses[path] and (document := documents.pop(path)):
                    tally.declared |= dict.fromkeys(document.classes)
                    tally.ids = document.ids | tally.ids
                    tally.properties.add(document.properties)
            if len(sheets) == len(own):
                yield name, sheets

    def _size(self, images: ImageSet, name: str, sheets: list[tuple[Path, Sheet]], tally: _Tally) -> Size | None:
        """The size to draw an image's shapes at. It is None for a bad image."""
        size = self.size_of(images, name)
        file, drawn = next(((file, sheet.size) for file, sheet in sheets if sheet.size), (None, size))
        if not (size and drawn) or drawn == size:
            return size
        is_a_copy = abs(drawn[0] * size[1] - drawn[1] * size[0]) <= 2 * max(*size, *drawn)
        if is_a_copy and drawn[0] * drawn[1] <= (MAX_PIXELS if math.prod(size) <= MAX_PIXELS else MAX_SCENE_PIXELS):
            tally.rescaled.append(name)
            return drawn
        cure = (
            "mend its EXIF orientation, or set data.orientation" if drawn == size[::-1] else "give the original image"
        )
        fault = f"it was drawn at {show_size(drawn)}, and {name} is {show_size(size)}; {cure}"
        tally.problems.add(ProblemKind.IMAGE, name, f"{file}: {fault}")
        return None

    def _shapes(self, file: Path, sheet: Sheet, name: str, canvas: Canvas, tally: _Tally) -> Iterator[Shape]:
        """A sheet's shapes that have an area, each labelled with its class's key."""
        items = _attempt(partial(self.items_on, sheet, canvas), str(file), tally.problems) or {}
        for place, item in items.items():
            shape = _attempt(partial(self.shape, item, canvas), f"{file}, {place}", tally.problems)
            if not shape:
                continue
            tally.roles[shape.role] += 1
            if shape.role is Role.MARK:
                continue
            if shape.role is Role.REGION or shape.label == EVERY_CLASS:
                yield shape._replace(label=EVERY_CLASS)
                continue
            if shape.role is Role.BOX and not self.data.fill_boxes:
                if tally.names.key_alone(shape.label) != BACKGROUND:
                    yield shape._replace(label=_NO_OUTLINE, group=None)
                continue
            if not len(shape.edges):
                tally.without_pixels.append(f"{file.name}, {place}")
            key = tally.names.key(self.folder_classes.get(name, shape.label))
            if key != BACKGROUND:
                yield shape._replace(label=key)
            elif self.is_stacked and shape.label.strip("_ ").casefold() == BACKGROUND:
                yield shape._replace(role=Role.ERASER)

    def _packed(self, objects: list[Shape], size: Size) -> dict[str, list[bytes]]:
        """The packed objects of each class. If the task keeps no objects, a class has just their union."""
        target = self.data.target
        ignored = [each.edges for each in objects if each.label == IGNORE]
        if any(each.role is Role.REGION for each in objects):
            ignored.append(rle.without(np.array([0, math.prod(size)]), rle.union([each.edges for each in objects])))
        objects = [each for each in objects if each.label != IGNORE and each.role is not Role.REGION]
        is_vague = [each.label == _NO_OUTLINE or (target.keeps_objects and each.role is Role.CROWD) for each in objects]
        if any(is_vague):  # What only a box or a crowd covers is neither an object nor background.
            vague = rle.union([each.edges for each in compress(objects, is_vague)])
            objects = [each for each, skipped in zip(objects, is_vague) if not skipped]
            ignored.append(rle.without(vague, rle.union([each.edges for each in objects])))
        if target.task.exclusive:
            stacked = objects if self.is_stacked else sorted(objects, key=lambda each: -rle.area(each.edges))
            objects = visible_parts(stacked)
        by_class = defaultdict(list, {IGNORE: ignored} if ignored else {})
        for each in objects:
            by_class[each.label].append(each.edges)
        if not target.keeps_objects:
            return {key: [pack(rle.union(parts))] for key, parts in by_class.items()}
        return {key: list(dict.fromkeys(map(pack, parts))) for key, parts in by_class.items()}

    def _check_for_areas(self, tally: _Tally) -> None:
        roles = tally.roles
        boxes = roles[Role.BOX] + roles[Role.RECTANGLE]
        if roles[Role.AREA] or roles[Role.LINE] or roles[Role.CROWD] or tally.problems.found:
            return
        if boxes and not self.data.fill_boxes:
            cause = (
                f"{self.place} has {boxes:,} {self.title} bounding boxes and no outline, so it is for detection. "
                "Export the labels for segmentation, or take each box as a mask."
            )
            raise ask(self.data, cause, {"fill_boxes": True}, kind=BoxesAlone)
        if not (boxes or self.data.classes or self.data.split):
            held = counted(roles[Role.MARK], "point or mark") if roles else "nothing"
            raise BoxesAlone(
                f"The {self.title} labels in {self.place} outline no object: they hold {held}. Name others."
            )

    def _notes(self, tally: _Tally, classes: int) -> Iterator[str]:
        roles = tally.roles
        files = {file.path for files in self.pairs.files.values() for file in files}
        yield f"Labels: {counted(roles.total(), 'shape')} in {counted(len(files), f'{self.title} file')}."
        if roles[Role.LINE]:
            yield f"{counted(roles[Role.LINE], 'line')}: drawn {self.data.line_width} pixels wide (data.line_width)."
        if roles[Role.BOX] and not self.data.fill_boxes:
            boxes = f"{counted(roles[Role.BOX], 'object')} with a box and no outline"
            yield f"{boxes}: the boxes count in neither the loss nor the score. data.fill_boxes=true fills them."
        if roles[Role.REGION]:
            yield f"{counted(roles[Role.REGION], 'region')} of interest: what lies outside is ignored."
        if roles[Role.CROWD] and self.data.target.keeps_objects:
            yield f"{counted(roles[Role.CROWD], 'crowd')} (iscrowd): counted in neither the loss nor the score."
        if self.data.target.task.exclusive and classes > 1:
            yield f"Where shapes overlap, the {'later' if self.is_stacked else 'smaller'} one gives the class."

    def _warnings(self, tally: _Tally) -> Iterator[str]:
        roles = tally.roles
        if roles[Role.MARK]:
            yield f"{counted(roles[Role.MARK], 'shape')} without an area, such as a point or an arrow: left out."
        if "" in tally.names.met and len(tally.names.spellings) > 1 and ONLY_CLASS in tally.names.spellings:
            cure = f"data.rename={{{ONLY_CLASS}:NAME}} gives them a class, `ignore` or `background`"
            yield f"Some shapes have no class while others do, so they are the class '{ONLY_CLASS}'. {cure}."
        if empty := tally.without_pixels:
            yield f"{counted(len(empty), 'shape')} with no pixel in the image: {some(empty, 3)}."
        if names := tally.rescaled:
            yield f"{counted(len(names), 'image')} ({some(names, 3)}): labelled at another size, and scaled to fit."
        if (absent := tally.names.not_met) and "rename" in self.data.typed:
            yield f"No shape is of {some(absent)}, which data.rename names."


def _attempt(work: Callable[[], T], place: str, problems: Problems) -> T | None:
    """The result of parsing something. If it is malformed, that goes to `problems`."""
    result = result_or_error(partial(expecting, work))
    if isinstance(result, CloudsegError):
        problems.add(ProblemKind.LABEL, None, f"{place}: {result}")
        return None
    return result
