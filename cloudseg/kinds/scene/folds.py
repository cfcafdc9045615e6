"""Folds for the blocks of scenes: by scene where there are enough of those, and else by region."""

import math
from dataclasses import replace

import numpy as np

from cloudseg.config.schema import Config
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.packed import EMPTY_RLE, unpack
from cloudseg.data.finding.layout import Layout
from cloudseg.data.groups.assignment import assign_cases
from cloudseg.data.groups.folds import read_folds
from cloudseg.data.groups.holdout import Holdout
from cloudseg.data.groups.kin import Assignment
from cloudseg.data.groups.traces import Traces
from cloudseg.geometry import rle
from cloudseg.geometry.resize import show_size
from cloudseg.kinds.scene.entry import blocks_of
from cloudseg.system.digests import digest_of
from cloudseg.system.errors import CloudsegError, counted

_FEW_BLOCKS = 2000


def assign_blocks(config: Config, layout: Layout, catalog: Catalog, traces: Traces) -> Assignment:
    data, blocks = config.data, list(catalog.cases.values())
    if data.regions and data.named_validation:
        raise CloudsegError("data.regions=true and data.validation each say what is held out. Remove one of them.")
    if len(blocks) == 1 and not data.named_validation if data.regions is None else data.regions:
        return _by_region(config, layout, catalog.without_groups)
    found = assign_cases(config, layout, catalog.whole_cases, traces.take(rows[0] for rows in blocks))

    def in_blocks(rows: list[int]) -> list[int]:
        return [block for row in rows for block in blocks[row]]

    whole = found.holdout
    given_up = {fold: in_blocks(rows) for fold, rows in whole.given_up.items()}
    holdout = Holdout(whole.folds.repeat(list(map(len, blocks))), given_up, in_blocks(whole.leaked), whole.scope)
    return replace(found, catalog=with_groups_of(found.catalog, catalog), holdout=holdout)


def _by_region(config: Config, layout: Layout, blocks: Catalog) -> Assignment:
    folds = read_folds(layout.folds_file, blocks) if layout.folds_file else region_folds(blocks, config.folds)
    region = blocks_of(blocks)[0].region
    note = (
        f"Folds by region: {counted(len(blocks), 'block')} of about {show_size(region.core.size)} in "
        f"{counted(len(blocks.cases), 'scene')}. Training keeps {counted(region.margin, 'pixel')} away from "
        "held-out blocks."
    )
    scope = "The score is for other parts of the scenes that were trained on. A new scene may score lower."
    return Assignment(blocks, Holdout(folds, scope=scope), notes=[note])


def with_groups_of(scenes: Catalog, blocks: Catalog) -> Catalog:
    """The blocks, each in its scene's group or else with the rest of its scene. Intervals then resample those."""
    groups = {entry.id: entry.group or entry.id for entry in scenes.entries}
    entries = [replace(each, group=groups[each.case]) for each in blocks.entries]
    return replace(blocks, entries=entries)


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
