"""HDF5 files, through h5py. Links and data sets that lead to other files are never followed."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.data.formats.stored_arrays import StoredArray
from cloudseg.geometry.spacing import in_metres
from cloudseg.system.extras import require

SUFFIXES = (".h5", ".hdf5", ".hdf")


def _opened(path: Path) -> Any:
    return require("h5py", f"{path}: reading HDF5", "'cloudseg[hdf5]'").File(path, "r", locking=False)


def _load(path: Path, name: str) -> np.ndarray:
    with _opened(path) as file:
        return np.asarray(file[name][()])


def arrays_in(path: Path) -> dict[str, StoredArray]:
    found = {}

    def visit(name: str, item: Any) -> None:
        if getattr(item, "shape", None) and not (
            item.external or item.is_virtual or "char" in str(item.attrs.get("MATLAB_class"))
        ):
            spacing = in_metres(np.ravel(item.attrs.get("element_size_um", ())), "um")  # As ilastik and Fiji write it.
            found[name] = StoredArray(item.shape, item.dtype, partial(_load, path, name), spacing or None)

    with _opened(path) as file:
        file.visititems(visit)
    return found
