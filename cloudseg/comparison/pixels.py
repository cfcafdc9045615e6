"""Where a report gets a run's pictures: from its store just after training, and later from the data's own files."""

from contextlib import suppress

import numpy as np

from cloudseg.comparison.gallery import Pixels
from cloudseg.data.finding.layout import discover
from cloudseg.data.sources.source import open_source
from cloudseg.data.stores.store import Store
from cloudseg.geometry.resize import METHODS
from cloudseg.geometry.tiles import WHOLE
from cloudseg.runs.run import Run
from cloudseg.system.errors import CloudsegError

_SHARP_ENOUGH = (448, 448)


def from_store(store: Store) -> Pixels:
    return lambda row: store.catalog.kind.picture(store.catalog, row, store.read(row).image)


def from_files(run: Run) -> Pixels | None:
    """It is None if the data is not here. An image that has changed since has no picture."""
    catalog, config = run.catalog, run.config
    if config.data.source:  # A user's own reader is not run unasked.
        return None
    try:
        source = open_source(discover(config.data.without_added()), "train", config.cache.folder, catalog.reading)
        images = catalog.kind.opened(source).images
    except CloudsegError:
        return None

    def picture(row: int) -> np.ndarray | None:
        entry = catalog.entries[row]
        with suppress(CloudsegError, KeyError):
            if config.data.frames > 1 or images.header(entry.id).digest == entry.digest:
                reduction = METHODS["dct"].reduction(entry.size, _SHARP_ENOUGH)
                return catalog.kind.picture(catalog, row, images.read(entry.id, WHOLE, reduction))
        return None

    return picture if picture(0) is not None or picture(len(catalog) - 1) is not None else None
