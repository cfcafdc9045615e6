"""The Reading: how a data set's stored values become the 8-bit channels that a model sees.

It is chosen once, from the training images, and is kept with the run. Every later image is read the same way.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cloudseg.data.formats import band_files, pillow
from cloudseg.data.formats.images import decoder_of, open_raster, read_header, read_image
from cloudseg.data.formats.maps import MaskedRaster, sidecars_of
from cloudseg.data.formats.no_data import gaps_in
from cloudseg.data.formats.raster import ArrayRaster, Raster
from cloudseg.data.formats.stored import Header, upright
from cloudseg.geometry.resize import Size
from cloudseg.geometry.tiles import WHOLE
from cloudseg.kinds import kind_of_reading
from cloudseg.system.errors import CloudsegError, counted, some
from cloudseg.system.threads import MANY_PIXELS

if TYPE_CHECKING:
    from cloudseg.kinds.base import Kind

Range = tuple[float, float]

_NO_DATA = (-9999, -32768, -32767)
"""Values that never count towards a window."""


class Measured(NamedTuple):
    """An image's values as they are stored, in the bands that a model takes."""

    values: np.ndarray
    """(H, W, bands)"""
    gaps: np.ndarray | None
    """Booleans of the same shape, if any value means "no data"."""

    @property
    def no_data(self) -> np.ndarray | None:
        """(H, W) booleans: the pixels that have no value in any band. It is None if there is none."""
        empty = None if self.gaps is None else np.asarray(self.gaps.all(axis=2))
        return empty if empty is not None and empty.any() else None

    def every(self, step: int) -> "Measured":
        """Every `step`th row and column."""
        return Measured(self.values[::step, ::step], None if self.gaps is None else self.gaps[::step, ::step])

    def sample(self, step: int) -> np.ndarray:
        """(pixels, bands) of every `step`th row and column, as a masked array without the gaps."""
        gaps = False if self.gaps is None else self.gaps[::step, ::step]
        sample: np.ndarray = np.ma.array(self.values[::step, ::step], mask=gaps, copy=True)
        return sample.reshape(-1, self.values.shape[2])


@dataclass(frozen=True)
class Reading:
    channels: int = 3
    """What the model takes. Grey images are repeated to fill three."""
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
    volume_windows: tuple[Range | None, ...] = ()
    """For volumes: each channel's window, or None where each volume's own range is taken."""
    ct_channels: tuple[int, ...] = ()
    """For volumes: the channels whose window is in Hounsfield units."""
    modalities: tuple[str, ...] = ()
    """For volumes of several files: the words that set each file's name apart, in the order of the channels."""
    thick_axis: int | None = None
    """For volumes of thick slices: the axis that those are turned to lie along, as most training volumes' do."""
    band_files: tuple[str, ...] = ()
    """For images that are folders of arrays: `data.band_files`."""
    band_frame: int | None = None
    valid_file: str | None = None
    by_window: bool = False
    """Whether the training images are scenes, which are read by window and scored by block."""

    array: str | None = None
    """For files of several arrays: `data.image_array`."""
    channel_files: int = 0
    """For nnU-Net's images: how many files each has, whose names end in `_0000`, `_0001` and so on."""
    overrules_spacing: bool = False
    """Whether `data.spacing` was typed against the training images' own headers, so that it holds for any image."""

    @property
    def kind(self) -> "Kind":
        """That of the training data."""
        return kind_of_reading(self)

    def __str__(self) -> str:
        if self.volume_windows:
            return f"volumes of {counted(self.channels, 'channel')}"
        if self.band_files:
            return f"folders of bands, as {', '.join(self.band_files)}"
        return "RGB images" if self.channels == 3 else f"images of {self.channels} channels"

    @property
    def choices(self) -> dict[str, Any]:
        """Whatever differs from plain RGB. Hashes take this."""
        plain = asdict(Reading())
        return {name: value for name, value in asdict(self).items() if value != plain[name]}

    @staticmethod
    def from_dict(values: dict[str, Any]) -> "Reading":
        bands = values.get("bands") and tuple(values["bands"])
        window = values.get("window") and tuple(map(tuple, values["window"]))
        return replace(
            Reading(**values),
            bands=bands,
            window=window,
            volume_windows=tuple(each and tuple(each) for each in values.get("volume_windows", ())),
            ct_channels=tuple(values.get("ct_channels", ())),
            modalities=tuple(values.get("modalities", ())),
            band_files=tuple(values.get("band_files", ())),
        )

    def header_of(self, path: Path) -> Header:
        if self.band_files:
            return band_files.read_header(path, self.band_files, self.band_frame, self.valid_file)
        first, *others = (read_header(each, self.array) for each in self.files_of(path))
        if any(each.size != first.size for each in others):
            raise CloudsegError(f"{path}: the files of its channels differ in size; resample them to one")
        return first._replace(bands=first.bands + sum(each.bands for each in others))

    def files_of(self, path: Path) -> list[Path]:
        further = (path.with_stem(f"{path.stem[:-4]}{number:04}") for number in range(1, self.channel_files))
        return [path, *further] if path.stem.endswith("_0000") else [path]

    def _values(self, path: Path, reduction: int = 1) -> np.ndarray:
        if len(files := self.files_of(path)) > 1:
            return np.dstack([read_image(each)[..., : read_header(each).bands] for each in files])
        return read_image(path, reduction, bool(self.bands), self.array)

    def raster_of(self, path: Path, at_least: Size | None = None) -> Raster:
        """A file's stored values by window, for `measure`. With `at_least`, it may be a level of a pyramid."""
        if self.band_files:
            return band_files.BandRaster(path, self.band_files, self.band_frame, self.valid_file)
        header = self.header_of(path)
        raster = (
            ArrayRaster(self._values(path))
            if self.channel_files
            else open_raster(path, bool(self.bands), at_least, self.array)
        )
        raster = MaskedRaster(raster, path) if self._follows_mask(header) else raster
        return (
            ArrayRaster(upright(raster.read(WHOLE), header.orientation))
            if self.upright and header.is_turned
            else raster
        )

    def _follows_mask(self, header: Header) -> bool:
        """An alpha band that is read as data is no mask."""
        return header.has_mask and not (header.alpha and header.bands in (self.bands or ()))

    def sample_file(self, path: Path, pixels: int) -> Measured:
        """About so many of a file's pixels, on an even grid."""
        header = self.header_of(path)
        step = max(1, round((header.size[0] * header.size[1] / pixels) ** 0.5))
        if header.size[0] * header.size[1] > MANY_PIXELS and (self.band_files or header.is_too_large):
            return self.measure(self.raster_of(path).sampled(step), header.no_data)
        return self.measure_file(path).every(step)

    def size_of(self, header: Header) -> Size:
        return header.upright_size if self.upright else header.size

    def read(self, path: Path, reduction: int = 1) -> np.ndarray:
        """A file's (H, W, channels) uint8 pixels. A JPEG comes `reduction` times smaller."""
        return self.to_pixels(self.measure_file(path, reduction))

    def from_array(self, values: np.ndarray) -> np.ndarray:
        return self.to_pixels(self.measure(values))

    def measure_file(self, path: Path, reduction: int = 1) -> Measured:
        """A file's picked bands, the way up that this reading has them."""
        if self.band_files:
            return self.measure(self.raster_of(path).read(WHOLE))
        values = self._values(path, reduction)
        is_plain = decoder_of(path) is pillow and not (self.upright or sidecars_of(path))
        header = Header((0, 0)) if is_plain else self.header_of(path)
        if self._follows_mask(header):
            values = MaskedRaster(ArrayRaster(values), path).read(WHOLE)
        try:
            return self.measure(upright(values, header.orientation) if self.upright else values, header.no_data)
        except CloudsegError as error:
            raise CloudsegError(f"{path}: {error}") from None

    def measure(self, values: np.ndarray, no_data: float | None = None) -> Measured:
        """An array's picked bands. `no_data` is the mark that its file declares, and masked values are no data too."""
        picked = self.picked(values.reshape(*values.shape[:2], -1))
        if not (self.window or self.own_window or picked.dtype in (np.uint8, np.uint16)):
            raise CloudsegError(f"This model takes uint8 images; got {picked.dtype}. Scale them to 0..255.")
        gaps = gaps_in(np.asarray(picked), no_data)
        if np.ma.is_masked(picked):
            gaps = np.ma.getmaskarray(picked) | (False if gaps is None else gaps)
        return Measured(np.asarray(picked), gaps)

    def to_pixels(self, measured: Measured) -> np.ndarray:
        as_they_are = measured.values.dtype == np.uint8 and not self.windows_8_bits
        pixels = measured.values if as_they_are else self._windowed(measured)
        return np.ascontiguousarray(pixels) if pixels.shape[2] == self.channels else pixels.repeat(self.channels, 2)

    def takes(self, bands: int) -> bool:
        """Whether an image with this many bands can be read. Bands that are picked may be in alpha or in pages."""
        return bool(self.bands) or bands == self.channels or (self.channels == 3 and bands in (1, 4))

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
            turn = " If the bands come first, use image.transpose(1, 2, 0)." if len(values) == self.channels else ""
            raise CloudsegError(f"This model takes (height, width, {self.channels}) images; got {values.shape}.{turn}")
        return values

    def _windowed(self, measured: Measured) -> np.ndarray:
        values = measured.values
        window: Sequence[Range] = self.window or [(0, 65535)]
        if self.own_window:
            window = [range_of(band) for band in measured.sample(max(1, max(values.shape[:2]) // 512)).T]
        pixels = np.empty((*values.shape[:2], max(values.shape[2], len(window))), np.uint8)
        for channel in range(pixels.shape[2]):  # One at a time, since a huge image would not fit in memory as floats.
            pixels[..., channel] = levels_of(values[..., channel % values.shape[2]], window[channel % len(window)])
        if measured.gaps is not None:
            np.copyto(pixels, 0, where=measured.gaps)
        return pixels


def levels_of(band: np.ndarray, window: Range) -> np.ndarray:
    """Stored values as floats that are whole numbers from 0 to 255."""
    low, high = window
    with np.errstate(over="ignore"):
        levels = np.rint((band.astype(np.result_type(band.dtype, np.float32)) - low) * (255 / (high - low)))
    return np.asarray(np.minimum(np.fmax(levels, 0), 255))  # fmax makes 0 of NaN.


def range_of(band: np.ndarray, tail: float = 0.1) -> Range:
    """From the least value to the greatest, but for those few that lie far outside all but the `tail` percent."""
    values = np.ma.compressed(band).astype(float)
    values = values[(np.abs(values) < 1e30) & ~np.isin(values, _NO_DATA)]
    if not len(values):
        return 0, 1
    least, low, high, most = np.percentile(values, [0, tail, 100 - tail, 100])
    margin = (high - low) / 4 or most - least
    low, high = max(least, low - margin), min(most, high + margin)
    # Rounding keeps the last bits of a machine's arithmetic out of a run's hash.
    digits = 4 - int(np.floor(np.log10(high - low or 1)))
    low, high = (round(float(each), min(digits, 0) if band.dtype.kind != "f" else digits) for each in (low, high))
    return low, high if high > low else low + 1
