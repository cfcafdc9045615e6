"""Image files with mask files: a mask folder, a folder for each class, or two list files."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from cloudseg.config.schema import DataConfig
from cloudseg.data.catalog import Catalog, Entry, check_class_count, pack
from cloudseg.data.formats.images import read_mask
from cloudseg.data.formats.rle_tables import ONLY_CLASS
from cloudseg.data.sources.base import FileSource
from cloudseg.data.sources.locate import Finder, list_images, listed_paths, natural, stem
from cloudseg.geometry import rle
from cloudseg.geometry.resize import parse_size, show_size
from cloudseg.system.errors import CloudsegError, counted, some
from cloudseg.system.threads import parallel_map

Masks = dict[str | None, Path]
"""An image's mask files by class. A single file for all classes is under None."""


class MaskFileSource(FileSource):
    kind = "MaskFileSource"

    def __init__(self, images: Path, masks: Path, data: DataConfig, cache: Path | None) -> None:
        super().__init__(images, data, cache)
        self.place = masks.parent
        self.orphans = list[str]()
        self.masks = self._pair_lines(images, masks) if masks.is_file() else self._pair_names(masks)

    def _pair_lines(self, images: Path, masks: Path) -> dict[str, Masks]:
        targets = listed_paths(masks)
        if not images.is_file() or len(targets) != len(self.paths):
            raise CloudsegError(
                f"{masks} lists {counted(len(targets), 'mask')}, and {images} has {counted(len(self.paths), 'image')}. "
                "Give two list files that pair up line by line."
            )
        return {name: {None: path} for name, (_, path) in zip(self.paths, targets)}

    def _pair_names(self, folder: Path) -> dict[str, Masks]:
        find = Finder(self.paths)
        stems = {stem(name) for name in self.paths}
        paired: dict[str, Masks] = {}
        for name, path in list_images(folder).items():
            label = None
            wanted = stem(name)
            if wanted not in stems and wanted.removesuffix("_mask") not in stems and "/" in name:
                label, _, wanted = wanted.partition("/")
            try:
                image = find(wanted if wanted in stems else wanted.removesuffix("_mask"))
            except CloudsegError as error:
                self.orphans.append(f"{path}: {error}")
                continue
            if other := paired.setdefault(image, {}).get(label):
                raise CloudsegError(f"{other} and {path} are duplicate masks for {image}. Keep one.")
            paired[image][label] = path
        return paired

    def contents(self) -> object:
        files = [(name, label, path) for name, masks in self.masks.items() for label, path in masks.items()]
        digests = self.hashed([path for *_, path in files], self.cache)
        masks = [(name, label, digests[path]) for name, label, path in files]
        return super().contents(), masks, len(self.orphans), *self.in_the_sample

    def scan(self) -> Catalog:
        self.problems.images += self.orphans
        folders = {label for masks in self.masks.values() for label in masks}
        if None in folders and len(folders) > 1:
            raise CloudsegError(f"The masks in {self.place} lie both in class folders and beside them. Keep one form.")
        # With a folder for each class, it is usual to have no file for an absent class.
        clean = self.data.unlisted == "empty" or (self.data.unlisted == "auto" and None not in folders)
        names = []
        test, notes = self.without_test_images(name for name in self.paths if name not in self.masks)
        for name, path in self.paths.items():
            if name in test:
                continue
            if name in self.masks or clean or self.data.frames > 1:
                names.append(name)
            elif self.data.unlisted == "auto":
                self.problems.images.append(f"{path}: it has no mask (data.unlisted=empty or skip allows that)")
        entries = [entry for entry in map(self.unlabelled, names) if entry]
        read = []
        for entry, rles in zip(entries, parallel_map(self._rles, entries)):
            if isinstance(rles, CloudsegError):
                self.problems.images.append(str(rles))
            else:
                read.append((entry, rles))
        if None in folders:
            classes, index_of = self._classes_of_values({value for _, rles in read for value in rles})
        else:
            classes = self.data.classes or sorted(map(str, folders), key=natural)
            if extra := folders - set(classes):
                raise CloudsegError(f"{self.place} has class folders that data.classes lacks: {some(extra)}. Add them.")
            index_of = {label: index for index, label in enumerate(classes)}
        check_class_count(classes, self.place)
        label_size = self.data.label_size and parse_size(self.data.label_size, "data.label_size")
        labelled = [
            replace(
                entry,
                rles={index_of[label]: packed for label, packed in rles.items()},
                label_size=label_size or entry.size,
                labelled=entry.id in self.masks or (clean and self.data.frames == 1),
            )
            for entry, rles in read
        ]
        return Catalog(labelled, list(classes), notes=notes)

    def _rles(self, entry: Entry) -> dict[object, bytes] | CloudsegError:
        """Packed edges by class folder, or else by pixel value."""
        rles: dict[object, bytes] = {}
        expected = parse_size(self.data.label_size or entry.size)
        try:
            for label, path in self.masks.get(entry.id, {}).items():
                mask = read_mask(path)
                if mask.shape != expected:
                    raise CloudsegError(
                        f"{path}: it is {show_size(mask.shape)}, not {show_size(expected)}; "
                        "if all masks have that size, set data.label_size"
                    )
                values = [value for value in np.unique(mask).tolist() if value]
                if len(values) > 64 or (label and len(values) > 1):
                    raise CloudsegError(f"{path}: it has {len(values)} grey levels, like a picture; threshold it")
                for value in values:
                    rles[label or value] = pack(rle.encode(mask == value))
        except CloudsegError as error:
            return error
        return rles

    def _classes_of_values(self, found: Iterable[object]) -> tuple[list[str], dict[object, int]]:
        values = sorted(int(str(value)) for value in found)
        names = self.data.classes
        if values in ([], [255]) or (values == [1] and len(names or "") < 2):
            return names or [ONLY_CLASS], {1: 0, 255: 0}
        if 255 in values and not (names and len(names) >= 255):
            raise CloudsegError(
                f"The masks in {self.place} hold 255 beside {some(values[:-1])}, so it could mean a class, the "
                "foreground or 'ignore'. Save them all as 0/255, or as class indices with 0 for the background."
            )
        if not names:
            return [str(value) for value in values], {value: index for index, value in enumerate(values)}
        if values[-1] > len(names):
            raise CloudsegError(
                f"The masks in {self.place} hold the index {values[-1]}, but data.classes names only {len(names)}. "
                "Name every class from index 1 on."
            )
        return names, {value: value - 1 for value in values}
