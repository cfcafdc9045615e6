"""The Store base class, which is what the loader reads from, and the two stores that its methods make."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.schema import SlicesConfig
from cloudseg.config.target import Target
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.images.arrays import ImageArray
from cloudseg.data.labels.arrays import ClassArray, MaskArray
from cloudseg.data.sources.source import Source
from cloudseg.data.stores.records import Record, moments, pack_bits, unpack_bits
from cloudseg.data.stores.selections import FrameStacks, Place, RandomCrops, Selection, Subset, sliding_windows
from cloudseg.geometry.resize import Size, Tier, middle_slice, parse_size, show_size
from cloudseg.geometry.tiles import WHOLE, Window, cropped
from cloudseg.system.errors import CloudsegError
from cloudseg.system.threads import parallel_map


class Store(ABC):
    """Images with their masks. `store[i]` is a uint8 (H, W, 3) RGB image and uint8 (classes, H, W) masks.

    A volume has three axes in place of H and W.

    Make one with `cloudseg.prepare` or `Store.from_arrays`. The public members are those that docs/data-loading.md
    lists; the others serve the loader.
    """

    ids: list[str]
    target: Target
    sizes: list[Size]
    channels: int
    tier = Tier()
    prepare_seconds = 0.0
    is_a_selection = False
    """Whether its items are cut from another store's. They may then overlap, and change from epoch to epoch."""
    can_be_relabelled = True
    """Whether its pixels can be read with masks that are drawn from another catalog."""

    @property
    @abstractmethod
    def catalog(self) -> Catalog:
        """An entry for each item: the image that it comes from."""

    @abstractmethod
    def read(self, index: int, window: Window = WHOLE) -> Record:
        """One item, or part of it, without a copy where that can be. Threads may call this at once."""

    def for_epoch(self, random: np.random.Generator) -> "Store":
        """The items that one epoch sees. Only random crops differ from epoch to epoch."""
        return self

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        record = self.read(range(len(self))[index])
        masks = np.empty((len(self.classes), *self.sizes[index]), np.uint8)
        return np.array(record.image), unpack_bits(record.bits, masks)

    def ignored(self, index: int) -> np.ndarray:
        """One item's ignored pixels, as a uint8 0/1 mask."""
        if not self.target.ignores:
            return np.zeros(self.sizes[index], np.uint8)
        bits = self.read(range(len(self))[index]).bits
        return bits[-1] >> (self.target.planes - 1) % 8

    def has_mask(self) -> np.ndarray:
        """For each item, whether its image has any mask."""
        return np.asarray(self.catalog.presence.any(axis=1))

    def mask_point(self, index: int, random: np.random.Generator) -> np.ndarray | None:
        """A random pixel of one of an item's masks, from 0 to 1 along each axis."""
        return self.catalog.mask_point(index, random)

    @property
    def classes(self) -> list[str]:
        return list(self.target.classes)

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        size = show_size(self.sizes[0]) if len(set(self.sizes)) == 1 else "mixed sizes"
        return f"<Store of {len(self):,} {'images' if self.axes == 2 else 'volumes'}, {size}, classes {self.classes}>"

    @property
    def size(self) -> Size:
        """The size that all items share."""
        sizes = set(self.sizes)
        if len(sizes) != 1:
            raise CloudsegError(
                f"The images have {len(sizes)} different sizes, so they cannot share a batch. "
                "Choose one size (resize=HxW), or train on tiles (tiles=random)."
            )
        return self.sizes[0]

    @property
    def axes(self) -> int:
        """How many its items have."""
        return len(self.sizes[0]) if self.sizes else 2

    @property
    def places(self) -> list[Place]:
        """For each item, what tells it from all others that the same cases could give."""
        return [(name,) for name in self.ids]

    def overview(self, position: int) -> np.ndarray:
        """(H, W, channels) of the case at a position, in a few million pixels at most if it is large."""
        return middle_slice(self.read(position).image)

    @cached_property
    def moments(self) -> np.ndarray:
        return np.sum(list(parallel_map(lambda index: moments(self.read(index).image), range(len(self)))), axis=0)

    @property
    def mean(self) -> np.ndarray:
        """Each channel's mean, on a scale of 0 to 1."""
        return self.moments[1] / self.moments[0] / 255

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(np.maximum(self.moments[2] / self.moments[0] / 255**2 - self.mean**2, 0))

    @staticmethod
    def from_arrays(images: Any, masks: Any = None, *, classes: Sequence[str] | None = None) -> "Store":
        """A store over arrays, without a copy.

        Args:
            images: uint8 (N, H, W, channels).
            masks: 0/1 (N, classes, H, W), or None for images without labels.
            classes: their names. By default they are numbered from 0.
        """
        data = DataConfig(classes=list(classes) if classes else None)
        pixels = ImageArray(images)
        return ArrayStore(Source(data, pixels, None if masks is None else MaskArray(Path(pixels.place), data, masks)))

    def subset(self, indices: Any) -> "Store":
        """A view of some items.

        Args:
            indices: positions, a slice, or a boolean for each item.
        """
        return View(self, Subset(self, indices))

    def tiles(self, size: Size, step: int | None = None) -> "Store":
        """A view of sliding windows that cover every image.

        Args:
            size: a window's (height, width).
            step: the pixels from one window to the next. By default, half a window.
        """
        return View(self, sliding_windows(self, parse_size(size, "The tile size", axes=self.axes), step))

    def crops(self, size: Size, per_image: int = 1, with_mask: float = 0.0) -> "Store":
        """A view of windows of each image, which a Loader places anew in each epoch.

        Args:
            size: a window's (height, width).
            per_image: how many windows each image gives.
            with_mask: the share of them that are placed over a pixel of a mask.
        """
        return View(self, RandomCrops(self, parse_size(size, "The crop size", axes=self.axes), per_image, with_mask))

    def frames(self, count: int, target: str = "centre") -> "Store":
        """A view of each labelled frame stacked with its neighbours in its folder, as 3 * `count` channels.

        Args:
            count: the frames in a stack.
            target: whose masks a stack has: those of its "centre" or its "last" frame.
        """
        return View(self, FrameStacks(self, count, target))

    def slices(
        self, axes: Sequence[int] | int | str = 0, neighbours: int = 1, size: Size | None = None, empty: float = 1.0
    ) -> "Store":
        """A view of the slices of volumes, each stacked with its neighbours as channels.

        Args:
            axes: 0, 1 or 2, several of those, or "all".
            neighbours: the slices on each side.
            size: the (height, width) of random crops. By default, slices are whole.
            empty: the share of the slices without a mask that each epoch sees.
        """
        return self.catalog.kind.slices(self, SlicesConfig(axes, neighbours, empty), size)

    def without_subsets(self) -> tuple["Store", np.ndarray]:
        """The store that this one is a subset of, and each item's position in it."""
        return self, np.arange(len(self))

    @property
    def parts(self) -> Sequence["Store"]:
        """The stores that this one joins end to end."""
        return [self]

    @property
    def pixel_store(self) -> "Store":
        """The store that holds this one's images, whatever their labels."""
        return self


class View(Store):
    """A store that shows a selection of another store's pixels, and takes no disk."""

    is_a_selection = True

    def __init__(self, parent: Store, selection: Selection) -> None:
        self.parent = parent
        self.selection = selection
        self.ids = [parent.ids[row] for row in selection.rows]
        self.target = parent.target
        self.sizes = selection.sizes
        self.channels = selection.channels
        self.tier = parent.tier
        self.prepare_seconds = parent.prepare_seconds

    @cached_property
    def catalog(self) -> Catalog:
        return self.selection.catalog(self.parent)

    def read(self, index: int, window: Window = WHOLE) -> Record:
        return self.selection.read(self.parent, index, window)

    @property
    def places(self) -> list[Place]:
        whole = self.parent.places
        return [(*whole[row], *where) for row, where in zip(self.selection.rows, self.selection.offsets)]

    def has_mask(self) -> np.ndarray:
        found = self.selection.has_mask(self.parent)
        return super().has_mask() if found is None else found

    def mask_point(self, index: int, random: np.random.Generator) -> np.ndarray | None:
        return self.selection.mask_point(self.parent, index, random)

    def for_epoch(self, random: np.random.Generator) -> Store:
        parent = self.parent.for_epoch(random) if isinstance(self.selection, Subset) else self.parent
        selection = self.selection.for_epoch(random)
        return self if parent is self.parent and selection is self.selection else View(parent, selection)

    def without_subsets(self) -> tuple[Store, np.ndarray]:
        if not isinstance(self.selection, Subset):
            return super().without_subsets()
        whole, rows = self.parent.without_subsets()
        return whole, rows[self.selection.rows]


class ArrayStore(Store):
    """Arrays at their own size, read in place."""

    def __init__(self, source: Source) -> None:
        images = source.images
        assert isinstance(images, ImageArray)
        self.source = source
        self.ids = images.ids
        self.sizes = [images.size] * len(images.ids)
        self.channels = images.channels
        self.masks: np.ndarray | None = None
        self.target = Target()
        if isinstance(source.labels, MaskArray):
            classes, self.masks = source.labels.masks_for(images)
            self.target = Target(tuple(classes))

    @staticmethod
    def can_serve(source: Source, tier: Tier) -> bool:
        """Whether a source's arrays are just what a store at this tier would hold."""
        images = source.images
        in_arrays = isinstance(images, ImageArray) and tier.size_for(images.size) == images.size and not tier.spacing
        in_arrays = in_arrays and not isinstance(source.labels, ClassArray)
        return in_arrays and source.data.target.task.has_thresholds  # Other tasks derive masks from the labels.

    @property
    def catalog(self) -> Catalog:
        return self.source.catalog

    def read(self, index: int, window: Window = WHOLE) -> Record:
        image = self.source.images.read(self.ids[index], window)
        planes = np.empty((0, *image.shape[:2])) if self.masks is None else cropped(self.masks[index], window)
        return Record([image], pack_bits(planes))
