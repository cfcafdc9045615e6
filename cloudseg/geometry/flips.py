"""Flips and turns, and the one place where predictions are averaged over them.

It takes NumPy arrays and torch tensors alike. Those of three axes are flipped within their slices.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

FLIPS = ((), (-2,), (-1,), (-2, -1))
"""The axes that each flip reverses. A flip is named by its position here, and packs store those positions."""
NO_FLIP = (0,)
HORIZONTAL_FLIPS = (0, 2)
ALL_FLIPS = (0, 1, 2, 3)
FLIPS_AND_TURNS = tuple(range(8))
"""The last four also swap the rows and columns, which gives the quarter turns and their mirror images."""


def flipped(maps: Any, flip: int) -> Any:
    """(..., H, W) maps under a flip."""
    if flip >= len(FLIPS):
        return flipped(maps, flip - len(FLIPS)).swapaxes(-2, -1)
    axes = FLIPS[flip]
    if not axes:
        return maps
    return np.flip(maps, axes) if isinstance(maps, np.ndarray) else maps.flip(axes)


def unflipped(maps: Any, flip: int) -> Any:
    """The inverse of `flipped`."""
    return flipped(maps.swapaxes(-2, -1) if flip >= len(FLIPS) else maps, flip % len(FLIPS))


def direction_order(maps: int, flip: int) -> list[int]:
    """Where each of some maps is after a flip. The last eight are by direction, so left trades places with right."""
    places = unflipped(np.array([[0, 1, 2], [3, -1, 4], [5, 6, 7]]), flip)
    return [*range(maps - 8), *(maps - 8 + places[places >= 0]).tolist()]


class Flippable(NamedTuple):
    """One or more networks that can be run on a batch under some flips."""

    run: Callable[[int], Iterable[tuple[Any, Any]]]
    """Takes a flip. It gives each network's maps, still flipped, and its head's probabilities or None."""
    flips: Sequence[int]
    to_probabilities: Callable[[Any], Any] | None = None
    """Takes the maps once they are flipped back, unless they are probabilities already."""
    weight: int = 1
    has_directions: bool = False
    """Whether the last maps are by direction, row by row through a pixel's eight neighbours."""


class FlipTotal(NamedTuple):
    maps: Any
    """The sum of the probabilities. The caller divides by `terms`, along with any other scaling."""
    head: Any
    """The mean of the heads' probabilities, or None."""
    terms: int


def sum_over_flips(models: Iterable[Flippable]) -> FlipTotal:
    """Run every model under each of its flips, turn the maps back, and add them up."""
    total: Any = 0
    heads = []
    count = 0
    for run, flips, to_probabilities, weight, has_directions in models:
        for flip in flips:
            for maps, head in run(flip):
                upright = unflipped(maps, flip)
                if has_directions and flip:
                    upright = upright[:, direction_order(maps.shape[1], flip)]
                probabilities = to_probabilities(upright) if to_probabilities else upright
                total = total + (probabilities if weight == 1 else probabilities * weight)
                count += weight
                if head is not None:
                    heads.append(head * weight)
    return FlipTotal(total, sum(heads) / count if heads else None, count)
