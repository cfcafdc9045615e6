"""Finding the volumes that are to be predicted, as a model's training volumes were found."""

import glob
import os
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.files.listing import NoImages
from cloudseg.data.files.patterns import is_within
from cloudseg.data.finding.inventory import File, files_at
from cloudseg.data.formats.images import is_dicom, is_volume_file
from cloudseg.kinds.volume.formats.scan import TIFF_SUFFIXES, Scan
from cloudseg.kinds.volume.reading.pairing import FoundVolume, as_series, as_volumes, by_modality, scans_of
from cloudseg.system.errors import CloudsegError, some


def is_a_stack(path: Path) -> bool:
    """Whether it is a TIFF file of several pages."""
    if path.suffix.lower() in TIFF_SUFFIXES:
        with suppress(CloudsegError):
            return bool(import_module("cloudseg.kinds.volume.formats.tiff_stacks").pages_of(path).depth > 1)
    return False


def volumes_among(files: Sequence[File], id_pattern: str | None = None) -> list[FoundVolume]:
    """NIfTI and NRRD files if there are any, or else TIFF stacks, or else series of slices."""
    if volumes := [file for file in files if is_volume_file(file.name)]:
        return as_volumes(volumes)
    tiffs = [file for file in files if file.suffix in TIFF_SUFFIXES]
    if any(is_a_stack(file.path) for file in tiffs[:: len(tiffs) // 3 + 1]):
        return as_volumes(tiffs)
    return as_series((file for file in files if file.is_picture or is_dicom(file.path)), id_pattern)


def find_scans(
    places: Sequence[str | Path], modalities: Sequence[str], data: DataConfig, leave_out: Sequence[Path] = ()
) -> list[Scan]:
    """The volumes that some files, folders and patterns name. Labels in a folder are passed over."""
    paths = [each for place in places for each in _matches(place)]
    top = Path(os.path.commonpath([each if each.is_dir() else each.parent for each in paths]))
    outputs = {each.absolute() for each in leave_out if each.absolute() != top}
    files = [file for file in files_at(top, paths) if not is_within(file.path, outputs)]
    files = [file for file in files if data.pattern and file.path.match(data.pattern)] or files
    found = volumes_among(files, data.id_pattern)
    found = [each for each in found if each.part in paths or not each.is_named_as_a_label] or found
    if not found:
        raise NoImages(f"{some(places)} holds no volumes. Give NIfTI or NRRD files, TIFF stacks, or folders of slices.")
    return scans_of(by_modality(found, modalities), modalities, data)


def _matches(place: str | Path) -> list[Path]:
    path = Path(os.path.abspath(Path(place).expanduser()))  # noqa: PTH100
    if found := [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True))):  # noqa: PTH207
        return found
    raise NoImages(f"{place} names no volume. Give a file, a folder, or a pattern in quotes.")


def scan_at(path: Path, modalities: Sequence[str], data: DataConfig) -> Scan:
    """The one volume at a path. The other modalities of a file are looked for beside it."""
    if modalities and path.is_file():
        return next(
            (each for each in find_scans([path.parent], modalities, data) if path.absolute() in each.files), None
        ) or Scan(path.name, [path], data)
    scans = find_scans([path], modalities, data)
    if len(scans) > 1:
        raise CloudsegError(f"{path} holds {len(scans):,} volumes. Name one, or give a list of them.")
    return scans[0]
