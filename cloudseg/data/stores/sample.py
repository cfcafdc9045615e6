"""The Sample: a few of a source's images at one tier, in memory."""

from collections.abc import Sequence

from cloudseg.data.sources.source import Source
from cloudseg.data.stores.live import CatalogStore, shrink
from cloudseg.data.stores.records import Record
from cloudseg.geometry.resize import Tier
from cloudseg.geometry.tiles import WHOLE, Window
from cloudseg.system.errors import CloudsegError, result_or_error
from cloudseg.system.threads import parallel_map


class Sample(CatalogStore):
    """It has the pixels that a store on disk would have. An unreadable image is left for that store to report."""

    def __init__(self, source: Source, ids: Sequence[str], tier: Tier) -> None:
        def read(row: int) -> Record | CloudsegError:
            return result_or_error(lambda: shrink(source, source.catalog, row, [tier])[0])

        row_of = {name: row for row, name in enumerate(source.catalog.ids)}
        rows = [row_of[name] for name in ids]
        found = {row: each for row, each in zip(rows, parallel_map(read, rows)) if isinstance(each, Record)}
        super().__init__(source.catalog.take(found), tier, source.images.channels)
        self.records = list(found.values())

    def read(self, index: int, window: Window = WHOLE) -> Record:
        return self.records[index].crop(window)
