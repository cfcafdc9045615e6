"""Traces: all that the search for relatives knows of some images. Runs and packs keep those that they learned from."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import zstandard

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.entry import Entry
from cloudseg.data.files.image_tables import described
from cloudseg.data.groups.copies import copies, near_hashes
from cloudseg.data.groups.folds import group_in
from cloudseg.data.groups.keys import COLUMN, ENTRY, FILE, GIVEN, TAG, key_of_kind
from cloudseg.data.groups.names import keys_in_names
from cloudseg.data.groups.views import SIDE, perceptual_hash, thumbnail, view_of
from cloudseg.data.images.base import ImageSet
from cloudseg.system.digests import digest_of
from cloudseg.system.errors import CloudsegError, result_or_error
from cloudseg.system.files import check_version, reading, replacing
from cloudseg.system.names import folded, one_spelling
from cloudseg.system.progress import progress
from cloudseg.system.threads import batched_map

VERSION = 2
_FILE_DIGITS = 12
"""So much of a block's hash is that of its scene."""
_OF_PATIENTS = r"patient|pat|subject|subj|participant|person|donor", r"case|study|volume|video|slide|(?:source)?wsi"
_NOBODY = {"", "-", "?", "na", "n/a", "nan", "none", "null", "unknown", "anonymous"}

Stored = Callable[[int], np.ndarray]
"""Gives the scene at a position, or the middle slice of that volume."""


@dataclass(frozen=True)
class Traces:
    """Each field has an item for each entry of a catalog. The blocks of a scene all have those of the scene."""

    ids: list[str]
    """They are empty in a pack."""
    keys: list[list[str]]
    hashes: np.ndarray
    """(images, 32) uint8: perceptual hashes. That of a flat or unknown picture is all zeros."""
    views: list[bytes]
    """They are empty where the picture is not known, as in a pack."""
    is_of_slices: bool = False
    """Whether each picture is just the middle slice of its case."""

    def __len__(self) -> int:
        return len(self.ids)

    @staticmethod
    def of(catalog: Catalog, views: list[bytes] | None = None, owners: Mapping[str, str] | None = None) -> "Traces":
        """`views` has one for each image or scene, and `owners` what a table says of those."""
        whole = catalog.whole_cases
        views = views or [b""] * len(whole)
        hashes = np.array(list(batched_map(lambda view: perceptual_hash(thumbnail(view)), views))).reshape(-1, 32)
        is_blank = [bool(view) and not bits.any() for view, bits in zip(views, hashes)]
        values = keys_in_names(whole) | {
            GIVEN: [each.group for each in whole.entries],
            FILE: [None if blank else each.digest[:_FILE_DIGITS] for each, blank in zip(whole.entries, is_blank)],
            COLUMN: list(map((owners or {}).get, whole.ids)),
            TAG: [each.patient for each in whole.entries],
        }
        keys = [
            [key_of_kind(kind, value) for kind, value in zip(values, own) if value] for own in zip(*values.values())
        ]
        rows = {name: row for row, name in enumerate(whole.ids)}
        found = Traces(whole.ids, keys, hashes.astype(np.uint8), views, catalog.kind.axes == 3)
        found = found.take([rows[each.case] for each in catalog.entries])
        return replace(found, keys=[[*own, entry_key(each)] for own, each in zip(found.keys, catalog.entries)])

    def take(self, rows: Iterable[int]) -> "Traces":
        rows = list(rows)
        ids, keys, views = ([each[row] for row in rows] for each in (self.ids, self.keys, self.views))
        return Traces(ids, keys, self.hashes[rows], views, self.is_of_slices)  # type: ignore[arg-type]

    def where(self, chosen: Sequence[bool] | np.ndarray) -> "Traces":
        return self.take(np.flatnonzero(chosen).tolist())

    @staticmethod
    def join(parts: Sequence["Traces"]) -> "Traces":
        ids, keys, views = (
            [item for part in parts for item in getattr(part, name)] for name in ("ids", "keys", "views")
        )
        hashes = np.concatenate([np.zeros((0, 32), np.uint8), *(part.hashes for part in parts)])
        return Traces(ids, keys, hashes, views, any(part.is_of_slices for part in parts))

    def without(self, other: "Traces") -> "Traces":
        """These images, less those that are the very entries of `other`."""
        known = {key for own in other.keys for key in own if key.startswith(ENTRY)}
        return self.where([known.isdisjoint(own) for own in self.keys])

    def grouped_by(self, pattern: str | None) -> "Traces":
        """These traces, with the groups that a `data.group_pattern` finds in their ids."""
        groups = [group_in(pattern, name) if pattern else None for name in self.ids]
        keys = [[*own, key_of_kind(GIVEN, group)] if group else own for own, group in zip(self.keys, groups)]
        return replace(self, keys=[list(dict.fromkeys(own)) for own in keys])

    def for_a_pack(self) -> "Traces":
        """These traces without any name or picture. A hash that unrelated pictures share tells nothing by itself."""
        distinct = list({view: row for row, view in enumerate(self.views)}.values())
        own = self.take(distinct)
        copied = {row for pair in copies(own.hashes, own.views) for row in pair}
        common = {own.views[row] for row in set(near_hashes(own.hashes)[:, :2].ravel().tolist()) - copied}
        hashes = self.hashes * np.array([view not in common for view in self.views], np.uint8)[:, None]
        return replace(self, ids=[""] * len(self), hashes=hashes, views=[b""] * len(self))

    def save(self, path: Path) -> None:
        places = {view: place for place, view in enumerate(dict.fromkeys(self.views))}
        text = json.dumps({"ids": self.ids, "keys": self.keys, "views": [places[view] for view in self.views]})
        arrays = {"text": zstandard.compress(text.encode()), "views": b"".join(places)}
        with replacing(path) as file:
            np.savez(
                file,
                format_version=VERSION,
                hashes=self.hashes,
                ends=np.cumsum([0, *map(len, places)]),
                is_of_slices=self.is_of_slices,
                **{name: np.frombuffer(content, np.uint8) for name, content in arrays.items()},  # type: ignore[arg-type]
            )

    @staticmethod
    def load(path: Path, cure: str) -> "Traces":
        with reading(path, cure), np.load(path) as arrays:
            check_version(path, int(arrays["format_version"]), VERSION)
            text, content = json.loads(zstandard.decompress(arrays["text"].tobytes())), arrays["views"].tobytes()
            views = [content[start:end] for start, end in pairwise(arrays["ends"].tolist())]
            own = [views[place] for place in text["views"]]
            return Traces(text["ids"], text["keys"], arrays["hashes"], own, bool(arrays["is_of_slices"]))


def entry_key(entry: Entry) -> str:
    return key_of_kind(ENTRY, f"{entry.id} {entry.digest}")


def traces_of(
    catalog: Catalog, images: ImageSet | None, data: DataConfig, cache: Path, stored: Stored | None = None
) -> Traces:
    """The traces of a data set. Its pictures are looked at once, and the result is kept in the cache.

    Images are decoded for this, so that all tiers get the same traces. Volumes and scenes take too long for that, and
    are read from `stored` if they are in a store. Without `images`, no picture is looked at.
    """
    whole = catalog.whole_cases
    owners = dict[str, str]()
    for words in _OF_PATIENTS:
        found = described(data, lambda: whole.ids, rf"(?:{words})(?:id|no|nr|num|number|name|uid)?")
        spelt = one_spelling(found.values())
        owners = owners or {name: spelt[owner] for name, owner in found.items() if folded(owner) not in _NOBODY}
    if images is None:
        return Traces.of(catalog, None, owners).grouped_by(data.group_pattern)
    facts = [(each.group, each.patient) for each in catalog.entries], catalog.digest, catalog.reading.choices, owners
    path = cache / f"related-v{VERSION}" / f"{digest_of(facts)[:16]}.npz"
    with suppress(CloudsegError):
        return Traces.load(path, "").grouped_by(data.group_pattern)

    def view(row: int) -> bytes:
        pixels = result_or_error(partial(stored, row) if stored else partial(images.overview, whole.ids[row], SIDE))
        return b"" if isinstance(pixels, CloudsegError) else view_of(pixels)  # A bad image is reported elsewhere.

    rows = range(len(whole))
    views = map(view, rows) if catalog.kind.is_large else batched_map(view, rows)
    traces = Traces.of(catalog, list(progress(views, len(rows), "Looking at the images")), owners)
    with suppress(CloudsegError):
        traces.save(path)
    return traces.grouped_by(data.group_pattern)
