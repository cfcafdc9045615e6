"""Where a source's stores go in the cache, and whether there is room for them and a reason to build them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cloudseg.config.schema import CACHE_DIR, CacheConfig
from cloudseg.data.sources.source import Source
from cloudseg.data.stores import disk
from cloudseg.data.stores.records import record_bytes
from cloudseg.geometry.resize import Tier
from cloudseg.system.console import byte_size, say
from cloudseg.system.digests import digest_of
from cloudseg.system.disk_space import free_bytes
from cloudseg.system.errors import Message
from cloudseg.system.plugins import is_import_path
from cloudseg.system.user_code import code_digest

_AUTO_SHARE = 0.7
"""The share of the free disk that `cache.format=auto` may fill. The runs need the rest."""
_TEST_BYTES = 4e9
"""The most that test images may take at one tier. Some competitions have twenty for each training image."""


def folder_of(source: Source, tier: Tier, cache: CacheConfig) -> Path:
    quality = cache.quality if cache.codec == "jpeg" else None
    code = [code_digest(tier.downsample)] if is_import_path(tier.downsample) else []
    key: list[object] = [disk.VERSION, source.key, str(tier), cache.format, cache.codec, quality, *code]
    if tier.spacing:  # A table may give it, which the source's key does not cover.
        key.append([entry.spacing for entry in source.catalog.entries])

    return cache.folder / f"{tier}-{cache.format}-{digest_of(key)[:16]}"


def raw_bytes(source: Source, tier: Tier) -> int:
    """The size of an uncompressed store."""
    pixels = sum(math.prod(each.size_at(tier)) for each in source.catalog.entries)
    return record_bytes(pixels, source.images.channels, source.catalog.target.planes)


def lack_of_room(source: Source, tiers: Sequence[Tier], cache: CacheConfig) -> Message | None:
    """A message if the disk has no room for stores at these tiers."""
    # The least that compressed records are likely to take. If they need more, the write fails cleanly.
    needed = sum(raw_bytes(source, tier) for tier in tiers) // {"raw": 1, "png": 4, "jpeg": 20}[cache.codec]
    free = free_bytes(cache.folder)
    if needed <= free:
        return None
    return (
        f"The store needs {byte_size(needed)} of disk space, and {cache.folder} has {byte_size(free)} free. Use ",
        CACHE_DIR,
        " on a larger disk, a smaller resize, cache.format=lmdb cache.codec=jpeg, or cache.format=none.",
    )


def without_auto(source: Source, tiers: Sequence[Tier], cache: CacheConfig) -> CacheConfig:
    """`cache.format=auto` as `memmap` if the stores exist or fit, and else as `none`."""
    cache = source.kind.cache_for(cache)
    if cache.format != "auto":
        return cache
    stored = replace(cache, format="memmap")
    needed = sum(_missing_bytes(source, tiers, stored))
    if needed <= _AUTO_SHARE * free_bytes(cache.folder):
        return stored
    say(f"A store would take {byte_size(needed)}, too much for {cache.folder}, so images are decoded as they are read")
    return replace(cache, format="none")


def cache_for_test(source: Source, tiers: Sequence[Tier], cache: CacheConfig, read_again: bool) -> CacheConfig:
    """Test images are read in place, unless they have a store, or will be read again and would make a small one."""
    if (source.images.reading and source.images.reading.by_window) or source.images.has_too_large:
        return replace(cache, format="none", codec="raw")  # They are predicted in bands, from their files.
    if cache.format == "none" or cache.codec == "jpeg":  # They must lose what the training images lost.
        return cache
    stored = replace(cache, format="memmap") if cache.format == "auto" else cache
    sizes = _missing_bytes(source, tiers, stored)
    if not sizes or (read_again and max(sizes) <= _TEST_BYTES and sum(sizes) <= _AUTO_SHARE * free_bytes(cache.folder)):
        return stored
    return replace(cache, format="none", codec="raw")


def _missing_bytes(source: Source, tiers: Sequence[Tier], cache: CacheConfig) -> list[int]:
    return [raw_bytes(source, tier) for tier in tiers if not folder_of(source, tier, cache).exists()]
