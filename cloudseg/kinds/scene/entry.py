"""A block of a scene in a catalog."""

from dataclasses import dataclass
from typing import Any, cast

from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.entry import Entry
from cloudseg.geometry import rle
from cloudseg.geometry.objects import Objects
from cloudseg.geometry.regions import Box, Region
from cloudseg.geometry.resize import DownsampleMethod, Size, Tier, centres
from cloudseg.geometry.tiles import WHOLE, Window


@dataclass(frozen=True, kw_only=True)
class Block(Entry):
    region: Region

    @property
    def case(self) -> str:
        return self.region.scene

    @property
    def case_size(self) -> Size:
        return self.region.size

    def case_size_at(self, tier: Tier) -> Size:
        return tier.size_for(self.region.size, self.spacing)

    def box_at(self, tier: Tier) -> Box:
        """Where it lies in its scene at a tier."""
        size = self.case_size_at(tier)
        return self.region.box.scaled(self.region.size, size, tier.method).filled(size)

    @property
    def core(self) -> Window:
        """Its margin is there only so that its objects are whole."""
        return WHOLE if self.region.core == self.region.box else self.region.core.within(self.region.box)

    def size_at(self, tier: Tier) -> Size:
        return self.box_at(tier).size

    def corner_at(self, tier: Tier) -> Size:
        return self.box_at(tier)[:2]

    def sampler(self, size: Size | Tier | None, method: DownsampleMethod, order: str) -> rle.Sampler:
        if not isinstance(size, Tier):
            return super().sampler(size, method, order)
        on_the_scene = map(method.points, self.region.size, self.case_size_at(size))
        axes = zip(on_the_scene, self.box_at(size).window, self.region.box, self.size, self.label_size)
        down, across = (
            centres(labels, length).take(points[part] - first, mode="clip")
            for points, part, first, length, labels in axes
        )
        return rle.Sampler(self.label_size, down, across, order)

    def own_objects(self, objects: Objects) -> Objects:
        return objects.of_block(self.core, self.size)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"region": vars(self.region)}

    @staticmethod
    def from_dict(line: dict[str, Any]) -> "Block":
        return Block(**vars(Entry.from_dict(line)), region=Region.from_dict(line["region"]))


def blocks_of(catalog: Catalog) -> list[Block]:
    return cast(list[Block], catalog.entries)
