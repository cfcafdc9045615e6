"""Sliding a network over a scene. One row of tiles is in memory, and blank tiles of one shade are predicted once."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cloudseg.config.target import Target
from cloudseg.data.images.blank import CELL, is_blank
from cloudseg.data.stores.records import Record
from cloudseg.data.stores.scenes import SceneStore
from cloudseg.data.stores.store import Store
from cloudseg.geometry import tiles
from cloudseg.geometry.bands import Rows, cut_out
from cloudseg.geometry.regions import Box
from cloudseg.geometry.resampling import WayBack
from cloudseg.geometry.resize import Size
from cloudseg.inference.predictor import Input, Predictor
from cloudseg.scoring.predictions import Prediction
from cloudseg.system.memory import return_freed_memory
from cloudseg.system.progress import pixel_progress
from cloudseg.system.threads import branches

_SAME_SHADE = 4
"""Blank tiles whose colours are within so many levels share one prediction."""
_MOST_SHADES = 32


class Slide(NamedTuple):
    """How a network is slid over one image."""

    size: Size
    """The image's size at the model's scale."""
    window: Size
    step: int | None
    target: Target


class _Tile(NamedTuple):
    top: int
    left: int
    pixels: np.ndarray | None
    """It is None if the network need not see them."""
    shade: bytes | None = None
    """The colour of a blank tile."""


@dataclass(frozen=True)
class SlidingPredictor(Predictor):
    skip_blank: bool = True

    def predict(self, store: Store) -> Iterator[Prediction]:
        """The blocks of scenes get just what their whole scenes would. Other items are predicted as images."""
        scenes, rows = store.without_subsets()
        if not isinstance(scenes, SceneStore):
            return super().predict(store)
        return self._of_blocks(scenes, rows.tolist())

    def _of_blocks(self, store: SceneStore, rows: list[int]) -> Iterator[Prediction]:
        return_freed_memory()  # Or the bands would come on top of what training has used.
        entries = store.catalog.entries
        regions = [region for row in rows if (region := entries[row].region)]
        # One sweep down a scene serves the blocks that follow each other in it.
        sweeps = itertools.accumulate(
            [0, *(a.scene != b.scene or a.box.top > b.box.top for a, b in itertools.pairwise(regions))]
        )
        with pixel_progress(sum(each.box.size[0] * each.box.size[1] for each in regions), "Predicting") as advance:
            for _, own in itertools.groupby(zip(sweeps, regions), lambda item: item[0]):
                blocks = [region for _, region in own]
                pixels = store.scenes[blocks[0].scene].image
                size = pixels.shape[:2]
                back = WayBack(store.tier.method, blocks[0].size, size, blocks[0].size)
                window = size if self.tiles.mode == "none" else self.tiles.window
                slide = Slide(size, window, self.tiles.step, store.target)
                needed = [back.needs(block.box) for block in blocks]
                for block, maps in zip(blocks, self._boxes(pixels, slide, needed)):
                    restored = back.restore(maps, block.box)
                    yield Prediction(restored, np.zeros(block.box.size, np.uint8), restored=True)
                    advance(restored[0].size)

    def _boxes(self, pixels: np.ndarray, slide: Slide, boxes: Sequence[Box]) -> Iterator[np.ndarray]:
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
        part = pixels[tops[0] : tops[-1] + slide.window[0], lefts[0] : lefts[-1] + slide.window[1]]
        own = [(each - each[0]).tolist() for each in (tops, lefts)]
        bands = self._blended([part], slide._replace(size=part.shape[:2]), own, wanted[rows, columns])
        return cut_out(bands, [box.moved(-tops[0], -lefts[0]) for box in boxes])

    def slide(self, bands: Iterable[np.ndarray], slide: Slide) -> Iterator[np.ndarray]:
        """From bands of uint8 (rows, W, channels) to bands of probabilities, as uint8 (rows, outputs, W)."""
        lattice = tiles.lattice_of(slide.size, slide.window, slide.step)
        return self._blended(bands, slide, lattice, np.ones(list(map(len, lattice)), bool))

    def _blended(
        self, bands: Iterable[np.ndarray], slide: Slide, lattice: list[list[int]], wanted: np.ndarray
    ) -> Iterator[np.ndarray]:
        every, ahead = branches(self._tiles(Rows(bands), slide, lattice, wanted), 2)
        no_masks, no_black = np.empty((0, *slide.window), np.uint8), np.zeros(slide.window, np.uint8)
        inputs = (
            [Input((0, 0), Record([each.pixels], no_masks), no_black)] for each in ahead if each.pixels is not None
        )
        results = (found.prediction(no_black).maps for _, _, found in self.results(inputs, None))
        canvas = tiles.Canvas(slide.target.outputs, slide.size, slide.window, lattice)
        by_shade = dict[bytes | None, np.ndarray]()
        for top, left, pixels, shade in every:
            while canvas.top < top:
                yield canvas.settle(min(top, canvas.top + len(canvas.band)))
            maps = by_shade[shade] if pixels is None else next(results)
            if shade:
                by_shade[shade] = maps
            if pixels is not None or maps.any():
                canvas.add(left, maps)
        yield canvas.settle(slide.size[0])

    def _tiles(self, rows: Rows, slide: Slide, lattice: list[list[int]], wanted: np.ndarray) -> Iterator[_Tile]:
        (height, width), seen = slide.window, list[bytes]()
        for top, own in zip(lattice[0], wanted):
            bottom = min(top + height, slide.size[0])
            for left in itertools.compress(lattice[1], own):
                pixels, shade = rows.between(top, bottom, slice(left, left + width)), None
                if self.skip_blank and is_blank(pixels):
                    shade = _shade_of(pixels)
                    if same := next((each for each in seen if shade and _is_same_shade(each, shade)), None):
                        yield _Tile(top, left, None, same)
                        continue
                    shade = shade if len(seen) < _MOST_SHADES else None
                    seen.extend(filter(None, [shade]))
                # A copy, so that the band is let go while the tile waits for its batch.
                whole = np.zeros((height, width, pixels.shape[2]), np.uint8)
                whole[: len(pixels), : pixels.shape[1]] = pixels
                yield _Tile(top, left, whole, shade)


def _shade_of(pixels: np.ndarray) -> bytes | None:
    """A blank tile's colour. It has none if one part is bright and another is black."""
    few = pixels[::CELL, ::CELL]
    if np.ptp(few, axis=(0, 1)).max() > 8 * _SAME_SHADE:
        return None
    return bytes(few.mean(axis=(0, 1)).round().astype(np.uint8))


def _is_same_shade(first: bytes, second: bytes) -> bool:
    """Among blacks, one level may tell water from a scene's margin."""
    if max(first) < 2 * _SAME_SHADE:
        return first == second
    return all(abs(one - other) < _SAME_SHADE for one, other in zip(first, second))
