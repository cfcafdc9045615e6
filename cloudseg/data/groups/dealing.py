"""Dealing images into folds such that relatives stay together, and every class is held out."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.files.listing import natural
from cloudseg.data.files.split_names import without_splits
from cloudseg.data.groups.folds import make_folds

_ONE_WHOLE = 0.8
"""A group with more than this share of the images leaves too few to hold out, so it is cut into stretches."""
_SMALLEST_FOLD = 0.25
"""As a share of an even fold. Where groups would leave a smaller one, there are fewer folds."""


def dealt(catalog: Catalog, count: int) -> np.ndarray:
    """Up to `count` folds of a catalog's units, of which there must be two. Fold 0 is not an outsize one."""
    for fewer in range(min(count, len(catalog.members)), 1, -1):
        folds = make_folds(catalog, fewer)
        sizes = np.bincount(folds)
        if sizes.min() >= _SMALLEST_FOLD * len(catalog) / fewer:
            break
    if sizes[0] > 1.5 * len(catalog) / len(sizes):
        middle = np.argsort(sizes, kind="stable")[(len(sizes) - 1) // 2]
        folds = np.select([folds == 0, folds == middle], [middle, 0], folds)
    return with_every_class(folds, catalog.units, catalog.presence)


def with_every_class(folds: np.ndarray, units: np.ndarray, presence: np.ndarray) -> np.ndarray:
    """These folds, with units swapped so that a class lies in as many as it can, counted from fold 0.

    A class of just one unit is kept out of fold 0, whose model could not learn it otherwise.
    """
    count = folds.max() + 1
    sizes = np.bincount(units)
    has = np.zeros((len(sizes), presence.shape[1]), int)
    np.maximum.at(has, units, presence)
    places = np.zeros(len(sizes), int)
    places[units] = folds
    totals = has.sum(axis=0)
    held = np.array([has[places == fold].sum(axis=0) for fold in range(count)])

    def faults(counts: np.ndarray, fold: int | np.ndarray) -> np.ndarray:
        """For folds that hold so many units of each class. One that holds them all cannot learn the class."""
        fold = np.asarray(fold)[..., None]
        wrong = np.where(totals > 1, ((counts == 0) & (fold < totals)) | (counts == totals), (counts > 0) & (fold == 0))
        return np.asarray((wrong * np.where(fold == 0, count, 1) * np.where(totals > 1, 2, 1)).sum(axis=-1))

    for fold, label in product(range(count), np.argsort(totals, kind="stable")):
        is_missing = totals[label] > max(1, fold) and not held[fold, label]
        if not (is_missing or (fold == 0 and totals[label] == held[0, label] == 1)):
            continue
        best = (0, 0, 0, 0)
        for unit in np.flatnonzero(has[:, label])[:20]:
            others = np.flatnonzero((places == fold) == is_missing)
            moved = has[others] - has[unit]
            ours, theirs = places[unit], places[others]
            before = faults(held[ours], ours) + faults(held[theirs], theirs)
            changes = faults(held[ours] + moved, ours) + faults(held[theirs] - moved, theirs) - before
            misfits = np.abs(sizes[others] - sizes[unit])
            at = np.lexsort((np.abs(moved).sum(axis=1), misfits, changes))[0]
            best = min(best, (changes[at], misfits[at], unit, others[at]))
        if best[0] < 0:
            pair = list(best[2:])
            held[places[pair]] += has[pair[::-1]] - has[pair]
            places[pair] = places[pair[::-1]]
    return np.asarray(places[units])


def is_one_whole(labels: np.ndarray) -> bool:
    """Whether nearly all images have the same label."""
    return len(labels) > 1 and bool(np.bincount(labels).max() > _ONE_WHOLE * len(labels))


def stretches(ids: Sequence[str], units: np.ndarray, pairs: Sequence[Sequence[int]], count: int) -> np.ndarray:
    """Up to `count` folds that are each one unbroken stretch. Units stay whole, and few of `pairs` are parted.

    The order is that of the names, unless following the pairs parts far fewer, as with tiles whose names are hashes.
    """

    def cut(order: Sequence[int]) -> np.ndarray:
        ordered = np.array(list(dict.fromkeys(units[list(order)].tolist())))
        sizes = np.bincount(units)[ordered]
        places = np.zeros(units.max() + 1, int)
        places[ordered] = np.unique((sizes.cumsum() - sizes / 2) * count // len(ids), return_inverse=True)[1]
        return np.asarray(places[units])

    by_name = cut(sorted(range(len(ids)), key=lambda row: natural(without_splits(ids[row]))))
    if not len(pairs):
        return by_name
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    first, second = np.transpose([(rows[0], rows[-1]) for rows in pairs])
    links = coo_matrix((np.ones(len(first)), (first, second)), shape=(len(ids), len(ids))).tocsr()
    by_pairs = cut(reverse_cuthill_mckee(links).tolist())
    parted = [np.count_nonzero(each[first] != each[second]) for each in (by_name, by_pairs)]
    return by_pairs if 2 * parted[1] < parted[0] else by_name
