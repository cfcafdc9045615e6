"""What the formats of mask files share. Every mask is read twice: to survey its values, and then to encode it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np

from cloudseg.config.mask_values import Value, is_colour, show_value
from cloudseg.config.questions import offering
from cloudseg.data.cases.catalog import check_class_count
from cloudseg.data.cases.problems import ProblemKind, Problems
from cloudseg.data.files import locate
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.files.listing import natural
from cloudseg.data.formats.arrays import check_apart, is_array_file, notes_on_arrays
from cloudseg.data.formats.images import read_header
from cloudseg.data.formats.masks import Layer
from cloudseg.data.formats.reading import Reading
from cloudseg.data.formats.stored import Header
from cloudseg.data.images.base import ImageSet
from cloudseg.data.images.files import ImageFiles
from cloudseg.data.labels.base import ImageLabels, Labels, Unlisted
from cloudseg.data.labels.mask_encoding import LabelledLayer, encoded_layers
from cloudseg.data.labels.mask_names import MaskNames, plain_values
from cloudseg.data.labels.masks.mask_rules import meaning_of
from cloudseg.data.labels.masks.meaning import Meaning
from cloudseg.data.labels.masks.survey import Counted, Survey
from cloudseg.data.labels.masks.windows import MaskFile, other_grid
from cloudseg.data.labels.name_files import Naming
from cloudseg.data.labels.pages import as_pages
from cloudseg.data.labels.paired import PairedFiles
from cloudseg.data.labels.pairs import LabelFile
from cloudseg.data.labels.regions import as_regions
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
    naming: Naming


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
    settings: ClassVar[tuple[str, ...]] = ("values", "ignore", "classes", "masks", "class_from", "mask_array")
    unlisted = Unlisted.MISSING
    """What becomes of an image without a mask."""
    files_are_objects = False
    """Whether several masks of one image and class are objects, which stay apart even if they touch."""

    @property
    def has_bare_values(self) -> bool:
        return not self.names.files

    @cached_property
    def names(self) -> MaskNames:
        root = locate.root_of(self.data) if self.data.root and not self.by_folder else None
        return MaskNames(self.data, self.path, [files[0].path for files in self.masks.values() if files], root)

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
    def files(self) -> list[Path]:
        return [*(file.path for files in self.masks.values() for file in files), *self.names.files]

    def contents(self, images: ImageSet, hashes: FileHashes, test_ids: Sequence[str]) -> object:
        digests = hashes.of(self.files)
        masks = [(name, folder, digests[path]) for name, files in self.masks.items() for path, folder, _ in files]
        names = [digests[file] for file in self.names.files]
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
        copies = {image: own for image, layers in surveyed.items() for _, own in layers if own.shows_its_image}
        for image in copies if all(len(own.values) == 1 for own in copies.values()) else ():  # None has any paint.
            file = self.masks[image.id][0].path
            problems.add(ProblemKind.IMAGE, image.id, f"{file}: it is its image, in all its colours; give its mask")
            del surveyed[image]
        meanings = self._interpret(list(surveyed.values()), problems)
        classes = self._classes(meanings)
        encoded = _each(lambda image: self._encode(image, meanings, classes), list(surveyed), problems)
        by_id = {image.id: labels for image, labels in encoded}

        notes = [*self.pairs.notes, *(note for each in self.files[:1] for note in notes_on_arrays(each, self.data))]
        if moved := sorted(self._reprojected):
            what = f"{counted(len(moved), 'mask')} ({some(moved, 3)})"
            notes.append(f"{what}: reprojected onto the image's grid. Pixels outside a mask are ignored.")
        naming = meanings[None].naming if None in meanings else Naming({})
        if None in meanings:
            origin = f", as {naming.file.name} names them" if naming.file else ""
            notes.append(f"Mask values{origin}: {meanings[None].meaning}.")
        elif self.by_folder:
            notes.append(f"The masks have a class in each folder: {some(classes, 20)}.")
        # With a folder for each class, it is usual to have no file for an absent class.
        unlisted = self.unlisted if None in folders or self.folder_classes else Unlisted.EMPTY
        legend = meanings[None].meaning.legend if None in meanings else {}
        unreadable = sizes.keys() - by_id.keys()
        colours = meanings[None].colours if None in meanings else {}
        palette = {
            legend[key]: show_value(own) for value, own in colours.items() if (key := show_value(value)) in legend
        }
        groups = self.pairs.groups
        labels = Labels(
            classes, by_id, unlisted, "mask", unreadable, groups, notes=notes, legend=legend, palette=palette
        )
        if meanings and None not in meanings and not self.by_folder:
            return as_pages(labels, self.names, problems)
        regions_in = naming.regions(self.data)
        return as_regions(labels, regions_in) if regions_in else labels

    def _open(self, image: _Masked) -> list[tuple[Owner, MaskFile]]:
        opened = []
        photo = self.pairs.images[image.id]
        for path, folder, _ in self.masks.get(image.id, ()):
            if path == photo and is_array_file(path):
                check_apart(path, self.data)
            file = MaskFile(
                path,
                None if self.data.label_size else other_grid(path, photo),
                image.upright,
                photo,
                self.data.mask_array,
            )
            if (size := file.size(bool(image.boxes))) != image.label_size:
                error = CloudsegError(f"{path}: {self._misfit(size, image, path)}")
                raise error if is_array_file(photo) else offering(error, {"label_size": show_size(size)})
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
        cure = "resize it, unless all masks have that size"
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
        data = self.names.settings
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
            naming = Naming({}) if owner else self.names.of_values(survey)
            problems.warn(*naming.unused)
            survey = Survey.of(self.place, layers, True) if naming.by_colour else survey
            named = replace(data, legend=naming.legend(plain_values(survey, data), data)) if naming.file else data
            meaning = meaning_of(survey, named, () if owner else self.names.listed, bool(owner), naming.unused)
            if owner and len(meaning.classes) > 1:
                raise CloudsegError(
                    f"Each {'page' if paged else 'folder'} of the masks in {self.place} is taken as a class, but "
                    f"'{owner}' holds {survey}. Save those as 0/255, or map the values with data.values."
                )
            problems.warn(*meaning.warnings)
            meanings[owner] = _Interpretation(meaning, survey.by_colour, survey.colours, naming)
        return meanings

    def _classes(self, meanings: dict[Owner, _Interpretation]) -> list[str]:
        if None in meanings:
            classes = meanings[None].meaning.classes
        else:
            found = sorted(map(str, meanings), key=natural)
            if self.folder_classes:  # A folder of healthy cases has empty masks, and is no class.
                found = [name for name in found if max(meanings[name].meaning.labels.values()) >= 0] or found
            classes = self.names.listed or found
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
        found = []
        for owner, layer, _, uncovered in layers:
            found.append(LabelledLayer.of(layer, *meanings[owner][:2])._replace(uncovered=uncovered))
            labels = found[-1].labels
            if owner and labels.max() >= 0:
                labels[labels >= 0] = classes.index(owner) if self.by_folder else int(owner) - 1
        return encoded_layers(found, self.data.target.keeps_objects, self.files_are_objects)


class FoundMasks(MaskFiles):
    """Mask files that a search has found. Such downloads often have masks for only some of their images."""

    settings = (*MaskFiles.settings, "labels", "empty_images")
    unlisted = Unlisted.SKIP
    files_are_objects = is_found = True


def _each(work: Callable[[_Masked], T], images: list[_Masked], problems: Problems) -> Iterator[tuple[_Masked, T]]:
    """Each image with the result of `work`. One whose masks are bad goes to `problems`."""

    each = map if images and images[0].boxes else parallel_map  # A scene's blocks share the threads.
    for image, result in zip(images, each(lambda image: result_or_error(partial(work, image)), images)):
        if isinstance(result, CloudsegError):
            problems.add(ProblemKind.IMAGE, image.id, result)
        else:
            yield image, result
