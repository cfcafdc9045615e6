"""Finding a data set's layout: the format and place of its labels, and where its other parts are."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.questions import about
from cloudseg.data.files import locate
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.files.image_tables import table_of_groups
from cloudseg.data.files.listing import Finder, images_of, with_ids
from cloudseg.data.finding.choice import training_labels
from cloudseg.data.finding.messages import nothing_found
from cloudseg.data.finding.other_files import images_of_the_test_split, without_masks
from cloudseg.data.finding.search import Search
from cloudseg.data.finding.splits import Splits
from cloudseg.data.formats.arrays import is_array_file
from cloudseg.data.formats.band_files import folders_with_bands
from cloudseg.data.formats.reading import Reading
from cloudseg.data.formats.rle_tables import RleTable
from cloudseg.data.images.arrays import ImageArray
from cloudseg.data.images.band_folders import BandFolders
from cloudseg.data.images.base import ImageSet
from cloudseg.data.images.files import ImageFiles
from cloudseg.data.images.reader import ReaderImages
from cloudseg.data.labels.arrays import MaskArray
from cloudseg.data.labels.base import LabelFormat
from cloudseg.data.labels.path_table import check_masks_are_listed
from cloudseg.data.labels.rle_table import RleLabels
from cloudseg.kinds import all_kinds, kind_named
from cloudseg.system.errors import CloudsegError, result_or_error

if TYPE_CHECKING:
    from cloudseg.kinds.base import Kind


def discover(data: DataConfig) -> "Layout":
    """The layout of the data set that these settings describe. No image is decoded, and no label is parsed."""
    return Discovery()(data)


class Discovery:
    """`discover` for one job, which asks under several settings: as typed, for its plan, and for each arm.

    A folder is searched once.
    """

    def __init__(self) -> None:
        self.searches: list[Search] = []

    def __call__(self, data: DataConfig) -> "Layout":
        search = next((each.under(data) for each in self.searches[::-1] if each.serves(data)), None) or Search(data)
        self.searches.append(search)
        return Layout(data, search.root, search)


def claimed(labels: LabelFormat, reading: Reading | None = None) -> LabelFormat:
    """The labels, as the kind of data that the settings or a model's `reading` ask for."""
    for kind in all_kinds():
        labels = kind.claimed_labels(labels, reading)
    return labels


@dataclass(frozen=True)
class Layout:
    """Where a data set's parts are. Each is looked for when it is first needed, since a folder may hold only some."""

    data: DataConfig
    root: Path
    _search: Search

    @cached_property
    def _splits(self) -> Splits | None:
        with about(self.data):
            found = result_or_error(lambda: training_labels(self._search))
            for kind in all_kinds():
                found = kind.found_labels(self._search, found)
        if isinstance(found, CloudsegError):
            raise found
        return Splits(found, self._search) if found else None

    @cached_property
    def kind(self) -> "Kind":
        """That of the labels, before the images have been looked at."""
        with suppress(CloudsegError):  # The labels' faults are reported where those are read.
            if self.has_labels:
                return claimed(self.splits.found).kind
        return kind_named()

    @property
    def has_labels(self) -> bool:
        return self._splits is not None

    @property
    def splits(self) -> Splits:
        """The labelled splits. If there are no labels, an error says what there is instead."""
        if self._splits:
            return self._splits
        if (table := locate.table_of(self.data)) and self.data.format in ("auto", "rle"):
            check_masks_are_listed(table)
            RleLabels(table, self.data)  # It says what is wrong with the table.
        if self.data.format == "rle" or self.root.is_file():
            locate.require(self.data, "labels")
        raise nothing_found(self._search)

    @property
    def labels(self) -> LabelFormat:
        """The labels that are read: those for training, unless `data.split` says otherwise."""
        return self.splits.labels

    @cached_property
    def group_table(self) -> Path | None:
        """The table that has `data.group_column`, if that is set and the labels are not in a table themselves."""
        if not self.data.group_column or "group_column" in self.labels.settings:
            return None
        return table_of_groups(self.data)

    @cached_property
    def sample(self) -> Path | None:
        """The sample submission."""
        return locate.find(self.data, "sample")

    @cached_property
    def folds_file(self) -> Path | None:
        return locate.find(self.data, "folds_file")

    @cached_property
    def test_folder(self) -> Path | None:
        data = self.data
        if path := locate.find(data, "test_images"):
            return path if data.test_images or path.is_file() or any(path.iterdir()) else None
        with suppress(CloudsegError):  # The labels' faults are reported where those are read.
            if self._splits and isinstance(labels := self._splits.found, MaskArray):
                return labels.test_file
        return None

    @cached_property
    def test_split(self) -> dict[str, Path]:
        """The images of a test split that has no folder of a usual name."""
        with suppress(CloudsegError):  # The labels' faults are reported where those are read.
            return images_of_the_test_split(self.splits)
        return {}

    @cached_property
    def has_test_images(self) -> bool:
        if self.data.source:
            return bool(ReaderImages(self.data, "test", FileHashes(None)).ids)
        return self.test_folder is not None or bool(self.test_split) or self.kind.has_test_cases(self)

    def open_test_images(self, hashes: FileHashes, reading: Reading | None) -> ImageSet:
        """The test images. They are read as the training images are, and `reading` says how if that is known."""
        if self.data.source:
            return ReaderImages(self.data, "test", hashes)
        return (reading.kind if reading else self.kind).open_test(self, hashes, reading)

    def open_test_files(self, hashes: FileHashes, reading: Reading | None) -> ImageSet:
        data = self.data
        if data.band_files:
            place = self.test_folder or locate.require(data, "test_images")
            reading = reading or self.labels.open_images(FileHashes(hashes.cache), None).reading
            return BandFolders(place, folders_with_bands(place, data.band_files), data, hashes, reading)
        is_found = not self.test_folder and self.test_split
        place = self.root if is_found else self.test_folder or locate.require(data, "test_images")
        if is_array_file(place):
            return ImageArray.from_file(place, data, hashes, is_test=True)
        if not reading:
            with suppress(CloudsegError):  # A folder may hold test images alone.
                reading = self.labels.open_images(FileHashes(hashes.cache), None).reading
        paths = self.test_split if is_found else without_masks(place, images_of(data, "test_images", place))
        return ImageFiles(place, with_ids(paths, data.id_pattern), data, hashes, given=reading)

    def named_by_the_sample(self, images: ImageSet) -> list[str]:
        """Those of the training images that the sample names, unless test images have a folder of their own."""
        if not (self.sample and images.ids and images.file(images.ids[0])) or self.data.frames > 1:
            return []
        test = locate.find(self.data, "test_images")
        if test and not test.samefile(images.place):
            return []
        find = Finder(images.ids)
        found = set()
        with suppress(CloudsegError):  # A bad sample is refused where it is needed.
            for name in {row.image for row in RleTable(self.sample, self.data).rows([])}:
                with suppress(CloudsegError):
                    found.add(find(name))
        return [name for name in images.ids if name in found]
