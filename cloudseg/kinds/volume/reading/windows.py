"""Choosing the window of each channel of a set of volumes. A slice never gets one of its own."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.formats.reading import Range
from cloudseg.geometry.solids import Mask3D
from cloudseg.kinds.volume.formats.scan import Scan, sample_of
from cloudseg.system.errors import CloudsegError, result_or_error

_VOLUMES = 50
_VOXELS = 10_000
"""From the foreground of each of those volumes."""
_AIR = (-1100, -850)
_TISSUE = (-200, 300)
"""In Hounsfield units."""
_LEAST_WIDTH = 100


def choose_windows(
    data: DataConfig, scans: Sequence[Scan], modalities: Sequence[str], foreground: Callable[[Scan], Mask3D | None]
) -> tuple[list[Range | None], list[str]]:
    """A window, or None for each volume's own range, for each channel that is read. Notes on them follow.

    Args:
        modalities: what the data set calls each channel, if it says.
    """
    channels = scans[0].channels
    bands = data.bands or range(channels)
    if data.window == "each":
        return [None] * len(bands), ["Window: each volume's own range."]
    if typed := data.window:
        if len(typed) not in (1, len(bands)):
            raise CloudsegError(
                f"data.window has {len(typed)} ranges for {len(bands)} channels. Give one, or one for each."
            )
        return [(low, high) for low, high in list(typed) * (len(bands) // len(typed))], []
    if (channels, scans[0].stored[0].dtype, len(scans[0].parts)) == (3, "uint8", 1):  # Colour.
        return [(0, 255)] * len(bands), []
    scans = scans[:: -(-len(scans) // _VOLUMES)]
    named = (
        modalities
        if len(modalities) == channels
        else [each.modality for each in scans[0].stored for _ in range(each.channels)]
    )
    is_ct = [name.upper() == "CT" for name in named if name] if all(named) else _look_like_ct(scans)
    samples = list(_foregrounds(scans, foreground)) if any(is_ct) else []
    windows = [
        _ct_window([each[band] for each in samples]) if band < channels and is_ct[band] else None for band in bands
    ]
    notes = []
    for band, window in zip(bands, windows):
        which = f" of channel {band}" if channels > 1 else ""
        how = (
            f"{window[0]:g} to {window[1]:g}, from the labelled voxels, since this is CT"
            if window
            else "each volume's own range"
        )
        notes.append(f"Window{which}: {how} (data.window sets it).")
    return windows, notes


def _look_like_ct(scans: Sequence[Scan]) -> list[bool]:
    """For each channel, whether the first readable volume has both air and soft tissue at Hounsfield's values."""

    def is_ct(values: np.ndarray) -> bool:
        sample = sample_of(values)
        return (
            all(((sample > low) & (sample < high)).mean() > 0.005 for low, high in (_AIR, _TISSUE))
            and sample.min() > -4000
        )

    found = (result_or_error(lambda: list(map(is_ct, scan.values()))) for scan in scans)  # noqa: B023
    return next((each for each in found if isinstance(each, list)), [False] * scans[0].channels)


def _foregrounds(scans: Sequence[Scan], foreground: Callable[[Scan], Mask3D | None]) -> Iterator[list[np.ndarray]]:
    """For each volume, some labelled voxels of each channel. One that does not decode is reported later."""
    for scan in scans:
        if (solid := foreground(scan)) and solid.voxels:
            places = np.unravel_index(solid.sample(_VOXELS), scan.grid.shape)
            found = result_or_error(lambda: [values[places] for values in scan.values()])  # noqa: B023
            if isinstance(found, list):
                yield found


def _ct_window(samples: Sequence[np.ndarray]) -> Range:
    """The foreground's 0.5 to 99.5 percentiles, as in nnU-Net, and a quarter more on each side to show its edges."""
    if not samples:
        return -1000, 1000
    low, high = np.nanpercentile(np.concatenate(samples).astype(float), [0.5, 99.5])
    margin = max(high - low, _LEAST_WIDTH) / 4
    return round(low - margin), round(high + margin)
