"""A series of slices that is over the limit on voxels, as several volumes. One at a time is in memory."""

import math

from cloudseg.data.formats.images import is_dicom, read_header
from cloudseg.geometry.grid import MAX_VOXELS
from cloudseg.kinds.volume.formats.scan import Scan
from cloudseg.system.errors import CloudsegError, result_or_error

_SLAB_VOXELS = 1_000_000_000


def slabs_of(scan: Scan) -> list[Scan]:
    """The scan itself, unless it is too large. DICOM's files are in no order, and those of modalities stay together."""
    files = scan.parts[0]
    if len(scan.parts) > 1 or not isinstance(files, dict) or is_dicom(scan.files[0]):
        return [scan]
    header = result_or_error(lambda: read_header(scan.files[0]))
    if (
        isinstance(header, CloudsegError)
        or (voxels := len(files) * math.prod(header.size) * header.bands) <= MAX_VOXELS
    ):
        return [scan]
    count, slices = math.ceil(voxels / _SLAB_VOXELS), list(files.items())
    cuts = [len(slices) * number // count for number in range(count + 1)]
    return [
        Scan(f"{scan.name}_slab{number + 1}", [dict(slices[cuts[number] : cuts[number + 1]])], scan.data)
        for number in range(count)
    ]
