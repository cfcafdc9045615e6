"""Labels that are volumes of whole numbers, each with its image: the Decathlon's layout, nnU-Net's, and the like."""

import copy
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path

from cloudseg.config.questions import ask
from cloudseg.data.cases.problems import ProblemKind, Problems
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.files.nnunet import Description
from cloudseg.data.files.split_names import TEST, TRAIN
from cloudseg.data.finding.messages import each_series
from cloudseg.data.finding.search import Search
from cloudseg.data.finding.splits import Splits
from cloudseg.data.formats.arrays import check_apart, is_array_file, notes_on_arrays
from cloudseg.data.formats.reading import Reading
from cloudseg.data.images.base import ImageSet
from cloudseg.data.labels.base import LabelFormat, Labels
from cloudseg.data.labels.name_files import name_files
from cloudseg.kinds.volume.formats.scan import Scan, open_file
from cloudseg.kinds.volume.reading.label_grids import on_the_grid_of
from cloudseg.kinds.volume.reading.label_values import Drawn, drawn_in, labels_from, one_class_in
from cloudseg.kinds.volume.reading.pairing import (
    Case,
    FoundVolume,
    by_class,
    by_modality,
    modalities_of,
    of_another_kind,
    pair,
    scans_of,
)
from cloudseg.kinds.volume.reading.volume_set import VolumeSet
from cloudseg.system.errors import CloudsegError, NotTheImagesFault, counted, result_or_error, some
from cloudseg.system.names import folded
from cloudseg.system.sampling import spread
from cloudseg.system.threads import bounded_map


class LabelVolumes(LabelFormat):
    key_name = "LabelVolumes"
    name = "masks"
    settings = ("masks", "labels", "values", "ignore", "classes", "rename", "mask_array", "label_grid")
    kind_name = "volume"
    is_found = True

    def __init__(self, search: Search, images: Sequence[FoundVolume], labels: Sequence[FoundVolume]) -> None:
        super().__init__(search.root, search.data)
        self._search, self._images, self._labels = search, images, labels
        self.cases, self.unlabelled, orphans = pair(images, labels)
        if not self.cases and (joined := by_class(images, labels)):
            self.cases, self.unlabelled, orphans = pair(images, joined)
        self.passed_over = of_another_kind(orphans, self.cases)
        self.orphans = sorted((each for each in orphans if each not in self.passed_over), key=str)
        self._segments: dict[int, str] = {}
        self.modalities = modalities_of(self.cases)
        above = {folder for case in self.cases if case.label for folder in case.label.parents}
        described = [
            file.path for file in search.files if folded(file.name) == "dataset.json" and file.path.parent in above
        ]
        if len(described) > 1:
            folders = some(each.parent for each in described)
            raise CloudsegError(f"{search.root} holds several data sets: {folders}. Name one with data.root.")
        self.description_file = described[0] if described else None

    def plus(self, other: LabelFormat, split: str) -> LabelFormat | None:
        if not isinstance(other, LabelVolumes):
            return None
        below = other.path.relative_to(self.path).parts  # A split may have been searched for in its own folder.
        images, labels = (
            [each._replace(folders=(*below, *each.folders)) for each in found]
            for found in (other._images, other._labels)
        )
        images = list({str(each.part): each for each in [*images, *self._images]}.values())
        return LabelVolumes(self._search, images, [*self._labels, *labels])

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
        return not (
            self._name_files or self.cases[0].class_files or folded(str(self.cases[0].label)).endswith(".seg.nrrd")
        )

    @property
    def description(self) -> str:
        case = min(self.cases, key=lambda case: next(iter(case.images.values())).split != TRAIN)
        return f"Label volumes such as {case.label}{', a file for each class' * bool(case.class_files)}"

    @property
    def files(self) -> list[Path]:
        return [*(file for case in self.cases for file in case.labels), *self._name_files]

    @cached_property
    def _name_files(self) -> list[Path]:
        return name_files(self.cases[0].labels[0].parent, self.path)

    @property
    def listed_files(self) -> Mapping[str, Path]:
        return {scan.name: scan.files[0] for scan in self._training}

    def sampled(self, count: int) -> LabelFormat:
        few = copy.copy(self)
        few._training = dict(spread(list(self._training.items()), count))
        return few

    def contents(self, images: ImageSet, hashes: FileHashes, test_ids: Sequence[str]) -> object:
        return [
            super().contents(images, hashes, ()),
            [each.stem for each in self.orphans],
            [list(case.class_files or ()) for case in self.cases],
        ]

    @cached_property
    def _training(self) -> dict[Scan, Case]:
        """The labelled cases, and the unlabelled ones of their splits, but for the test split."""
        splits = {each.split for case in self.cases for each in case.images.values()} - {TEST}
        cases = [*self.cases, *by_modality([each for each in self.unlabelled if each.split in splits], self.modalities)]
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

    def test_scans(self, splits: Splits) -> list[Scan]:
        """The volumes of the test split, with labels or without."""
        if splits.has_lists:
            listed = set(splits.members(TEST, [scan.name for scan in self._training]))
            if scans := [scan for scan in self._training if scan.name in listed]:
                return scans
        images = [*(each for case in self.cases for each in case.images.values()), *self.unlabelled]
        tests = [each for each in images if each.split == TEST]
        cases = by_modality(tests, self.modalities) if len(tests) < len(images) else []
        return scans_of(cases, self.modalities, self.data)

    def read(self, images: ImageSet, problems: Problems) -> Labels:
        for orphan in self.orphans:
            problems.add(
                ProblemKind.IMAGE,
                orphan.stem,
                f"{self.path / str(orphan)}: it has no image of its own (data.masks=PATTERN chooses among labels)",
            )
        labelled = {
            scan: case for scan, case in self._training.items() if case.label and self.size_of(images, scan.name)
        }
        unreadable = {scan.name for scan, case in self._training.items() if case.label and scan not in labelled}
        drawn, moved = {}, defaultdict(list)
        most = max((math.prod(scan.grid.shape) for scan in labelled), default=0)
        results = bounded_map(lambda scan: result_or_error(partial(self._drawn, scan, labelled[scan])), labelled, most)
        for scan, result in zip(labelled, results):
            if isinstance(result, CloudsegError):
                problems.add(ProblemKind.IMAGE, scan.name, result)
                unreadable.add(scan.name)
            else:
                drawn[scan.name] = result[0]
                moved[result[1]].append(scan.name)
        for how in filter(None, moved):
            problems.warn(f"The labels of {counted(len(moved[how]), 'volume')} ({some(moved[how], 3)}) {how}.")
        shapes = {scan.name: scan.grid.shape for scan in labelled}
        labels = labels_from(drawn, shapes, self.data, self._name_files, self.path, problems)
        labels.unreadable = unreadable
        if (
            self.cases[0].class_files
            and not labels.legend
            and len({re.sub(r"\d", "", each) for each in labels.classes}) == 1
        ):
            files = set(self.files)
            offers = each_series("masks", [file for file in self._search.files if file.path in files], self._search)
            cause = f"The labels {some(labels.classes)} overlap and differ in a number alone, as several readers' do."
            raise ask(self.data, cause, *offers, otherwise="data.masks=PATTERN chooses among them.")
        if self.passed_over:
            labels.notes.append(f"Passed over, as labels of another kind: {some(self.passed_over, 3)}.")
        labels.notes += notes_on_arrays(self.cases[0].labels[0], self.data)
        return labels

    def _drawn(self, scan: Scan, case: Case) -> tuple[Drawn, str | None]:
        if not self.modalities and len(case.images) > 1:
            raise CloudsegError(
                f"{case.label}: it fits several images ({some(each.stem for each in case.images.values())}); keep one"
            )
        drawn, how = Drawn(), None
        for name, file in (case.class_files or {"": case.labels[0]}).items():
            if file in scan.files and is_array_file(file):
                check_apart(file, self.data)
            label = open_file(file, self.data.mask_array, is_mask=True)
            for segment in label.segments if self.data.values or self.data.legend else ():
                if folded(self._segments.setdefault(segment.value, segment.name)) != folded(segment.name):
                    raise NotTheImagesFault(
                        f"The value {segment.value} is {segment.name} in {file}, and {self._segments[segment.value]} "
                        "in "
                        "another file, so values cannot stand for classes. Name those with data.rename."
                    )
            values, done = on_the_grid_of(scan.stored[0], label, self.data.label_grid == "voxels")
            drawn |= {name: one_class_in(label, values)} if name else drawn_in(label, values, self.data)
            how = how or done
        return drawn, how
