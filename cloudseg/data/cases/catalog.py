"""The catalog: a data set's ids, sizes and labels, without its pixels. Stores and run folders each keep a copy."""

import hashlib
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import zstandard

from cloudseg.config.target import Target
from cloudseg.data.cases.entry import Entry
from cloudseg.data.cases.packed import EMPTY_RLE, unpack
from cloudseg.data.formats.overlays import Colour, colours_of
from cloudseg.data.formats.reading import Reading
from cloudseg.data.formats.stored import PixelFormat
from cloudseg.geometry import rle
from cloudseg.geometry.objects import Objects
from cloudseg.geometry.resize import METHODS, DownsampleMethod, Size, Tier, in_rows, show_size
from cloudseg.kinds import kind_named, kind_of_line
from cloudseg.system.errors import CloudsegError, some
from cloudseg.system.files import check_version, from_disk, reading, replacing, to_disk
from cloudseg.tasks import TASKS, task_named

if TYPE_CHECKING:
    from cloudseg.kinds.base import Kind

VERSION = 2
"""Version 2 adds volumes and scenes. A catalog of images is still written as version 1."""
MAX_CLASSES = 256

# Each field's name in the file. These are released: rename a field on the left only.
_CATALOG_ON_DISK = {
    "order": "order",
    "warnings": "doubts",
    "skipped": "skipped",
}


def check_class_count(classes: Iterable[object], where: object) -> None:
    names = list(classes)
    if len(names) > MAX_CLASSES:
        raise CloudsegError(
            f"{where} has more than the limit of {MAX_CLASSES} classes ({some(names)}). "
            "Check that what was read as a class is one."
        )


@dataclass(frozen=True)
class Catalog:
    entries: list[Entry]
    target: Target = field(default_factory=Target)
    order: str = "columns"
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """Warnings about the data, kept so that they are repeated whenever it is trained on."""
    skipped: list[str] = field(default_factory=list)
    """The problems that `data.skip_bad` passed over."""
    reading: Reading = field(default_factory=Reading)
    pixel_formats: list[PixelFormat] = field(default_factory=list)
    """How the images are stored. It is empty in a catalog that did not record it."""
    legend: dict[str, str] = field(default_factory=dict)
    """If the labels are values in mask files: each value's class, or "background" or "ignore"."""
    palette: dict[str, str] = field(default_factory=dict)
    """If those values are a palette's indices: each class's colour."""
    categories: dict[str, str] = field(default_factory=dict)
    """If the labels are shapes with numbered classes, as in COCO and YOLO: the class of each number, used or not."""
    bad_images: list[str] = field(default_factory=list)
    """The ids of the images that were missing or unreadable."""
    kind: "Kind" = field(default_factory=kind_named)

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def classes(self) -> list[str]:
        return list(self.target.classes)

    @property
    def colours(self) -> list[Colour]:
        return colours_of(self.classes, self.legend, self.palette)

    @property
    def noun(self) -> str:
        """What messages call one of its entries."""
        return self.kind.noun

    @property
    def cases(self) -> dict[str, list[int]]:
        """The positions of each case's entries, by the case's id."""
        found: dict[str, list[int]] = {}
        for index, entry in enumerate(self.entries):
            found.setdefault(entry.case, []).append(index)
        return found

    @property
    def is_divided(self) -> bool:
        """Whether its entries are parts of cases."""
        return any(entry.case != entry.id for entry in self.entries[:1])

    @property
    def whole_cases(self) -> "Catalog":
        """An entry for each case, for choosing folds: it has an id, a group and the classes that occur."""
        if not self.is_divided:
            return self

        def whole(name: str, own: list[Entry]) -> Entry:
            present = {label: EMPTY_RLE for each in own for label in each.rles}
            first = {item.name: getattr(own[0], item.name) for item in fields(Entry)}
            return replace(Entry(**first), id=name, rles=present, objects={})

        entries = [whole(name, self.take(rows).entries) for name, rows in self.cases.items()]
        return replace(self, entries=entries, kind=kind_named())

    @property
    def without_groups(self) -> "Catalog":
        return replace(self, entries=[replace(entry, group=None) for entry in self.entries])

    @cached_property
    def most_pixels(self) -> int:
        """Those of its largest entry, if its kind's are so large that memory limits how many are worked on at once."""
        return max((math.prod(entry.size) for entry in self.entries), default=0) if self.kind.is_large else 0

    @cached_property
    def ids(self) -> list[str]:
        return [entry.id for entry in self.entries]

    @cached_property
    def presence(self) -> np.ndarray:
        """(images, classes) booleans: whether each mask has any pixel."""
        present = np.zeros((len(self), len(self.classes)), bool)
        for row, entry in zip(present, self.entries):
            row[list(entry.rles)] = True
        return present

    @cached_property
    def has_mask(self) -> np.ndarray:
        """For each image, whether it has any class but the background."""
        return np.asarray(self.presence[:, self.target.foreground].any(axis=1))

    @cached_property
    def shares(self) -> np.ndarray:
        """Each class's share of an image's pixels, averaged over the images."""
        total = np.zeros(len(self.classes))
        area = cache(lambda packed: rle.area(unpack(packed)))  # A catalog of tiles or slices repeats its entries.
        for entry in self.entries:
            for label, packed in entry.rles.items():
                total[label] += area(packed) / math.prod(entry.label_size)
        return total / max(len(self), 1)

    @cached_property
    def objects_digest(self) -> str:
        """A hash of how the masks are divided into objects, which `digest` leaves out."""
        digest = hashlib.sha256()
        for entry in self.entries:
            for label, parts in sorted(entry.objects.items()):
                digest.update(json.dumps([entry.id, label]).encode())
                for part in sorted(map(zstandard.decompress, parts)):
                    digest.update(len(part).to_bytes(8, "little") + part)
        return digest.hexdigest()

    @cached_property
    def digest(self) -> str:
        """A hash of the images and labels, whatever the folder and however the table was saved."""
        digest = hashlib.sha256(json.dumps([self.classes, self.order]).encode())
        for entry in self.entries:
            digest.update(json.dumps([entry.id, entry.digest, in_rows(entry.label_size), sorted(entry.rles)]).encode())
            for _, packed in sorted(entry.rles.items()):
                digest.update(zstandard.decompress(packed))
            if entry.ignored:
                digest.update(b"ignored" + zstandard.decompress(entry.ignored))
        return digest.hexdigest()

    def warnings_at(self, size: Size | None) -> list[str]:
        """Everything to warn of when this data is resized to `size`."""
        return [*self.warnings, *filter(None, [self._swapped_size_warning(size)])]

    def _swapped_size_warning(self, size: Size | None) -> str | None:
        """A warning if `size` would have the images' shape had it not been written width first."""
        shapes = {height / width for *_, height, width in (entry.case_size for entry in self.entries)}
        if size is None or not all(abs(shape * size[0] / size[1] - 1) < 0.1 < abs(shape - 1) for shape in shapes):
            return None
        return f"resize={show_size(size)} stretches the images. Sizes are height x width: {show_size(size[::-1])}?"

    @property
    def members(self) -> dict[str, list[int]]:
        """The positions of each unit's images, by the unit's name."""
        members: dict[str, list[int]] = {}
        for index, entry in enumerate(self.entries):
            members.setdefault(entry.unit, []).append(index)
        return members

    @property
    def units(self) -> np.ndarray:
        """For each image, the number of its unit."""
        numbers = {name: number for number, name in enumerate(self.members)}
        return np.array([numbers[entry.unit] for entry in self.entries], int)

    def take(self, indices: Iterable[int]) -> "Catalog":
        return replace(self, entries=[self.entries[index] for index in indices])

    def renumbered(self, classes: Sequence[str], labels: Sequence[int]) -> "Catalog":
        """The catalog under other classes. `labels` has the position among those of each present class."""

        def moved(entry: Entry) -> Entry:
            rles = {labels[label]: each for label, each in entry.rles.items()}
            return replace(entry, rles=rles, objects={labels[label]: each for label, each in entry.objects.items()})

        return replace(self, target=self.target.with_classes(classes), entries=list(map(moved, self.entries)))

    def masks(
        self, index: int, size: Size | Tier | None = None, method: DownsampleMethod = METHODS["nearest"]
    ) -> np.ndarray:
        """(classes, *size) 0/1, on the grid that `method` lays over the entry."""
        entry = self.entries[index]
        sample = entry.sampler(size, method, self.order)
        masks = np.zeros(
            (len(self.classes), *(entry.size_at(size) if isinstance(size, Tier) else size or entry.size)), np.uint8
        )
        for label, packed in entry.rles.items():
            masks[label] = sample(unpack(packed))
        return masks

    def ignored(
        self, index: int, size: Size | Tier | None = None, method: DownsampleMethod = METHODS["nearest"]
    ) -> np.ndarray:
        """0/1: the pixels that count in neither loss nor score."""
        entry = self.entries[index]
        return entry.sampler(size, method, self.order)(unpack(entry.ignored or EMPTY_RLE))

    def counted(self, index: int, size: Size | None = None) -> np.ndarray | None:
        """uint8: 0 at ignored pixels and 255 elsewhere. It is None if no pixel is ignored."""
        return self.ignored(index, size) - np.uint8(1) if self.entries[index].ignored else None

    def objects(
        self, index: int, size: Size | Tier | None = None, method: DownsampleMethod = METHODS["nearest"]
    ) -> list[Objects]:
        """Each class's objects."""
        entry = self.entries[index]
        sample = entry.sampler(size, method, self.order)
        return [
            Objects(*sample.pixels_of([unpack(part) for part in entry.objects[label]]))
            if label in entry.objects
            else entry.parts_of(sample(unpack(entry.rles.get(label, EMPTY_RLE))))
            for label in range(len(self.classes))
        ]

    def mask_point(self, index: int, random: np.random.Generator) -> np.ndarray | None:
        """A random pixel of one of an entry's classes, from 0 to 1 along each axis. Each class is as likely."""
        entry = self.entries[index]
        if not entry.rles:
            return None
        spans = unpack(entry.rles[int(random.choice(sorted(entry.rles)))]).reshape(-1, 2)
        lengths = np.diff(spans)[:, 0]
        pixel = random.integers(*random.choice(spans, p=lengths / lengths.sum()))
        return entry.place_of(int(pixel), self.order)

    def all_masks(self, index: int, tier: Tier) -> np.ndarray:
        """What a store holds of a case: the classes' masks, any that the task adds, and any ignored pixels."""
        masks, extra = self.masks(index, tier, tier.method), self.target.task.extra_targets(self, index, tier)
        if self.target.ignores:
            extra.append(self.ignored(index, tier, tier.method))
        return np.stack([*masks, *extra]) if extra else masks

    def save(self, path: Path) -> None:
        """Write JSON lines: one for the catalog, then one for each entry."""
        head: dict[str, Any] = {
            "format_version": 1 if self.kind == kind_named() else VERSION,
            "images": len(self),
            "classes": self.classes,
        }
        head |= to_disk(self, _CATALOG_ON_DISK) | {"notes": self.notes}
        # What a plain data set does not need is left out.
        later = {
            "reading": self.reading.choices,
            "task": self.target.task != task_named() and self.target.task.name,
            "ignores": self.target.ignores,
            "kinds": self.pixel_formats,
            "legend": self.legend,
            "palette": self.palette,
            "categories": self.categories,
            "bad_images": self.bad_images,
        }
        head |= {name: value for name, value in later.items() if value}
        with replacing(path) as file:
            file.write(json.dumps(head).encode() + b"\n")
            for entry in self.entries:
                file.write(json.dumps(entry.to_dict()).encode() + b"\n")

    @staticmethod
    def load(path: Path, cure: str) -> "Catalog":
        with reading(path, cure), path.open("rb") as file:
            head = json.loads(file.readline())
            check_version(path, head["format_version"], VERSION)
            lines = [json.loads(file.readline()) for _ in range(head["images"])]
            kind = kind_of_line(lines[0] if lines else {})
            entries = list(map(kind.entry_from, lines))
            target = target_of(entries, head.get("task", TASKS[0]), head["classes"])
            return Catalog(
                entries,
                replace(target, ignores=head.get("ignores", False)),
                notes=head["notes"],
                **from_disk(head, _CATALOG_ON_DISK),
                reading=Reading.from_dict(head.get("reading", {})),
                pixel_formats=[PixelFormat(*each) for each in head.get("kinds", ())],
                legend=head.get("legend", {}),
                palette=head.get("palette", {}),
                categories=head.get("categories", {}),
                bad_images=head.get("bad_images", []),
                kind=kind,
            )


def target_of(entries: Sequence[Entry], task: str, classes: Iterable[str]) -> Target:
    """The target of these images under a task. It keeps objects and ignores pixels if any of them has some."""
    by_objects = any(entry.objects for entry in entries)
    return Target.of(task, classes, by_objects=by_objects, ignores=any(entry.ignored for entry in entries))
