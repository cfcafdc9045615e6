"""All that is known of a data set apart from its pixels. Stores and run folders each keep a copy."""

import base64
import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import zstandard

from cloudseg import rle
from cloudseg.errors import CloudsegError, some
from cloudseg.files import check_version, reading, replacing
from cloudseg.resize import METHODS, Method, Size, centres, show_size

VERSION = 1
MAX_CLASSES = 256


def pack(edges: np.ndarray) -> bytes:
    """Edges, compressed. Neighbouring runs are alike, so the competition's 200 MB of labels take about 3."""
    steps = edges.astype("<u4")
    steps[1:] -= steps[:-1]
    packed = zstandard.compress(steps.tobytes(), 1)
    return bytes(memoryview(packed))  # zstandard's result keeps its worst-case allocation.


def unpack(packed: bytes) -> np.ndarray:
    return np.frombuffer(zstandard.decompress(packed), "<u4").cumsum(dtype=np.int64)


NO_RUNS = pack(rle.NO_EDGES)


def check_class_count(classes: Iterable[object], where: object) -> None:
    names = list(classes)
    if len(names) > MAX_CLASSES:
        raise CloudsegError(
            f"{where} has more than the limit of {MAX_CLASSES} classes ({some(names)}). "
            "Check that what was read as a class is one."
        )


@dataclass(frozen=True)
class Entry:
    """One image. `runs` holds the packed edges, over `label_size`, of each class that is present."""

    id: str
    size: Size
    digest: str
    label_size: Size
    runs: dict[int, bytes] = field(default_factory=dict)
    labelled: bool = False
    group: str | None = None

    @property
    def sequence(self) -> str:
        """The folder that the image is in: frames of one sequence share it."""
        return self.id.rpartition("/")[0]

    @property
    def unit(self) -> str:
        """A name for its group, or else for the image itself: what is independent of the others."""
        return self.id if self.group is None else f"/{self.group}"


@dataclass(frozen=True)
class Catalog:
    entries: list[Entry]
    classes: list[str] = field(default_factory=list)
    order: str = "columns"
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """Warnings about the data, kept so that they are repeated whenever it is trained on."""
    skipped: list[str] = field(default_factory=list)
    """The problems that `data.skip_bad` passed over."""

    def __len__(self) -> int:
        return len(self.entries)

    @cached_property
    def ids(self) -> list[str]:
        return [entry.id for entry in self.entries]

    @cached_property
    def presence(self) -> np.ndarray:
        """(images, classes): is the mask non-empty?"""
        present = np.zeros((len(self), len(self.classes)), bool)
        for row, entry in zip(present, self.entries):
            row[list(entry.runs)] = True
        return present

    @cached_property
    def digest(self) -> str:
        """A hash of the images and labels, whatever the folder and however the table was saved."""
        digest = hashlib.sha256(json.dumps([self.classes, self.order]).encode())
        for entry in self.entries:
            digest.update(json.dumps([entry.id, entry.digest, entry.label_size, sorted(entry.runs)]).encode())
            for _, packed in sorted(entry.runs.items()):
                digest.update(zstandard.decompress(packed))
        return digest.hexdigest()

    @property
    def twins(self) -> str | None:
        """A warning, if some labelled images are copies of others in another group."""
        copies: dict[str, dict[str, str]] = {}
        for entry in self.entries:
            copies.setdefault(entry.digest, {})[entry.group or entry.id] = entry.id
        found = [" = ".join(list(ids.values())[:2]) for ids in copies.values() if len(ids) > 1]
        return (
            f"Some images are duplicates of others, which can leak across folds: {some(found, 3)}." if found else None
        )

    def turned(self, size: Size | None) -> str | None:
        """A warning, if `size` has the images' shape but for being written width first."""
        shapes = {height / width for height, width in (entry.size for entry in self.entries)}
        if size is None or not all(abs(shape * size[0] / size[1] - 1) < 0.1 < abs(shape - 1) for shape in shapes):
            return None
        return f"resize={show_size(size)} stretches the images. Sizes are height x width: {show_size(size[::-1])}?"

    @property
    def units(self) -> np.ndarray:
        """A number for each image's `unit`."""
        numbers: dict[str, int] = {}
        return np.array([numbers.setdefault(entry.unit, len(numbers)) for entry in self.entries], int)

    def take(self, indices: Iterable[int]) -> "Catalog":
        return replace(self, entries=[self.entries[index] for index in indices])

    def masks(self, index: int, size: Size | None = None, method: Method = METHODS["nearest"]) -> np.ndarray:
        """(classes, height, width) 0/1, on the grid that `method` lays over the image."""
        entry = self.entries[index]
        size = size or entry.size
        sample = _sampler(entry.size, entry.label_size, size, method, self.order)
        masks = np.zeros((len(self.classes), *size), np.uint8)
        for label, packed in entry.runs.items():
            masks[label] = sample(unpack(packed))
        return masks

    def save(self, path: Path) -> None:
        entries = [
            {**vars(entry), "runs": {label: base64.b64encode(runs).decode() for label, runs in entry.runs.items()}}
            for entry in self.entries
        ]
        head = {item.name: getattr(self, item.name) for item in fields(self) if item.name != "entries"}
        with replacing(path) as file:
            for line in ({"format_version": VERSION, "images": len(self), **head}, *entries):
                file.write(json.dumps(line).encode() + b"\n")

    @staticmethod
    def load(path: Path, cure: str) -> "Catalog":
        with reading(path, cure), path.open("rb") as file:
            head = json.loads(file.readline())
            check_version(path, head.pop("format_version"), VERSION)
            entries = []
            for _ in range(head.pop("images")):
                line = json.loads(file.readline())
                line["runs"] = {int(label): base64.b64decode(runs) for label, runs in line["runs"].items()}
                line["size"], line["label_size"] = tuple(line["size"]), tuple(line["label_size"])
                entries.append(Entry(**line))
            return Catalog(entries, **head)


@lru_cache(maxsize=64)
def _sampler(image: Size, labels: Size, target: Size, method: Method, order: str) -> rle.Sampler:
    def axis(image_length: int, label_length: int, target_length: int) -> np.ndarray:
        if type(method).points is Method.points:  # A centred grid is the same over any size.
            return centres(label_length, target_length)
        return centres(label_length, image_length)[method.points(image_length, target_length)]

    rows, columns = map(axis, image, labels, target)
    return rle.Sampler(labels, rows, columns, order)
