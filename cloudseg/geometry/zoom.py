"""The Zoom of maps that were resized after a network drew them. It tells what a length in those maps stands for."""

from collections.abc import Sequence

import numpy as np

from cloudseg.geometry.resize import Size

Zoom = tuple[float, ...]
"""How many rows, and how many columns, there are now for each one that the network saw."""
NO_ZOOM: Zoom = (1.0, 1.0)


def zoom_of(seen: Size, size: Size, earlier: Zoom = NO_ZOOM) -> Zoom:
    return tuple(each * now / before for each, now, before in zip(earlier, size[-2:], seen[-2:]))


def mean_zoom(zooms: Sequence[Zoom], weights: Sequence[int]) -> Zoom:
    """That of a weighted mean of maps. They hold the logarithms of lengths, so it is the geometric mean."""
    return zooms[0] if len(set(zooms)) == 1 else tuple(np.exp(np.average(np.log(zooms), 0, weights)).tolist())
