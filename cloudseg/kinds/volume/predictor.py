"""Predicting a volume: in patches with a 3-D network, and else slice by slice along each axis, which are averaged."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from cloudseg.config.schema import SlicesConfig
from cloudseg.data.stores.records import Record
from cloudseg.data.stores.selections import Place
from cloudseg.data.stores.store import Store
from cloudseg.geometry.grid import restored, stack_at
from cloudseg.geometry.resize import Size, Tier
from cloudseg.geometry.tiles import WHOLE
from cloudseg.inference.predictor import Input, Predictor
from cloudseg.scoring.predictions import Prediction


@dataclass(frozen=True)
class VolumePredictor(Predictor):
    slices: SlicesConfig = field(default_factory=SlicesConfig)
    tier: Tier = field(default_factory=Tier)

    def predict(self, store: Store) -> Iterator[Prediction]:
        for index, entry in enumerate(store.catalog.entries):
            yield self.volume(store.read(index).image, entry.size, store, (entry.id,))

    def volume(
        self, voxels: np.ndarray, size: Size, store: Store | None = None, place: Place | None = None
    ) -> Prediction:
        """From uint8 (slices, rows, columns, channels) at the tier, to a prediction at the volume's own `size`."""
        if self.tiles.axes == 3:
            (found,) = self.stream([self.inputs(Record.without_masks(voxels))])
            maps, head = found.maps, found.head
        else:
            maps, head = self._by_slice(voxels, store, place)
        return Prediction.on_own_grid(restored(maps, size, self.tier.method), head)

    def _by_slice(
        self, voxels: np.ndarray, store: Store | None, place: Place | None
    ) -> tuple[np.ndarray, list[float] | None]:
        """A class's head score is its highest in any slice."""

        def inputs(axis: int, index: int) -> list[Input]:
            stack = Record.without_masks(stack_at(voxels, axis, index, self.slices.neighbours, WHOLE))
            whole = (0, 0) if self.tiles.mode == "none" else ()
            return self.inputs(stack, place and (*place, axis, index, *whole))

        maps, heads = np.empty(0, np.uint8), []
        for done, axis in enumerate(self.slices.axes):
            for index, found in enumerate(self.stream(map(partial(inputs, axis), range(voxels.shape[axis])), store)):
                maps = maps if maps.size else np.zeros((len(found.maps), *voxels.shape[:3]), np.uint8)
                mean = np.moveaxis(maps, 1 + axis, 0)[index]  # A running mean needs no second volume for the sums.
                mean[:] = (mean.astype(np.uint16) * done + found.maps + (done + 1) // 2) // (done + 1)
                heads += [found.head] if found.head else []
        return maps, np.max(heads, axis=0).tolist() if heads else None
