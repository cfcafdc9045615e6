"""DICOM files, through pydicom. Values come in the modality's units, with bright as high."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.data.formats.no_data import APART
from cloudseg.data.formats.stored import Header, check_size
from cloudseg.geometry.spacing import Spacing, spacing_of
from cloudseg.system.digests import digest_of
from cloudseg.system.errors import CloudsegError
from cloudseg.system.extras import MissingPackage, require

# It warns of every tag that strays from the standard, and anonymised files have many.
warnings.filterwarnings("ignore", module=r"pydicom\.")
_EXTRA = "'cloudseg[dicom]'"


def _pydicom(path: Path) -> Any:
    return require("pydicom", f"{path}: reading DICOM", _EXTRA)


def _of_a_frame(tags: Any, frame: int, sequence: str) -> Any:
    """Enhanced files keep some tags in a functional group, of that frame or of all frames. Others have them on top."""
    groups = [*tags.get("PerFrameFunctionalGroupsSequence", ())[frame : frame + 1]]
    groups += tags.get("SharedFunctionalGroupsSequence", ())
    found = (item for group in groups for item in group.get(sequence, ()))
    return next(found, tags)


def _transform(tags: Any, frame: int) -> Any:
    """The data set that says how a frame's stored values become the modality's units."""
    return _of_a_frame(tags, frame, "PixelValueTransformationSequence")


def _spacing(tags: Any) -> Spacing | None:
    with suppress(TypeError, ValueError):
        measures = _of_a_frame(tags, 0, "PixelMeasuresSequence")
        down, across = measures.get("PixelSpacing") or tags.get("ImagerPixelSpacing")
        return spacing_of(down, across, "mm")
    return None


def _rescale(transform: Any) -> tuple[float, float]:
    """The slope and the intercept."""
    return float(transform.get("RescaleSlope") or 1), float(transform.get("RescaleIntercept") or 0)


def _changes_values(transform: Any) -> bool:
    return bool(transform.get("ModalityLUTSequence")) or _rescale(transform) != (1, 0)


def _in_units(values: np.ndarray, transform: Any, pydicom: Any) -> np.ndarray:
    if transform.get("ModalityLUTSequence"):
        return np.asarray(pydicom.pixels.apply_modality_lut(values, transform), np.float32)
    slope, intercept = _rescale(transform)
    return values.astype(np.float32) * slope + intercept


def _check_decoder(path: Path, tags: Any, pydicom: Any) -> None:
    """Say what to install if nothing here can decompress this file. Pillow offers to, but fails on 12-bit JPEG."""
    syntax = tags.file_meta.TransferSyntaxUID
    uid = pydicom.uid
    if syntax not in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes):
        return
    decoder = pydicom.pixels.get_decoder(syntax)
    plugins = set(decoder.available_plugins)
    if syntax == uid.JPEGExtended12Bit and tags.BitsStored > 8:
        plugins -= {"pillow", "gdcm"}
    if not plugins:
        raise MissingPackage(f"{path} is compressed as {syntax.name}. To decode it, run: pip install {_EXTRA}")


def patient_in(tags: Any) -> str | None:
    """A hash of the patient's id, or else of the name. Runs keep it, and should tell neither."""
    patient = str(tags.get("PatientID") or tags.get("PatientName") or "").strip()
    return digest_of(patient)[:12] if patient else None


def _header(path: Path, tags: Any) -> Header:
    if "Rows" not in tags:
        raise CloudsegError(f"{path}: it is a DICOM file without an image")
    size = int(tags.Rows), int(tags.Columns)
    check_size(path, size)
    stored = f"{'int' if tags.get('PixelRepresentation') else 'uint'}{max(8, tags.BitsAllocated)}"
    if tags.PhotometricInterpretation == "PALETTE COLOR":
        return Header(size, 3, "uint8", spacing=_spacing(tags), patient=patient_in(tags))
    changed = _changes_values(_transform(tags, 0))
    return Header(
        size,
        int(tags.SamplesPerPixel),
        "float32" if changed else stored,
        pages=int(tags.get("NumberOfFrames") or 1),
        spacing=_spacing(tags),
        patient=patient_in(tags),
    )


def read_tags(path: Path) -> Any:
    return _pydicom(path).dcmread(path, stop_before_pixels=True, force=True)


def read_header(path: Path) -> Header:
    return _header(path, read_tags(path))


def read_image(path: Path, extras: bool) -> np.ndarray:
    tags = _pydicom(path).dcmread(path, force=True)
    header = _header(path, tags)
    frames = header.pages if extras else 1
    check_size(path, (frames * header.size[0], header.size[1]), frames)
    return _frames(path, tags, header, frames)


def read_frames(path: Path) -> np.ndarray:
    """(frames, H, W, bands)"""
    tags = _pydicom(path).dcmread(path, force=True)
    header = _header(path, tags)
    return np.moveaxis(_frames(path, tags, header, header.pages).reshape(*header.size, header.pages, -1), 2, 0)


def frame_places(tags: Any) -> list[tuple[Any, Any]]:
    """Each frame's position and orientation. Either is None if the file does not give it."""
    frames = range(int(tags.get("NumberOfFrames") or 1))
    turns = [_of_a_frame(tags, at, "PlaneOrientationSequence").get("ImageOrientationPatient") for at in frames]
    places = [_of_a_frame(tags, at, "PlanePositionSequence").get("ImagePositionPatient") for at in frames]
    if len(frames) > 1 and "PerFrameFunctionalGroupsSequence" not in tags:  # Then only the first has its own.
        offsets = tags.get("GridFrameOffsetVector") or [
            at * float(tags.get("SpacingBetweenSlices") or 0) for at in frames
        ]
        if not (places[0] and turns[0] and any(offsets)):
            return [(None, None)] * len(frames)
        normal = np.cross(*np.reshape(np.array(turns[0], float), (2, 3)))
        places = [(np.array(places[0], float) + (each - offsets[0]) * normal).tolist() for each in map(float, offsets)]
    return list(zip(places, turns))


def slice_step(tags: Any) -> Any:
    """The millimetres between frames, as the file says without positions."""
    measures = _of_a_frame(tags, 0, "PixelMeasuresSequence")
    return measures.get("SpacingBetweenSlices") or tags.get("SpacingBetweenSlices") or measures.get("SliceThickness")


def is_a_slice(tags: Any) -> bool:
    """Exports put structure sets, doses, reports and the localizer into a series' folder."""
    is_of_another_kind = tags.get("Modality") in ("RTDOSE", "SEG") or "LOCALIZER" in (tags.get("ImageType") or ())
    return "Rows" in tags and not is_of_another_kind


def _frames(path: Path, tags: Any, header: Header, frames: int) -> np.ndarray:
    pydicom = _pydicom(path)
    tags.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
    _check_decoder(path, tags, pydicom)
    try:
        values = np.dstack([pydicom.pixels.pixel_array(tags, index=index) for index in range(frames)])
    except RuntimeError as error:
        raise CloudsegError(f"{path}: {' '.join(str(error).split())}") from None
    if tags.PhotometricInterpretation == "PALETTE COLOR":
        colours = pydicom.pixels.apply_color_lut(values[..., 0], tags)[..., :3]
        return np.asarray(colours >> (8 * colours.itemsize - 8), np.uint8)
    if (header.dtype == "float32" or values.dtype.kind == "i") and (padding := _padding(tags, values)) is not None:
        return np.where(padding, np.float32(np.nan), _measurements(values, tags, pydicom, frames))
    return _measurements(values, tags, pydicom, frames)


def _padding(tags: Any, values: np.ndarray) -> np.ndarray | None:
    """The pixels that the file declares as outside the scan, unless measured values come too near to theirs."""
    if not isinstance(mark := tags.get("PixelPaddingValue"), int):
        return None
    ends = np.array([mark, tags.get("PixelPaddingRangeLimit") or mark]).astype(
        values.dtype
    )  # Some have the wrong sign.
    low, high = sorted(ends.tolist())
    padding = (values >= low) & (values <= high)
    near = np.abs(values - np.float32((low + high) / 2)) < (high - low) / 2 + APART
    return padding if padding.any() and np.array_equal(padding, near) else None


def _measurements(values: np.ndarray, tags: Any, pydicom: Any, frames: int) -> np.ndarray:
    if tags.PhotometricInterpretation == "MONOCHROME1":  # Its lowest value is white.
        values = ~values if values.dtype.kind == "i" else (2**tags.BitsStored - 1) - values
    transforms = [_transform(tags, frame) for frame in range(frames)]
    if not any(map(_changes_values, transforms)):
        return values
    parts = np.split(values, frames, axis=2)
    return np.dstack([_in_units(part, transform, pydicom) for part, transform in zip(parts, transforms)])
