"""Finding the volumes that are to be predicted, as a model's training volumes were found."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.files.listing import NoImages
from cloudseg.data.files.patterns import is_within
from cloudseg.data.finding.inventory import File, by_series, files_at
from cloudseg.data.formats.images import is_dicom, is_volume_file
from cloudseg.kinds.volume.formats.scan import Scan, depth_of
from cloudseg.kinds.volume.formats.series import Slices
from cloudseg.kinds.volume.reading.pairing import FoundVolume, as_series, as_volumes, by_modality, scans_of
from cloudseg.kinds.volume.reading.slabs import slabs_of
from cloudseg.system.errors import CloudsegError, some, warn
from cloudseg.system.sampling import spread


def volumes_by_form(files: Sequence[File], id_pattern: str | None = None) -> list[list[FoundVolume]]:
    """The volumes among some files: NIfTI and NRRD, other files that hold whole ones, and series of slices."""
    whole = [file for file in files if is_volume_file(file.name)]
    stacks, slices = [], []
    for series in by_series(file for file in files if not is_volume_file(file.name)).values():
        if any(depth_of(file.path) > 1 for file in spread(series, 3)):
            stacks += series
        else:
            slices += [file for file in series if file.is_picture or is_dicom(file.path)]
    return [as_volumes(whole), as_volumes(stacks), as_series(slices, id_pattern)]


def find_scans(
    places: Sequence[str | Path], modalities: Sequence[str], data: DataConfig, leave_out: Sequence[Path] = ()
) -> list[Scan]:
    """The volumes that some files, folders and patterns name. Labels in a folder are passed over."""
    paths = [each for place in places for each in _matches(place)]
    top = Path(os.path.commonpath([each if each.is_dir() else each.parent for each in paths]))
    outputs = {each.absolute() for each in leave_out if each.absolute() != top}
    files = [file for file in files_at(top, paths) if not is_within(file.path, outputs)]
    files = [file for file in files if data.pattern and file.path.match(data.pattern)] or files
    whole, stacks, series = volumes_by_form(files, data.id_pattern)
    loose = [each for each in series if (whole or stacks) and not _is_a_series(each)]
    if loose:
        warn(f"Passed over, as no volumes: {some((name for each in loose for name in cast(Slices, each.part)), 3)}.")
    found = [*whole, *stacks, *(each for each in series if each not in loose)]
    found = [each for each in found if each.part in paths or not each.is_named_as_a_label] or found
    if not found:
        raise NoImages(f"{some(places)} holds no volumes. Give files of volumes, such as NIfTI, or folders of slices.")
    return [slab for scan in scans_of(by_modality(found, modalities), modalities, data) for slab in slabs_of(scan)]


def _is_a_series(volume: FoundVolume) -> bool:
    """Beside files of whole volumes, a few pictures are previews."""
    files = list(cast(Slices, volume.part).values())
    return len(files) > 1 and (is_dicom(files[0]) or (len(files) > 4 and bool(volume.folders)))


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
