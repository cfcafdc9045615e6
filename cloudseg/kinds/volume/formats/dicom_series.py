"""DICOM volumes: a folder with a file for each slice, or one file of many frames."""

import math
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.data.formats import dicom
from cloudseg.data.formats.images import read_header
from cloudseg.data.formats.stored import decoding
from cloudseg.geometry.spacing import Spacing, in_metres
from cloudseg.kinds.volume.formats.stored import FROM_LPS, StoredVolume, check_length, millimetres, spacing_in
from cloudseg.system.errors import CloudsegError

_UNEVEN = 0.2
"""How far a step between slices may be from the usual one, as a share of it."""
_FEW = 3


def tags_of(path: Path) -> Any:
    with decoding(path):
        return dicom.read_tags(path)


def main_series(tags: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A folder's slices. A few pictures of other series, such as a scout or a dose report, are left out."""
    slices = {name: each for name, each in tags.items() if dicom.is_a_slice(each)} or tags
    (main, _), *others = Counter(each.get("SeriesInstanceUID") for each in slices.values()).most_common()
    own = {name: each for name, each in slices.items() if each.get("SeriesInstanceUID") == main}
    if others and (others[0][1] > _FEW or len(own) < 3 * others[0][1] + 2):
        raise CloudsegError(f"{folder}: it holds several DICOM series; give each a folder of its own")
    return own


def placed_series(volume: StoredVolume, tags: dict[str, Any], pixel: Spacing | None) -> tuple[StoredVolume, list[str]]:
    """A series with its place in space, and its slices from the lowest position to the highest."""
    first = next(iter(tags.values()))
    volume = replace(volume, modality=first.get("Modality"), patient=dicom.patient_in(first))
    if found := _placed(volume, {name: dicom.frame_places(each)[0] for name, each in tags.items()}, pixel):
        return found
    volume.warnings.append(f"The DICOM files in {volume.place} have no positions, so their numbers order them.")
    return volume, sorted(tags, key=lambda name: int(tags[name].get("InstanceNumber") or 0))


def open_file(path: Path) -> StoredVolume:
    header, tags = read_header(path), tags_of(path)
    order = list(range(header.pages))
    volume = StoredVolume(
        path,
        (header.pages, *header.size),
        header.bands,
        header.dtype,
        lambda: dicom.read_frames(path)[order],
        millimetres(header.spacing and in_metres([dicom.slice_step(tags), *header.spacing], ["mm", "m", "m"])),
        modality=tags.get("Modality"),
        patient=header.patient,
    )
    check_length(path, header.pages * math.prod(header.size) // 8, is_deflated=True)
    places = {f"frame {at}": each for at, each in enumerate(dicom.frame_places(tags), 1)}
    if found := _placed(volume, places, header.spacing):
        volume, order[:] = found[0], [int(name.split()[1]) - 1 for name in found[1]]
    return volume


def _placed(
    volume: StoredVolume, places: dict[str, tuple[Any, Any]], pixel: Spacing | None
) -> tuple[StoredVolume, list[str]] | None:
    """`places` has each slice's position and orientation."""
    turns = np.array([turn for _, turn in places.values() if turn], float).reshape(-1, 6)
    if len(turns) and np.ptp(turns, axis=0).max() > 0.01:
        raise CloudsegError(
            f"{volume.place}: its pictures differ in orientation, as views from several sides do, and a volume's "
            "slices are parallel; give the series of slices"
        )
    if not (pixel and len(turns) and all(place for place, _ in places.values())):
        return None
    along_a_row, down_a_column = turns[0].reshape(2, 3)
    normal = np.cross(along_a_row, down_a_column)
    positions = {name: np.array(place, float) for name, (place, _) in places.items()}
    ids = sorted(places, key=lambda name: positions[name] @ normal)
    steps = np.diff([positions[name] @ normal for name in ids])
    usual = np.median(steps)
    if len(odd := np.flatnonzero((np.abs(steps - usual) > _UNEVEN * usual) | (steps < 1e-6))):
        raise CloudsegError(
            f"{volume.place}: {ids[odd[0]]} and {ids[odd[0] + 1]} lie {steps[odd[0]]:.3g} mm apart, and most slices "
            f"{usual:.3g} mm; a slice is missing or repeated, or the series has to be resampled"
        )
    affine = np.eye(4)
    across = (positions[ids[-1]] - positions[ids[0]]) / (len(ids) - 1)
    affine[:3] = np.transpose(
        [across, down_a_column * pixel[0] * 1000, along_a_row * pixel[1] * 1000, positions[ids[0]]]
    )
    return replace(volume, affine=FROM_LPS @ affine, spacing=spacing_in(affine)), ids
