"""Taking a few of many items."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

T = TypeVar("T")


def spread(items: Sequence[T], count: int) -> list[T]:
    """Up to `count` of the items, evenly spaced."""
    return [items[at] for at in np.unique(np.linspace(0, len(items) - 1, count).astype(int))] if items else []
