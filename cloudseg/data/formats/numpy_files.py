"""NumPy's .npy and .npz files, mapped and not read where that can be. An array of Python objects is never loaded."""

import struct
import zipfile
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from cloudseg.data.formats.stored_arrays import StoredArray

SUFFIXES = (".npy", ".npz")


def arrays_in(path: Path) -> dict[str, StoredArray]:
    if not zipfile.is_zipfile(path) or path.suffix.lower() == ".npy":
        with path.open("rb") as file:
            shape, _, dtype = _header(file)
        return {"": StoredArray(shape, dtype, partial(np.load, path, mmap_mode="r"))}
    found = {}
    with zipfile.ZipFile(path) as archive:
        for member in (each for each in archive.infolist() if each.filename.endswith(".npy")):
            with archive.open(member) as inner:
                shape, _, dtype = _header(inner)
            found[member.filename.removesuffix(".npy")] = StoredArray(shape, dtype, partial(_load, path, member))
    return found


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    formats = np.lib.format
    return (formats.read_array_header_1_0 if formats.read_magic(file) == (1, 0) else formats.read_array_header_2_0)(
        file
    )


def _load(path: Path, member: zipfile.ZipInfo) -> np.ndarray:
    if member.compress_type != zipfile.ZIP_STORED:
        with np.load(path) as arrays:
            return np.asarray(arrays[member.filename.removesuffix(".npy")])
    with path.open("rb") as file:
        file.seek(member.header_offset + 26)  # The lengths of the member's name and extra field.
        file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
        shape, fortran, dtype = _header(file)
        return np.memmap(path, dtype, "r", file.tell(), shape, "F" if fortran else "C")
