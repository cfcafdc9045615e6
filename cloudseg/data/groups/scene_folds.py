"""Folds for the blocks of scenes: by scene where there are enough of those, and else by region."""

import math
from dataclasses import replace

import numpy as np

from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.entry import Entry
from cloudseg.data.cases.packed import EMPTY_RLE, unpack
from cloudseg.geometry import rle
from cloudseg.system.digests import digest_of
from cloudseg.system.errors import CloudsegError, counted

_FEW_BLOCKS = 2000


def whole_scenes(blocks: Catalog) -> Catalog:
    """An entry for each scene, which is good for choosing folds: it has an id, a group and the classes that occur."""

    def entry(name: str, own: list[Entry]) -> Entry:
        present = {label: EMPTY_RLE for each in own for label in each.rles}
        return replace(own[0], id=name, rles=present, objects={}, region=None)

    entries = [entry(name, blocks.take(rows).entries) for name, rows in blocks.scenes.items()]
    return replace(blocks, entries=entries)


def with_groups_of(scenes: Catalog, blocks: Catalog) -> Catalog:
    """The blocks, each in its scene's group or else with the rest of its scene. Intervals then resample those."""
    groups = {entry.id: entry.group or entry.id for entry in scenes.entries}
    entries = [replace(each, group=groups[each.region.scene]) for each in blocks.entries if each.region]
    return replace(blocks, entries=entries)


def without_groups(blocks: Catalog) -> Catalog:
    return replace(blocks, entries=[replace(entry, group=None) for entry in blocks.entries])


def region_folds(blocks: Catalog, count: int) -> np.ndarray:
    """Folds that have nearly the same share of each class's pixels, of the blocks with a mask, and of all pixels."""
    if len(blocks) < count:
        raise CloudsegError(f"{counted(len(blocks), 'block')} cannot fill folds={count}. Lower data.block or folds.")
    loads = np.zeros((len(blocks), len(blocks.classes) + 2))
    for load, entry in zip(loads, blocks.entries):
        load[list(entry.rles)] = [rle.area(unpack(packed)) for packed in entry.rles.values()]
        load[-2:] = bool(entry.rles), math.prod(entry.label_size) - rle.area(unpack(entry.ignored or EMPTY_RLE))
    loads /= np.maximum(loads.sum(axis=0), 1)
    folds, filled = np.zeros(len(blocks), np.int64), np.zeros((count, loads.shape[1]))
    # The block that weighs most goes first, each to the fold that has least of what it brings.
    for row in sorted(range(len(blocks)), key=lambda row: (-round(loads[row].max(), 9), digest_of(blocks.ids[row]))):
        folds[row] = np.argmin((filled @ loads[row]).round(12))
        filled[folds[row]] += loads[row]
    for row in range(len(blocks)) if len(blocks) <= _FEW_BLOCKS else ():  # Then each may swap with the best other.
        moved = loads - loads[row]
        changes = ((filled[folds[row]] - filled[folds] + moved) * moved).sum(axis=1).round(12)
        if changes[other := changes.argmin()] < 0:
            filled[folds[[row, other]]] += [moved[other], -moved[other]]
            folds[[row, other]] = folds[[other, row]]
    return folds
