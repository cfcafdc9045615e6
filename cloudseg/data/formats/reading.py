"""The Reading: how a data set's stored values become the 8-bit channels that a model sees.

It is chosen once, from the training images, and is kept with the run. Every later image is read the same way.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.data.formats.images import read_header, read_image
from cloudseg.data.formats.stored import Header, upright
from cloudseg.geometry.resize import Size
from cloudseg.system.errors import CloudsegError, counted, some

Range = tuple[float, float]

_NO_DATA = (-9999, -32768, -32767)
"""What satellite images hold where nothing was measured."""


@dataclass(frozen=True)
class Reading:
    channels: int = 3
    """What the model takes. Grey images are repeated to fill three."""
    white_level: int | None = None
    bands: tuple[int, ...] | None = None
    """The stored bands that are picked, counted from 0."""
    window: tuple[Range, ...] | None = None
    """The stored values that become 0 and 255: one pair, or one for each channel. Without it, 16 bits are scaled."""
    own_window: bool = False
    """Whether each image's own range is its window."""
    windows_8_bits: bool = False
    """Whether 8-bit images go through the window too."""
    upright: bool = False
    """Whether a photo is turned as its EXIF orientation says."""

    def __str__(self) -> str:
        return "RGB images" if self.channels == 3 else f"images of {self.channels} channels"

    @property
    def choices(self) -> dict[str, Any]:
        """Whatever differs from plain RGB. Hashes take this, and `data.white_level` is in them already."""
        plain = asdict(Reading(white_level=self.white_level))
        return {name: value for name, value in asdict(self).items() if value != plain[name]}

    @staticmethod
    def from_dict(values: dict[str, Any]) -> "Reading":
        bands = values.get("bands") and tuple(values["bands"])
        window = values.get("window") and tuple(map(tuple, values["window"]))
        return replace(Reading(**values), bands=bands, window=window)

    def size_of(self, header: Header) -> Size:
        return header.upright_size if self.upright else header.size

    def read(self, path: Path, reduction: int = 1) -> np.ndarray:
        """A file's (H, W, channels) uint8 pixels. A JPEG comes `reduction` times smaller."""
        values = read_image(path, reduction, extras=bool(self.bands))
        try:
            pixels = self.from_array(values)
        except CloudsegError as error:
            raise CloudsegError(f"{path}: {error}") from None
        return upright(pixels, read_header(path).orientation) if self.upright else pixels

    def from_array(self, values: np.ndarray) -> np.ndarray:
        picked = self.picked(values.reshape(*values.shape[:2], -1))
        pixels = picked if picked.dtype == np.uint8 and not self.windows_8_bits else self._windowed(picked)
        return np.ascontiguousarray(pixels) if pixels.shape[2] == self.channels else pixels.repeat(self.channels, 2)

    def picked(self, values: np.ndarray) -> np.ndarray:
        """The bands that become channels. A grey image stays one band."""
        count = values.shape[2]
        if self.bands and count == 1 and max(self.bands) < 3:
            return values
        if self.bands and max(self.bands) >= count:
            raise CloudsegError(
                f"data.bands asks for {some(self.bands, 20)}, counted from 0, and it has {counted(count, 'band')}"
            )
        if self.bands:
            return values[..., list(self.bands)]
        if self.channels == 3 and count in (1, 4):
            return values[..., :3]
        if count != self.channels:
            raise CloudsegError(f"This model takes (height, width, {self.channels}) images; got {values.shape}.")
        return values

    def _windowed(self, values: np.ndarray) -> np.ndarray:
        if not (self.window or self.own_window or self.white_level or values.dtype == np.uint16):
            raise CloudsegError(f"This model takes uint8 images; got {values.dtype}. Scale them to 0..255.")
        window: Sequence[Range] = self.window or [(0, self.white_level or 65535)]
        if self.own_window:
            step = max(1, max(values.shape[:2]) // 512)
            window = [range_of(band) for band in np.moveaxis(values[::step, ::step], 2, 0)]
        pixels = np.empty((*values.shape[:2], max(values.shape[2], len(window))), np.uint8)
        for channel in range(pixels.shape[2]):  # One at a time, since a huge image would not fit in memory as floats.
            low, high = window[channel % len(window)]
            band = values[..., channel % values.shape[2]].astype(np.result_type(values.dtype, np.float32))
            with np.errstate(over="ignore"):
                levels = np.rint((band - low) * (255 / (high - low)))
            pixels[..., channel] = np.minimum(np.fmax(levels, 0), 255)  # fmax makes 0 of NaN.
        return pixels


def range_of(band: np.ndarray) -> Range:
    """From the least value to the greatest, but for those few that lie far outside the rest."""
    values = band.astype(float)
    values = values[(np.abs(values) < 1e30) & ~np.isin(values, _NO_DATA)]
    if not len(values):
        return 0, 1
    least, low, high, most = np.percentile(values, [0, 0.1, 99.9, 100])
    margin = (high - low) / 4 or most - least
    low, high = max(least, low - margin), min(most, high + margin)
    # Rounding keeps the last bits of a machine's arithmetic out of a run's hash.
    digits = 4 - int(np.floor(np.log10(high - low or 1)))
    low, high = (round(float(each), min(digits, 0) if band.dtype.kind != "f" else digits) for each in (low, high))
    return low, high if high > low else low + 1
