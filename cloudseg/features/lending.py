"""The features of a trial's few images, which the store of all the images takes over. No image is encoded twice."""

from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np
import torch

from cloudseg.data.stores.store import Store
from cloudseg.features.store import Features

Batches = Iterator[list[torch.Tensor]]
"""For each batch, its maps as (B, positions, channels)."""

_lent: dict[str, tuple[dict[object, int], Features]] = {}


def _names(items: Store) -> list[object]:
    """What tells an item's pixels from all others."""
    return [(entry.digest, entry.size, *place[1:]) for entry, place in zip(items.catalog.entries, items.places)]


def lend(maker: str, items: Store, features: Features) -> None:
    """`maker` is a hash of whatever made the features from these items."""
    _lent.clear()
    _lent[maker] = {name: row for row, name in enumerate(_names(items))}, features


def with_lent(maker: str, items: Store, encode: Callable[[Store], Batches]) -> Batches:
    """The maps of all the items, in order. Only those that are not lent are encoded."""
    rows, lent = _lent.pop(maker, ({}, None))
    if not lent:
        yield from encode(items)
        return
    found = [rows.get(name) for name in _names(items)]
    missing = items.subset([row is None for row in found])
    new = chain.from_iterable(zip(*maps) for maps in (encode(missing) if len(missing) else ()))
    widths = [each.layout.values for each in lent.maps]
    for row in found:
        yield list(next(new) if row is None else lent.gather(np.array([row]), np.array([0])).split(widths, dim=1))
