"""Labels that are volumes of whole numbers, each with its image: the Decathlon's layout, nnU-Net's, and the like."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path

from cloudseg.config.mask_values import BACKGROUND, IGNORE
from cloudseg.data.cases.packed import pack, united
from cloudseg.data.cases.problems import ProblemKind, Problems
from cloudseg.data.files import locate
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.files.patterns import is_within
from cloudseg.data.files.split_names import TEST
from cloudseg.data.finding.search import Search
from cloudseg.data.formats.images import is_volume_file
from cloudseg.data.formats.reading import Reading
from cloudseg.data.images.base import ImageSet
from cloudseg.data.labels.base import ImageLabels, LabelFormat, Labels, Unlisted
from cloudseg.data.labels.mask_files import MaskFiles
from cloudseg.geometry.solids import edges_of_values
from cloudseg.kinds.volume.formats.scan import TIFF_SUFFIXES, Scan, open_file
from cloudseg.kinds.volume.reading.label_grids import on_the_grid_of
from cloudseg.kinds.volume.reading.label_values import Description, meanings
from cloudseg.kinds.volume.reading.pairing import (
    Case,
    FoundVolume,
    as_volumes,
    by_modality,
    modalities_of,
    of_another_kind,
    pair,
    scans_of,
)
from cloudseg.kinds.volume.reading.unlabelled import is_a_stack, volumes_among
from cloudseg.kinds.volume.reading.volume_set import VolumeSet
from cloudseg.system.errors import CloudsegError, counted, result_or_error, some
from cloudseg.system.names import folded
from cloudseg.system.threads import bounded_map

_LOOKED_AT = 8


class LabelVolumes(LabelFormat):
    key_name = "LabelVolumes"
    name = "masks"
    settings = ("masks", "labels", "values", "ignore", "classes")
    kind_name = "volume"

    def __init__(self, search: Search, images: Sequence[FoundVolume], labels: Sequence[FoundVolume]) -> None:
        super().__init__(search.root, search.data)
        self._search, self._images, self._labels = search, images, labels
        self.cases, self.unlabelled, orphans = pair(images, labels)
        self.passed_over = of_another_kind(orphans, self.cases)
        self.orphans = sorted(set(orphans) - set(self.passed_over), key=str)
        self.modalities = modalities_of(self.cases)
        above = {folder for case in self.cases if case.label for folder in case.label.parents}
        described = [
            file.path for file in search.files if folded(file.name) == "dataset.json" and file.path.parent in above
        ]
        if len(described) > 1:
            folders = some(each.parent for each in described)
            raise CloudsegError(f"{search.root} holds several data sets: {folders}. Name one with data.root.")
        self.description_file = described[0] if described else None

    @classmethod
    def search_for(cls, search: Search) -> "LabelVolumes | None":
        """The labels in a download, if they are volumes."""
        data = search.data
        named = set(locate.typed_places(data, search.labels_key)) if search.labels_key else set()
        whole = [file for file in search.files if is_volume_file(file.name) or file.suffix in TIFF_SUFFIXES]
        is_label = {
            file: is_within(file.path, named) if named else each.is_named_as_a_label
            for file, each in zip(whole, as_volumes(whole))
        }
        chosen = [file for file in whole if is_label[file]]
        files = [file for file in chosen if is_volume_file(file.name)] or chosen
        are_tiffs = bool(files) and not is_volume_file(files[0].name)
        if not files or (are_tiffs and not any(is_a_stack(file.path) for file in files[:_LOOKED_AT])):
            return None
        rest = [
            file
            for file in search.files
            if not is_label.get(file) and (not data.pattern or file.path.match(data.pattern))
        ]
        images = volumes_among(
            [file for file in rest if not search.image_places or is_within(file.path, search.image_places)]
        )
        if not search.image_places:
            images = [each for each in images if not each.is_named_as_a_label] or images
            images = [each for each in images if not each.is_named_as_an_output] or images
        try:
            found = cls(search, images, as_volumes(files))
        except CloudsegError:
            if are_tiffs and not data.volumes:  # They may well be images, which have their own messages.
                return None
            raise
        if are_tiffs and not (found.cases and (data.volumes or found._pages_are_slices())):
            return None
        if not found.cases:
            such = f", such as {images[0]}" if images else ""
            raise CloudsegError(
                f"{search.root} has label volumes such as {files[0].path}, but none is the one label of an image here"
                f"{such}. Give each label its image's name, or choose among them with data.masks=PATTERN and "
                "data.images=PATTERN."
            )
        return found

    def plus(self, other: LabelFormat, split: str) -> LabelFormat | None:
        if not isinstance(other, LabelVolumes):
            return None
        below = other.path.relative_to(self.path).parts  # A split may have been searched for in its own folder.
        images, labels = (
            [each._replace(folders=(*below, *each.folders)) for each in found]
            for found in (other._images, other._labels)
        )
        return LabelVolumes(self._search, [*self._images, *images], [*self._labels, *labels])

    def _pages_are_slices(self) -> bool:
        stacks = import_module("cloudseg.kinds.volume.formats.tiff_stacks")
        images = []
        for case in self.cases[:_LOOKED_AT]:
            part = next(iter(case.images.values())).part
            if isinstance(part, dict):
                return len(part) == stacks.pages_of(case.label).depth
            if not isinstance(part, Path) or is_volume_file(part.name):
                return True
            with suppress(CloudsegError):  # It is reported when it is read.
                images.append((stacks.pages_of(part), stacks.pages_of(case.label)))
        # A label with another count of pages is a fault if most agree, and else its pages are classes.
        alike = [
            image
            for image, label in images
            if image.depth == label.depth and (image.bands == label.bands or not image.bands)
        ]
        if self.data.bands or 2 * len(alike) <= len(images):
            return False
        if not (are_slices := stacks.are_slices(alike, len(self.data.classes or ()))) and not self.data.classes:
            raise CloudsegError(
                f"The images and masks in {self.path} have as many pages as each other. If those are the slices of "
                "volumes, add data.volumes=true; if they are bands and classes, data.volumes=false."
            )
        return bool(are_slices)

    @property
    def place(self) -> object:
        return self.path

    @property
    def preset(self) -> str:
        return "volumes"

    @cached_property
    def _described(self) -> Description:
        return Description.read(self.description_file)

    @property
    def has_bare_values(self) -> bool:
        return not self._described.names

    @property
    def description(self) -> str:
        names = f", with class names from {self.description_file}" if self._described.names else ""
        return f"Label volumes such as {self.cases[0].label}{names}"

    @property
    def files(self) -> list[Path]:
        return [*filter(None, [*(case.label for case in self.cases), self.description_file])]

    def contents(self, images: ImageSet, hashes: FileHashes, test_ids: Sequence[str]) -> object:
        return [super().contents(images, hashes, ()), [each.stem for each in self.orphans]]

    @cached_property
    def _training(self) -> dict[Scan, Case]:
        """The labelled cases, and the unlabelled ones outside the test split."""
        cases = [*self.cases, *by_modality([each for each in self.unlabelled if each.split != TEST], self.modalities)]
        scans = scans_of(cases, self.modalities, self.data)
        if len({scan.name for scan in scans}) < len(scans):
            twice = next(scan for scan in scans if sum(scan.name == other.name for other in scans) > 1)
            raise CloudsegError(
                f"{twice} and another file are the same volume by name. Choose one with data.images=PATTERN."
            )
        return dict(zip(scans, cases))

    def open_images(self, hashes: FileHashes, scaled_like: Reading | None) -> ImageSet:
        return VolumeSet(
            self.path, list(self._training), self.data, hashes, scaled_like, self.modalities, self._described.channels
        )

    @cached_property
    def test_scans(self) -> list[Scan]:
        """The volumes of the test split, with labels or without."""
        images = [*(each for case in self.cases for each in case.images.values()), *self.unlabelled]
        tests = [each for each in images if each.split == TEST]
        cases = by_modality(tests, self.modalities) if len(tests) < len(images) else []
        return scans_of(cases, self.modalities, self.data)

    def read(self, images: ImageSet, problems: Problems) -> Labels:
        for orphan in self.orphans:
            problems.add(
                ProblemKind.IMAGE,
                orphan.stem,
                f"{orphan.part}: it has no image of its own (data.masks=PATTERN chooses among labels)",
            )
        labelled = {
            scan: case for scan, case in self._training.items() if case.label and self.size_of(images, scan.name)
        }
        labels = Labels([], {}, Unlisted.SKIP, "label volume", order="rows")
        labels.unreadable = {scan.name for scan, case in self._training.items() if case.label and scan not in labelled}

        def encode(scan: Scan) -> tuple[dict[int, bytes], str | None] | CloudsegError:
            return result_or_error(partial(self._encoded, scan, labelled[scan]))

        by_value, moved = {}, defaultdict(list)
        most = max((math.prod(scan.grid.shape) for scan in labelled), default=0)
        for scan, result in zip(labelled, bounded_map(encode, labelled, most)):
            if isinstance(result, CloudsegError):
                problems.add(ProblemKind.IMAGE, scan.name, result)
                labels.unreadable.add(scan.name)
            else:
                by_value[scan] = result[0]
                moved[result[1]].append(scan.name)
        problems.warn(
            *(
                f"The labels of {counted(len(ids), 'volume')} ({some(ids, 3)}) {how}."
                for how, ids in moved.items()
                if how
            )
        )
        names = meanings(
            {value for each in by_value.values() for value in each}, self.data, self._described.names, self.path
        )
        labels.classes = [name for name in dict.fromkeys(names.values()) if name not in (BACKGROUND, IGNORE)]
        labels.legend = {str(value): name for value, name in names.items()}
        labels.notes.append(f"Label values: {some((f'{v} = {n}' for v, n in names.items()), 30)}.")
        if self.passed_over:
            labels.notes.append(f"Passed over, as labels of another kind: {some(self.passed_over, 3)}.")
        for scan, own in by_value.items():
            parts = defaultdict(list)
            for value, packed in own.items():
                parts[names[value]].append(packed)
            masks = {label: united(parts[name]) for label, name in enumerate(labels.classes) if name in parts}
            labels.images[scan.name] = ImageLabels(
                scan.grid.shape, masks, ignored=united(parts[IGNORE]) if IGNORE in parts else None
            )
        return labels

    def _encoded(self, scan: Scan, case: Case) -> tuple[dict[int, bytes], str | None]:
        if not self.modalities and len(case.images) > 1:
            raise CloudsegError(
                f"{case.label}: it fits several images ({some(each.stem for each in case.images.values())}); keep one"
            )
        assert case.label
        values, how = on_the_grid_of(scan.stored[0], open_file(case.label))
        return {value: pack(edges) for value, edges in edges_of_values(values).items()}, how


def may_be_volumes(search: Search, found: LabelFormat | CloudsegError | None) -> bool:
    """Slices that have been saved as images, with their labels, come before any volumes that they were cut from."""
    data = search.data
    if data.volumes is False or data.format not in ("auto", "masks") or search.root.is_file():
        return False
    if not isinstance(found, MaskFiles):
        return not isinstance(found, LabelFormat)
    files = result_or_error(lambda: found.files)
    return bool(data.volumes) or not isinstance(files, list) or not files or any(map(is_a_stack, files[:3]))
