"""Finding a data set's test volumes."""

from pathlib import Path

from cloudseg.config.data_schema import NO_TEST
from cloudseg.data.files import locate
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.finding.layout import Layout
from cloudseg.data.formats.reading import Reading
from cloudseg.data.images.base import ImageSet
from cloudseg.data.sources.source import open_source
from cloudseg.kinds.volume.formats.scan import Scan
from cloudseg.kinds.volume.reading.label_volumes import LabelVolumes
from cloudseg.kinds.volume.reading.unlabelled import find_scans
from cloudseg.kinds.volume.reading.volume_set import VolumeSet
from cloudseg.system.names import find_path


def scans_of_the_test_split(layout: Layout) -> list[Scan]:
    """Those that lie among the labelled volumes' files."""
    data = layout.data
    found = layout.splits.found if layout.kind.axes == 3 and not data.test_images else None
    return found.test_scans(layout.splits) if isinstance(found, LabelVolumes) and data.test != NO_TEST else []


def folder_of_test_volumes(layout: Layout) -> Path | None:
    return layout.test_folder or (find_path(layout.root, "imagesTs") if layout.data.test != NO_TEST else None)


def open_test_volumes(layout: Layout, hashes: FileHashes, reading: Reading | None) -> ImageSet:
    data = layout.data
    reading = reading or open_source(layout, "train", hashes.cache).catalog.reading  # CT's window is from the labels.
    if scans := scans_of_the_test_split(layout):
        return VolumeSet(layout.test_folder or layout.root, scans, data, hashes, reading)
    folder = folder_of_test_volumes(layout)
    places = locate.typed_places(data, "test_images") if folder else layout.test_split.values()
    scans = find_scans([*places] or [folder or locate.require(data, "test_images")], reading.modalities, data)
    return VolumeSet(folder or layout.root, scans, data, hashes, reading)
