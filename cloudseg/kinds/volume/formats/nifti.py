"""NIfTI files, through nibabel."""

import gzip
import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np

from cloudseg.geometry.spacing import in_metres
from cloudseg.kinds.volume.formats.stored import EXTRA, StoredVolume, check_length, millimetres, spacing_in
from cloudseg.system.errors import CloudsegError
from cloudseg.system.extras import require

SUFFIXES = (".nii.gz", ".nii")
_MILLIMETRES = {"meter": 1000, "micron": 0.001}
_REVERSED = [2, 1, 0, 3]

logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)  # It prints what it mends, and what it then raises.


def _nibabel(place: object) -> Any:
    return require("nibabel", f"{place}: NIfTI", EXTRA)


def _opened(path: Path) -> tuple[Any, bool]:
    """The file's first bytes say whether it is compressed, since Kaggle and browsers unpack files but keep names."""
    with path.open("rb") as file:
        is_deflated = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if is_deflated else path.open("rb"), is_deflated


def _image_in(path: Path, file: IO[bytes]) -> Any:
    nibabel = _nibabel(path)
    kind = nibabel.Nifti2Image if nibabel.Nifti2Header.may_contain_header(file.read(540)) else nibabel.Nifti1Image
    file.seek(0)
    return kind.from_file_map({"image": nibabel.FileHolder(fileobj=file)}, mmap=False)


def _values_of(image: Any) -> np.ndarray:
    proxy = image.dataobj
    if (getattr(proxy, "slope", 1), getattr(proxy, "inter", 0)) == (1, 0):
        return np.asarray(proxy)
    return np.asarray(proxy, np.float32)


def open_file(path: Path) -> StoredVolume:
    def load() -> np.ndarray:
        with _opened(path)[0] as file:
            values = _values_of(_image_in(path, file))
            file.read(1 << 20)  # gzip compares its checksum only at the end.
        return values

    file, is_deflated = _opened(path)
    with file:
        image = _image_in(path, file)
    volume = _volume_of(path, image, load)
    check_length(path, math.prod(image.shape) * image.get_data_dtype().itemsize, is_deflated)
    return volume


def from_image(image: Any) -> StoredVolume:
    """For a NIfTI image that the user has opened with nibabel."""
    return _volume_of(image.get_filename() or "A NIfTI image", image, lambda: _values_of(image))


def _volume_of(place: Path | str, image: Any, load: Callable[[], np.ndarray]) -> StoredVolume:
    header, dtype = image.header, image.get_data_dtype()
    if dtype.kind not in "iuf":
        raise CloudsegError(f"{place}: its voxels are {header.get_value_label('datatype')}; save them as real numbers")
    columns, rows, slices = (*map(int, image.shape), 1, 1)[:3]
    scale = _MILLIMETRES.get(header.get_xyzt_units()[0], 1)
    affine = None
    spacing = millimetres(in_metres(header["pixdim"][3:0:-1] * scale, "mm"))
    if header["sform_code"] or header["qform_code"]:
        affine = np.diag([scale, scale, scale, 1]) @ image.affine[:, _REVERSED]
        if spacing and spacing_in(affine) == (scale,) * 3:  # In ACDC, the sform has the directions alone.
            affine[:3, :3] *= np.divide(spacing, scale)
        spacing = spacing_in(affine)
    return StoredVolume(
        place,
        (slices, rows, columns),
        math.prod(map(int, image.shape[3:])),
        dtype.name,
        lambda: load().reshape(columns, rows, slices, -1, order="F").transpose(_REVERSED),
        spacing,
        affine,
        columns_first=True,
        nifti_header=header,
        forms=[form for form, code in (header.get_sform(True), header.get_qform(True)) if code],
    )


def write(file: IO[bytes], values: np.ndarray, like: StoredVolume, is_deflated: bool) -> None:
    """Write whole numbers on the grid of another volume, whose stored axes they have."""
    nibabel = _nibabel(like.place)
    if like.nifti_header is not None and like.affine is not None:
        header = like.nifti_header.copy()
        header.extensions.clear()
        header.set_data_dtype(values.dtype)
        header["cal_min"] = header["cal_max"] = 0
        kind = nibabel.Nifti2Image if isinstance(header, nibabel.Nifti2Header) else nibabel.Nifti1Image
        image = kind(values.T, None, header)
    else:
        image = nibabel.Nifti1Image(values.T, None if like.affine is None else like.affine[:, _REVERSED])
        if like.affine is None and like.spacing:
            image.header.set_zooms(like.spacing[::-1])
        image.header.set_xyzt_units("mm" if like.spacing else "unknown")
    if not is_deflated:
        image.to_stream(file)
        return
    with gzip.GzipFile("", "wb", 1, file, mtime=0) as packed:
        image.to_stream(packed)
