"""The Scan: one volume, which may have a file for each modality or for each slice."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.formats import dicom
from cloudseg.data.formats.arrays import ARRAY_SUFFIXES, is_array_file
from cloudseg.data.formats.images import DICOM_SUFFIXES, VOLUME_SUFFIXES, is_dicom, is_volume_file
from cloudseg.data.formats.reading import Range, Reading, levels_of, range_of
from cloudseg.data.formats.stored import decoding
from cloudseg.geometry.grid import Grid
from cloudseg.geometry.resize import show_size
from cloudseg.geometry.tiles import bands_of
from cloudseg.kinds.volume.formats import array_stacks, dicom_series, nifti, nrrd
from cloudseg.kinds.volume.formats.series import Slices, open_slices
from cloudseg.kinds.volume.formats.stored import StoredVolume, millimetres
from cloudseg.system.errors import CloudsegError, counted, some

TIFF_SUFFIXES = (".tif", ".tiff")
_SUFFIXES = (*VOLUME_SUFFIXES, *TIFF_SUFFIXES, *ARRAY_SUFFIXES, *DICOM_SUFFIXES)
_SAMPLED = 2_000_000

Part = Path | Slices | StoredVolume
"""One modality: a file, a series of slices, or something that is open already."""


def suffix_of(name: str) -> str:
    """The extension of a file that may hold a whole volume, as it is spelt. Other files have none."""
    return next((name[-len(each) :] for each in _SUFFIXES if name.lower().endswith(each)), "")


def without_suffix(name: str) -> str:
    return name.removesuffix(suffix_of(name))


def open_file(path: Path, array: str | None = None, is_mask: bool = False) -> StoredVolume:
    """`array` and `is_mask` choose among a file's arrays."""
    suffix = suffix_of(path.name).lower()
    with decoding(path):
        if suffix in ARRAY_SUFFIXES:
            return array_stacks.open_file(path, array, is_mask)
        if not is_volume_file(path.name) and is_dicom(path):
            return dicom_series.open_file(path)
        if suffix in TIFF_SUFFIXES:  # tifffile takes a while to import.
            volume: StoredVolume = import_module("cloudseg.kinds.volume.formats.tiff_stacks").open_file(path)
            return volume
        return (nrrd if suffix in nrrd.SUFFIXES else nifti).open_file(path)


def depth_of(path: Path, is_mask: bool = False) -> int:
    """The pages, frames or slices of a TIFF, DICOM or array file. It is 0 or 1 for one that holds a flat image."""
    with suppress(CloudsegError):
        if is_array_file(path):
            return array_stacks.depth_of(path, is_mask)
        if path.suffix.lower() in TIFF_SUFFIXES:
            return int(import_module("cloudseg.kinds.volume.formats.tiff_stacks").pages_of(path).depth)
        if is_dicom(path) and dicom.is_a_slice(tags := dicom_series.tags_of(path)):
            return int(tags.get("NumberOfFrames") or 1)
    return 0


def loaded(volume: StoredVolume) -> np.ndarray:
    with decoding(Path(volume.place)):
        return volume.load()


def own_range(values: np.ndarray) -> Range:
    return range_of(sample_of(values), tail=0.5)


def sample_of(values: np.ndarray) -> np.ndarray:
    step = math.ceil((values.size / _SAMPLED) ** (1 / 3))
    return values[::step, ::step, ::step].ravel()


class Scan:
    """No file is opened until it is needed.

    Args:
        data: the settings that say what the files do not, such as a spacing.
        missing: the modalities that it should have, and has no file for.
    """

    def __init__(self, name: str, parts: Sequence[Part], data: DataConfig, missing: Sequence[str] = ()) -> None:
        self.name = name
        self.parts = parts
        self.data = data
        self.missing = missing

    def __str__(self) -> str:
        first = self.parts[0]
        return str(
            first.place
            if isinstance(first, StoredVolume)
            else first
            if isinstance(first, Path)
            else self.files[0].parent
        )

    @property
    def files(self) -> list[Path]:
        listed = (
            [each] if isinstance(each, Path) else each.values() if isinstance(each, dict) else () for each in self.parts
        )
        return [path for each in listed for path in each]

    @cached_property
    def _opened(self) -> list[tuple[StoredVolume, list[str]]]:
        if self.missing:
            raise CloudsegError(f"{self}: no file beside it is its modality {some(self.missing)}; add that file")
        opened = [
            open_slices(self.name, each)
            if isinstance(each, dict)
            else (open_file(each, self.data.image_array) if isinstance(each, Path) else each, [])
            for each in self.parts
        ]
        first = opened[0][0]
        for other, _ in opened[1:]:
            if not other.lies_on(first):
                raise CloudsegError(
                    f"{other.place}: it is {show_size(other.turned_shape)} and lies on another grid than "
                    f"{first.place} ({show_size(first.turned_shape)}); register and resample a case's modalities first"
                )
        return opened

    @property
    def stored(self) -> list[StoredVolume]:
        return [volume for volume, _ in self._opened]

    def keep_thick_slices_on(self, axis: int | None) -> None:
        """From now on, turn it such that any thick slices lie along `axis`."""
        if self.stored[0].thick_goal != axis:
            self._opened = [(replace(volume, thick_goal=axis), ids) for volume, ids in self._opened]
            vars(self).pop("grid", None)

    @property
    def placed(self) -> StoredVolume:
        """Its first file, with the typed spacing if that has none. What is written of it goes by this."""
        first = self.stored[0]
        return first if first.spacing else replace(first, spacing=millimetres(self.data.typed_spacing(3)))

    @cached_property
    def grid(self) -> Grid:
        first, ids = self.placed, self._opened[0][1]
        turned: Any = first.spacing and tuple(first.spacing[axis] for axis in first.turn.axes)
        return Grid(first.turned_shape, turned, first.turn, first.columns_first, tuple(ids))

    @property
    def channels(self) -> int:
        return sum(each.channels for each in self.stored)

    def values(self) -> Iterator[np.ndarray]:
        """Each channel as it is stored, in the one orientation. One file at a time is in memory."""
        for volume in self.stored:
            turn = self.grid.turn if volume.affine is None or self.stored[0].affine is None else volume.turn
            yield from np.moveaxis(turn.applied(loaded(volume)), 3, 0)

    def check_fits(self, reading: Reading) -> None:
        if max(reading.bands) >= self.channels if reading.bands else self.channels != reading.channels:
            wanted = f"data.bands asks for {some(reading.bands)}" if reading.bands else f"the model takes {reading}"
            raise CloudsegError(f"{self}: it has {counted(self.channels, 'channel')}, and {wanted}")

    def voxels(self, reading: Reading, if_odd: Callable[[str], object] = lambda text: None) -> np.ndarray:
        """uint8 (slices, rows, columns, channels), in the one orientation. `if_odd` hears of values in another unit."""
        self.check_fits(reading)
        shape = self.grid.shape
        voxels = np.empty((*shape, reading.channels), np.uint8)
        bands = np.array(reading.bands or range(reading.channels))
        for band, values in enumerate(self.values()):
            for channel in np.flatnonzero(bands == band):
                if channel in reading.ct_channels and not (sample_of(values) < 0).any():
                    if_odd("has no value below 0, so it is not CT in Hounsfield units, which the window is for.")
                window = reading.volume_windows[channel] or own_range(values)
                for slab in bands_of((shape[0], shape[1] * shape[2])):
                    voxels[slab, ..., channel] = levels_of(values[slab], window)
        return voxels
