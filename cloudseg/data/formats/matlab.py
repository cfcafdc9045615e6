"""MATLAB's .mat files: through SciPy, or as HDF5 from version 7.3. A field of a struct is named `struct/field`."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.data.formats import hdf5
from cloudseg.data.formats.stored_arrays import StoredArray

SUFFIXES = (".mat",)
_TYPES = {"double": "float64", "single": "float32", "logical": "bool"}
_MOST_CELLS = 10_000


def arrays_in(path: Path) -> dict[str, StoredArray]:
    from scipy.io import matlab

    with path.open("rb") as file:
        if matlab.matfile_version(file)[0] == 2:
            return {name: _transposed(each) for name, each in hdf5.arrays_in(path).items()}
    found = {}
    for name, shape, kind in matlab.whosmat(path):
        if kind in _TYPES or "int" in kind:
            found[name] = StoredArray(shape, np.dtype(_TYPES.get(kind, kind)), partial(_load, path, name))
        elif kind in ("struct", "cell") and math.prod(shape) <= _MOST_CELLS:
            for inner, values in _leaves(name, _variable(path, name)):
                if isinstance(values, np.ndarray):
                    found[inner] = StoredArray(values.shape, values.dtype, partial(_load, path, inner))
    return found


def texts_in(path: Path) -> list[str]:
    """The strings in its cell arrays, in order."""
    from scipy.io import matlab

    cells = [name for name, shape, kind in matlab.whosmat(path) if kind == "cell" and math.prod(shape) <= _MOST_CELLS]
    return [each for name in cells for _, each in _leaves(name, _variable(path, name)) if isinstance(each, str)]


def _transposed(array: StoredArray) -> StoredArray:
    return StoredArray(array.shape[::-1], array.dtype, lambda: array.load().T)


def _variable(path: Path, name: str) -> Any:
    from scipy.io import loadmat

    return loadmat(path, variable_names=[name], simplify_cells=True, mat_dtype=True)[name]


def _load(path: Path, name: str) -> np.ndarray:
    top = name.partition("/")[0]
    return np.asarray(dict(_leaves(top, _variable(path, top)))[name])


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    is_a_cell = isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object and value.ndim)
    if not (is_a_cell or isinstance(value, dict)):
        yield name, value
        return
    for key, inner in enumerate(value, 1) if is_a_cell else value.items():
        yield from _leaves(f"{name}/{key}", inner)
