"""Predicting a volume along each axis, in patches or slice by slice. The axes are averaged.

With `slices.scout`, only a box of it is predicted: that of the body, or of what a first, sparse pass has found.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from cloudseg.config.schema import SlicesConfig
from cloudseg.config.target import Target
from cloudseg.data.stores.records import Record
from cloudseg.data.stores.selections import Place
from cloudseg.data.stores.store import Store
from cloudseg.geometry.grid import restored, stack_at
from cloudseg.geometry.resize import Size, Tier
from cloudseg.geometry.tiles import Window, cropped
from cloudseg.inference.predictor import Input, Predictor
from cloudseg.kinds.volume.boxes import MARGIN, body_of, box_of, grown
from cloudseg.scoring.predictions import Prediction

_SOMETHING = 51
"""Of 255. No rule has a lower threshold."""

Layers = Iterator[tuple[slice, np.ndarray, list[float] | None]]
"""Where along an axis some maps lie, the maps as (classes, slices, *size), and any head's scores."""


@dataclass(frozen=True)
class VolumePredictor(Predictor):
    slices: SlicesConfig = field(default_factory=SlicesConfig)
    tier: Tier = field(default_factory=Tier)
    target: Target = field(default_factory=Target)

    def predict(self, store: Store) -> Iterator[Prediction]:
        for index, entry in enumerate(store.catalog.entries):
            yield self.volume(store.read(index).image, entry.size, store, (entry.id,))

    def volume(
        self, voxels: np.ndarray, size: Size, store: Store | None = None, place: Place | None = None
    ) -> Prediction:
        """From uint8 (slices, rows, columns, channels) at the tier, to a prediction at the volume's own `size`.

        A class's head score is its highest in any slice or patch.
        """
        whole = tuple(slice(0, length) for length in voxels.shape[:3])
        box = self._where_to_look(voxels, whole) if self.slices.scout else whole
        maps, heads = np.zeros((self.target.outputs, *voxels.shape[:3]), np.uint8), []
        maps[[label for label in range(len(self.target.classes)) if label not in self.target.foreground]] = 255
        for done, axis in enumerate(self.slices.axes):
            inside = np.moveaxis(cropped(maps, box), 1 + axis, 1)
            for where, found, head in self._layers(voxels, box, axis, 1, store, place if box == whole else None):
                for mean, new in zip(inside[:, where], found):  # A running mean needs no second volume for the sums.
                    mean[:] = (mean.astype(np.uint16) * done + new + (done + 1) // 2) // (done + 1) if done else new
                heads += [head] if head else []
        return Prediction.on_own_grid(
            restored(maps, size, self.tier.method), np.max(heads, 0).tolist() if heads else None
        )

    def _where_to_look(self, voxels: np.ndarray, whole: Window) -> Window:
        shape, axis, every = voxels.shape[:3], self.slices.axes[0], self.slices.scout
        body = grown(body_of(voxels) or whole, shape, margins=[MARGIN] * 3)
        if every == 1:
            return body
        step = None if self.tiles.mode == "none" else min(self.tiles.window[-2:])
        scout = replace(self, tiles=replace(self.tiles, step=step))
        profiles = [np.zeros(length, bool) for length in shape]
        along, down, across = (profiles[each][body[each]] for each in (axis, *np.delete(range(3), axis)))
        for where, maps, _ in scout._layers(voxels, body, axis, every):
            found = maps[self.target.foreground].max(axis=0) > _SOMETHING
            along[where] = found.any((1, 2))
            down |= found.any((0, 2))
            across |= found.any((0, 1))
        margins = [MARGIN + every * (each == axis) for each in range(3)]
        # A scout that has found nothing may have passed over something small.
        return grown(box, shape, margins) if (box := box_of(profiles)) else body

    def _layers(
        self,
        voxels: np.ndarray,
        box: Window,
        axis: int,
        every: int,
        store: Store | None = None,
        place: Place | None = None,
    ) -> Layers:
        """The predictions of a box, from every so many slices along an axis. Patches always cover it.

        A box that is smaller than a tile is seen with the voxels around it.
        """
        shape, is_tiled = voxels.shape[:3], self.tiles.mode != "none"
        within = self.tiles.window[-2:] if is_tiled else np.delete(shape, axis)
        seen = grown(
            box, shape, least=np.insert(within, axis, self.tiles.window[0] if self.tiles.axes == 3 else 1).tolist()
        )
        own = tuple(slice(part.start - around.start, part.stop - around.start) for part, around in zip(box, seen))
        across = own[:axis] + own[axis + 1 :]
        if self.tiles.axes == 3:
            (found,) = self.stream([self.inputs(Record.without_masks(np.moveaxis(voxels[seen], axis, 0)))])
            yield slice(None), cropped(found.maps, (own[axis], *across)), found.head
            return
        start, stop, window = box[axis].start, box[axis].stop, seen[:axis] + seen[axis + 1 :]
        indices = range(start + min(every, stop - start) // 2, stop, every)

        def inputs(index: int) -> list[Input]:
            stack = Record.without_masks(stack_at(voxels, axis, index, self.slices.neighbours, window))
            return self.inputs(stack, place and (*place, axis, index, *(() if is_tiled else (0, 0))))

        for index, found in zip(indices, self.stream(map(inputs, indices), store)):
            yield slice(index - start, index - start + 1), cropped(found.maps, across)[:, None], found.head
