"""Decoding all of a source's images, on every core."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import zstandard

from cloudseg.config.schema import CacheConfig
from cloudseg.data.cases.problems import Problem, ProblemKind
from cloudseg.data.formats.images import encode_image
from cloudseg.data.sources.source import Source
from cloudseg.data.stores.live import shrink
from cloudseg.data.stores.records import Record, moments
from cloudseg.geometry.resize import Tier
from cloudseg.system.errors import CloudsegError, result_or_error
from cloudseg.system.progress import progress
from cloudseg.system.threads import all_cores, bounded_map

Buffers = list[Any]
"""The buffers that make up one record."""


def encode(record: Record, cache: CacheConfig) -> Buffers:
    if cache.codec == "raw":
        return [record.image, record.bits]
    if record.image.shape[2:] != (3,):
        raise CloudsegError(f"cache.codec={cache.codec} takes RGB images only. Use cache.codec=raw.")
    image = encode_image(record.image, cache.codec, cache.quality)
    return [len(image).to_bytes(8, "little"), image, zstandard.compress(record.bits.tobytes(), 1)]


def decode_all(
    source: Source,
    tiers: Sequence[Tier],
    cache: CacheConfig,
    faults: list[Problem],
    indices: Sequence[int] | None = None,
) -> Iterator[tuple[int, list[tuple[Buffers, np.ndarray]]]]:
    """Each readable image's index, with its encoded record and moments at each tier. The rest go to `faults`."""
    catalog = source.catalog

    def read(index: int) -> list[Record]:
        if not tiers:
            source.images.check(catalog.ids[index])
        return shrink(source, catalog, index, tiers)

    def work(index: int) -> list[tuple[Buffers, np.ndarray]] | CloudsegError:
        records = result_or_error(partial(read, index))
        if isinstance(records, CloudsegError):
            return records
        return [(encode(record, cache), moments(record.image)) for record in records]

    indices = range(len(catalog)) if indices is None else indices
    results = bounded_map(
        work, indices, catalog.most_pixels, all_cores()
    )  # The machine's other ranks wait for this one.
    for result, index in zip(progress(results, len(indices), "Decoding"), indices):
        if isinstance(result, CloudsegError):
            faults.append(Problem(ProblemKind.IMAGE, catalog.ids[index], str(result)))
        else:
            yield index, result
