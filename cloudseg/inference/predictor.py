"""The Predictor: one run's part of a Segmenter. It cuts images into batches and tiles for a back end."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any, NamedTuple, Protocol

import numpy as np

from cloudseg.config.schema import TilesConfig
from cloudseg.data.stores.batch import InputBatch
from cloudseg.data.stores.records import Record
from cloudseg.data.stores.selections import Place
from cloudseg.data.stores.store import Store
from cloudseg.geometry import tiles
from cloudseg.geometry.resize import Size
from cloudseg.scoring.predictions import Prediction, black_areas
from cloudseg.system.threads import cores, few_cores, parallel_map


class Probabilities(NamedTuple):
    """A back end's result for one image or tile."""

    maps: np.ndarray
    """(classes, *size) uint8 at the input's size, or float32 from 0 to 255 at a far coarser one."""
    head: list[float] | None
    """The classification head's probability for each class."""

    def prediction(self, black: np.ndarray) -> Prediction:
        """The result at the size of `black`."""
        kind = Prediction if self.maps.dtype == np.uint8 else Prediction.enlarging
        return kind(self.maps, black, self.head)


class Backend(Protocol):
    """What runs the networks: it normalises, and averages over folds and flips."""

    @property
    def on_cpu(self) -> bool:
        """Whether the networks need the cores that also read the images."""

    def batch_size(self, size: Size) -> int:
        """How many inputs of this size to give it at once."""

    def __call__(self, batch: InputBatch) -> tuple[Any, Any]:
        """A batch of each field of `Probabilities`. They stay on the device where they were made."""

    def to_host(self, values: Any) -> np.ndarray:
        """One of those results as a NumPy array."""


class Input(NamedTuple):
    """A whole image, or one tile of it."""

    corner: tuple[int, ...]
    record: Record
    black: np.ndarray
    """The solid black areas of the whole image."""
    place: Place | None = None
    """Where it lies, if it is from a store. Stored layers find its features by that."""


@dataclass(frozen=True)
class Predictor:
    backend: Backend
    tiles: TilesConfig
    find_black: bool = False
    """Whether to mark each image's solid black areas, for `rule.skip_black`."""

    def predict(self, store: Store) -> Iterator[Prediction]:
        """One prediction for each item, in order. Each item is read once."""
        return self.stream(self._inputs_of(store), store)

    def lookahead(self, size: Size | None) -> int:
        """How many images of this size to read ahead. One of unknown size, or one that needs tiles, may be huge.

        On a CPU, reading and the networks mostly take turns. Side by side, the networks' threads would keep waiting for
        whichever of them had lost its core.
        """
        if not size or self.tiles.mode != "none":
            return 2
        return min(self.backend.batch_size(size), cores()) if self.backend.on_cpu else self.backend.batch_size(size)

    def inputs(self, record: Record, place: Place | None = None) -> list[Input]:
        """What the back end is given for one image."""
        size, middle_frame = record.size, record.frames[len(record.frames) // 2]
        black = black_areas(middle_frame) if self.find_black else np.zeros(size, np.uint8)
        if self.tiles.mode == "none":
            return [Input((0, 0), record, black, place)]
        window = self.tiles.window
        return [
            Input(
                corner, record.crop(tiles.window_at(corner, window)).padded(window), black, place and (*place, *corner)
            )
            for corner in tiles.corners(size, window, self.tiles.step)
        ]

    def stream(self, images: Iterable[list[Input]], store: Store | None = None) -> Iterator[Prediction]:
        """One prediction for each image's inputs, in order."""
        for _, group in groupby(self.results(images, store), key=lambda result: result[0]):
            if self.tiles.mode == "none":
                ((_, whole, found),) = group
                yield found.prediction(whole.black)
            else:
                yield self._stitched(group)

    def on_device(self, store: Store) -> Iterator[Any]:
        """The maps of a store's inputs, batch by batch, left on the back end's device. Tiles are not joined."""
        return (maps for _, (maps, _) in self._batches(self._inputs_of(store), store))

    def _inputs_of(self, store: Store) -> Iterator[list[Input]]:
        ahead = self.lookahead(store.sizes[0] if len(set(store.sizes)) == 1 else None)
        places = store.places
        return parallel_map(
            lambda index: self.inputs(store.read(index), places[index]), range(len(store)), few_cores(), ahead
        )

    def _batches(
        self, images: Iterable[list[Input]], store: Store | None
    ) -> Iterator[tuple[list[tuple[int, Input]], tuple[Any, Any]]]:
        """Batches of inputs, each input with its image's number, and the back end's result for each batch."""
        numbered = ((number, each) for number, inputs in enumerate(images) for each in inputs)
        for size, alike in groupby(numbered, key=lambda item: item[1].record.size):
            while batch := list(islice(alike, self.backend.batch_size(size))):
                records, places = [each.record for _, each in batch], [each.place for _, each in batch]
                yield batch, self.backend(InputBatch(records, store, places))

    def results(self, images: Iterable[list[Input]], store: Store | None) -> Iterator[tuple[int, Input, Probabilities]]:
        """Each input with its image's number and its result."""
        for batch, (maps, head) in self._batches(images, store):
            heads = [None] * len(batch) if head is None else self.backend.to_host(head).tolist()
            results = map(Probabilities, self.backend.to_host(maps), heads)
            yield from ((*item, found) for item, found in zip(batch, results))

    def _stitched(self, results: Iterator[tuple[int, Input, Probabilities]]) -> Prediction:
        """One image's prediction from those of its tiles. A class's head score is its highest in any tile."""
        canvas = None
        heads, bands = [], []
        for _, tile, found in results:
            size, window = tile.black.shape, self.tiles.window
            canvas = canvas or tiles.Stitcher(
                len(found.maps), size, window, tiles.lattice_of(size, window, self.tiles.step)
            )
            if tile.corner[0] > canvas.top:
                bands.append(canvas.settle(tile.corner[0]))
            canvas.add(tile.corner[1:], found.prediction(np.empty(self.tiles.window, np.uint8)).maps)
            heads += [found.head] if found.head else []
        assert canvas
        maps = np.concatenate([band.swapaxes(0, 1) for band in (*bands, canvas.settle(len(tile.black)))], axis=1)
        return Prediction(np.ascontiguousarray(maps), tile.black, np.max(heads, axis=0).tolist() if heads else None)
