"""Finding a source's stores, and building those that are missing from one decode of each image."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.keys import settings as keys_of
from cloudseg.config.schema import CACHE_DIR, CacheConfig
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.problems import Problem
from cloudseg.data.finding.layout import discover
from cloudseg.data.images.spacing import check_spacing_is_known, without_spacing
from cloudseg.data.sources.acceptance import accepted, is_known_bad, stopping_problems
from cloudseg.data.sources.advice import tried_advice
from cloudseg.data.sources.in_memory import data_settings
from cloudseg.data.sources.source import Source, open_source
from cloudseg.data.sources.unused_settings import name_unused_data_settings
from cloudseg.data.stores import disk
from cloudseg.data.stores.decoding import decode_all
from cloudseg.data.stores.live import BadMethod, LiveStore
from cloudseg.data.stores.objects import with_objects, without_objects
from cloudseg.data.stores.placement import folder_of, lack_of_room, without_auto
from cloudseg.data.stores.seal import discard_if_damaged
from cloudseg.data.stores.store import ArrayStore, Store
from cloudseg.geometry.resize import Size, Tier
from cloudseg.system.console import byte_size, duration, say
from cloudseg.system.digests import digest_of
from cloudseg.system.errors import CloudsegError, check_names, counted, warn
from cloudseg.system.files import advising, building, locked, write_text

# A store in use is handed out again, so that folds and arms share its copy on the GPU.
_in_use: WeakValueDictionary[tuple[Path, int], disk.DiskStore] = WeakValueDictionary()


@tried_advice()
def prepare(
    root: Any,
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

    Args:
        root: the data set's folder, a .npz file, or any other `data` that `cloudseg.train` takes.
        resize: (height, width), "HxW", "native", a scale such as "0.5x", or a pixel spacing such as "0.8mm".
        downsample: the method that resizes, such as "area" or "stride".
        cache_dir: where the store is kept. By default, in the user's cache folder.
        split: "train" or "test".
        cache_format: "memmap", "lmdb", "none" or "auto".
        cache_codec: "raw", or for LMDB also "png" or "jpeg".
        settings: keys of the `data` group, such as `labels="train.csv"` or `skip_bad=True`, and `task`.
    """
    check_names("setting", settings, [*keys_of(DataConfig()), "task", "objects"])
    cache = CacheConfig((cache_dir and os.fspath(cache_dir)) or None, cache_format, cache_codec)
    settings = data_settings(root, settings, cache.folder)
    data = DataConfig(typed=[key for key in settings if key != "root"], **settings)
    source = open_source(discover(data), split, cache.folder)
    store = store_for(source, Tier.parse(resize, downsample), cache)
    if not (source.has_been_read or isinstance(store, ArrayStore)):  # It was built, and warned of, earlier.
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
    name_unused_data_settings(source, lambda: store.catalog)
    return store.frames(data.frames, data.frame_target) if data.frames > 1 else store


def stores_for(
    source: Source, tiers: Sequence[Tier], cache: CacheConfig, along_with: Sequence[Tier] = ()
) -> list[Store]:
    """A store for each tier. If any has to be built, the same decode builds `along_with` too, given the room."""

    def in_place(tier: Tier) -> bool:
        return cache.format != "lmdb" and ArrayStore.can_serve(source, tier)

    def can_come_along(tier: Tier) -> bool:
        return not in_place(tier) and not (tier.spacing and without_spacing(source.catalog))

    if any(tier.spacing for tier in tiers):
        check_spacing_is_known(source.catalog, source.place)
    if all(map(in_place, tiers)):
        return [ArrayStore(source) for _ in tiers]
    cache = without_auto(source, tiers, cache)
    if cache.format == "none":
        catalog = _readable(source, cache)
        return [LiveStore(source, catalog, tier) for tier in tiers]

    folders = {tier: folder_of(source, tier, cache) for tier in tiers}
    for folder in folders.values():
        discard_if_damaged(folder, ["store.json", "catalog.jsonl", disk.FORMATS[cache.format].records_file])
    if not all(folder.exists() for folder in folders.values()) and (united := without_objects(source)):
        plain = stores_for(united, tiers, cache, along_with)
        return [with_objects(each, source, cache) if isinstance(each, disk.DiskStore) else each for each in plain]
    if not all(folder.exists() for folder in folders.values()):  # A store that exists opens from a read-only folder.
        others = {tier: folder_of(source, tier, cache) for tier in along_with if can_come_along(tier)}
        with advising("Name it with ", CACHE_DIR, ", or store nothing with cache.format=none."), ExitStack() as locks:
            for folder in sorted(folder for folder in (folders | others).values() if not folder.exists()):
                locks.enter_context(locked(folder))
            missing = {tier: folder for tier, folder in (folders | others).items() if not folder.exists()}
            if lack_of_room(source, list(missing), cache):
                missing = {tier: folder for tier, folder in missing.items() if tier in folders}
            if missing:
                _build(source, missing, cache)
    stores = [_opened(folders[tier], source.kind.store_type(cache)) for tier in tiers]
    _check_still_excused(source, stores[0].catalog, cache)
    return stores


def _check_still_excused(source: Source, stored: Catalog, cache: CacheConfig) -> None:
    """Refuse the bad images that a store left out, if `data.known_bad` no longer names them."""
    data = source.data
    if data.skip_bad or sum(is_known_bad(data, name) for name in stored.bad_images) >= len(stored.skipped):
        return
    kept = set(stored.ids)
    faults = list[Problem]()
    for _ in decode_all(
        source, [], cache, faults, [at for at, name in enumerate(source.catalog.ids) if name not in kept]
    ):
        pass
    accepted(source, stored, faults)


def _readable(source: Source, cache: CacheConfig) -> Catalog:
    """The catalog for reading in place. Only images that may have to be left out or reported are decoded now."""
    catalog = source.catalog
    faults = list[Problem]()
    everything = source.data.skip_bad or stopping_problems(source, faults)
    doubted = [index for index, name in enumerate(catalog.ids) if everything or is_known_bad(source.data, name)]
    bad = set(doubted) - {index for index, _ in decode_all(source, [], cache, faults, doubted)}
    return accepted(source, catalog.take(index for index in range(len(catalog)) if index not in bad), faults)


def check_decodes(source: Source, cache: CacheConfig) -> None:
    """Refuse images that do not decode, which a source that is read in place would otherwise show only much later."""
    note = (
        cache.folder
        / "decodes-v1"
        / (digest_of([source.key, source.data.known_bad]) if source.data.known_bad else source.key)[:16]
    )
    if source.data.skip_bad or note.exists():
        return
    faults = list[Problem]()
    for _ in decode_all(source, [], cache, faults):
        pass
    accepted(source, source.catalog, faults)
    with suppress(CloudsegError):
        write_text(note, "")


def _opened(folder: Path, kind: type[disk.DiskStore]) -> Store:
    key = folder.resolve(), folder.stat().st_ctime_ns
    store = _in_use[key] = _in_use.get(key) or kind(folder)
    return store


def _build(source: Source, folders: dict[Tier, Path], cache: CacheConfig) -> None:
    tiers = list(folders)
    catalog = source.catalog
    faults = list[Problem]()
    if not catalog.entries or stopping_problems(source, faults):
        # The build cannot succeed. Look at every image all the same, so that one error lists everything.
        accepted(source, catalog.take(index for index, _ in decode_all(source, [], cache, faults)), faults)
    if message := lack_of_room(source, tiers, cache):
        raise CloudsegError(*message)
    started = time.perf_counter()
    with ExitStack() as builds:
        temporaries = [builds.enter_context(building(folder)) for folder in folders.values()]
        what = counted(len(catalog.cases), source.kind.name)
        say(f"Preparing {what} at {', '.join(map(str, tiers))} in {cache.folder}")
        kept, sums = source.kind.store_type(cache).write(source, dict(zip(tiers, temporaries)), faults, cache)
        source.hashes.check_unchanged()
        catalog = accepted(source, catalog.take(kept), faults)
        seconds = time.perf_counter() - started
        for temporary, tier, total in zip(temporaries, tiers, sums):
            disk.describe(temporary, catalog, tier, cache, total, seconds / len(tiers))
        written = sum(file.stat().st_size for temporary in temporaries for file in temporary.iterdir())
    say(f"Prepared {byte_size(written)} in {duration(seconds)}")
