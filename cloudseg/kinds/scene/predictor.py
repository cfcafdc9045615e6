"""Predicting the blocks of scenes in a store."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from cloudseg.data.stores.store import Store
from cloudseg.geometry import tiles
from cloudseg.geometry.bands import cut_out
from cloudseg.geometry.regions import Box
from cloudseg.geometry.resampling import WayBack
from cloudseg.geometry.zoom import zoom_of
from cloudseg.inference.sliding import Slide, SlidingPredictor, StoreOrigin
from cloudseg.kinds.scene.entry import blocks_of
from cloudseg.kinds.scene.store import SceneStore
from cloudseg.scoring.predictions import Prediction
from cloudseg.system.memory import return_freed_memory
from cloudseg.system.progress import pixel_progress


class BlockPredictor(SlidingPredictor):
    def predict(self, store: Store) -> Iterator[Prediction]:
        """The blocks of scenes get just what their whole scenes would. Other items are predicted as images."""
        scenes, rows = store.without_subsets()
        if not isinstance(scenes, SceneStore):
            return super().predict(store)
        return self._of_blocks(scenes, rows.tolist())

    def _of_blocks(self, store: SceneStore, rows: list[int]) -> Iterator[Prediction]:
        return_freed_memory()  # Or the bands would come on top of what training has used.
        regions = [each.region for each in blocks_of(store.catalog.take(rows))]
        # One sweep down a scene serves the blocks that follow each other in it.
        sweeps = itertools.accumulate(
            [0, *(a.scene != b.scene or a.box.top > b.box.top for a, b in itertools.pairwise(regions))]
        )
        with pixel_progress(sum(each.box.size[0] * each.box.size[1] for each in regions), "Predicting") as advance:
            for _, own in itertools.groupby(zip(sweeps, regions), lambda item: item[0]):
                blocks = [region for _, region in own]
                size = store.scenes[blocks[0].scene].size
                back = WayBack(store.tier.method, blocks[0].size, size, blocks[0].size)
                window = size if self.tiles.mode == "none" else self.tiles.window
                slide = Slide(size, window, self.tiles.step, store.target)
                zoom = zoom_of(size, blocks[0].size)
                needed = [back.needs(block.box) for block in blocks]
                for block, maps in zip(blocks, self._boxes(store, blocks[0].scene, slide, needed)):
                    restored = back.restore(maps, block.box)
                    yield Prediction(restored, np.zeros(block.box.size, np.uint8), restored=True, zoom=zoom)
                    advance(restored[0].size)

    def _boxes(self, store: SceneStore, name: str, slide: Slide, boxes: Sequence[Box]) -> Iterator[np.ndarray]:
        """The maps of some boxes, from only those of the scene's tiles that meet them."""
        lattice = list(map(np.array, tiles.lattice_of(slide.size, slide.window, slide.step)))
        wanted = np.zeros(list(map(len, lattice)), bool)
        for box in boxes:
            down, across = (
                (own < box[axis + 2]) & (own + slide.window[axis] > box[axis]) for axis, own in enumerate(lattice)
            )
            wanted[np.ix_(down, across)] = True
        rows, columns = (slice(used.min(), used.max() + 1) for used in np.nonzero(wanted))
        tops, lefts = lattice[0][rows], lattice[1][columns]
        part = store.scenes[name].image[tops[0] : tops[-1] + slide.window[0], lefts[0] : lefts[-1] + slide.window[1]]
        own = [(each - each[0]).tolist() for each in (tops, lefts)]
        origin = StoreOrigin(store, name, int(tops[0]), int(lefts[0]))
        bands = self.blended([part], slide._replace(size=part.shape[:2]), own, wanted[rows, columns], origin)
        return cut_out(bands, [box.moved(-tops[0], -lefts[0]) for box in boxes])
