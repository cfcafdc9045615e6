"""The Predictor: one run's part of a Segmenter. It cuts images into batches and tiles for a back end."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from typing import NamedTuple, Protocol

import numpy as np

from cloudseg.config.schema import TilesConfig
from cloudseg.data.stores.records import Record
from cloudseg.data.stores.store import Store
from cloudseg.geometry import tiles
from cloudseg.geometry.resize import Size
from cloudseg.scoring.predictions import Prediction, black_areas
from cloudseg.system.threads import few_cores, parallel_map


class Probabilities(NamedTuple):
    """A back end's result for one image or tile."""

    maps: np.ndarray
    """(classes, H, W) uint8, at the input's size."""
    head: list[float] | None
    """The classification head's probability for each class."""


class InputBatch(NamedTuple):
    """Some of a store's inputs, which are its images or their tiles, in order."""

    records: list[Record]
    """They are all of one size."""
    store: Store
    first: int
    """How many inputs came before these."""


class Backend(Protocol):
    """What runs the networks: it normalises, and averages over folds and flips."""

    def batch_size(self, size: Size) -> int:
        """How many inputs of this size to give it at once."""

    def __call__(self, batch: InputBatch) -> list[Probabilities]:
        """One result for each record."""


class _Input(NamedTuple):
    """A whole image, or one tile of it."""

    image: int
    corner: tuple[int, int]
    record: Record
    black: np.ndarray
    """The whole image's."""


@dataclass(frozen=True)
class Predictor:
    backend: Backend
    tiles: TilesConfig
    find_black: bool = False
    """Whether to mark each image's solid black areas, for `rule.skip_black`."""

    def predict(self, store: Store) -> Iterator[Prediction]:
        """One prediction for each item, in order. Each item is read once."""
        for image, group in groupby(self._results(store), key=lambda result: result[0].image):
            if self.tiles.mode == "none":
                ((whole, found),) = group
                yield Prediction(found.maps, whole.black, found.head)
            else:
                yield self._stitched(group, store.sizes[image])

    def _results(self, store: Store) -> Iterator[tuple[_Input, Probabilities]]:
        if not len(store):
            return
        size = self.backend.batch_size(store.size if self.tiles.mode == "none" else self.tiles.window)
        ahead = size if self.tiles.mode == "none" else 2  # An image that needs tiles may be very large.
        read = parallel_map(lambda image: self._inputs(store, image), range(len(store)), few_cores(), ahead)
        inputs = (each for parts in read for each in parts)
        done = 0
        while batch := list(islice(inputs, size)):
            yield from zip(batch, self.backend(InputBatch([each.record for each in batch], store, done)))
            done += len(batch)

    def _inputs(self, store: Store, image: int) -> list[_Input]:
        record = store.read(image)
        size = store.sizes[image]
        middle_frame = record.frames[len(record.frames) // 2]
        black = black_areas(middle_frame) if self.find_black else np.zeros(size, np.uint8)
        if self.tiles.mode == "none":
            return [_Input(image, (0, 0), record, black)]
        height, width = window = self.tiles.window
        return [
            _Input(
                image, (top, left), record.crop(np.s_[top : top + height, left : left + width]).padded(window), black
            )
            for top, left in tiles.corners(size, window, self.tiles.step)
        ]

    def _stitched(self, results: Iterator[tuple[_Input, Probabilities]], size: Size) -> Prediction:
        """One image's prediction from those of its tiles. A class's head score is its highest in any tile."""
        canvas = None
        heads = []
        for tile, found in results:
            canvas = canvas or tiles.Canvas(len(found.maps), size, self.tiles.window)
            canvas.add(*tile.corner, found.maps)
            heads += [found.head] if found.head else []
        assert canvas
        return Prediction(canvas.finish(), tile.black, np.max(heads, axis=0).tolist() if heads else None)
