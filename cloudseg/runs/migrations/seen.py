"""What earlier releases recorded of the images that a model learned from: names, hashes and thumbnails, or nothing."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from cloudseg.config.schema import CacheConfig, Config
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.entry import Entry
from cloudseg.data.finding.layout import discover
from cloudseg.data.groups.keys import FILE, key_of_kind
from cloudseg.data.groups.traces import Traces, traces_of
from cloudseg.data.groups.views import view_of
from cloudseg.data.sources.recorded import recorded_source
from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import reading


def _version_1(path: Path) -> dict[str, np.ndarray]:
    """The arrays of a file of `seen/`. There are none if it is of a later version."""
    with reading(path, "Restore it from a copy."), np.load(path) as arrays:
        return dict(arrays) if arrays["format_version"] == 1 else {}


def upgraded_traces(path: Path, catalog: Catalog | None) -> Traces | None:
    """`catalog` is the run's own, for the file that has only thumbnails."""
    if not (arrays := _version_1(path)):
        return None
    views = [view_of(each[..., None]) if each.any() else b"" for each in arrays["thumbnails"]]
    if catalog is None:
        names = arrays["names"].tolist()
        catalog = Catalog([Entry(name, (0, 0), digest, (0, 0), group=group or None) for name, digest, group in names])
    return Traces.of(_without_found_groups(catalog), None if catalog.is_divided else views)


def was_complete(path: Path) -> bool:
    """Whether a record covers all of a model's ancestors."""
    return bool(_version_1(path).get("is_complete", True))


def unrecorded_traces(config: Config, catalog: Catalog) -> Traces:
    """For a run that kept no pictures: those of its data, if that is still in its place."""
    catalog, cache = _without_found_groups(catalog), CacheConfig().folder
    with suppress(CloudsegError):
        source = recorded_source(discover(config.data.without_added()), catalog, cache)
        return traces_of(catalog, source.images, config.data, cache)
    return Traces.of(catalog)


def traces_of_digests(digests: Sequence[str]) -> Traces:
    """For a pack that has the start of each image's hash."""
    keys = [[key_of_kind(FILE, each)] for each in digests]
    return Traces([""] * len(keys), keys, np.zeros((len(keys), 32), np.uint8), [b""] * len(keys))


def _without_found_groups(catalog: Catalog) -> Catalog:
    """A group that was found is named for one of its images, which another data set may have by chance."""
    entries = [
        replace(each, group=None) if (each.group or "").startswith("with ") else each for each in catalog.entries
    ]
    return replace(catalog, entries=entries)
