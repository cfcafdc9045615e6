"""NumPy's .npy and .npz files, mapped and not read where that can be."""

import struct
import zipfile
from pathlib import Path

import numpy as np

from cloudseg.system.errors import CloudsegError, some


def is_array_file(path: Path) -> bool:
    return path.suffix in (".npy", ".npz")


def archive_holds(path: Path, name: str) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return f"{name}.npy" in archive.namelist()


def load_array(path: Path, name: str) -> np.ndarray:
    """The array of a .npy file, or the one called `name` in a .npz. Only a compressed one is read into memory."""
    try:
        if path.suffix != ".npz":
            return np.load(path, mmap_mode="r")
        with zipfile.ZipFile(path) as archive, np.load(path) as arrays:
            if name not in arrays:
                raise CloudsegError(f"{path} holds {some(arrays)}, but no '{name}'. Use np.savez(file, {name}=...).")
            member = archive.getinfo(f"{name}.npy")
            return _mapped(path, member) if member.compress_type == zipfile.ZIP_STORED else arrays[name]
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise CloudsegError(f"{path} is not an array of numbers ({error}). Save it again with np.save.") from error


def _mapped(path: Path, member: zipfile.ZipInfo) -> np.ndarray:
    formats = np.lib.format
    with path.open("rb") as file:
        file.seek(member.header_offset + 26)  # The lengths of the member's name and extra field.
        file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
        old = formats.read_magic(file) == (1, 0)
        shape, fortran, dtype = (formats.read_array_header_1_0 if old else formats.read_array_header_2_0)(file)
        if dtype.hasobject:
            raise ValueError("it holds Python objects")
        return np.memmap(path, dtype, "r", file.tell(), shape, "F" if fortran else "C")
