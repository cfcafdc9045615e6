"""Finding a data set's layout: the format and place of its labels, and where its other parts are."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cloudseg.config.data_schema import NO_TEST, DataConfig
from cloudseg.data.files import locate
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.files.image_tables import table_of_groups
from cloudseg.data.files.listing import Finder, images_of, with_ids
from cloudseg.data.finding.choice import training_labels
from cloudseg.data.finding.messages import nothing_found
from cloudseg.data.finding.other_files import images_of_the_test_split, without_masks
from cloudseg.data.finding.search import Search
from cloudseg.data.finding.splits import Splits
from cloudseg.data.formats.arrays import archive_holds, is_array_file
from cloudseg.data.formats.band_files import folders_with_bands
from cloudseg.data.formats.reading import Reading
from cloudseg.data.formats.rle_tables import RleTable
from cloudseg.data.formats.volumes.scan import Scan
from cloudseg.data.images.arrays import ImageArray
from cloudseg.data.images.band_folders import BandFolders
from cloudseg.data.images.base import ImageSet
from cloudseg.data.images.files import ImageFiles
from cloudseg.data.images.reader import ReaderImages
from cloudseg.data.labels.base import LabelFormat
from cloudseg.data.labels.mask_files import MaskFiles
from cloudseg.data.labels.path_table import check_masks_are_listed
from cloudseg.data.labels.rle_table import RleLabels
from cloudseg.data.volumes.label_volumes import LabelVolumes
from cloudseg.data.volumes.unlabelled import find_scans, is_a_stack
from cloudseg.data.volumes.volume_set import VolumeSet
from cloudseg.system.errors import CloudsegError, blaming_the_image


def discover(data: DataConfig) -> "Layout":
    """The layout of the data set that these settings describe. No image is decoded, and no label is parsed."""
    return Layout(data, locate.root_of(data))


@dataclass(frozen=True)
class Layout:
    """Where a data set's parts are. Each is looked for when it is first needed, since a folder may hold only some."""

    data: DataConfig
    root: Path

    @cached_property
    def _search(self) -> Search:
        return Search(self.data)

    @cached_property
    def _splits(self) -> Splits | None:
        found = blaming_the_image(lambda: training_labels(self._search))
        if self._may_be_volumes(found):
            found = LabelVolumes.search_for(self._search) or found
        if isinstance(found, CloudsegError):
            raise found
        return Splits(found, self._search) if found else None

    def _may_be_volumes(self, found: LabelFormat | CloudsegError | None) -> bool:
        """Slices that have been saved as images, with their labels, come before any volumes that they were cut from."""
        data = self.data
        if data.volumes is False or data.format not in ("auto", "masks") or self.root.is_file():
            return False
        if not isinstance(found, MaskFiles):
            return not isinstance(found, LabelFormat)
        files = blaming_the_image(lambda: found.files)
        return bool(data.volumes) or not isinstance(files, list) or not files or any(map(is_a_stack, files[:3]))

    @property
    def has_volumes(self) -> bool:
        """Whether there are labels, and they are read as volumes."""
        with suppress(CloudsegError):  # The labels' faults are reported where those are read.
            return self.has_labels and bool(self.data.volumes or self.splits.found.has_volumes)
        return False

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
    def _test_images(self) -> Path | None:
        data = self.data
        if path := locate.find(data, "test_images"):
            return path if data.test_images or path.is_file() or any(path.iterdir()) else None
        if (self.root / "imagesTs").is_dir() and data.test != NO_TEST and self.has_volumes and not self._test_scans:
            return self.root / "imagesTs"
        images = locate.find(data, "images")
        return images if images and images.suffix == ".npz" and archive_holds(images, "test_images") else None

    @cached_property
    def _test_split(self) -> dict[str, Path]:
        """The images of a test split that has no folder of a usual name."""
        with suppress(CloudsegError):  # The labels' faults are reported where those are read.
            return images_of_the_test_split(self.splits)
        return {}

    @cached_property
    def has_test_images(self) -> bool:
        if self.data.source:
            return bool(ReaderImages(self.data, "test", FileHashes(None)).ids)
        return self._test_images is not None or bool(self._test_split or self._test_scans)

    @property
    def _test_scans(self) -> list[Scan]:
        found = self.splits.found if self.has_volumes and not self.data.test_images else None
        return found.test_scans if isinstance(found, LabelVolumes) and self.data.test != NO_TEST else []

    def _open_test_volumes(self, hashes: FileHashes, reading: Reading) -> ImageSet:
        data = self.data
        scans = self._test_scans
        if not scans:
            places = self._test_split.values() if not self._test_images else locate.typed_places(data, "test_images")
            scans = find_scans(
                [*places] or [self._test_images or locate.require(data, "test_images")], reading.modalities, data
            )
        return VolumeSet(self._test_images or self.root, scans, data, hashes, reading)

    def open_test_images(self, hashes: FileHashes, reading: Reading | None) -> ImageSet:
        """The test images. They are read as the training images are, and `reading` says how if that is known."""
        data = self.data
        if data.source:
            return ReaderImages(data, "test", hashes)
        if reading and reading.has_volumes:
            return self._open_test_volumes(hashes, reading)
        if data.band_files:
            place = self._test_images or locate.require(data, "test_images")
            reading = reading or self.labels.open_images(FileHashes(hashes.cache), None).reading
            return BandFolders(place, folders_with_bands(place, data.band_files), data, hashes, reading)
        is_found = not self._test_images and self._test_split
        place = self.root if is_found else self._test_images or locate.require(data, "test_images")
        if is_array_file(place):
            return ImageArray.from_file(place, "test_images", hashes)
        if not reading:
            with suppress(CloudsegError):  # A folder may hold test images alone.
                reading = self.labels.open_images(FileHashes(hashes.cache), None).reading
        paths = self._test_split if is_found else without_masks(place, images_of(data, "test_images", place))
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
