"""Sliding a network over an image. One row of tiles is in memory, and blank tiles of one shade are predicted once."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cloudseg.config.target import Target
from cloudseg.data.images.blank import CELL, is_blank
from cloudseg.data.stores.records import Record
from cloudseg.data.stores.selections import Place
from cloudseg.data.stores.store import Store
from cloudseg.geometry import tiles
from cloudseg.geometry.bands import Rows
from cloudseg.geometry.resize import Size
from cloudseg.inference.predictor import Input, Predictor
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


class StoreOrigin(NamedTuple):
    """Where in a store the pixels are that a network is slid over."""

    store: Store
    case: str
    top: int
    left: int

    def place_of(self, tile: _Tile) -> Place:
        return self.case, self.top + tile.top, self.left + tile.left


@dataclass(frozen=True)
class SlidingPredictor(Predictor):
    skip_blank: bool = True

    def slide(self, bands: Iterable[np.ndarray], slide: Slide) -> Iterator[np.ndarray]:
        """From bands of uint8 (rows, W, channels) to bands of probabilities, as uint8 (rows, outputs, W)."""
        lattice = tiles.lattice_of(slide.size, slide.window, slide.step)
        return self.blended(bands, slide, lattice, np.ones(list(map(len, lattice)), bool))

    def blended(
        self,
        bands: Iterable[np.ndarray],
        slide: Slide,
        lattice: list[list[int]],
        wanted: np.ndarray,
        origin: StoreOrigin | None = None,
    ) -> Iterator[np.ndarray]:
        """The same from only the `wanted` tiles of a lattice."""
        every, ahead = branches(self._tiles(Rows(bands), slide, lattice, wanted), 2)
        no_black = np.zeros(slide.window, np.uint8)
        inputs = (
            [Input((0, 0), Record.without_masks(each.pixels), no_black, origin and origin.place_of(each))]
            for each in ahead
            if each.pixels is not None
        )
        results = (found.prediction(no_black).maps for _, _, found in self.results(inputs, origin and origin.store))
        canvas = tiles.Stitcher(slide.target.outputs, slide.size, slide.window, lattice)
        by_shade = dict[bytes | None, np.ndarray]()
        for top, left, pixels, shade in every:
            while canvas.top < top:
                yield canvas.settle(min(top, canvas.top + len(canvas.band)))
            maps = by_shade[shade] if pixels is None else next(results)
            if shade:
                by_shade[shade] = maps
            if pixels is not None or maps.any():
                canvas.add([left], maps)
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
