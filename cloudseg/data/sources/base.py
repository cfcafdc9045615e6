"""The Source base class, and the simplest source: image files without labels."""

import copy
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np

from cloudseg.config.schema import DataConfig
from cloudseg.data.catalog import Catalog, Entry
from cloudseg.data.formats.images import read_header, read_image
from cloudseg.data.formats.rle_tables import RleTable
from cloudseg.data.sources import locate
from cloudseg.system.digests import digest_of, file_digests, stamp_of
from cloudseg.system.errors import CloudsegError, counted, some

# The keys that change what is read from the same files. Their names are hashed into the key of every store, so this
# list is released: a key that is added must stay out of the hash at its neutral value.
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
        return self.scan()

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
        return digest_of([self.kind, self.contents(), reading, self.data.frames > 1])


class FileSource(Source):
    """A folder or a list of image files."""

    kind = "FileSource"

    def __init__(self, images: Path, data: DataConfig, cache: Path | None) -> None:
        super().__init__(images, data)
        self.folder = images
        self.cache = cache
        self.paths = locate.list_images(images, data.pattern)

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
        try:
            size, deep, pages = read_header(path)
        except CloudsegError as error:
            self.problems.images.append(str(error))
            return None
        if deep and self.data.white_level is None:
            self.problems.warn(
                "16-bit images are scaled to 8 bits with 65535 as white. If they use less of the range, set "
                "data.white_level (4095 for 12 bits) to keep their contrast."
            )
        if pages > 1:
            self.problems.warn("Some TIFF files have several pages. Only the first is read.")
        return Entry(name, size, self.digests[path], size)

    def image(self, entry: Entry, reduction: int = 1) -> np.ndarray:
        path = self.paths[entry.id]
        try:
            return read_image(path, reduction, self.data.white_level)
        finally:
            self.check_unchanged([path])
