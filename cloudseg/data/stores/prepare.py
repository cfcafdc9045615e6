"""Finding a source's stores, and building those that are missing from one decode of each image."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from cloudseg.config.schema import CacheConfig, DataConfig
from cloudseg.data.catalog import Catalog
from cloudseg.data.sources.arrays import ArraySource
from cloudseg.data.sources.base import FileChanged, Source
from cloudseg.data.sources.opening import open_source
from cloudseg.data.stores import disk
from cloudseg.data.stores.live import BadMethod, LiveStore, shrink
from cloudseg.data.stores.placement import folder_of, lack_of_room, without_auto
from cloudseg.data.stores.records import moments
from cloudseg.data.stores.store import ArrayStore, Store
from cloudseg.geometry.resize import Size, Tier, parse_tier
from cloudseg.system.console import byte_size, duration, progress, say
from cloudseg.system.errors import CloudsegError, check_names, counted, refuse, some, warn
from cloudseg.system.files import advising, building, locked, write_text
from cloudseg.system.threads import all_cores, parallel_map

# A store in use is handed out again, so that folds and arms share its copy on the GPU.
_in_use: WeakValueDictionary[tuple[Path, int], disk.DiskStore] = WeakValueDictionary()


def prepare(
    root: str | os.PathLike[str],
    resize: Size | str | None = "native",
    downsample: str = "area",
    cache_dir: str | os.PathLike[str] | None = None,
    split: str = "train",
    *,
    cache_format: str = "memmap",
    cache_codec: str = "raw",
    **settings: Any,
) -> Store:
    """The images under `root`, with their masks, at the size `resize`. They are decoded on the first call only.

    `settings` are the keys of the `data` group, such as `labels="train.csv"` or `skip_bad=True`.
    """
    check_names("setting", settings, (item.name for item in fields(DataConfig)))
    data = DataConfig(root=os.fspath(root), **settings)
    cache = CacheConfig((cache_dir and os.fspath(cache_dir)) or None, cache_format, cache_codec)
    source = open_source(data, split, cache.folder)
    store = store_for(source, Tier(parse_tier(resize), downsample), cache)
    if isinstance(store, disk.DiskStore) and "catalog" not in vars(source):  # It was built, and warned of, earlier.
        for message in store.catalog.warnings:
            warn(message)
    return store


def store_for(source: Source, tier: Tier, cache: CacheConfig, along_with: Sequence[Tier] = ()) -> Store:
    """The items that a model sees: images, or stacks of them where `data.frames` asks."""
    try:
        (store,) = stores_for(source, [tier], cache, along_with)
    except BadMethod as error:
        if error.name == tier.downsample:
            raise
        return store_for(source, tier, cache, [each for each in along_with if each.downsample != error.name])
    data = source.data
    return store.frames(data.frames, data.frame_target) if data.frames > 1 else store


def stores_for(
    source: Source, tiers: Sequence[Tier], cache: CacheConfig, along_with: Sequence[Tier] = ()
) -> list[Store]:
    """A store for each tier. If any has to be built, the same decode builds `along_with` too, given the room."""
    as_they_lie = cache.format != "lmdb" and source.data.task == "multilabel"
    if isinstance(source, ArraySource) and as_they_lie and {tier.size for tier in tiers} <= {None, source.size}:
        return [ArrayStore(source) for _ in tiers]
    cache = without_auto(source, tiers, cache)
    if cache.format == "none":
        catalog = _readable(source, cache)
        return [LiveStore(source, catalog, tier) for tier in tiers]

    folders = {tier: folder_of(source, tier, cache) for tier in tiers}
    if not all(folder.exists() for folder in folders.values()):  # A store that exists opens from a read-only folder.
        others = {tier: folder_of(source, tier, cache) for tier in along_with if not isinstance(source, ArraySource)}
        with advising("Name it with cache.dir=FOLDER, or store nothing with cache.format=none."), ExitStack() as locks:
            for folder in sorted(folder for folder in (folders | others).values() if not folder.exists()):
                locks.enter_context(locked(folder))
            missing = {tier: folder for tier, folder in (folders | others).items() if not folder.exists()}
            if lack_of_room(source, list(missing), cache):
                missing = {tier: folder for tier, folder in missing.items() if tier in folders}
            if missing:
                _build(source, missing, cache)
    return [_opened(folders[tier], cache) for tier in tiers]


def _readable(source: Source, cache: CacheConfig) -> Catalog:
    """The catalog for reading in place. Only images that may have to be left out or reported are decoded now."""
    catalog = source.catalog
    faults = list[str]()
    everything = source.data.skip_bad or _stopping_problems(source, faults)
    doubted = [index for index, name in enumerate(catalog.ids) if everything or _is_known_bad(source, name)]
    bad = set(doubted) - {index for index, _ in decode_all(source, [], cache, faults, doubted)}
    return _accepted(source, catalog.take(index for index in range(len(catalog)) if index not in bad), faults)


def check_decodes(source: Source, cache: CacheConfig) -> None:
    """Refuse images that do not decode, which a source that is read in place would otherwise show only much later."""
    note = cache.folder / "decodes-v1" / source.key[:16]
    if source.data.skip_bad or note.exists():
        return
    faults = list[str]()
    for _ in decode_all(source, [], cache, faults):
        pass
    _accepted(source, source.catalog, faults)
    with suppress(CloudsegError):
        write_text(note, "")


def _opened(folder: Path, cache: CacheConfig) -> Store:
    key = folder.resolve(), folder.stat().st_ctime_ns
    store = _in_use[key] = _in_use.get(key) or disk.FORMATS[cache.format](folder)
    return store


def decode_all(
    source: Source, tiers: Sequence[Tier], cache: CacheConfig, faults: list[str], indices: Sequence[int] | None = None
) -> Iterator[tuple[int, list[tuple[disk.Parts, np.ndarray]]]]:
    """Each readable image's index, with its encoded record and moments at each tier. The rest go to `faults`."""
    catalog = source.catalog

    def work(index: int) -> list[tuple[disk.Parts, np.ndarray]] | CloudsegError:
        try:
            if not tiers:
                source.image(catalog.entries[index], reduction=8)
            records = shrink(source, catalog, index, tiers)
        except (BadMethod, FileChanged):
            raise
        except CloudsegError as error:
            return error
        return [(disk.encode(record, cache), moments(record.image)) for record in records]

    indices = range(len(catalog)) if indices is None else indices
    results = parallel_map(work, indices, all_cores())  # The machine's other ranks wait for this one.
    for result, index in zip(progress(results, len(indices), "Decoding"), indices):
        if isinstance(result, CloudsegError):
            faults.append(str(result))
        else:
            yield index, result


def _build(source: Source, folders: dict[Tier, Path], cache: CacheConfig) -> None:
    tiers = list(folders)
    catalog = source.catalog
    faults = list[str]()
    if not catalog.entries or _stopping_problems(source, faults):
        # The build cannot succeed. Look at every image all the same, so that one error lists everything.
        _accepted(source, catalog.take(index for index, _ in decode_all(source, [], cache, faults)), faults)
    if message := lack_of_room(source, tiers, cache):
        raise CloudsegError(message)
    started = time.perf_counter()
    with ExitStack() as builds:
        temporaries = [builds.enter_context(building(folder)) for folder in folders.values()]
        say(f"Preparing {counted(len(catalog), 'image')} at {', '.join(map(str, tiers))} in {cache.folder}")
        kept = []
        sums = np.zeros((len(tiers), 3, source.channels))
        with ExitStack() as files:
            store_type = disk.FORMATS[cache.format]
            appends = [files.enter_context(store_type.writer(temporary)) for temporary in temporaries]
            for index, records in decode_all(source, tiers, cache, faults):
                kept.append(index)
                for append, total, (parts, image_moments) in zip(appends, sums, records):
                    append(parts)
                    total += image_moments
        source.check_unchanged()
        catalog = _accepted(source, catalog.take(kept), faults)
        seconds = time.perf_counter() - started
        for temporary, tier, total in zip(temporaries, tiers, sums):
            disk.describe(temporary, catalog, tier, cache, total, seconds / len(tiers))
        written = sum(file.stat().st_size for temporary in temporaries for file in temporary.iterdir())
    say(f"Prepared {byte_size(written)} in {duration(seconds)}")


def _stopping_problems(source: Source, faults: list[str]) -> list[str]:
    images = [] if source.data.skip_bad else source.problems.images + faults
    return source.problems.rows + [problem for problem in images if not _is_known_bad(source, problem)]


def _is_known_bad(source: Source, text: str) -> bool:
    """Whether an id, or a problem's message, names an image of `data.known_bad`."""
    return any(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", text) for name in source.data.known_bad)


def _accepted(source: Source, catalog: Catalog, faults: list[str]) -> Catalog:
    """The catalog with its warnings and skipped images recorded. Raises an error that lists any other problem."""
    found = source.problems
    cure = "Mend or replace them." + (" data.skip_bad=true leaves bad images out." if found.images or faults else "")
    refuse(_stopping_problems(source, faults), source.place, " ".join([cure, *found.warnings]))
    if not catalog.entries:
        refuse(found.images + faults or ["no image is labelled"], source.place, "No usable image is left.")
    skipped = found.images + faults
    warnings = list(found.warnings)
    if skipped:
        warnings.append(f"Skipped {counted(len(skipped), 'bad image')}: {some(skipped)}.")
    if found.duplicates:
        warnings.append(
            f"Took the union of {counted(len(found.duplicates), 'duplicate')}: {some(found.duplicates, 3)}."
        )
    for message in warnings:
        warn(message)
    return replace(catalog, skipped=skipped, warnings=warnings)
