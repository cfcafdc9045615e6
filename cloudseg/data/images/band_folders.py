"""The ImageSet for `data.band_files`: a folder for each image, with a file for each band."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.formats import band_files
from cloudseg.data.formats.reading import Reading, range_of
from cloudseg.data.formats.stored import PixelFormat
from cloudseg.data.images.base import BadImage, ImageHeader, ImageSet
from cloudseg.data.images.choose_reading import given_window
from cloudseg.data.images.files import first_too_large
from cloudseg.geometry.tiles import WHOLE, Window
from cloudseg.system.digests import digest_of
from cloudseg.system.errors import CloudsegError, result_or_error

_WINDOW_IMAGES = 100
_WINDOW_PIXELS = 16_384


class BandFolders(ImageSet):
    """Folders by their ids. `given` is the reading of the training images, if these are others."""

    key_name = "BandFolders"
    settings = ("window", "unlisted", "images", "test_images")

    def __init__(
        self, place: Path, folders: dict[str, Path], data: DataConfig, hashes: FileHashes, given: Reading | None
    ) -> None:
        bands = tuple(data.band_files or ())
        if not folders:
            raise CloudsegError(
                f"No folder in {place} has {band_files.files_of(Path(), bands)[0]}. Check data.band_files."
            )
        self.place = place
        self.folders = folders
        self.ids = list(folders)
        self.data = data
        self.hashes = hashes
        self.given = given
        self.plain = Reading(
            len(bands), own_window=True, band_files=bands, band_frame=data.band_frame, valid_file=data.valid_file
        )

    @property
    def channels(self) -> int:
        return self.plain.channels

    @property
    def pixel_formats(self) -> list[PixelFormat]:
        return [PixelFormat("float32", self.channels)]

    @cached_property
    def reading(self) -> Reading:
        if self.given or self.data.window == "each":
            return self.given or self.plain
        if self.data.window:
            return replace(self.plain, own_window=False, window=given_window(self.data.window, self.channels))
        folders = list(self.folders.values())[:: len(self.folders) // _WINDOW_IMAGES + 1]
        measured = (result_or_error(partial(self.plain.sample_file, each, _WINDOW_PIXELS)) for each in folders)
        samples = [each.sample(1) for each in measured if not isinstance(each, CloudsegError)]
        window = tuple(map(range_of, np.ma.concatenate(samples).T)) if samples else None
        return replace(self.plain, own_window=not window, window=window)

    @cached_property
    def _digests(self) -> dict[str, str]:
        names = [*self.plain.band_files, *filter(None, [self.plain.valid_file])]
        files = {name: band_files.files_of(folder, names) for name, folder in self.folders.items()}
        digests = self.hashes.of([file for own in files.values() for file in own])
        return {name: digest_of([digests[file] for file in own])[:24] for name, own in files.items()}

    def contents(self) -> object:
        return list(self._digests.items())

    def key_settings(self, typed: dict[str, Any]) -> dict[str, Any]:
        return typed | {"given": self.given and self.given.choices}

    def file(self, name: str) -> Path:
        return self.folders[name]

    def header(self, name: str) -> ImageHeader:
        header = result_or_error(partial(self.plain.header_of, self.folders[name]))
        if isinstance(header, CloudsegError):
            raise BadImage(*header.args)
        return ImageHeader(header.size, self._digests[name])

    @property
    def has_too_large(self) -> bool:
        return bool(first_too_large(list(self.folders.values()), self.plain))

    def check(self, name: str) -> None:
        self.reading.raster_of(self.folders[name]).read(np.s_[-1:, -1:])

    def no_data(self, names: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
        for name in names if self.plain.valid_file and not self.reading.by_window else ():
            found = result_or_error(partial(self.plain.measure_file, self.folders[name]))
            if not isinstance(found, CloudsegError) and found.no_data is not None:
                yield name, found.no_data

    def read(self, name: str, window: Window = WHOLE, reduction: int = 1) -> np.ndarray:
        return self.reading.read(self.folders[name])[window]
