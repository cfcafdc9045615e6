"""What follows from related images: groups under `data.groups=auto`, and otherwise a warning if folds divide them."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from cloudseg.data.catalog import Catalog
from cloudseg.data.related.search import COPIES, Bond, Related, bonds_of
from cloudseg.system.console import say
from cloudseg.system.errors import counted, warn

MOST_COPIES = 16
"""Copies may make a group of this size, even if a fold is smaller."""
_WORTH_A_WARNING = 0.01


def with_found_groups(catalog: Catalog, related: Related, folds: int) -> Catalog:
    """The catalog with related images in one group. Groups that it has already stay whole.

    One video would make one group, which no fold could hold. So pixels join images only up to the size of a fold, and
    the most alike come first: a long chain is cut where it changes most.
    """
    groups, used, cuts = _joined(catalog, related, folds, MOST_COPIES)
    if groups.n_subsets < folds and cuts:  # One scene, whose frames are near enough to pass for copies.
        groups, used, cuts = _joined(catalog, related, folds, 1)
    if not used:
        say("Groups: no images were found to belong together.")
        return catalog
    names = dict[int, str]()
    for row, entry in enumerate(catalog.entries):
        names.setdefault(groups[row], entry.group or f"with {entry.id}")
    entries = [
        replace(entry, group=names[groups[row]]) if groups.subset_size(row) > 1 else entry
        for row, entry in enumerate(catalog.entries)
    ]
    examples = "; ".join(_example(catalog, bond.rows[0], bond.rows[1], bond.reason) for bond in used.values())
    say(f"Groups: {len(names):,} among {counted(len(catalog), 'image')}. {examples}.")
    if cuts:
        say(f"  Some were too large for a fold and were cut, so {counted(cuts, 'related pair')} may still be divided.")
    return replace(catalog, entries=entries)


def _joined(catalog: Catalog, related: Related, folds: int, most_copies: int) -> tuple[Any, dict[str, Bond], int]:
    """The groups as a DisjointSet, a bond for each reason that joined some, and how many pairs were left apart."""
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(range(len(catalog)))
    used, cuts = dict[str, Bond](), 0
    for bond in [*bonds_of([entry.group for entry in catalog.entries], ""), *related.by_name]:
        if sum(groups.merge(bond.rows[0], row) for row in bond.rows) and bond.reason:
            used.setdefault(bond.reason, bond)
    for bond in related.by_pixels:
        most = max(len(catalog) // folds, most_copies if bond.reason == COPIES else 1)
        if groups.connected(*bond.rows):
            continue
        if sum(map(groups.subset_size, bond.rows)) > most:
            cuts += 1
        else:
            groups.merge(*bond.rows)
            used.setdefault(bond.reason, bond)
    return groups, used, cuts


def _example(catalog: Catalog, first: int, second: int, reason: str) -> str:
    return f"{catalog.ids[first]} and {catalog.ids[second]} {reason}"


def name_leaks(
    catalog: Catalog, related: Related, folds: np.ndarray, held_out: np.ndarray, noun: str, cure: str
) -> None:
    """Say so if images that are `held_out` have related ones in another fold. `noun` is what to call such an image."""
    leaked = set[int]()
    counts, examples = Counter[str](), dict[str, str]()
    for rows, reason in (*related.by_name, *related.by_pixels):
        if len({folds[row] for row in rows}) > 1 and (own := [row for row in rows if held_out[row]]):
            leaked.update(own)
            counts[reason] += len(own)
            other = next(row for row in rows if folds[row] != folds[own[0]])
            examples.setdefault(reason, _example(catalog, own[0], other, reason))
    if not leaked:
        return
    is_sampled = related.compared < len(catalog)
    found = f"{'At least ' if is_sampled else ''}{len(leaked):,} of {counted(int(held_out.sum()), noun)}"
    example = next(text for reason, text in examples.items() if 2 * counts[reason] >= max(counts.values()))
    if len(leaked) >= _WORTH_A_WARNING * held_out.sum() * related.compared / len(catalog):
        warn(f"{found} have related images in training, and that leak makes the score too high: {example}. {cure}")
    else:
        say(f"{found} have related images in training, which is a small leak: {example}. {cure}")
