"""Stores on disk: a folder with `store.json`, the catalog, and the records in one of two containers.

A raw record is the image's bytes followed by those of its mask planes.
"""

import math
import os
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import cv2
import numpy as np
import zstandard

from cloudseg.config.schema import CACHE_DIR, CacheConfig
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.problems import Problem
from cloudseg.data.sources.source import Source
from cloudseg.data.stores.decoding import Buffers, decode_all
from cloudseg.data.stores.live import CatalogStore
from cloudseg.data.stores.records import Record, planes_for, record_bytes
from cloudseg.data.stores.seal import seal
from cloudseg.geometry.resize import Size, Tier
from cloudseg.geometry.tiles import WHOLE, Window
from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import read_json, reading, synced, write_json

VERSION = 2
"""It is part of a store's key, and goes up when files are read otherwise. Stores of other versions are built anew."""
_LMDB_STEP = 1 << 24


def describe(folder: Path, catalog: Catalog, tier: Tier, cache: CacheConfig, sums: np.ndarray, seconds: float) -> None:
    """Finish a store whose records are written: add the catalog, `store.json` and the seal."""
    catalog.save(folder / "catalog.jsonl")
    described: dict[str, Any] = {"resize": tier.resize, "downsample": tier.downsample, "codec": cache.codec}
    described |= {"moments": sums.tolist(), "prepare_seconds": seconds}
    write_json(folder / "store.json", VERSION, described)
    seal(folder)


class DiskStore(CatalogStore):
    """The base class of stores that have a folder."""

    records_file: ClassVar[str]

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.cure = f"Delete {path}, and the store will be built again."
        described = read_json(path / "store.json", VERSION, self.cure)
        self.moments = np.array(described["moments"])
        self.prepare_seconds = described["prepare_seconds"]
        self.codec = described["codec"]
        tier = Tier.parse(described["resize"], described["downsample"])
        super().__init__(Catalog.load(path / "catalog.jsonl", self.cure), tier, self.moments.shape[1])

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return type(self), (self.path,)  # Reopen by path: pickling the map would copy all of it.

    @staticmethod
    @abstractmethod
    def writer(folder: Path) -> AbstractContextManager[Callable[[Buffers], object]]:
        """A context manager that yields a function to append one record."""

    @classmethod
    def write(
        cls, source: Source, folders: dict[Tier, Path], faults: list[Problem], cache: CacheConfig
    ) -> tuple[list[int], np.ndarray]:
        """Write each tier's records. Returns the positions of the images that decoded, and each tier's moments."""
        kept = []
        sums = np.zeros((len(folders), 3, source.images.channels))
        with ExitStack() as files:
            appends = [files.enter_context(cls.writer(temporary)) for temporary in folders.values()]
            for index, records in decode_all(source, list(folders), cache, faults):
                kept.append(index)
                for append, total, (parts, image_moments) in zip(appends, sums, records):
                    append(parts)
                    total += image_moments
        return kept, sums

    def raw_record(self, size: Size, buffer: np.ndarray) -> Record:
        split = math.prod(size) * self.channels
        bits = buffer[split:].reshape(planes_for(self.target.planes), *size)
        return Record([buffer[:split].reshape(*size, self.channels)], bits)


class MemmapStore(DiskStore):
    """Raw records end to end in one mapped file. Reading copies nothing, and processes share the pages."""

    records_file = "records.u8"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        lengths = [record_bytes(math.prod(size), self.channels, self.target.planes) for size in self.sizes]
        self.offsets = np.cumsum([0, *lengths]).tolist()
        with reading(path / "records.u8", self.cure):
            self.records = np.asarray(np.memmap(path / "records.u8", np.uint8, "r", shape=self.offsets[-1]))

    @staticmethod
    @contextmanager
    def writer(folder: Path) -> Iterator[Callable[[Buffers], object]]:
        # Plain writes, since a full disk under a writable map is a SIGBUS.
        with synced(folder / "records.u8") as file:

            def append(parts: Buffers) -> None:
                start = file.tell()
                file.writelines(parts)
                if hasattr(os, "posix_fadvise"):
                    # On pages that are still dirty this only starts their write, so the disk works while we decode.
                    os.posix_fadvise(file.fileno(), start, file.tell() - start, os.POSIX_FADV_DONTNEED)

            yield append

    def read(self, index: int, window: Window = WHOLE) -> Record:
        return self.raw_record(self.sizes[index], self.records[self.offsets[index] : self.offsets[index + 1]]).crop(
            window
        )


def _lmdb() -> Any:
    try:
        import lmdb
    except ImportError:
        raise CloudsegError("cache.format=lmdb needs the lmdb package. Run: pip install lmdb") from None
    return lmdb


class LmdbStore(DiskStore):
    """Raw or compressed records in LMDB, under their position as eight big-endian bytes."""

    records_file = "records.lmdb"
    # lmdb refuses to open one database twice in a process, forked children included.
    _open: ClassVar[WeakValueDictionary[tuple[Path, int], Any]] = WeakValueDictionary()

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        file = self.path / "records.lmdb"
        with reading(file, self.cure):
            key = file, file.stat().st_ino
            self.database = self._open.get(key) or _lmdb().open(
                str(file), subdir=False, readonly=True, lock=False, readahead=False
            )
            self._open[key] = self.database
            if file.stat().st_size < (self.database.info()["last_pgno"] + 1) * self.database.stat()["psize"]:
                raise ValueError("the file is cut")

    @staticmethod
    @contextmanager
    def writer(folder: Path) -> Iterator[Callable[[Buffers], object]]:
        lmdb = _lmdb()
        try:
            with lmdb.open(str(folder / "records.lmdb"), _LMDB_STEP, subdir=False, lock=False, sync=False) as database:

                def append(parts: Buffers) -> None:
                    record = b"".join(parts)
                    # The map grows in steps, since Windows gives the file all of the map's size at once.
                    info = database.info()
                    steps = (info["last_pgno"] * database.stat()["psize"] + len(record)) // _LMDB_STEP + 2
                    if steps * _LMDB_STEP > info["map_size"]:
                        database.set_mapsize(steps * _LMDB_STEP)
                    with database.begin(write=True) as batch:
                        batch.put(batch.stat()["entries"].to_bytes(8, "big"), record, append=True)

                yield append
                database.sync(True)
        except lmdb.Error as error:
            raise CloudsegError(f"Cannot write {folder} ({error}). Free some space, or use ", CACHE_DIR, ".") from error

    def read(self, index: int, window: Window = WHOLE) -> Record:
        with self.database.begin(buffers=True) as reader:
            buffer = np.frombuffer(reader.get(int(index).to_bytes(8, "big")), np.uint8)
            if self.codec == "raw":
                view = self.raw_record(self.sizes[index], buffer).crop(window)
                return Record([view.image.copy()], view.bits.copy())  # The buffer is ours only while `reader` is.
            split = 8 + int.from_bytes(buffer[:8].tobytes(), "little")
            image = cv2.imdecode(buffer[8:split], cv2.IMREAD_COLOR_RGB)
            bits = np.frombuffer(zstandard.decompress(buffer[split:].data), np.uint8)
        return Record([image], bits.reshape(planes_for(self.target.planes), *self.sizes[index])).crop(window)


FORMATS: dict[str, type[DiskStore]] = {"memmap": MemmapStore, "lmdb": LmdbStore}
