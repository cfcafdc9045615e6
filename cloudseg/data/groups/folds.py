"""Which fold each image is held out in.

The split is dealt from hashes of the ids, not drawn by a library's shuffle, so that it is the same on every
machine and under every version of NumPy or scikit-learn. `seed` plays no part in it.
"""

import hashlib
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.files.listing import Finder, stem
from cloudseg.data.files.split_names import without_splits
from cloudseg.data.formats.rle_tables import joined_columns
from cloudseg.data.formats.tables import Table, plain
from cloudseg.data.groups.holdout import UNUSED
from cloudseg.system.errors import CloudsegError, refuse
from cloudseg.system.names import composed

_FOLDS = ("fold", "kfold", "foldid")


def _shuffled(name: str) -> bytes:
    return hashlib.sha256(name.encode(errors="replace")).digest()


def group_in(pattern: str, name: str) -> str | None:
    """The group that `data.group_pattern` finds in an id. A split's folder is no part of a name."""
    found = re.fullmatch(pattern, stem(without_splits(name))) or re.fullmatch(pattern, stem(name))
    return without_splits(found[1]) if found and found[1] else None


def grouped_by(pattern: str | None, catalog: Catalog) -> Catalog:
    """The catalog with groups taken from its ids. An image with a group already, or no match, is unchanged."""
    if not pattern:
        return catalog
    return replace(
        catalog, entries=[replace(each, group=each.group or group_in(pattern, each.id)) for each in catalog.entries]
    )


def make_folds(catalog: Catalog, count: int) -> np.ndarray:
    """Folds of equal size, stratified by each image's set of classes. A group is never split."""
    groups = catalog.members
    grouped = any(entry.group is not None for entry in catalog.entries)
    label_sets = np.unique(catalog.presence, axis=0, return_inverse=True)[1].ravel()
    folds = np.zeros(len(catalog), np.int64)
    if not grouped:
        order = sorted(range(len(catalog)), key=lambda index: (label_sets[index], _shuffled(catalog.ids[index])))
        folds[order] = np.arange(len(catalog)) % count
        return folds
    # Largest group first, each to the fold that is smallest and has least of its label sets.
    filled = np.zeros((count, label_sets.max() + 1), np.int64)
    sizes = np.zeros(count, np.int64)
    for name in sorted(groups, key=lambda name: (-len(groups[name]), _shuffled(name))):
        sets, brought = np.unique(label_sets[groups[name]], return_counts=True)
        fold = np.argmin(filled[:, sets] @ brought + sizes * brought.sum())
        folds[groups[name]] = fold
        filled[fold, sets] += brought
        sizes[fold] += brought.sum()
    return folds


def read_folds(path: Path, catalog: Catalog, may_lack: Collection[str] = ()) -> np.ndarray:
    """Read each image's fold from a user's table. Its fold numbers, in order, become 0, 1, 2...

    The images in `may_lack` need no row. Without one, they are not used.
    """
    joined = [plain(name) for name in joined_columns()]
    ids = ("image", "imageid", "img", "filename", *joined, "id")
    table = Table.open(
        path, lambda header: set(header) & set(ids) and set(header) & set(_FOLDS), "the columns 'image' and 'fold'"
    )
    header = [plain(name) for name in table.header]
    id_at, fold_at = (table.column(next(name for name in names if name in header)) for names in (ids, _FOLDS))
    find = Finder(catalog.ids)
    problems = list[str]()
    named = dict[str, int]()
    for line, cells in table.rows(problems):
        name = composed(cells[id_at]).removeprefix("'")
        fold = cells[fold_at].removesuffix(".0")
        name = name if catalog.is_divided else re.sub(r"@\d+_\d+$", "", name)  # A block stands for its scene.
        try:
            image = find(name.rpartition("_")[0] if header[id_at] in joined else name)
        except CloudsegError:
            continue  # The folds may cover more images than are trained on.
        if not (fold.isdecimal() and len(fold) < 10) or named.setdefault(image, int(fold)) != int(fold):
            problems.append(f"{path.name}, line {line} ({name}): an image needs one fold, a whole number; got {fold!r}")
    problems += [f"{name}: it has no fold" for name in catalog.ids if name not in named and name not in may_lack]
    group_folds: dict[str, int] = {}
    for entry in catalog.entries:
        if (
            entry.group
            and entry.id in named
            and group_folds.setdefault(entry.group, named[entry.id]) != named[entry.id]
        ):
            problems.append(f"{entry.id}: it is not in the fold of the rest of '{entry.group}'")
    refuse(problems, path, "Give every training image one fold.")
    names = sorted(set(named.values()))
    if len(names) < 2:
        raise CloudsegError(f"{path} puts every image in one fold. Give at least two.")
    return np.array([names.index(named[name]) if name in named else UNUSED for name in catalog.ids])


def validation_folds(split: str, members: Collection[str], catalog: Catalog) -> np.ndarray:
    """Fold 0 for the members of a split, and fold 1, which is never held out, for the rest."""
    folds = np.array([name not in members for name in catalog.ids], np.int64)
    if len(set(folds)) < 2:
        raise CloudsegError(
            f"data.validation={split}: {'no' if folds.all() else 'every'} labelled image lies in a split of that "
            f"name (their ids are like {catalog.ids[-1]}). Name a split, or set data.validation=null for folds."
        )
    return folds


def excluded(names: Collection[str], catalog: Catalog) -> np.ndarray:
    """For each image, whether `trainer.exclude` names it, or the scene that it is a block of."""
    found = np.zeros(len(catalog), bool)
    rows = {name: [row] for row, name in enumerate(catalog.ids)} | catalog.cases if names else {}
    find = Finder(rows)
    for name in names:
        try:
            found[rows[name if name in rows else find(name)]] = True
        except CloudsegError:
            raise CloudsegError(
                f"trainer.exclude names {name}, which is not one training image. Their ids are like {catalog.ids[0]}."
            ) from None
    return found
