"""The ImageSet of scenes that are cut into blocks. Each block is then an entry of the catalog, as an image is."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.formats.overlays import fitted
from cloudseg.data.formats.reading import Reading
from cloudseg.data.formats.stored import PixelFormat
from cloudseg.data.images.base import BadImage, ImageHeader, ImageSet
from cloudseg.data.images.scene import Scene
from cloudseg.geometry.regions import Region, block_side, regions_of
from cloudseg.geometry.tiles import WHOLE, Window
from cloudseg.system.digests import digest_of
from cloudseg.system.errors import CloudsegError, result_or_error
from cloudseg.system.threads import parallel_map

_MARGIN_SHARE = 8
"""By default, a block's side is this many times its margin."""


class Blocks(ImageSet):
    """`ids` are those of the `scenes`, which the labels name. `header` and `read` take the ids of blocks."""

    key_name = "Blocks"
    kind_name = "scene"

    def __init__(self, scenes: ImageSet, data: DataConfig) -> None:
        self.scenes = scenes
        self.data = data
        self.place = scenes.place
        self.ids = scenes.ids
        self.settings = scenes.settings  # type: ignore[misc]
        self._open = lru_cache(maxsize=1)(self.scene)

    @cached_property
    def regions(self) -> dict[str, list[Region]]:
        """The blocks of each scene that has a header."""
        sizes = {}
        for name in self.ids:
            with suppress(BadImage):
                sizes[name] = self.scenes.header(name).size
        side = self.data.block or block_side(list(sizes.values()))
        margin = side // _MARGIN_SHARE if self.data.margin is None else self.data.margin
        keeps_objects = self.data.target.keeps_objects
        return {name: regions_of(name, size, side, margin, keeps_objects) for name, size in sizes.items()}

    @cached_property
    def _by_id(self) -> dict[str, Region]:
        return {region.id: region for own in self.regions.values() for region in own}

    @property
    def whole(self) -> ImageSet:
        return self.scenes

    def overview(self, case: str, side: int) -> np.ndarray:
        scene = self.scene(case)
        return scene.overview(fitted(scene.size, min(max(scene.size), 4 * side)))

    def scene(self, name: str) -> Scene:
        return Scene(self.scenes.to_predict(name), self.reading)

    @property
    def reading(self) -> Reading:
        return replace(self.scenes.reading or Reading(self.channels), by_window=True)

    @property
    def channels(self) -> int:
        return self.scenes.channels

    @property
    def notes(self) -> list[str]:
        return self.scenes.notes

    @property
    def pixel_formats(self) -> list[PixelFormat]:
        return self.scenes.pixel_formats

    def contents(self) -> object:
        return self.scenes.contents()

    def key_settings(self, typed: dict[str, Any]) -> dict[str, Any]:
        return self.scenes.key_settings(typed) | {"blocks": [self.data.block, self.data.margin]}

    def header(self, name: str) -> ImageHeader:
        region = self._by_id[name]
        whole = self.scenes.header(region.scene)
        # A hash's start tells which images a model has seen, so a block has that of its scene.
        return whole._replace(size=region.box.size, digest=whole.digest[:16] + digest_of(region.box)[:8])

    def file(self, name: str) -> Path | None:
        return self.scenes.file(self._by_id[name].scene)

    def to_predict(self, name: str) -> Any:
        return self.read(name)

    def read(self, name: str, window: Window = WHOLE, reduction: int = 1) -> np.ndarray:
        region = self._by_id[name]
        return self._open(region.scene).pixels(region.box.window)[window]

    def no_data(self, names: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
        def find(region: Region) -> np.ndarray | None:
            return self._open(region.scene).no_data(region.box.window)

        def attempt(name: str) -> np.ndarray | CloudsegError | None:
            return result_or_error(partial(find, self._by_id[name]))  # A bad scene is reported later.

        found = zip(names, parallel_map(attempt, names, ahead=2))
        return ((name, mask) for name, mask in found if isinstance(mask, np.ndarray))
