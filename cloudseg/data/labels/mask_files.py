"""What the formats of mask files share. Every mask is read twice: to survey its values, and then to encode it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.mask_values import Value, is_colour, show_value
from cloudseg.data.cases.catalog import check_class_count
from cloudseg.data.cases.packed import pack
from cloudseg.data.cases.problems import ProblemKind, Problems
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.files.listing import natural
from cloudseg.data.formats.images import read_header
from cloudseg.data.formats.masks import Layer
from cloudseg.data.formats.reading import Reading
from cloudseg.data.formats.stored import Header
from cloudseg.data.images.base import ImageSet
from cloudseg.data.images.files import ImageFiles
from cloudseg.data.labels.base import ImageLabels, Labels, Unlisted
from cloudseg.data.labels.masks.legend import LEGEND, class_names, meanings_in, read_legend
from cloudseg.data.labels.masks.mask_rules import meaning_of
from cloudseg.data.labels.masks.meaning import IGNORED, NO_CLASS, Meaning
from cloudseg.data.labels.masks.survey import Counted, Survey
from cloudseg.data.labels.masks.windows import MaskFile, other_grid
from cloudseg.data.labels.paired import PairedFiles
from cloudseg.data.labels.pairs import LabelFile
from cloudseg.geometry import rle
from cloudseg.geometry.regions import Box, Region
from cloudseg.geometry.resize import Size, show_size
from cloudseg.system.errors import CloudsegError, counted, result_or_error, some
from cloudseg.system.names import one_spelling
from cloudseg.system.threads import parallel_map

T = TypeVar("T")
Owner = str | None
"""The class that a whole folder or page stands for. It is None where values are the classes."""


class _Interpretation(NamedTuple):
    meaning: Meaning
    by_colour: bool
    colours: dict[Value, Value]
    """The colour of each palette index."""


class _Masked(NamedTuple):
    """An image that has mask files."""

    id: str
    label_size: Size
    upright: bool
    """Whether its masks are turned as their EXIF orientation says."""
    boxes: tuple[Box, ...] = ()
    """The blocks of a scene. Its masks are read by those."""


class _ReadMasks(NamedTuple):
    owner: Owner
    layer: Layer
    file: MaskFile
    uncovered: np.ndarray | None
    """The pixels that lie outside a mask that has been reprojected, or that GDAL's mask of it leaves out."""


class MaskFiles(PairedFiles):
    """Masks that are image files."""

    key_name = "MaskFileSource"
    name = "masks"
    title = "masks"
    settings: ClassVar[tuple[str, ...]] = ("values", "ignore", "classes", "masks", "class_from")
    unlisted = Unlisted.MISSING
    """What becomes of an image without a mask."""
    files_are_objects = False
    """Whether several masks of one image and class are objects, which stay apart even if they touch."""

    @property
    def has_bare_values(self) -> bool:
        return not self.names_file

    @cached_property
    def masks(self) -> dict[str, list[LabelFile]]:
        masks = self.pairs.files
        if classes := self.folder_classes:
            return {name: [file._replace(folder=classes[name]) for file in files] for name, files in masks.items()}
        names = one_spelling(file.folder for files in masks.values() for file in files if file.folder)
        if len(set(names.values())) < len(names):
            return {
                name: [file._replace(folder=names.get(file.folder or "")) for file in files]
                for name, files in masks.items()
            }
        if self.data.values and all(len(files) == 1 for files in masks.values()):  # Then folders only sort the files.
            return {name: [files[0]._replace(folder=None)] for name, files in masks.items()}
        return masks

    @cached_property
    def by_folder(self) -> bool:
        """Whether each class has a folder. If not, a class may have a page."""
        return any(file.folder for files in self.masks.values() for file in files)

    @property
    def place(self) -> object:
        return self.path if self.path == self.image_folder else self.path.parent

    @property
    def names_file(self) -> Path | None:
        file = self.path / LEGEND
        return file if file.exists() and not self.data.classes else None

    @property
    def files(self) -> list[Path]:
        return [*(file.path for files in self.masks.values() for file in files), *filter(None, [self.names_file])]

    def contents(self, images: ImageSet, hashes: FileHashes, test_ids: Sequence[str]) -> object:
        digests = hashes.of(self.files)
        masks = [(name, folder, digests[path]) for name, files in self.masks.items() for path, folder, _ in files]
        names = self.names_file and digests[self.names_file]
        return images.contents(), masks, len(self.pairs.orphans), test_ids, names, self.pairs.groups

    def open_images(self, hashes: FileHashes, scaled_like: Reading | None) -> ImageSet:
        paths = self.pairs.images
        return ImageFiles(self.image_folder, paths, self.data, hashes, mask_size=self._header, scaled_like=scaled_like)

    @cached_property
    def _reprojected(self) -> dict[str, None]:
        """The names of the masks that have been found to lie on another grid than their image."""
        return {}

    def _header(self, name: str) -> Header | None:
        with suppress(CloudsegError, LookupError):
            return read_header(self.masks[name][0].path)
        return None

    @cached_property
    def _named(self) -> dict[Value, str]:
        return read_legend(self.names_file) if self.names_file else {}

    @cached_property
    def names(self) -> list[str]:
        """`data.classes`, or else the names in `_classes.csv`, in the order of their values."""
        return list(self.data.classes or class_names(self._named, self.data.target.task.exclusive))

    @property
    def _values(self) -> DataConfig:
        """The settings that bear on mask values, with what a `_classes.csv` adds to them."""
        data, legend = self.data, meanings_in(self._named, self.data.target.task.exclusive)
        return replace(data, legend=legend) if legend and not (data.values or data.legend) else data

    def read_regions(self, images: ImageSet, problems: Problems, regions: Mapping[str, list[Region]]) -> Labels:
        return self.read(images, problems, regions)

    def read(self, images: ImageSet, problems: Problems, regions: Mapping[str, list[Region]] | None = None) -> Labels:
        problems.found += self.pairs.orphans
        problems.warn(*self.pairs.warnings)
        folders = {file.folder for files in self.masks.values() for file in files}
        if None in folders and len(folders) > 1:
            raise CloudsegError(f"The masks in {self.place} lie both in class folders and beside them. Keep one form.")
        turn = bool(images.reading and images.reading.upright)
        sizes = {name: self.size_of(images, name) for name in images.ids if name in self.masks}
        masked = [
            _Masked(name, size, turn, tuple(each.in_labels(size) for each in regions[name]) if regions else ())
            for name, size in sizes.items()
            if size
        ]

        surveyed = dict(_each(self._count, masked, problems))
        meanings = self._interpret(list(surveyed.values()), problems)
        classes = self._classes(meanings)
        encoded = _each(lambda image: self._encode(image, meanings, classes), list(surveyed), problems)
        by_id = {image.id: labels for image, labels in encoded}

        notes = list(self.pairs.notes)
        if moved := sorted(self._reprojected):
            what = f"{counted(len(moved), 'mask')} ({some(moved, 3)})"
            notes.append(f"{what}: reprojected onto the image's grid. Pixels outside a mask are ignored.")
        if None in meanings:
            notes.append(f"Mask values: {meanings[None].meaning}.")
        elif meanings:
            where = "page" if None in folders else "folder"
            notes.append(f"The masks have a class in each {where}: {some(classes, 20)}.")
        # With a folder for each class, it is usual to have no file for an absent class.
        unlisted = self.unlisted if None in folders or self.folder_classes else Unlisted.EMPTY
        legend = meanings[None].meaning.legend if None in meanings else {}
        unreadable = sizes.keys() - by_id.keys()
        colours = meanings[None].colours if None in meanings else {}
        palette = {
            legend[key]: show_value(own) for value, own in colours.items() if (key := show_value(value)) in legend
        }
        groups = self.pairs.groups
        return Labels(classes, by_id, unlisted, "mask", unreadable, groups, notes=notes, legend=legend, palette=palette)

    def _open(self, image: _Masked) -> list[tuple[Owner, MaskFile]]:
        opened = []
        photo = self.pairs.images[image.id]
        for path, folder, _ in self.masks.get(image.id, ()):
            file = MaskFile(path, None if self.data.label_size else other_grid(path, photo), image.upright)
            if (size := file.size(bool(image.boxes))) != image.label_size:
                raise CloudsegError(f"{path}: {self._misfit(size, image, path)}")
            opened.append((folder, file))
        return opened

    def _by_box(self, image: _Masked, work: Callable[[list[_ReadMasks]], T]) -> list[T]:
        """`work` on the layers of each block of a scene, or once on those of a whole image."""
        files = self._open(image)

        def of_box(box: Box | None) -> T:
            found = []
            for folder, file in files:
                layers, uncovered = file.read(box)
                if folder and len(layers) > 1:
                    raise CloudsegError(f"{file.path}: it has {len(layers)} pages, in a class's folder; save one")
                owners = map(str, range(1, len(layers) + 1)) if len(layers) > 1 else [folder]
                found += [_ReadMasks(owner, layer, file, uncovered) for owner, layer in zip(owners, layers)]
            return work(found)

        return list(parallel_map(of_box, image.boxes)) if image.boxes else [of_box(None)]

    def _misfit(self, size: Size, image: _Masked, path: Path) -> str:
        cure = "if all masks have that size, set data.label_size"
        if size == image.label_size[::-1]:
            turned = any(read_header(each).is_turned for each in (path, self.pairs.images[image.id]))
            cure = "it lies on its side; turn it"
            if turned:
                cure += ", or mend the EXIF orientation that it or its photo has, or set data.orientation"
        return f"it is {show_size(size)}, not {show_size(image.label_size)}; {cure}"

    def _count(self, image: _Masked) -> list[tuple[Owner, Counted]]:
        def count(layers: list[_ReadMasks]) -> list[tuple[Owner, Counted]]:
            for each in layers:
                if each.file.grid:
                    self._reprojected[each.file.path.name] = None
            return [
                (each.owner, Counted.of(each.layer, each.file.path)._replace(no_data=each.file.header.no_data))
                for each in layers
            ]

        return [(own[0][0], Counted.join([each for _, each in own])) for own in zip(*self._by_box(image, count))]

    def _interpret(
        self, by_image: list[list[tuple[Owner, Counted]]], problems: Problems
    ) -> dict[Owner, _Interpretation]:
        by_owner = defaultdict(list)
        for owner, layer in (each for layers in by_image for each in layers):
            by_owner[owner].append(layer)
        data = self._values
        paged = not self.by_folder and set(by_owner) - {None}
        if paged and len(pages := {len(layers) for layers in by_image if layers}) > 1:
            raise CloudsegError(
                f"The masks in {self.place} have different numbers of pages ({some(sorted(pages))}), so a page is not "
                "a class. Save each mask as one page of indices, or with a page for every class."
            )
        colours_named = any(map(is_colour, [*(data.values or ()), *(data.ignore or ()), *data.legend]))
        meanings = {}
        for owner, layers in by_owner.items():
            survey = Survey.of(self.place, layers, colours_named)
            meaning = meaning_of(survey, data, () if owner else self.names, one_class=bool(owner))
            if owner and len(meaning.classes) > 1:
                raise CloudsegError(
                    f"Each {'page' if paged else 'folder'} of the masks in {self.place} is taken as a class, but "
                    f"'{owner}' holds {survey}. Save those as 0/255, or map the values with data.values."
                )
            problems.warn(*meaning.warnings)
            meanings[owner] = _Interpretation(meaning, survey.by_colour, survey.colours)
        return meanings

    def _classes(self, meanings: dict[Owner, _Interpretation]) -> list[str]:
        if None in meanings:
            classes = meanings[None].meaning.classes
        else:
            found = sorted(map(str, meanings), key=natural)
            if self.folder_classes:  # A folder of healthy cases has empty masks, and is no class.
                found = [name for name in found if max(meanings[name].meaning.labels.values()) >= 0] or found
            classes = self.names or found
            if extra := set(found) - set(classes) if self.by_folder else found[len(classes) :]:
                kind = "class folders" if self.by_folder else "pages"
                raise CloudsegError(f"{self.place} has {kind} that data.classes lacks: {some(extra)}. Add them.")
        check_class_count(classes, self.place)
        return classes

    def _encode(self, image: _Masked, meanings: dict[Owner, _Interpretation], classes: list[str]) -> ImageLabels:
        found = self._by_box(image, lambda layers: self._encode_layers(layers, meanings, classes))
        return ImageLabels(image.label_size, blocks=found) if image.boxes else found[0]

    def _encode_layers(
        self, layers: list[_ReadMasks], meanings: dict[Owner, _Interpretation], classes: list[str]
    ) -> ImageLabels:
        parts = defaultdict(list)
        objects = defaultdict(list)
        for owner, layer, _, uncovered in layers:
            if uncovered is not None:
                parts[IGNORED].append(rle.encode(uncovered))
            meaning, by_colour, _ = meanings[owner]
            labels = meaning.labels_of(layer.palette if by_colour and layer.palette is not None else layer.values)
            if owner and labels.max() >= 0:
                labels[labels >= 0] = classes.index(owner) if self.by_folder else int(owner) - 1
            for label, edges in rle.encode_labels(labels[layer.codes]).items():
                parts[label].append(edges)
            if self.data.target.keeps_objects and meaning.numbers_objects:
                for code, edges in rle.encode_labels(layer.codes).items():
                    objects[int(labels[code])].append(pack(edges))
        parts.pop(NO_CLASS, None)
        if self.files_are_objects and self.data.target.keeps_objects and not objects:
            objects.update({label: list(map(pack, each)) for label, each in parts.items() if len(each) > 1})
        rles = {label: pack(rle.union(each)) for label, each in sorted(parts.items())}
        ignored = rles.pop(IGNORED, None)
        return ImageLabels(
            layers[0].layer.codes.shape[:2], rles, {label: objects[label] for label in rles.keys() & objects}, ignored
        )


class FoundMasks(MaskFiles):
    """Mask files that a search has found. Such downloads often have masks for only some of their images."""

    settings = (*MaskFiles.settings, "labels", "empty_images")
    unlisted = Unlisted.SKIP
    files_are_objects = True


def _each(work: Callable[[_Masked], T], images: list[_Masked], problems: Problems) -> Iterator[tuple[_Masked, T]]:
    """Each image with the result of `work`. One whose masks are bad goes to `problems`."""

    each = map if images and images[0].boxes else parallel_map  # A scene's blocks share the threads.
    for image, result in zip(images, each(lambda image: result_or_error(partial(work, image)), images)):
        if isinstance(result, CloudsegError):
            problems.add(ProblemKind.IMAGE, image.id, result)
        else:
            yield image, result
