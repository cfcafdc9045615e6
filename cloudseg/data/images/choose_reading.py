"""Choosing a data set's Reading from its training images: the bands, the window and the way up."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.questions import ask
from cloudseg.config.value_forms import bands_from
from cloudseg.data.formats.images import read_image
from cloudseg.data.formats.reading import Range, Reading, range_of
from cloudseg.data.formats.stored import Header
from cloudseg.geometry.resize import Size
from cloudseg.system.errors import CloudsegError, NotTheImagesFault, counted, some
from cloudseg.system.threads import parallel_map

_WINDOW_IMAGES = 200
_WINDOW_PIXELS = 10_000
"""From each of those images."""
_ALPHA_IMAGES = 4
_FULL_RANGES = {"f": [(0, 1), (0, 255)], "u": [(0, 255), (0, 65535)], "i": [(0, 255)]}


class UnknownOrientation(NotTheImagesFault):
    """Photos are turned, and nothing tells whether their masks are."""


class Chosen(NamedTuple):
    reading: Reading
    notes: list[str]
    warnings: list[str]


def choose_reading(
    data: DataConfig,
    headers: Mapping[Path, Header],
    mask_size: Callable[[Path], Size | Header | None],
    reading: Reading,
) -> Chosen:
    """`mask_size` gives the size of an image's mask, or the header of its file, where that needs no decoding.

    `reading` is what the headers were read with.
    """
    notes = list[str]()
    warnings = list[str]()
    if not headers:
        return Chosen(reading, notes, warnings)
    count = Counter(header.bands for header in headers.values()).most_common(1)[0][0]
    pages = {header.pages for header in headers.values()}
    if (
        not data.bands and data.volumes is False and len(pages) == 1 < max(pages)
    ):  # They are no slices, so they are bands.
        data = replace(data, bands=bands_from(list(range(count * max(pages)))))
        notes.append(f"The {max(pages)} pages of each file are read as bands. data.bands picks some, counted from 0.")
    if data.bands:
        reading = replace(reading, channels=len(data.bands), bands=tuple(data.bands))
    elif count not in (1, 3):
        reading = replace(reading, channels=count)
        notes.append(f"All {count} bands are read. data.bands picks some, counted from 0.")
    elif path := _with_data_in_alpha([path for path, header in headers.items() if header.alpha]):
        cause = f"The last band of {path} is marked as alpha, but it varies as data does. It can be kept or dropped."
        raise ask(None, cause, *({"bands": list(range(each))} for each in (count + 1, count)), kind=NotTheImagesFault)
    if not data.bands and (paged := next((path for path, header in headers.items() if header.pages > 1), None)):
        bands, depth = headers[paged].bands, headers[paged].pages
        counts = [bands, bands * depth] if bands * depth <= 32 else [bands]
        cause = f"{paged}: it has {depth} pages. The first may be the image, or they may be its bands, or slices."
        offers = [{"bands": list(range(each))} for each in counts]
        raise ask(None, cause, *offers, {"volumes": True}, kind=NotTheImagesFault)

    deep = [path for path, header in headers.items() if header.dtype != "uint8"]
    if deep and len(types := {header.dtype for header in headers.values()}) > 1:
        warnings.append(f"The images mix {some(sorted(types))}. All but the 8-bit ones share one window.")
    samples, gaps = _samples(reading, _spread(deep, _WINDOW_IMAGES))
    if gaps:
        warnings.append(
            f"Some pixels are NaN or no-data in only some bands, as in {gaps[0].name}. Those values become 0."
        )
    if data.window == "each" or (samples and not data.window and _scales_differ(samples)):
        reading = replace(reading, own_window=True, windows_8_bits=not deep)
        why = "" if data.window else ", since their scales differ too much for one (data.window=[LOW,HIGH] sets one)"
        notes.append(f"Window: each image's own range{why}.")
    elif data.window:
        reading = replace(reading, window=given_window(data.window, reading.channels), windows_8_bits=not deep)
    elif samples:
        reading = replace(reading, window=window_for(np.ma.concatenate(samples)))
    if (deep or data.window) and not reading.own_window:
        ranges = reading.window or [(0, 65535)]
        shown = some((f"{low:.6g} to {high:.6g}" for low, high in ranges), 16)
        origin = "" if data.window else ", from the training images (data.window sets it)"
        notes.append(f"Window{' of each band' if len(ranges) > 1 else ''}: {shown}{origin}.")

    if data.typed_spacing(2) and any(each.spacing not in (None, data.typed_spacing(2)) for each in headers.values()):
        reading = replace(reading, overrules_spacing=True)
        notes.append(f"data.spacing={data.spacing} holds in place of the spacing in the images' headers.")

    turned = {path: header for path, header in headers.items() if header.is_turned}
    upright = data.orientation == "upright"
    if turned and data.orientation == "auto":
        fit = _masks_are_upright(turned, mask_size)
        upright = bool(fit)
        which = f"{counted(len(turned), 'image')} ({some((path.name for path in turned), 3)})"
        if fit is None:
            cause = (
                f"An EXIF orientation turns {which}, and sizes cannot tell whether the masks were drawn on the photos "
                "as viewers show them, or as they are stored. `cloudseg inspect` draws them on the images, for either."
            )
            raise ask(None, cause, {"orientation": "upright"}, {"orientation": "stored"}, kind=UnknownOrientation)
        how = "upright" if fit else "as stored"
        notes.append(f"An EXIF orientation turns {which}. They are read {how}, which their masks fit.")
    return Chosen(replace(reading, upright=upright), notes, warnings)


def _spread(paths: Sequence[Path], count: int) -> Sequence[Path]:
    return paths[:: -(-len(paths) // count) or 1]


def _with_data_in_alpha(paths: Sequence[Path]) -> Path | None:
    """An image whose alpha is seldom wholly clear or wholly opaque, as a cut-out's is."""
    for path in _spread(paths, _ALPHA_IMAGES):
        with suppress(CloudsegError):  # A bad image is reported when it is prepared.
            alpha = read_image(path, extras=True)[..., -1]
            if np.isin(alpha, (0, 1, 255, 65535)).mean() < 0.5:
                return path
    return None


def _samples(reading: Reading, paths: Sequence[Path]) -> tuple[list[np.ndarray], list[Path]]:
    """Some (pixels, bands) of each image without its no-data, and the images in which only some bands have a gap."""
    any_depth = replace(reading, own_window=True)

    def sample(path: Path) -> tuple[np.ndarray, bool] | None:
        with suppress(CloudsegError):
            if reading.header_of(path).is_too_large:
                measured = any_depth.sample_file(path, _WINDOW_PIXELS)
            else:
                measured = any_depth.measure_file(path)
            values, gaps = measured
            step = max(1, round((values.shape[0] * values.shape[1] / _WINDOW_PIXELS) ** 0.5))
            return measured.sample(step), gaps is not None and bool((gaps.any(axis=2) & ~gaps.all(axis=2)).any())
        return None

    found = {path: result for path, result in zip(paths, parallel_map(sample, paths)) if result}
    bands = max((values.shape[1] for values, _ in found.values()), default=1)
    samples = [values.repeat(bands // values.shape[1], axis=1) for values, _ in found.values()]
    return samples, [path for path, (_, has_gaps) in found.items() if has_gaps]


def _scales_differ(samples: Sequence[np.ndarray]) -> bool:
    """Whether one window would leave a fifth of some grey images nearly flat. MRI is like that: it has no unit."""
    if samples[0].shape[1] > 1:
        return False
    spans = [high - low for low, high in map(range_of, samples)]
    low, high = range_of(np.ma.concatenate(samples))
    return bool(np.percentile(spans, 20) < (high - low) / 10)


def window_for(samples: np.ndarray) -> tuple[Range, ...] | None:
    """Each band's range, from (pixels, bands). It is None for 16-bit images that use most of theirs."""
    ranges = [range_of(band) for band in samples.T]
    low = min(low for low, _ in ranges)
    high = max(high for _, high in ranges)
    # A picture that uses most of its type's usual range keeps that range, and with it its colours.
    for start, end in _FULL_RANGES[samples.dtype.kind] if len(ranges) in (1, 3) else ():
        if start <= low and high <= end and high - low > (end - start) / 2:
            return None if end == 65535 and samples.dtype == np.uint16 else ((start, end),)
    return tuple(ranges)


def given_window(window: list[Range], channels: int) -> tuple[Range, ...]:
    if len(window) not in (1, channels):
        raise CloudsegError(f"data.window has {len(window)} ranges for {channels} bands. Give one, or one for each.")
    return tuple((low, high) for low, high in window)


def _masks_are_upright(turned: Mapping[Path, Header], mask_size: Callable[[Path], Size | Header | None]) -> bool | None:
    """Whether the masks fit the upright photos, or the pixels as stored. None if no mask's shape tells."""

    def votes() -> Iterable[bool]:
        for path, header in turned.items():
            mask = mask_size(path)
            size = mask.size if isinstance(mask, Header) else mask
            if isinstance(mask, Header) and mask.orientation == header.orientation:  # Viewers turn both.
                yield False
            elif header.size != header.upright_size and size and size[0] != size[1]:
                yield (size[0] > size[1]) != (header.size[0] > header.size[1])

    counts = Counter(votes())
    return counts[True] > counts[False] if counts else None
