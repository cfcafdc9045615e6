"""The Source base class, and the simplest source: image files without labels."""

import copy
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from cloudseg.config.schema import DataConfig
from cloudseg.data.catalog import Catalog, Entry
from cloudseg.data.formats.images import read_header
from cloudseg.data.formats.reading import Reading
from cloudseg.data.formats.rle_tables import RleTable
from cloudseg.data.formats.stored import Header
from cloudseg.data.sources import locate
from cloudseg.data.sources.choose_reading import Chosen, choose_reading
from cloudseg.data.sources.plausibility import odd_labels
from cloudseg.data.tasks import for_task
from cloudseg.geometry.resize import Size, parse_size
from cloudseg.system.digests import digest_of, file_digests, stamp_of
from cloudseg.system.errors import CloudsegError, counted, some

# The keys that change what is read from the same files. Their names are hashed into the key of every store, so this
# list is released. A new key goes into `_LATER_KEYS`, which stay out of the hash at their neutral values.
_READING_KEYS = (
    "id_column",
    "class_column",
    "rle_column",
    "group_column",
    "classes",
    "order",
    "label_size",
    "unlisted",
    "skip_bad",
    "white_level",
)
_LATER_KEYS = (
    *("values", "ignore", "bands", "window", "orientation", "task", "objects"),
    *("rle_base", "rle_relative", "rle_empty", "columns"),
)

IN_THE_SAMPLE = "left out, since the sample names them as test images"


class FileChanged(CloudsegError):
    """A file was written after it was hashed. What was read from it must not be stored under that hash."""


@dataclass
class Problems:
    """What is wrong with a data set. Work goes on past each problem, so that all are reported at once."""

    rows: list[str] = field(default_factory=list)
    """Faults in the labels. They always stop the work."""
    images: list[str] = field(default_factory=list)
    """Missing and unreadable images. They stop it unless `data.skip_bad` is set."""
    duplicates: list[str] = field(default_factory=list)
    """Repeated rows. Training takes their union and warns; `inspect` counts them as problems."""
    warnings: list[str] = field(default_factory=list)
    """What may be a mistake, and does not stop the work."""

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)


class Source(ABC):
    """A data set as it lies on disk: labelled or unlabelled images, at their own size."""

    kind: ClassVar[str]
    """Its name in the keys of its stores. It is released: keep it if the class is renamed."""
    channels = 3

    def __init__(self, place: object, data: DataConfig) -> None:
        self.place = place
        self.data = data
        self.problems = Problems()
        self.watched: dict[Path, tuple[object, str]] = {}
        """Each file that was hashed: its stamp from just before that, and its hash."""

    def hashed(self, paths: Sequence[Path], cache: Path | None) -> dict[Path, str]:
        """Each file's hash. `check_unchanged` then watches these files."""
        stamps = {path: stamp_of(path) for path in paths}
        digests = file_digests(paths, cache)
        self.watched = {path: (stamps[path], digest) for path, digest in digests.items()} | self.watched
        return digests

    def _has_changed(self, path: Path) -> bool:
        stamp, digest = self.watched[path]
        # A stamp alone proves nothing: a mounted bucket may give a file a new one at any time.
        return stamp_of(path) != stamp and file_digests([path], None)[path] != digest

    def check_unchanged(self, paths: Iterable[Path] | None = None) -> None:
        """Raise an error if any of these files, or of all that were hashed, has been written since."""
        if changed := [path for path in paths or self.watched if path in self.watched and self._has_changed(path)]:
            raise FileChanged(
                f"{some(changed, 3)} changed while cloudseg was reading the data. Run the same command again, once "
                "nothing is writing there."
            )

    @abstractmethod
    def contents(self) -> object:
        """Names and hashes of everything that is read, found without parsing or decoding it."""

    @abstractmethod
    def scan(self) -> Catalog:
        """Read the labels and the images' sizes. What is wrong goes to `problems`."""

    @abstractmethod
    def image(self, entry: Entry, reduction: int = 1) -> np.ndarray:
        """(H, W, channels) uint8. It may come `reduction` times smaller, where that is cheaper."""

    @cached_property
    def catalog(self) -> Catalog:
        return for_task(self.scan(), self.data.task, self.place)

    def sample(self, count: int) -> "Source":
        """The same source, cut off after `count` labelled images. Its stores belong in a scratch folder."""
        labelled = [index for index, entry in enumerate(self.catalog.entries) if entry.labelled][:count]
        sample = copy.copy(self)
        sample.catalog = self.catalog.take(range(labelled[0], labelled[-1] + 1))
        return sample

    @cached_property
    def key(self) -> str:
        """A hash of all that is read, and of how. A store is found by it."""
        reading = {name: getattr(self.data, name) for name in _READING_KEYS}
        return digest_of([self.kind, self.contents(), reading | self.later_settings(), self.data.frames > 1])

    def later_settings(self) -> dict[str, Any]:
        """Those of `_LATER_KEYS` that are set."""
        neutral = DataConfig()
        return {name: value for name in _LATER_KEYS if (value := getattr(self.data, name)) != getattr(neutral, name)}


class FileSource(Source):
    """A folder or a list of image files."""

    kind = "FileSource"

    def __init__(
        self,
        images: Path,
        data: DataConfig,
        cache: Path | None,
        paths: dict[str, Path] | None = None,
        reading: Reading | None = None,
    ) -> None:
        super().__init__(images, data)
        self.folder = images
        self.cache = cache
        self.paths = paths or locate.with_ids(locate.list_images(images, data.pattern), data.id_pattern)
        self.given_reading = reading and replace(reading, white_level=data.white_level)
        self.scaled_like: Reading | None = None
        """The bands and window of the data set that this one is added to. Its orientation is its own."""

    @cached_property
    def headers(self) -> dict[Path, Header | CloudsegError]:
        def header_of(path: Path) -> Header | CloudsegError:
            try:
                return read_header(path)
            except CloudsegError as error:
                return error.with_traceback(None)

        return {path: header_of(path) for path in self.paths.values()}

    @cached_property
    def _chosen(self) -> Chosen:
        if self.given_reading:
            return Chosen(self.given_reading, [], [])
        names = {path: name for name, path in self.paths.items()}
        headers = {path: header for path, header in self.headers.items() if isinstance(header, Header)}
        chosen = choose_reading(self.data, headers, lambda path: self.mask_size(names[path]))
        if not self.scaled_like:
            return chosen
        return chosen._replace(reading=replace(self.scaled_like, upright=chosen.reading.upright), notes=[])

    @property
    def reading(self) -> Reading:
        return self._chosen.reading

    @property
    def channels(self) -> int:  # type: ignore[override]
        return self.reading.channels

    def mask_size(self, name: str) -> Size | None:
        """The size of an image's masks, if that is known without reading them."""
        return parse_size(self.data.label_size, "data.label_size") if self.data.label_size else None

    def later_settings(self) -> dict[str, Any]:
        if self.given_reading:
            return self.given_reading.choices
        return super().later_settings() | ({"scaled_like": self.scaled_like.choices} if self.scaled_like else {})

    @cached_property
    def catalog(self) -> Catalog:
        reading, notes, warnings = self._chosen
        self.problems.warnings += warnings
        catalog = for_task(self.scan(), self.data.task, self.place)
        self.problems.warnings += odd_labels(catalog)
        return replace(catalog, reading=reading, notes=[*catalog.notes, *notes])

    @cached_property
    def digests(self) -> dict[Path, str]:
        return self.hashed(list(self.paths.values()), self.cache)

    @cached_property
    def in_the_sample(self) -> list[str]:
        """The images that the sample names, unless the test images have a folder of their own."""
        sample = locate.find(self.data, "sample")
        test = locate.find(self.data, "test_images")
        if not sample or self.data.frames > 1 or (test and not test.samefile(self.folder)):
            return []
        find = locate.Finder(self.paths)
        found = set()
        with suppress(CloudsegError):  # A bad sample is refused where it is needed.
            for name in {row.image for row in RleTable(sample, self.data).rows([])}:
                with suppress(CloudsegError):
                    found.add(find(name))
        return [name for name in self.paths if name in found]

    def without_test_images(self, unlabelled: Iterable[str]) -> tuple[set[str], list[str]]:
        """Those of some unlabelled images that are test images, which must not be trained on as empty, and a note."""
        unlabelled = set(unlabelled)
        test = [name for name in self.in_the_sample if name in unlabelled]
        how = "" if self.data.test_images else f" To predict them, add {shlex.quote(f'data.test_images={self.folder}')}"
        return set(test), [f"{counted(len(test), 'image')} ({some(test, 3)}): {IN_THE_SAMPLE}.{how}"] * bool(test)

    def contents(self) -> object:
        return [(name, self.digests[path]) for name, path in self.paths.items()]

    def scan(self) -> Catalog:
        return Catalog([entry for entry in map(self.unlabelled, self.paths) if entry])

    def unlabelled(self, name: str) -> Entry | None:
        """The entry for one file, or None if it is unreadable, which is noted in `problems`."""
        path = self.paths[name]
        header = self.headers[path]
        if isinstance(header, CloudsegError):
            self.problems.images.append(str(header))
            return None
        reading = self.reading
        fitting = (1, 3, *([4] if self.given_reading else [])) if reading.channels == 3 else (reading.channels,)
        if not reading.bands and header.bands not in fitting:
            self.problems.images.append(
                f"{path}: it has {counted(header.bands, 'band')}, unlike most of the training images; data.bands picks "
                "those that all share"
            )
            return None
        if self.given_reading and header.dtype == "uint16" and not (reading.choices or reading.white_level):
            self.problems.warn("16-bit test images are scaled to 8 bits with 65535 as white.")
        if self.given_reading and header.is_turned and not reading.upright and self.data.orientation == "auto":
            self.problems.warn("Some test images have an EXIF orientation. They are read as stored, as in training.")
        size = reading.size_of(header)
        return Entry(name, size, self.digests[path] + "+" * header.scrambled_in_version_1, size)

    def image(self, entry: Entry, reduction: int = 1) -> np.ndarray:
        path = self.paths[entry.id]
        try:
            return self.reading.read(path, reduction)
        finally:
            self.check_unchanged([path])
