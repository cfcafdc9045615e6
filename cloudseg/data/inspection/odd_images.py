"""Finding the images of a store whose depth, bands or range are far from those of the training images."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from cloudseg.data.formats.reading import Reading
from cloudseg.data.formats.stored import PixelFormat
from cloudseg.data.images.base import ImageSet
from cloudseg.data.inspection.profile import ImageProfile, Oddity
from cloudseg.data.stores.store import Store

_READ_AGAIN = 8
_STEP = 8


def odd_values_in(
    store: Store, images: Callable[[], ImageSet], profile: ImageProfile, reading: Reading
) -> Iterator[tuple[Path, list[Oddity]]]:
    """A store holds 8-bit pixels, so some files are read again: one of each kind, and those that came out flattest."""
    if store.catalog.kind.axes != 2 or all(
        kind.dtype == "uint8" and kind in (profile.kinds or [kind]) for kind in store.catalog.pixel_formats
    ):
        return
    files = list(map(images().file, store.ids))
    headers = {file: reading.header_of(file) for file in files if file}
    kinds = {file: PixelFormat(header.dtype, header.bands, header.pages) for file, header in headers.items()}
    flattest = np.argsort(
        [store.read(index).image[::_STEP, ::_STEP].std(axis=(0, 1)).min() for index in range(len(store))]
    )
    one_of_each = {kind: file for file, kind in kinds.items()}.values()
    for file in dict.fromkeys([*one_of_each, *islice(filter(None, (files[index] for index in flattest)), _READ_AGAIN)]):
        yield file, profile.odd_values(kinds[file], reading.measure_file(file), reading)
