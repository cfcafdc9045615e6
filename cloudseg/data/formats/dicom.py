"""DICOM files, through pydicom. Values come in the modality's units, with bright as high."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.data.formats.stored import Header, check_size
from cloudseg.system.errors import CloudsegError
from cloudseg.system.extras import require

# It warns of every tag that strays from the standard, and anonymised files have many.
warnings.filterwarnings("ignore", module=r"pydicom\.")


def _pydicom(path: Path) -> Any:
    return require("pydicom", f"{path}: reading DICOM", "'cloudseg[dicom]'")


def _rescale(tags: Any) -> tuple[float, float]:
    """The slope and the intercept."""
    return float(tags.get("RescaleSlope") or 1), float(tags.get("RescaleIntercept") or 0)


def _header(path: Path, tags: Any) -> Header:
    if "Rows" not in tags:
        raise CloudsegError(f"{path}: it is a DICOM file without an image")
    size = int(tags.Rows), int(tags.Columns)
    check_size(path, size)
    stored = f"{'int' if tags.get('PixelRepresentation') else 'uint'}{max(8, tags.BitsAllocated)}"
    if tags.PhotometricInterpretation == "PALETTE COLOR":
        return Header(size, 3, "uint8")
    dtype = stored if _rescale(tags) == (1, 0) else "float32"
    return Header(size, int(tags.SamplesPerPixel), dtype, pages=int(tags.get("NumberOfFrames") or 1))


def read_header(path: Path) -> Header:
    return _header(path, _pydicom(path).dcmread(path, stop_before_pixels=True, force=True))


def read_image(path: Path, extras: bool) -> np.ndarray:
    pydicom = _pydicom(path)
    tags = pydicom.dcmread(path, force=True)
    header = _header(path, tags)
    frames = header.pages if extras else 1
    check_size(path, (frames * header.size[0], header.size[1]), frames)
    tags.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
    try:
        values = np.dstack([pydicom.pixels.pixel_array(tags, index=index) for index in range(frames)])
    except RuntimeError as error:  # It lists the packages that could decompress this file.
        raise CloudsegError(f"{path}: {' '.join(str(error).split())}") from None
    if tags.PhotometricInterpretation == "PALETTE COLOR":
        colours = pydicom.pixels.apply_color_lut(values[..., 0], tags)[..., :3]
        return np.asarray(colours >> (8 * colours.itemsize - 8), np.uint8)
    if tags.PhotometricInterpretation == "MONOCHROME1":  # Its lowest value is white.
        values = ~values if values.dtype.kind == "i" else (2**tags.BitsStored - 1) - values
    slope, intercept = _rescale(tags)
    return values if (slope, intercept) == (1, 0) else values.astype(np.float32) * slope + intercept
