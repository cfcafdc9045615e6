"""Image files with mask files. Every mask is read twice: to survey its values, and then to encode its classes."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

from cloudseg.config.mask_values import is_colour
from cloudseg.config.schema import DataConfig
from cloudseg.data.catalog import Catalog, Entry, check_class_count, pack, unpack
from cloudseg.data.formats.images import read_header
from cloudseg.data.formats.masks import Layer, read_mask
from cloudseg.data.formats.stored import upright
from cloudseg.data.formats.tables import Table, plain
from cloudseg.data.sources.base import FileSource
from cloudseg.data.sources.locate import natural
from cloudseg.data.sources.mask_meaning import IGNORED, NO_CLASS, Meaning
from cloudseg.data.sources.mask_rules import meaning_of
from cloudseg.data.sources.mask_survey import Counted, Survey
from cloudseg.data.sources.pairing import Pairs
from cloudseg.geometry import rle
from cloudseg.geometry.resize import Size, parse_size, show_size
from cloudseg.system.errors import CloudsegError, refuse, some
from cloudseg.system.threads import parallel_map

MASK_NOTES = "Mask values:", "The masks have a class in each"
"""How the note on what the masks mean begins."""

T = TypeVar("T")
Owner = str | None
"""The class that a whole folder or page stands for. It is None where values are the classes."""


class _Interpretation(NamedTuple):
    meaning: Meaning
    by_colour: bool


class MaskFileSource(FileSource):
    kind = "MaskFileSource"

    def __init__(self, pairs: Pairs, images: Path, masks: Path, data: DataConfig, cache: Path | None) -> None:
        super().__init__(images, data, cache, pairs.images)
        self.place = masks if masks == images else masks.parent
        self.pairs = pairs
        self.masks = pairs.masks
        names_file = masks / "_classes.csv"
        self.names_file = names_file if names_file.exists() and not data.classes else None
        if data.values and all(len(files) == 1 for files in self.masks.values()):  # Then folders only sort the files.
            self.masks = {name: [files[0]._replace(folder=None)] for name, files in self.masks.items()}
        self.by_folder = any(folder for files in self.masks.values() for _, folder in files)
        """Whether each class has a folder. If not, a class may have a page."""

    def contents(self) -> object:
        files = [(name, folder, path) for name, each in self.masks.items() for path, folder in each]
        digests = self.hashed([*(path for *_, path in files), *filter(None, [self.names_file])], self.cache)
        masks = [(name, folder, digests[path]) for name, folder, path in files]
        more = [*self.in_the_sample, *filter(None, [digests.get(self.names_file), self.pairs.groups])]  # type: ignore[arg-type]
        return super().contents(), masks, len(self.pairs.orphans), *more

    def mask_size(self, name: str) -> Size | None:
        with suppress(CloudsegError, KeyError):
            return read_header(self.masks[name][0].path).size
        return None

    @cached_property
    def names(self) -> list[str]:
        """`data.classes`, or else the names in Roboflow's `_classes.csv`, from the value 0 on."""
        if not self.names_file:
            return list(self.data.classes or ())
        table = Table.open(self.names_file, lambda header: "pixelvalue" in header, "'Pixel Value, Class'")
        value_at, name_at = table.column("Pixel Value"), table.column("Class")
        problems = list[str]()
        named = dict[int, str]()
        for line, cells in table.rows(problems):
            value, name = cells[value_at].removesuffix(".0"), cells[name_at]
            if not (value.isdecimal() and len(value) < 4 and name) or named.setdefault(int(value), name) != name:
                problems.append(f"{table.path.name}, line {line}: expected a new value from 0 to 999, and its class")
        refuse(problems, table.path, "Mend it, or name the classes with data.classes.")
        first = 0 if self.data.task == "multiclass" or plain(named.get(0, "")) == "background" else 1
        return [named.get(value, str(value)) for value in range(first, max(named, default=0) + 1)]

    def scan(self) -> Catalog:
        self.problems.images += self.pairs.orphans
        self.problems.warnings += self.pairs.warnings
        folders = {folder for files in self.masks.values() for _, folder in files}
        if None in folders and len(folders) > 1:
            raise CloudsegError(f"The masks in {self.place} lie both in class folders and beside them. Keep one form.")
        # With a folder for each class, it is usual to have no file for an absent class.
        clean = self.data.unlisted == "empty" or (self.data.unlisted == "auto" and None not in folders)
        entries, notes = self._entries(clean)
        surveyed = list(self._each(self._count, entries))
        meanings = self._interpret([counted for _, counted in surveyed])
        classes = self._classes(meanings)
        encoded = self._each(lambda entry: self._encode(entry, meanings, classes), [entry for entry, _ in surveyed])
        entries = [
            replace(entry, labelled=entry.id in self.masks or (clean and self.data.frames == 1)) for _, entry in encoded
        ]
        if None in meanings:
            notes.append(f"{MASK_NOTES[0]} {meanings[None].meaning}.")
        elif meanings:
            notes.append(f"{MASK_NOTES[1]} {'page' if None in folders else 'folder'}: {some(classes, 20)}.")
        return Catalog(entries, classes, notes=[*self.pairs.notes, *notes])

    def _entries(self, clean: bool) -> tuple[list[Entry], list[str]]:
        """The images to train on, without their masks, and notes on those that are left out."""
        label_size = self.data.label_size and parse_size(self.data.label_size, "data.label_size")
        entries = []
        test, notes = self.without_test_images(name for name in self.paths if name not in self.masks)
        for name, path in self.paths.items():
            if name in test:
                continue
            if name in self.masks or clean or self.data.frames > 1:
                if entry := self.unlabelled(name):
                    entries.append(
                        replace(entry, label_size=label_size or entry.size, group=self.pairs.groups.get(name))
                    )
            elif self.data.unlisted == "auto":
                self.problems.images.append(f"{path}: it has no mask (data.unlisted=empty or skip allows that)")
        return entries, notes

    def _each(self, work: Callable[[Entry], T], entries: list[Entry]) -> Iterator[tuple[Entry, T]]:
        """Each entry with its result. One whose masks are bad goes to `problems`."""

        def tried(entry: Entry) -> T | CloudsegError:
            try:
                return work(entry)
            except CloudsegError as error:
                return error

        for entry, result in zip(entries, parallel_map(tried, entries)):
            if isinstance(result, CloudsegError):
                self.problems.images.append(str(result))
            else:
                yield entry, result

    def _layers(self, entry: Entry) -> Iterator[tuple[Owner, Layer, Path]]:
        for path, folder in self.masks.get(entry.id, ()):
            layers = read_mask(path)
            if folder and len(layers) > 1:
                raise CloudsegError(f"{path}: it has {len(layers)} pages, in a class's folder; save one")
            for page, layer in enumerate(layers, 1):
                if self.reading.upright:
                    layer = replace(layer, codes=upright(layer.codes, read_header(path).orientation))
                if layer.codes.shape != entry.label_size:
                    raise CloudsegError(f"{path}: {self._misfit(layer.codes.shape, entry, path)}")
                yield str(page) if len(layers) > 1 else folder, layer, path

    def _misfit(self, size: Size, entry: Entry, path: Path) -> str:
        cure = "if all masks have that size, set data.label_size"
        if size == entry.label_size[::-1]:
            turned = any(read_header(each).is_turned for each in (path, self.paths[entry.id]))
            cure = "it lies on its side; turn it"
            cure += ", or mend the EXIF orientation that it or its photo has, or set data.orientation" * turned
        return f"it is {show_size(size)}, not {show_size(entry.label_size)}; {cure}"

    def _count(self, entry: Entry) -> list[tuple[Owner, Counted]]:
        return [(owner, Counted.of(layer, path)) for owner, layer, path in self._layers(entry)]

    def _interpret(self, by_image: list[list[tuple[Owner, Counted]]]) -> dict[Owner, _Interpretation]:
        by_owner = defaultdict(list)
        for owner, counted in (each for layers in by_image for each in layers):
            by_owner[owner].append(counted)
        data = self.data
        paged = not self.by_folder and set(by_owner) - {None}
        if paged and len(pages := {len(layers) for layers in by_image if layers}) > 1:
            raise CloudsegError(
                f"The masks in {self.place} have different numbers of pages ({some(sorted(pages))}), so a page is not "
                "a class. Save each mask as one page of indices, or with a page for every class."
            )
        colours_named = any(map(is_colour, [*(data.values or ()), *(data.ignore or ())]))
        meanings = {}
        for owner, layers in by_owner.items():
            survey = Survey.of(self.place, layers, colours_named)
            meaning = meaning_of(survey, data, () if owner else self.names, one_class=bool(owner))
            if owner and len(meaning.classes) > 1:
                raise CloudsegError(
                    f"Each {'page' if paged else 'folder'} of the masks in {self.place} is taken as a class, but "
                    f"'{owner}' holds {survey}. Save those as 0/255, or map the values with data.values."
                )
            self.problems.warnings += meaning.warnings
            meanings[owner] = _Interpretation(meaning, survey.by_colour)
        return meanings

    def _classes(self, meanings: dict[Owner, _Interpretation]) -> list[str]:
        if None in meanings:
            classes = meanings[None].meaning.classes
        else:
            found = sorted(map(str, meanings), key=natural)
            classes = self.names or found
            if extra := set(found) - set(classes) if self.by_folder else found[len(classes) :]:
                kind = "class folders" if self.by_folder else "pages"
                raise CloudsegError(f"{self.place} has {kind} that data.classes lacks: {some(extra)}. Add them.")
        check_class_count(classes, self.place)
        return classes

    def _encode(self, entry: Entry, meanings: dict[Owner, _Interpretation], classes: list[str]) -> Entry:
        """The entry with its masks."""
        parts = defaultdict(list)
        objects = defaultdict(list)
        for owner, layer, _ in self._layers(entry):
            meaning, by_colour = meanings[owner]
            labels = meaning.labels_of(layer.palette if by_colour and layer.palette is not None else layer.values)
            if owner:
                labels[labels >= 0] = classes.index(owner) if self.by_folder else int(owner) - 1
            for label, edges in rle.encode_labels(labels[layer.codes]).items():
                parts[label].append(edges)
            if self.data.objects and meaning.numbers_objects:
                for code, edges in rle.encode_labels(layer.codes).items():
                    objects[int(labels[code])].append(pack(edges))
        parts.pop(NO_CLASS, None)
        rles = {label: pack(rle.union(each)) for label, each in sorted(parts.items())}
        if ignored := rles.pop(IGNORED, None):  # Another file or page may have a class there.
            kept = {label: rle.without(unpack(packed), unpack(ignored)) for label, packed in rles.items()}
            rles = {label: pack(edges) for label, edges in kept.items() if len(edges)}
        return replace(
            entry, rles=rles, ignored=ignored, objects={label: objects[label] for label in rles.keys() & objects}
        )
