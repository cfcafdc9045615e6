"""The Entry: one image or volume of a catalog, with its labels."""

import base64
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from cloudseg.geometry import rle
from cloudseg.geometry.grid import Grid, tall
from cloudseg.geometry.regions import Box, Region
from cloudseg.geometry.resize import DownsampleMethod, Size, Tier, centres
from cloudseg.geometry.spacing import Spacing
from cloudseg.geometry.tiles import WHOLE, Window
from cloudseg.system.files import from_disk, to_disk

# Each field's name in the file. These are released: rename a field on the left only.
_ON_DISK = {
    "id": "id",
    "size": "size",
    "digest": "digest",
    "label_size": "label_size",
    "rles": "runs",
    "labelled": "labelled",
    "group": "group",
}


@dataclass(frozen=True)
class Entry:
    """One image. For a volume, the sizes are those of its tall image, and its RLE always goes along the rows."""

    id: str
    size: Size
    digest: str
    """A hash of the image's content."""
    label_size: Size
    """The size that its masks were drawn at."""
    rles: dict[int, bytes] = field(default_factory=dict)
    """The packed RLE edges of each class that is present."""
    labelled: bool = False
    group: str | None = None
    ignored: bytes | None = None
    """The packed edges of the pixels that count in neither loss nor score. No class has any of them."""
    objects: dict[int, list[bytes]] = field(default_factory=dict)
    """Each class's single objects, where they are kept. A class without any has its connected parts as objects."""
    spacing: Spacing | None = None
    grid: Grid | None = None
    """Only a volume has one."""
    region: Region | None = None
    """Only a block of a scene has one."""
    patient: str | None = None
    """A hash of the patient that its DICOM tags give."""

    def scene_at(self, tier: Tier) -> Size:
        """The size of a block's scene."""
        assert self.region
        return tier.size_for(self.region.size, self.spacing)

    def box_at(self, tier: Tier) -> Box:
        """Where a block lies in its scene at a tier."""
        assert self.region
        size = self.scene_at(tier)
        return self.region.box.scaled(self.region.size, size, tier.method).filled(size)

    @property
    def core(self) -> Window:
        """The part of it that is scored. For a block with a margin, that is not all."""
        return (
            self.region.core.within(self.region.box) if self.region and self.region.core != self.region.box else WHOLE
        )

    def size_at(self, tier: Tier) -> Size:
        if self.region:
            return self.box_at(tier).size
        return tall(self.grid.shape_at(tier)) if self.grid else tier.size_for(self.size, self.spacing)

    def sampler(self, size: Size | Tier | None, method: DownsampleMethod, order: str) -> rle.Sampler:
        """What draws its RLE at a size or a tier. A volume has no size but its own and a tier's."""
        if self.region and isinstance(size, Tier):
            on_the_scene = map(method.points, self.region.size, self.scene_at(size))
            axes = zip(on_the_scene, self.box_at(size).window, self.region.box, self.size, self.label_size)
            down, across = (
                centres(labels, length).take(points[part] - first, mode="clip")
                for points, part, first, length, labels in axes
            )
            return rle.Sampler(self.label_size, down, across, order)
        if not self.grid:
            target = self.size_at(size) if isinstance(size, Tier) else size or self.size
            return _sampler(self.size, self.label_size, target, method, order)
        shape = self.grid.shape
        assert isinstance(size, Tier) or size in (None, self.size)
        slices, rows, columns = map(method.points, shape, self.grid.shape_at(size) if isinstance(size, Tier) else shape)
        return rle.Sampler(self.size, (slices[:, None] * shape[1] + rows).ravel(), columns, "rows")

    def middle(self, pixels: np.ndarray, tier: Tier) -> np.ndarray:
        """Its pixels at a tier, or for a volume their middle slice."""
        if not self.grid:
            return pixels
        slices, rows, _ = self.grid.shape_at(tier)
        return pixels[slices // 2 * rows :][:rows]

    @property
    def sequence(self) -> str:
        """The folder that the image is in: frames of one sequence share it."""
        return self.id.rpartition("/")[0]

    @property
    def unit(self) -> str:
        """The independent unit that the image belongs to: its group, or else itself. Folds never split a unit."""
        return self.id if self.group is None else f"/{self.group}"

    def to_dict(self) -> dict[str, Any]:
        """What a plain image does not need is left out."""
        line = to_disk(self, _ON_DISK) | {"runs": {label: _text(packed) for label, packed in self.rles.items()}}
        later = {
            "ignored": self.ignored and _text(self.ignored),
            "objects": {label: list(map(_text, parts)) for label, parts in self.objects.items()},
            "spacing": self.spacing,
            "patient": self.patient,
            "grid": self.grid and asdict(self.grid),
            "region": self.region and vars(self.region),
        }
        return line | {name: value for name, value in later.items() if value}

    @staticmethod
    def from_dict(line: dict[str, Any]) -> "Entry":
        sizes = {name: tuple(line[name]) for name in ("size", "label_size")}
        runs = {int(label): base64.b64decode(text) for label, text in line["runs"].items()}
        return Entry(
            **from_disk(line | sizes | {"runs": runs}, _ON_DISK),
            ignored=base64.b64decode(line.get("ignored", "")) or None,
            objects={int(label): list(map(base64.b64decode, each)) for label, each in line.get("objects", {}).items()},
            spacing=tuple(line["spacing"]) if line.get("spacing") else None,
            patient=line.get("patient"),
            grid=Grid.from_dict(line["grid"]) if "grid" in line else None,
            region=Region.from_dict(line["region"]) if "region" in line else None,
        )


def slice_ids(name: str, grid: Grid) -> list[str]:
    """What a table calls each slice of a volume, in the stored order."""
    return list(grid.slice_ids) or [f"{name}_{index:04}" for index in range(grid.stored_shape[0])]


def _text(packed: bytes) -> str:
    return base64.b64encode(packed).decode()


@lru_cache(maxsize=64)
def _sampler(image: Size, labels: Size, target: Size, method: DownsampleMethod, order: str) -> rle.Sampler:
    def axis(image_length: int, label_length: int, target_length: int) -> np.ndarray:
        if type(method).points is DownsampleMethod.points:  # A centred grid is the same over any size.
            return centres(label_length, target_length)
        return centres(label_length, image_length)[method.points(image_length, target_length)]

    rows, columns = map(axis, image, labels, target)
    return rle.Sampler(labels, rows, columns, order)
