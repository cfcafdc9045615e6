"""Which images each fold of an arm holds out, such that none of them has a relative in training."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np

from cloudseg.config.data_schema import OWN_SPLIT
from cloudseg.config.scene_settings import WITH_TILES
from cloudseg.config.schema import Config
from cloudseg.data.catalog import Catalog
from cloudseg.data.dealing import dealt, is_one_whole, stretches
from cloudseg.data.folds import grouped_by, read_folds, validation_folds
from cloudseg.data.holdout import UNUSED, Holdout
from cloudseg.data.layout import Layout
from cloudseg.data.other_files import check_splits_are_followed
from cloudseg.data.related.keys import GIVEN, Bond, bonds_by_keys
from cloudseg.data.related.search import Related, related_within
from cloudseg.data.related.sets import Sets
from cloudseg.data.related.traces import Traces
from cloudseg.data.scene_folds import region_folds, whole_scenes, with_groups_of, without_groups
from cloudseg.data.split_names import VAL
from cloudseg.geometry.resize import show_size
from cloudseg.runs.run import Run
from cloudseg.system.errors import CloudsegError, counted, warn

_MOST_GIVEN_UP = 0.2
"""The share of its training images that a split may cost."""
_FEW = 16
"""Up to so many overlapping images all count as related. In a longer chain, only those that overlap do."""


@dataclass
class Assignment:
    catalog: Catalog
    """The run's own, with the groups that shaped the folds."""
    holdout: Holdout
    validation: str | None = None
    """The split that is held out in place of folds."""
    notes: list[str] = field(default_factory=list)

    @property
    def held_out(self) -> int:
        """How many entries the first fold holds out."""
        return int(np.count_nonzero(self.holdout.folds == 0))

    @property
    def count(self) -> int:
        """How many folds can be trained."""
        return 1 if self.validation else int(self.holdout.folds.max()) + 1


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
        to_give_up, _, example = _Kin(catalog, related, 1)._apart(holdout.folds, range(run.fold_count), bonds)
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
    kin = _Kin(grouped_by(data.group_pattern, catalog), related, data.frames)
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


def _costs_too_much(given_up: dict[int, list[int]], folds: np.ndarray) -> bool:
    return any(len(rows) > _MOST_GIVEN_UP * Holdout(folds).trained_on(fold).sum() for fold, rows in given_up.items())


@dataclass
class _Kin:
    """The relations among a catalog's entries, and the ways to hold some of those out."""

    catalog: Catalog
    related: Related
    frames: int

    @cached_property
    def _bonds(self) -> list[Bond]:
        return [*self.related.groups, *self.related.pairs]

    @cached_property
    def _owners(self) -> list[Bond]:
        """The patients, cases and given groups. One that has all the images divides nothing."""
        return [each for each in self.related.groups if each.is_of_an_owner and len(each.rows) < len(self.catalog)]

    def _labels(self, bonds: Iterable[Bond]) -> np.ndarray:
        sets = Sets(len(self.catalog))
        for bond in bonds:
            sets.join(bond.rows)
        return sets.labels

    def _named(self, labels: np.ndarray) -> Catalog:
        """The catalog, with a group for each label that several entries share."""
        entries, sizes = self.catalog.entries, np.bincount(labels)
        names = [
            entries[label].group or f"with {entries[label].id}" if sizes[label] > 1 else entries[label].group
            for label in labels
        ]
        return replace(self.catalog, entries=[replace(each, group=name) for each, name in zip(entries, names)])

    def _example(self, rows: Sequence[int], reason: str) -> str:
        return f"{self.catalog.ids[rows[0]]} and {self.catalog.ids[rows[-1]]} {reason}"

    def _apart(
        self, folds: np.ndarray, chosen: Iterable[int], bonds: list[Bond]
    ) -> tuple[dict[int, list[int]], list[int], str]:
        """The training images that each chosen fold would have to give up, their held-out relatives, and an example."""
        given_up, scored, example = defaultdict(set), set[int](), ""
        divided = [(np.array(rows), reason) for rows, reason in bonds if len(set(folds[list(rows)].tolist())) > 1]
        for fold, (rows, reason) in product(chosen, divided):
            ours, theirs = rows[folds[rows] == fold], rows[(folds[rows] != fold) & (folds[rows] != UNUSED)]
            if len(ours) and len(theirs):
                given_up[fold].update(theirs.tolist())
                scored.update(ours.tolist())
                example = example or self._example([ours[0], theirs[0]], reason)
        return {fold: sorted(rows) for fold, rows in given_up.items()}, sorted(scored), example

    def following(self, folds: np.ndarray, split: str | None) -> Assignment:
        """Keep a given split or folds. Training gives up the relatives of what is held out, if they are few."""
        whole = self._labels(self._bonds)
        is_few = np.bincount(whole)[whole] <= _FEW
        labels = self._labels([*self.related.groups, *(each for each in self.related.pairs if is_few[each.rows[0]])])
        units = [Bond(rows, "are related") for rows in self._named(labels).members.values()]
        chosen = [0] if split else range(folds.max() + 1)
        given_up, scored, example = self._apart(folds, chosen, [*self._bonds, *units])
        catalog, noun = self._named(labels), self.catalog.noun
        if not given_up:
            return Assignment(catalog, Holdout(folds), split)
        if _costs_too_much(given_up, folds):
            note = (
                f"{counted(len(scored), f'held-out {noun}')} have relatives in training, too many to give up: "
                f"{example}. data.{'validation' if split else 'folds_file'}=null makes folds that keep those together."
            )
            return Assignment(catalog, Holdout(folds, leaked=scored), split, [note])
        count = counted(sum(map(len, given_up.values())), noun)
        note = f"Training gives up {count} related to held-out ones: {example}."
        if split:
            folds = np.where(np.isin(np.arange(len(folds)), given_up[0]), UNUSED, folds)
        return Assignment(catalog, Holdout(folds, {} if split else given_up), split, [note])

    def of_a_file(self, folds: np.ndarray) -> Assignment:
        """Keep a user's folds. Those of one whole cannot keep it together, so they are judged as stretches are."""
        if is_one_whole(self._labels(self._bonds)) and len(self._owners) < 2:
            found = self._in_stretches(0, folds)
            if not _costs_too_much(found.holdout.given_up, folds):
                return found
        return self.following(folds, None)

    def dealt(self, count: int) -> Assignment:
        """Make folds: of whole groups, or of stretches if nearly all the images are of one group."""
        catalog, noun = self.catalog, self.catalog.noun
        if len(catalog) < 2:
            regions = (
                ""
                if catalog.has_volumes
                else f" A large image can be divided: add data.regions=true, with {WITH_TILES}."
            )
            raise CloudsegError(f"With one {noun}, nothing can be held out. Give more data.{regions}")
        labels = self._labels(self._bonds)
        if is_one_whole(labels):
            return self._by_owner(count) or self._in_stretches(count)
        catalog = self._named(labels)
        folds = dealt(catalog, count)
        notes = []
        sets, examples = Sets(len(catalog)), dict[str, str]()
        for rows, reason in self._bonds:
            if sets.join(rows):
                examples.setdefault(reason, self._example(rows, reason))
        if examples:
            shown = "; ".join(examples.values())
            notes.append(f"Groups: {len(catalog.members):,} among {counted(len(catalog), noun)}. {shown}.")
        if folds.max() + 1 < count:
            units = counted(len(catalog.members), "group" if examples else noun)
            notes.append(f"The {units} fill {folds.max() + 1} folds, in place of {count}.")
        return Assignment(catalog, Holdout(folds), notes=notes)

    def _by_owner(self, count: int) -> Assignment | None:
        """Where a few shared pictures chain several patients together, or one has most images, patients stay whole."""
        catalog = self._named(self._labels(self._owners))
        if len(self._owners) < 2 or len(catalog.members) < 2:
            return None
        folds = dealt(catalog, count)
        given_up, _, example = self._apart(folds, range(folds.max() + 1), self._bonds)
        if any(2 * len(rows) > np.count_nonzero(folds != fold) for fold, rows in given_up.items()):
            return None
        note = (
            f"{counted(len(catalog.members), 'group')} fill {folds.max() + 1} folds: {self._example(*self._owners[0])}."
        )
        if given_up:
            lost = counted(len(set().union(*given_up.values())), catalog.noun)
            note += f" Training gives up {lost} related to held-out ones: {example}."
        return Assignment(catalog, Holdout(folds, given_up), notes=[note])

    def _in_stretches(self, count: int, given: np.ndarray | None = None) -> Assignment:
        size = len(self.catalog)
        largest = max(self._bonds, key=lambda bond: len(bond.rows))
        small = [bond for bond in self.related.groups if len(bond.rows) <= size / 2]
        labels = self._labels(small)
        labels = np.arange(size) if is_one_whole(labels) else labels
        stacked = (
            Bond([row, row + step], "share frames") for step in range(1, self.frames) for row in range(size - step)
        )
        pairs = [*self.related.pairs, *stacked]
        folds = stretches(self.catalog.ids, labels, [bond.rows for bond in pairs], count) if given is None else given
        given_up = self._apart(folds, range(folds.max() + 1), pairs if given is None else [*small, *pairs])[0]
        if given is None:
            given_up = {fold: rows for fold, rows in given_up.items() if len(rows) < np.count_nonzero(folds != fold)}
        note = f"The {self.catalog.noun}s are of one whole, so each fold is a part of it: {self._example(*largest)}."
        if given_up:
            note += f" Training gives up {counted(sum(map(len, given_up.values())), 'neighbour')} of those."
        scope = "The score is for other parts of the one patient, stack or video. Another may score lower."
        ungrouped = replace(self, catalog=without_groups(self.catalog))
        return Assignment(ungrouped._named(labels), Holdout(folds, given_up, scope=scope), notes=[note])
