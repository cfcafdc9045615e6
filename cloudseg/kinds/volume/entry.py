"""A volume in a catalog."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, cast

import numpy as np

from cloudseg.config.mask_values import BACKGROUND
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.entry import Entry
from cloudseg.data.cases.packed import EMPTY_RLE, unpack
from cloudseg.geometry import rle
from cloudseg.geometry.grid import Grid, resampled, restored
from cloudseg.geometry.objects import Objects
from cloudseg.geometry.resize import DownsampleMethod, Size, Tier, in_rows
from cloudseg.geometry.solids import Mask3D
from cloudseg.kinds.volume.cores import solid_cores


@dataclass(frozen=True, kw_only=True)
class Volume(Entry):
    """Its sizes have three axes, and its RLE always goes along the rows."""

    grid: Grid

    def size_at(self, tier: Tier) -> Size:
        return self.grid.shape_at(tier)

    def size_near(self, wanted: Size) -> Size:
        return self.size

    def sampler(self, size: Size | Tier | None, method: DownsampleMethod, order: str) -> rle.Sampler:
        target = self.size_at(size) if isinstance(size, Tier) else size or self.size
        return rle.Sampler.in_volume(self.size, *map(method.points, self.size, target))

    def encoded(self, mask: np.ndarray, order: str) -> np.ndarray:
        return Mask3D.of(mask, self.grid).edges

    def place_of(self, pixel: int, order: str) -> np.ndarray:
        return super().place_of(pixel, "rows")

    def resized(self, pixels: np.ndarray, tier: Tier, resize: Callable[[np.ndarray, Size], np.ndarray]) -> np.ndarray:
        return resampled(pixels, self.size_at(tier), resize)

    def restored(self, maps: np.ndarray, method: DownsampleMethod, size: Size) -> np.ndarray:
        return restored(maps, size, method)

    def parts_of(self, mask: np.ndarray) -> Objects:
        return Objects.in_labels(Mask3D.of(mask, Grid(mask.shape)).numbered())

    def cores(self, by_class: Sequence[Objects], tier: Tier) -> np.ndarray:
        size = self.size_at(tier)
        return solid_cores(by_class, size, np.multiply(self.grid.steps, self.size) / size)

    def masks_3d(self, classes: Sequence[str]) -> list[Mask3D]:
        return [
            Mask3D(unpack(self.rles.get(label, EMPTY_RLE)), self.grid, name != BACKGROUND)
            for label, name in enumerate(classes)
        ]

    def foreground(self, classes: Sequence[str]) -> Mask3D:
        """The voxels that have any class but the background."""
        return Mask3D(rle.union([each.edges for each in self.masks_3d(classes) if each.is_scored]), self.grid)

    @property
    def labelled_voxels(self) -> Mask3D:
        """Those that are not ignored."""
        return Mask3D(rle.without(np.array([0, math.prod(self.size)]), unpack(self.ignored or EMPTY_RLE)), self.grid)

    def as_shown(self, planes: np.ndarray) -> np.ndarray:
        return self.grid.as_shown(planes)

    @property
    def table_rows(self) -> list[Entry]:
        size = self.grid.stored_shape[1:]
        return [Entry(name, size, self.digest, size) for name in slice_ids(self.id, self.grid)]

    def to_dict(self) -> dict[str, Any]:
        """The file has the sizes that the RLE goes over."""
        return (
            super().to_dict() | dict.fromkeys(("size", "label_size"), in_rows(self.size)) | {"grid": asdict(self.grid)}
        )

    @staticmethod
    def from_dict(line: dict[str, Any]) -> "Volume":
        grid = Grid.from_dict(line["grid"])
        return Volume(**vars(replace(Entry.from_dict(line), size=grid.shape, label_size=grid.shape)), grid=grid)


def volumes_of(catalog: Catalog) -> list[Volume]:
    return cast(list[Volume], catalog.entries)


def slice_ids(name: str, grid: Grid) -> list[str]:
    """What a table calls each slice of a volume, in the stored order."""
    return list(grid.slice_ids) or [f"{name}_{index:04}" for index in range(grid.stored_shape[0])]
