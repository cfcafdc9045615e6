"""Objects for a metric alone. They change no stored pixel, so their store borrows the records of the plain one."""

from contextlib import suppress
from dataclasses import replace

from cloudseg.config.schema import CacheConfig
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.problems import Problems
from cloudseg.data.sources.source import Source
from cloudseg.data.stores import disk
from cloudseg.data.stores.disk import DiskStore
from cloudseg.data.stores.live import CatalogStore
from cloudseg.data.stores.records import Record
from cloudseg.data.stores.seal import discard_if_damaged, seal
from cloudseg.data.stores.store import Store
from cloudseg.geometry.tiles import WHOLE, Window
from cloudseg.system.digests import digest_of
from cloudseg.system.files import CannotWrite, building, locked


class WithObjects(CatalogStore):
    """A store's records, under a catalog that also has the labels' single objects."""

    def __init__(self, plain: DiskStore, catalog: Catalog) -> None:
        super().__init__(catalog, plain.tier, plain.channels)
        self.plain = plain
        self.path = plain.path
        self.moments = plain.moments
        self.prepare_seconds = plain.prepare_seconds

    def read(self, index: int, window: Window = WHOLE) -> Record:
        return self.plain.read(index, window)


def without_objects(source: Source) -> Source | None:
    """The same source with its objects united, if it keeps them only for a metric.

    Buffers of cases are cut otherwise when they keep objects, so they have stores of their own.
    """
    target = source.data.target
    if not target.keeps_objects or target.task.learns_objects or source.images.whole is not source.images:
        return None
    return replace(source, data=replace(source.data, objects=False), problems=Problems())


def with_objects(plain: DiskStore, source: Source, cache: CacheConfig) -> Store:
    """`plain` with the objects of `source`, whose catalog is kept in the cache where that can be written."""
    spacings = [entry.spacing for entry in plain.catalog.entries if plain.tier.spacing]
    folder = cache.folder / f"objects-{digest_of([source.key, plain.catalog.digest, disk.VERSION, *spacings])[:16]}"
    discard_if_damaged(folder, ["catalog.jsonl"])
    if folder.exists():
        return WithObjects(plain, Catalog.load(folder / "catalog.jsonl", f"Delete {folder}."))
    entries = {entry.id: entry for entry in source.catalog.entries}
    catalog = replace(plain.catalog, entries=[entries[name] for name in plain.ids], target=source.catalog.target)
    with suppress(CannotWrite), locked(folder):
        if not folder.exists():
            with building(folder) as temporary:
                catalog.save(temporary / "catalog.jsonl")
                seal(temporary)
    return WithObjects(plain, catalog)
