"""Where a report gets a run's pictures: from its store just after training, and later from the data's own files."""

import math
from contextlib import suppress

import numpy as np

from cloudseg.comparison.gallery import Pixels
from cloudseg.data.finding.layout import discover
from cloudseg.data.images.base import ImageSet
from cloudseg.data.sources.source import open_source
from cloudseg.data.stores.store import Store
from cloudseg.geometry.resize import METHODS, Size
from cloudseg.geometry.tiles import WHOLE
from cloudseg.runs.run import Run
from cloudseg.system.errors import CloudsegError

_MOST_ENLARGED = 2
"""A stored image may be shown with so many times its pixels."""


def from_store(run: Run, store: Store, images: ImageSet) -> Pixels:
    """A picture that the store has too small is read from `images`."""
    catalog, sharp = store.catalog, _from_images(run, images)

    def picture(row: int, size: Size) -> np.ndarray | None:
        is_blurred = not catalog.kind.is_large and math.prod(size) > _MOST_ENLARGED * math.prod(store.sizes[row])
        found = sharp(row, size) if is_blurred else None
        return catalog.kind.picture(catalog, row, store.read(row).image) if found is None else found

    return picture


def from_files(run: Run) -> Pixels | None:
    """It is None if the data is not here."""
    catalog, config = run.catalog, run.config
    if config.data.source:  # A user's own reader is not run unasked.
        return None
    try:
        source = open_source(discover(config.data.without_added()), "train", config.cache.folder, catalog.reading)
        picture = _from_images(run, catalog.kind.opened(source).images)
    except CloudsegError:
        return None
    return picture if any(picture(row, (1, 1)) is not None for row in (0, len(catalog) - 1)) else None


def _from_images(run: Run, images: ImageSet) -> Pixels:
    """An image that has changed since the run has no picture."""
    catalog = run.catalog

    def picture(row: int, size: Size) -> np.ndarray | None:
        entry = catalog.entries[row]
        with suppress(CloudsegError, KeyError):
            if run.config.data.frames > 1 or images.header(entry.id).digest == entry.digest:
                reduction = METHODS["dct"].reduction(entry.size, size)
                return catalog.kind.picture(catalog, row, images.read(entry.id, WHOLE, reduction))
        return None

    return picture


def label_places(run: Run, ids: list[str]) -> list[str]:
    """For each image, the files that hold its label, or else the place of all the labels. It is "" if that is gone."""
    with suppress(CloudsegError):
        if not run.config.data.source:
            labels = discover(run.config.data.without_added()).labels
            files = labels.pairs.files if hasattr(labels, "pairs") else {}
            return [", ".join(str(each.path) for each in files.get(name, ())) or str(labels.place) for name in ids]
    return [""] * len(ids)
