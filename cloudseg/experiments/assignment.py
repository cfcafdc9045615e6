"""Which images each fold of an arm holds out, such that none of them has a relative in training."""

from dataclasses import replace
from pathlib import Path

from cloudseg.config.data_schema import OWN_SPLIT
from cloudseg.config.schema import Config
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.files.split_names import VAL
from cloudseg.data.finding.layout import Layout
from cloudseg.data.finding.other_files import check_splits_are_followed
from cloudseg.data.groups.folds import grouped_by, read_folds, validation_folds
from cloudseg.data.groups.holdout import Holdout
from cloudseg.data.groups.keys import GIVEN, bonds_by_keys
from cloudseg.data.groups.scene_folds import region_folds, whole_scenes, with_groups_of, without_groups
from cloudseg.data.groups.search import Related, related_within
from cloudseg.data.groups.traces import Traces
from cloudseg.experiments.kin import Assignment, Kin
from cloudseg.geometry.resize import show_size
from cloudseg.runs.run import Run
from cloudseg.system.errors import CloudsegError, counted, warn


def assign_folds(config: Config, layout: Layout, catalog: Catalog, traces: Traces) -> Assignment:
    check_splits_are_followed(layout.splits)
    if not catalog.has_scenes:
        return _assign(config, layout, catalog, traces)
    data, scenes = config.data, catalog.scenes.values()
    if data.regions and data.named_validation:
        raise CloudsegError("data.regions=true and data.validation each say what is held out. Remove one of them.")
    if len(scenes) == 1 and not data.named_validation if data.regions is None else data.regions:
        return _by_region(config, layout, without_groups(catalog))
    found = _assign(config, layout, whole_scenes(catalog), traces.take(rows[0] for rows in scenes))
    blocks = list(scenes)

    def in_blocks(rows: list[int]) -> list[int]:
        return [block for row in rows for block in blocks[row]]

    whole = found.holdout
    given_up = {fold: in_blocks(rows) for fold, rows in whole.given_up.items()}
    holdout = Holdout(whole.folds.repeat(list(map(len, blocks))), given_up, in_blocks(whole.leaked), whole.scope)
    return replace(found, catalog=with_groups_of(found.catalog, catalog), holdout=holdout)


def recorded_folds(run: Run, traces: Traces, cache: Path) -> Assignment:
    """The folds that a run was made with. Those of an earlier release may divide relatives, which is then said."""
    catalog, holdout, split = run.catalog, run.folder.holdout, run.config.data.validation
    if not (catalog.has_scenes or holdout.scope or holdout.leaked):
        related = related_within(traces, cache)
        bonds = [*related.groups, *related.pairs]
        to_give_up, _, example = Kin(catalog, related, 1).apart(holdout.folds, range(run.fold_count), bonds)
        if any(holdout.trained_on(fold)[rows].any() for fold, rows in to_give_up.items()):
            warn(
                f"This run's own folds divide relatives, so its score is too high: {example}. Without --resume, a "
                "new run keeps them together."
            )
    return Assignment(catalog, holdout, split)


def _by_region(config: Config, layout: Layout, blocks: Catalog) -> Assignment:
    folds = read_folds(layout.folds_file, blocks) if layout.folds_file else region_folds(blocks, config.folds)
    region = blocks.entries[0].region
    assert region
    note = (
        f"Folds by region: {counted(len(blocks), 'block')} of about {show_size(region.core.size)} in "
        f"{counted(len(blocks.scenes), 'scene')}. Training keeps {counted(region.margin, 'pixel')} away from "
        "held-out blocks."
    )
    scope = "The score is for other parts of the scenes that were trained on. A new scene may score lower."
    return Assignment(blocks, Holdout(folds, scope=scope), notes=[note])


def _assign(config: Config, layout: Layout, catalog: Catalog, traces: Traces) -> Assignment:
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
