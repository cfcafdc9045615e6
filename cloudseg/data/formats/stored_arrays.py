"""The StoredArray: what a file of arrays says of one of them, before it is read."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class StoredArray(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype
    load: Callable[[], np.ndarray]
    spacing: tuple[float, ...] | None = None
    """The metres along its axes in space."""
