"""Image files, in a folder or in a list."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.files.nnunet import channel_count, first_channels
from cloudseg.data.formats.band_files import is_picture
from cloudseg.data.formats.images import TIFF_SUFFIXES
from cloudseg.data.formats.maps import sidecars_of
from cloudseg.data.formats.no_data import may_have_gaps
from cloudseg.data.formats.reading import Reading
from cloudseg.data.formats.stored import Header, PixelFormat
from cloudseg.data.images.base import BadImage, ImageHeader, ImageSet
from cloudseg.data.images.choose_reading import Chosen, choose_reading
from cloudseg.data.images.spacing import TypedSpacing, spacing_for
from cloudseg.geometry.resize import Size
from cloudseg.geometry.tiles import WHOLE, Window
from cloudseg.system.digests import digest_of, stamp_of
from cloudseg.system.errors import CloudsegError, counted, result_or_error
from cloudseg.system.threads import parallel_map

_FEW_FILES = 200
_LARGE_FILE = 4_000_000


class ImageFiles(ImageSet):
    """Files by their ids.

    Args:
        mask_size: gives the size of an image's masks where that is known, which shows the way up of a turned photo.
        given: the reading of the training images, if these are to be predicted.
        scaled_like: the reading of the data set that these are added to. They take its bands and window.
    """

    key_name = "FileSource"
    settings = (
        "bands",
        "image_array",
        "window",
        "orientation",
        "spacing",
        "label_size",
        "unlisted",
        "images",
        "test_images",
    )

    def __init__(
        self,
        place: Path,
        paths: dict[str, Path],
        data: DataConfig,
        hashes: FileHashes,
        *,
        mask_size: Callable[[str], Size | Header | None] | None = None,
        given: Reading | None = None,
        scaled_like: Reading | None = None,
    ) -> None:
        self.place = place
        like = given or scaled_like
        count = like.channel_files if like else channel_count(next(iter(paths.values()), place))
        self.plain = Reading(array=data.image_array, channel_files=count)
        """How the files are opened, before anything is chosen from their pixels."""
        self.paths = first_channels(paths) if count else paths
        self.ids = list(self.paths)
        self.data = data
        self.hashes = hashes
        self.mask_size = mask_size
        self.given = scaled_like if data.is_recorded else given
        scales = scaled_like and (scaled_like.bands or scaled_like.window or scaled_like.own_window)
        self.scaled_like = scaled_like if scales else None

    @cached_property
    def _digests(self) -> dict[Path, str]:
        files = {path: self.plain.files_of(path) for path in self.paths.values()}
        digests = self.hashes.of([each for own in files.values() for each in own])
        return {
            path: digest_of([digests[each] for each in own])[:24] if own[1:] else digests[path]
            for path, own in files.items()
        }

    @cached_property
    def _file_headers(self) -> dict[Path, Header | CloudsegError]:
        return {path: result_or_error(partial(self.plain.header_of, path)) for path in self.paths.values()}

    @cached_property
    def _chosen(self) -> Chosen:
        if self.given:
            return Chosen(self.given, [], [])
        names = {path: name for name, path in self.paths.items()}
        mask_size = self.mask_size or (lambda name: self.data.mask_size)
        data = (
            replace(self.data, bands=list(self.scaled_like.bands))
            if self.scaled_like and self.scaled_like.bands
            else self.data
        )
        chosen = choose_reading(data, self._readable(), lambda path: mask_size(names[path]), self.plain)
        if not self.scaled_like:
            return chosen
        return chosen._replace(
            reading=replace(self.scaled_like, upright=chosen.reading.upright, by_window=False), notes=[]
        )

    def _readable(self) -> dict[Path, Header]:
        return {path: header for path, header in self._file_headers.items() if isinstance(header, Header)}

    @property
    def reading(self) -> Reading:
        return self._chosen.reading

    @property
    def channels(self) -> int:
        return self.reading.channels

    @property
    def notes(self) -> list[str]:
        return self._chosen.notes

    @property
    def warnings(self) -> list[str]:
        if not self.given:
            return self._chosen.warnings
        headers = self._readable().values()
        warnings = []
        if any(each.dtype == "uint16" for each in headers) and not self.given.choices:
            warnings.append("16-bit test images are scaled to 8 bits with 65535 as white.")
        if any(each.is_turned for each in headers) and not self.given.upright and self.data.orientation == "auto":
            warnings.append("Some test images have an EXIF orientation. They are read as stored, as in training.")
        return warnings

    def contents(self) -> object:
        sidecars = self.hashes.of([file for path in self.paths.values() for file in sidecars_of(path)])
        return [*((name, self._digests[path]) for name, path in self.paths.items()), *sidecars.values()]

    def key_settings(self, typed: dict[str, Any]) -> dict[str, Any]:
        if self.given:
            return self.given.choices | {"skip_bad": self.data.skip_bad}
        return typed | {"scaled_like": self.scaled_like.choices} if self.scaled_like else typed

    @property
    def has_too_large(self) -> bool:
        return bool(first_too_large(list(self.paths.values()), Reading()))

    def _is_by_window(self, name: str) -> bool:
        header = self._file_headers[self.paths[name]]
        return self.reading.by_window or (isinstance(header, Header) and header.is_too_large)

    def check(self, name: str) -> None:
        if self._is_by_window(name):
            self.reading.raster_of(self.paths[name]).check()
        else:
            super().check(name)

    def file(self, name: str) -> Path:
        return self.paths[name]

    def files(self, name: str) -> list[Path]:
        return self.plain.files_of(self.paths[name])

    def header(self, name: str) -> ImageHeader:
        path = self.paths[name]
        header = self._file_headers[path]
        if isinstance(header, CloudsegError):
            raise BadImage(*header.args)
        if not self._has_fitting_bands(header):
            raise BadImage(
                f"{path}: it has {counted(header.bands, 'band')}, unlike most of the training images; data.bands picks "
                "those that all share"
            )
        spacing = spacing_for(path, header, self.reading, TypedSpacing.of(self.data))
        return ImageHeader(self.reading.size_of(header), self._digests[path], spacing, patient=header.patient)

    def _has_fitting_bands(self, header: Header) -> bool:
        drops_a_band = header.bands == 4 != self.channels and not self.reading.bands  # Only a test image may do so.
        return self.reading.takes(header.bands) and not (drops_a_band and not self.given)

    @property
    def pixel_formats(self) -> list[PixelFormat]:
        return sorted({PixelFormat(header.dtype, header.bands, header.pages) for header in self._readable().values()})

    def no_data(self, names: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
        readable = self._readable()
        reading = self.reading
        suspects = [
            name for name in names if may_have_gaps(readable[self.paths[name]]) and not self._is_by_window(name)
        ]

        def find(name: str) -> np.ndarray | CloudsegError | None:
            return result_or_error(lambda: reading.measure_file(self.paths[name]).no_data)

        found = zip(suspects, parallel_map(find, suspects))  # An image that does not decode is reported later.
        return ((name, mask) for name, mask in found if isinstance(mask, np.ndarray))

    def read(self, name: str, window: Window = WHOLE, reduction: int = 1) -> np.ndarray:
        path = self.paths[name]
        try:
            return self.reading.read(path, reduction if window == WHOLE else 1)[window]
        finally:
            self.hashes.check_unchanged([path])


def first_too_large(paths: Sequence[Path], reading: Reading) -> Path | None:
    """An image that can be read only by window. Among many files, only large ones have their headers read for this."""
    if reading.band_files:
        suspects = paths if any(map(is_picture, reading.band_files)) else []
    else:
        tiffs = [path for path in paths if path.suffix.lower() in TIFF_SUFFIXES]
        suspects = [path for path in tiffs if len(tiffs) <= _FEW_FILES or (stamp_of(path) or (0, 0))[1] > _LARGE_FILE]
    headers = ((path, result_or_error(partial(reading.header_of, path))) for path in suspects)
    return next((path for path, header in headers if isinstance(header, Header) and header.is_too_large), None)
