"""NRRD files, through pynrrd."""

import math
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.geometry.spacing import in_metres
from cloudseg.kinds.volume.formats.stored import EXTRA, Segment, StoredVolume, check_length, millimetres, spacing_in
from cloudseg.system.errors import CloudsegError
from cloudseg.system.extras import require

SUFFIXES = (".nrrd",)
_SIGNS = {"r": 1, "a": 1, "s": 1, "l": -1, "p": -1}


def open_file(path: Path) -> StoredVolume:
    nrrd = require("nrrd", f"{path}: NRRD", EXTRA)
    with path.open("rb") as file:  # Given bytes, pynrrd would drop each letter that is not ASCII.
        header = nrrd.read_header(
            line.decode(errors="backslashreplace") for line in iter(partial(file.readline, 1 << 20), b"")
        )
    if header.keys() & {"data file", "datafile"}:
        raise CloudsegError(f"{path}: its voxels are in another file; save it as one .nrrd file")
    sizes = list(map(int, header["sizes"]))
    space = _axes_in_space(header, len(sizes))
    if len(space) != 3:
        raise CloudsegError(f"{path}: it has {len(space)} axes in space, and a volume has 3")
    order = [*space[::-1], *(axis for axis in range(len(sizes)) if axis not in space)]
    slices, rows, columns, *rest = (sizes[axis] for axis in order)
    lengths, units = header.get("spacings", [0] * len(sizes)), header.get("units", [""] * len(sizes))
    unit = header.get("space units", ["mm"])[0] or "mm"
    spacing = millimetres(in_metres(np.take(lengths, order[:3]), [units[axis] or unit for axis in order[:3]]))
    affine = None
    if "space directions" in header:
        scales = in_metres([1000] * 3, [each or "mm" for each in header.get("space units", ["mm"] * 3)])
        steps = [*(header["space directions"][axis] for axis in order[:3]), header.get("space origin", np.zeros(3))]
        affine = np.eye(4)
        affine[:3] = np.transpose(steps) * (_signs(header.get("space", "")) * (scales or 1))[:, None]
        spacing = spacing_in(affine) if scales else None

    def load() -> np.ndarray:
        return np.asarray(nrrd.read(str(path))[0].transpose(order).reshape(slices, rows, columns, -1))

    volume = StoredVolume(path, (slices, rows, columns), math.prod(rest), header["type"], load, spacing, affine, True)
    volume = replace(volume, segments=_segments(header))
    if header["encoding"] in ("raw", "gzip", "gz"):
        check_length(path, math.prod(sizes), header["encoding"] != "raw")
    return volume


def _segments(header: dict[str, Any]) -> list[Segment]:
    """3D Slicer's. Before version 4.11, each had a layer of its own, and no value."""
    numbers = sorted(int(found[1]) for key in header if (found := re.fullmatch(r"Segment(\d+)_Name", key)))
    return [
        Segment(
            header[f"Segment{at}_Name"],
            int(header.get(f"Segment{at}_Layer", at)),
            int(header.get(f"Segment{at}_LabelValue", 1)),
        )
        for at in numbers
    ]


def _axes_in_space(header: dict[str, Any], count: int) -> list[int]:
    if "space directions" in header:
        return [
            axis for axis, each in enumerate(header["space directions"]) if each is not None and np.isfinite(each).all()
        ]
    return [axis for axis, kind in enumerate(header.get("kinds", ["domain"] * count)) if kind in ("domain", "space")]


def _signs(space: str) -> np.ndarray:
    """What takes a space such as left-posterior-superior, or LPS, to NIfTI's. One without a name is LPS, as in ITK."""
    letters = [word[:1] for word in space.lower().split("-")] if "-" in space else list(space.lower())
    return np.array(
        [_SIGNS[each] for each in (letters if len(letters) == 3 and set(letters) <= set(_SIGNS) else "lps")]
    )
