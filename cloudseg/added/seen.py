"""What a model and its ancestors have learned from. A run records it, since the folders that it read may change."""

import io
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from cloudseg.added.copies import THUMBNAIL, thumbnails_of
from cloudseg.config.schema import CacheConfig
from cloudseg.data.catalog import Catalog, Entry
from cloudseg.data.folds import grouped_by
from cloudseg.data.stores.store import Store
from cloudseg.runs.fold import Fold
from cloudseg.runs.fold_folder import REMAKE, RESTORE
from cloudseg.runs.folder import RunFolder
from cloudseg.system.digests import digest_of
from cloudseg.system.files import CannotWrite, Damaged, check_version, is_whole, reading, write_bytes

VERSION = 1
SHORT_DIGEST = 12


@dataclass(frozen=True)
class Seen:
    """Some labelled images. Of each entry, only the id, the digest and the group are kept."""

    entries: Sequence[Entry]
    thumbnails: np.ndarray
    """(images, side, side). An image whose looks are not known is all zeros."""
    is_complete: bool = True
    """False if an ancestor, from a release that kept no records, may have seen more."""

    @staticmethod
    def by_name(entries: Sequence[Entry], is_complete: bool = True) -> "Seen":
        return Seen(entries, np.zeros((len(entries), THUMBNAIL, THUMBNAIL), np.uint8), is_complete)

    @staticmethod
    def join(parts: Sequence["Seen"]) -> "Seen":
        entries = [entry for part in parts for entry in part.entries]
        thumbnails = np.concatenate([part.thumbnails for part in (Seen.by_name([]), *parts)])
        return Seen(entries, thumbnails, all(part.is_complete for part in parts))

    def where(self, chosen: Sequence[bool] | np.ndarray) -> "Seen":
        return Seen(list(compress(self.entries, chosen)), self.thumbnails[np.array(chosen, bool)], self.is_complete)

    def save(self, path: Path) -> None:
        names = np.array([(each.id, each.digest, each.group or "") for each in self.entries], str).reshape(-1, 3)
        _save(path, names=names, thumbnails=self.thumbnails, is_complete=np.array(self.is_complete))

    @staticmethod
    def load(path: Path) -> "Seen":
        arrays = _load(path)
        entries = [
            Entry(name, (0, 0), digest, (0, 0), group=group or None) for name, digest, group in arrays["names"].tolist()
        ]
        return Seen(entries, arrays["thumbnails"], bool(arrays["is_complete"]))


def _save(path: Path, **arrays: np.ndarray) -> None:
    content = io.BytesIO()
    np.savez_compressed(content, format_version=VERSION, **arrays)  # type: ignore[arg-type]
    write_bytes(path, content.getvalue())


def _load(path: Path) -> dict[str, np.ndarray]:
    with reading(path, RESTORE), np.load(path) as arrays:
        check_version(path, int(arrays["format_version"]), VERSION)
        return dict(arrays)


def _cached(store: Store, cache: CacheConfig) -> Path:
    images = [entry.digest for entry in store.catalog.entries]
    return cache.folder / "thumbnails-v1" / f"{digest_of([images, store.catalog.reading.choices])[:16]}.npz"


def thumbnails(store: Store, cache: CacheConfig) -> np.ndarray:
    """A store's thumbnails. They are made once for a data set, from whichever tier comes first."""
    path = _cached(store, cache)
    with suppress(Damaged):
        return _load(path)["thumbnails"]
    made = thumbnails_of(store)
    with suppress(CannotWrite):
        _save(path, thumbnails=made)
    return made


def record_own(run: RunFolder, store: Store, cache: CacheConfig) -> None:
    """Keep the thumbnails of a run's own images. Runs share one file where the disk allows it."""
    path = run.seen()
    if is_whole(lambda: _load(path)):
        return
    made = thumbnails(store, cache)
    with suppress(OSError):
        path.parent.mkdir(exist_ok=True)
        path.unlink(missing_ok=True)
        path.hardlink_to(_cached(store, cache))
    if not path.exists():
        _save(path, thumbnails=made)


def own_seen(run: RunFolder, fold: Fold, known: np.ndarray | None = None) -> Seen:
    """Those of a run's own images that one of its models learns from. `known` stands in for a missing record."""
    entries = grouped_by(run.config.data.group_pattern, run.catalog).entries
    known = _load(run.seen())["thumbnails"] if run.seen().exists() else known
    return (Seen.by_name(entries) if known is None else Seen(entries, known)).where(~fold.holds_out(run.folds))


def other_seen(run: RunFolder, fold: Fold) -> Seen:
    """What else that model has learned from: `data.extra`, and all that its teacher and its starting model had."""
    if run.seen(fold).exists():
        return Seen.load(run.seen(fold))
    contents = run.identity.contents
    shares = [
        Catalog.load(run.added(fold, number), REMAKE)
        for number, _ in enumerate(run.config.data.extra or ())
        if run.added(fold, number).exists()
    ]
    entries = [entry for share in shares for entry in grouped_by(run.config.data.group_pattern, share).entries]
    return Seen.by_name(entries, is_complete=not (contents.extra or contents.pseudo or contents.init_from))


def short_digests_seen(run: RunFolder) -> set[str]:
    """The start of the hash of each labelled image that any of a run's finished models has learned from."""
    unseen = map(run.unseen_by, run.finished)
    own = (entry for fold in unseen for entry in compress(run.catalog.entries, ~fold.holds_out(run.folds)))
    other = (entry for fold in run.finished for entry in other_seen(run, fold).entries)
    return {entry.digest[:SHORT_DIGEST] for entries in (own, other) for entry in entries}
