"""Volumes with a file for each slice: a DICOM series, or numbered images."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np

from cloudseg.data.files.listing import natural, stem
from cloudseg.data.formats.images import is_dicom, read_header, read_image
from cloudseg.geometry.resize import show_size
from cloudseg.kinds.volume.formats import dicom_series
from cloudseg.kinds.volume.formats.stored import StoredVolume
from cloudseg.system.errors import CloudsegError, some
from cloudseg.system.threads import parallel_map

Slices = dict[str, Path]
"""Files by their ids."""
_FEWEST = 5
_SLICE = re.compile(r"(slice|(?<![a-z])z)[-_ ]?$", re.IGNORECASE)
_NUMBER = re.compile(r"(\d{1,18})")


def series_among(files: Mapping[str, Path]) -> dict[str, Slices]:
    """The files by volume. A folder of DICOM files is one. Other slices' names differ in a number."""
    folders: dict[str, Slices] = defaultdict(dict)
    for name in sorted(files, key=natural):
        folders[name.rpartition("/")[0]][name] = files[name]
    found = dict[str, Slices]()
    for folder, own in folders.items():
        groups = {"": own} if all(map(is_dicom, own.values())) else _by_name(own)
        whole = folder or next(iter(own.values())).absolute().parent.name
        found |= {
            whole if len(groups) == 1 else f"{folder}/{key}".strip("/") or whole: each for key, each in groups.items()
        }
    return found


def are_slices(files: Mapping[str, Path]) -> bool:
    """Whether images are plainly the slices of several volumes: by the word in their names, or by DICOM's positions."""
    series = list(series_among(files).values())
    if len(series) < 2 or np.median(list(map(len, series))) < _FEWEST:
        return False
    are_named = all("slice" in path.name.lower() for path in files.values())
    if are_named or all(map(is_dicom, files.values())):
        with suppress(CloudsegError):
            volumes = [open_slices("", each)[0] for each in series]
            return all(not each.warnings and (are_named or each.affine is not None) for each in volumes)
    return False


def _by_name(files: Slices) -> dict[str, Slices]:
    """The files of one folder, by their names less the slice's number: that after `slice` or `z`, or else the last."""
    forms = defaultdict(list)
    for name in files:
        pieces = _NUMBER.split(stem(name.rpartition("/")[2]))
        forms[tuple(pieces[::2])].append((name, pieces))
    groups: dict[str, Slices] = defaultdict(dict)
    for members in forms.values():
        varying = [at for at, column in enumerate(zip(*(pieces for _, pieces in members))) if len(set(column)) > 1]
        marked = [at for at in varying if _SLICE.search(members[0][1][at - 1])]
        for name, pieces in members:
            number = (marked or varying or [len(pieces)])[-1]
            after = pieces[number + 1 :] if varying and number < varying[-1] else []
            groups["".join([*pieces[:number], *after]).rstrip("_-. ")][name] = files[name]
    return groups


def open_slices(name: str, files: Slices) -> tuple[StoredVolume, list[str]]:
    """The volume, and its slices' ids in their order."""
    first, tags, passed_over = next(iter(files.values())), {}, []
    if is_dicom(first):
        tags = dicom_series.main_series(
            {each: dicom_series.tags_of(path) for each, path in files.items()}, first.parent
        )
        passed_over = [path for each, path in files.items() if each not in tags]
        files = {each: files[each] for each in tags}
        first = next(iter(files.values()))
    headers = {path: read_header(path) for path in files.values()}
    if len(files) < 2:
        raise CloudsegError(f"{first}: it is one image, and no file beside it is a further slice of its volume")
    size, bands = headers[first][:2]
    for path, header in headers.items():
        if header[:2] != (size, bands) or header.pages > 1:
            raise CloudsegError(
                f"{path}: it is {show_size(header.size)} with {header.bands * header.pages} bands or pages, and "
                f"{first.name} is {show_size(size)} with {bands}; the slices of a volume must be alike"
            )
    ids = list(files)
    dtype = np.result_type(*{each.dtype for each in headers.values()})

    def load() -> np.ndarray:
        values = np.empty((len(ids), *size, bands), dtype)
        for index, image in enumerate(parallel_map(lambda each: read_image(files[each]), ids)):
            if not np.can_cast(image.dtype, values.dtype):  # DICOM's padding comes as NaN.
                values = values.astype(np.float32)
            values[index] = image[..., :bands]
        return values

    volume = StoredVolume(first.parent, (len(ids), *size), bands, dtype.name, load, passed_over=passed_over)
    if tags:
        volume, ids[:] = dicom_series.placed_series(volume, tags, headers[first].spacing)
    elif gaps := _gaps(ids):
        volume.warnings.append(
            f"The slices of {name} are numbered with gaps, as after {some(gaps, 3)}. They are stacked as they are."
        )
    return volume, ids


def _gaps(ids: list[str]) -> list[str]:
    numbers = [list(map(int, _NUMBER.findall(each.rpartition("/")[2]))) for each in ids]
    steps = [max(np.subtract(after, before), default=0) for before, after in pairwise(numbers)]
    return [name for name, step in zip(ids, steps) if step > min(steps)]
