"""Which images each fold of an arm holds out, such that none of them has a relative in training."""

from dataclasses import replace

import numpy as np

from cloudseg.config.data_schema import OWN_SPLIT
from cloudseg.config.schema import Config
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.files.split_names import VAL
from cloudseg.data.finding.layout import Layout
from cloudseg.data.finding.other_files import check_splits_are_followed
from cloudseg.data.groups.folds import grouped_by, read_folds, validation_folds
from cloudseg.data.groups.holdout import UNUSED
from cloudseg.data.groups.keys import GIVEN, bonds_by_keys
from cloudseg.data.groups.kin import Assignment, Kin
from cloudseg.data.groups.search import Related, related_within
from cloudseg.data.groups.traces import Traces
from cloudseg.system.errors import counted
from cloudseg.system.sampling import spread


def assign_folds(config: Config, layout: Layout, catalog: Catalog, traces: Traces) -> Assignment:
    check_splits_are_followed(layout.splits)
    found = catalog.kind.assign_folds(config, layout, catalog, traces)
    return _with_at_most(found, int(config.fold), config.max_held_out) if config.max_held_out else found


def _with_at_most(found: Assignment, fold: int, most: int) -> Assignment:
    """The rest of the fold is not used. It may hold relatives of those that are scored, so it is not trained on."""
    holdout, catalog = found.holdout, found.catalog
    rows = np.flatnonzero(holdout.folds == fold)
    if len(rows) <= most:
        return found
    kept = spread(sorted(rows, key=lambda row: not catalog.has_mask[row]), most)
    folds = holdout.folds.copy()
    folds[np.setdiff1d(rows, kept)] = UNUSED
    leaked = [row for row in holdout.leaked if folds[row] != UNUSED]
    note = f"Of the {counted(len(rows), catalog.noun)} that are held out, max_held_out scores {most}."
    return replace(found, holdout=replace(holdout, folds=folds, leaked=leaked), notes=[*found.notes, note])


def assign_cases(config: Config, layout: Layout, catalog: Catalog, traces: Traces) -> Assignment:
    """The entries are images, volumes or whole scenes."""
    data = config.data
    if data.groups != "none":
        related = related_within(traces, config.cache.folder)
    else:
        related = Related(bonds_by_keys(traces.keys, [GIVEN]), [])
    kin = Kin(grouped_by(data.group_pattern, catalog), related, data.frames)
    if split := data.named_validation:
        return kin.following(validation_folds(split, set(layout.splits.members(split, catalog.ids)), catalog), split)
    if layout.folds_file:
        may_lack = {catalog.ids[row] for rows, _ in (*related.groups, *related.pairs) for row in rows}
        return kin.of_a_file(read_folds(layout.folds_file, catalog, may_lack))
    own = set(layout.splits.members(VAL, catalog.ids))
    if not 0 < len(own) < len(catalog):
        return kin.dealt(config.folds)
    size = counted(len(own), catalog.noun)
    if not catalog.presence[[name in own for name in catalog.ids]][:, catalog.target.foreground].any():
        note = f"The validation split ({size}) has no masks, so it is divided into the folds with the rest."
    elif data.validation == OWN_SPLIT and config.fold == "0":
        found = kin.following(validation_folds(VAL, own, catalog), VAL)
        if not found.holdout.leaked:
            return replace(found, notes=[f"The data's own validation split is held out: {size}.", *found.notes])
        note = f"The validation split ({size}) is related to over a fifth of the training data, so folds replace it."
    else:
        note = (
            f"The validation split ({size}) is divided into the folds with the rest. data.validation=val holds it out."
        )
    found = kin.dealt(config.folds)
    return replace(found, notes=[note, *found.notes])
