"""The catalog: a data set's ids, sizes and labels, without its pixels. Stores and run folders each keep a copy."""

import hashlib
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import zstandard

from cloudseg.config.mask_values import BACKGROUND
from cloudseg.config.target import Target
from cloudseg.data.cases.entry import Entry, slice_ids
from cloudseg.data.cases.packed import EMPTY_RLE, unpack
from cloudseg.data.formats.overlays import Colour, colours_of
from cloudseg.data.formats.reading import Reading
from cloudseg.data.formats.stored import ImageKind
from cloudseg.geometry import rle
from cloudseg.geometry.objects import Objects, components
from cloudseg.geometry.resize import METHODS, DownsampleMethod, Size, Tier, show_size
from cloudseg.geometry.solids import Solid
from cloudseg.system.errors import CloudsegError, some
from cloudseg.system.files import check_version, from_disk, reading, replacing, to_disk
from cloudseg.tasks import TASKS, task_named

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
    kinds: list[ImageKind] = field(default_factory=list)
    """How the images are stored. It is empty in a catalog that did not record it."""
    legend: dict[str, str] = field(default_factory=dict)
    """If the labels are values in mask files: each value's class, or "background" or "ignore"."""
    palette: dict[str, str] = field(default_factory=dict)
    """If those values are a palette's indices: each class's colour."""
    categories: dict[str, str] = field(default_factory=dict)
    """If the labels are shapes with numbered classes, as in COCO and YOLO: the class of each number, used or not."""
    bad_images: list[str] = field(default_factory=list)
    """The ids of the images that were missing or unreadable."""

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def classes(self) -> list[str]:
        return list(self.target.classes)

    @property
    def colours(self) -> list[Colour]:
        return colours_of(self.classes, self.legend, self.palette)

    @property
    def has_volumes(self) -> bool:
        return bool(self.entries[0].grid) if self.entries else self.reading.has_volumes

    @property
    def noun(self) -> str:
        """What messages call one of its entries."""
        return "volume" if self.has_volumes else "block" if self.has_scenes else "image"

    @property
    def has_scenes(self) -> bool:
        """Whether its entries are the blocks of scenes."""
        return bool(self.entries and self.entries[0].region)

    @property
    def scenes(self) -> dict[str, list[int]]:
        """The positions of each scene's blocks, by the scene's id."""
        found: dict[str, list[int]] = {}
        for index, entry in enumerate(self.entries):
            if entry.region:
                found.setdefault(entry.region.scene, []).append(index)
        return found

    def as_many_as(self, sizes: Sequence[Size]) -> int:
        """How many of its entries take as long to predict as images of these sizes. Only blocks go by their area."""
        if not self.has_scenes:
            return len(sizes)
        return math.ceil(sum(map(math.prod, sizes)) / np.mean([math.prod(entry.size) for entry in self.entries]))

    @property
    def most_voxels(self) -> int:
        """Those of its largest volume. It is 0 for images."""
        return max((math.prod(entry.size) for entry in self.entries if entry.grid), default=0)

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
            digest.update(json.dumps([entry.id, entry.digest, entry.label_size, sorted(entry.rles)]).encode())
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
        shapes = {height / width for height, width in (entry.size for entry in self.entries)}
        if (
            size is None
            or self.has_volumes
            or self.has_scenes
            or not all(abs(shape * size[0] / size[1] - 1) < 0.1 < abs(shape - 1) for shape in shapes)
        ):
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
        """(classes, height, width) 0/1, on the grid that `method` lays over the image."""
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
        """(height, width) 0/1: the pixels that count in neither loss nor score."""
        entry = self.entries[index]
        return entry.sampler(size, method, self.order)(unpack(entry.ignored or EMPTY_RLE))

    def counted(self, index: int, size: Size | None = None) -> np.ndarray | None:
        """(height, width) uint8: 0 at ignored pixels and 255 elsewhere. It is None if no pixel is ignored."""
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
            else Objects.in_labels(components(sample(unpack(entry.rles.get(label, EMPTY_RLE)))))
            for label in range(len(self.classes))
        ]

    def solids(self, index: int) -> list[Solid]:
        """Each class's mask in a volume."""
        entry = self.entries[index]
        assert entry.grid
        return [
            Solid(unpack(entry.rles.get(label, EMPTY_RLE)), entry.grid, name != BACKGROUND)
            for label, name in enumerate(self.classes)
        ]

    def foreground(self, index: int) -> Solid:
        """The voxels of a volume that have any class but the background."""
        solids = self.solids(index)
        return Solid(rle.union([each.edges for each in solids if each.is_scored]), solids[0].grid)

    def in_slices(self) -> "Catalog":
        """The images that a table has rows for: those of the catalog, or each slice of its volumes."""
        entries = [
            Entry(name, entry.grid.stored_shape[1:], entry.digest, entry.grid.stored_shape[1:])
            for entry in self.entries
            if entry.grid
            for name in slice_ids(entry.id, entry.grid)
        ]
        return replace(self, entries=entries) if self.has_volumes else self

    def mask_point(self, index: int, random: np.random.Generator) -> np.ndarray | None:
        """A random pixel of one of an image's classes, as (y, x) from 0 to 1. Each class is as likely."""
        entry = self.entries[index]
        if not entry.rles:
            return None
        spans = unpack(entry.rles[int(random.choice(sorted(entry.rles)))]).reshape(-1, 2)
        lengths = np.diff(spans)[:, 0]
        pixel = random.integers(*random.choice(spans, p=lengths / lengths.sum()))
        place = np.unravel_index(pixel, entry.label_size, "F" if self.order == "columns" else "C")
        return np.asarray((np.array(place) + 0.5) / entry.label_size)

    def all_masks(self, index: int, tier: Tier) -> np.ndarray:
        """What a store holds of a case: the classes' masks, any that the task adds, and any ignored pixels."""
        masks, extra = self.masks(index, tier, tier.method), self.target.task.extra_targets(self, index, tier)
        if self.target.ignores:
            extra.append(self.ignored(index, tier, tier.method))
        return np.stack([*masks, *extra]) if extra else masks

    def save(self, path: Path) -> None:
        """Write JSON lines: one for the catalog, then one for each entry."""
        head: dict[str, Any] = {
            "format_version": VERSION if self.has_volumes or self.has_scenes else 1,
            "images": len(self),
            "classes": self.classes,
        }
        head |= to_disk(self, _CATALOG_ON_DISK) | {"notes": self.notes}
        # What a plain data set does not need is left out.
        later = {
            "reading": self.reading.choices,
            "task": self.target.task != task_named() and self.target.task.name,
            "ignores": self.target.ignores,
            "kinds": self.kinds,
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
            entries = [Entry.from_dict(json.loads(file.readline())) for _ in range(head["images"])]
            target = target_of(entries, head.get("task", TASKS[0]), head["classes"])
            return Catalog(
                entries,
                replace(target, ignores=head.get("ignores", False)),
                notes=head["notes"],
                **from_disk(head, _CATALOG_ON_DISK),
                reading=Reading.from_dict(head.get("reading", {})),
                kinds=[ImageKind(*each) for each in head.get("kinds", ())],
                legend=head.get("legend", {}),
                palette=head.get("palette", {}),
                categories=head.get("categories", {}),
                bad_images=head.get("bad_images", []),
            )


def target_of(entries: Sequence[Entry], task: str, classes: Iterable[str]) -> Target:
    """The target of these images under a task. It keeps objects and ignores pixels if any of them has some."""
    by_objects = any(entry.objects for entry in entries)
    return Target.of(task, classes, by_objects=by_objects, ignores=any(entry.ignored for entry in entries))
