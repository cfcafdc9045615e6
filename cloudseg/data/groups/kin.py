"""The ways to hold out some of a catalog's entries, given which of them are related."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

import numpy as np

from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.groups.dealing import dealt, is_one_whole, stretches
from cloudseg.data.groups.holdout import UNUSED, Holdout
from cloudseg.data.groups.keys import Bond
from cloudseg.data.groups.search import Related
from cloudseg.data.groups.sets import Sets
from cloudseg.system.errors import CloudsegError, counted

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


def _costs_too_much(given_up: dict[int, list[int]], folds: np.ndarray) -> bool:
    return any(len(rows) > _MOST_GIVEN_UP * Holdout(folds).trained_on(fold).sum() for fold, rows in given_up.items())


@dataclass
class Kin:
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

    def apart(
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
        given_up, scored, example = self.apart(folds, chosen, [*self._bonds, *units])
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
            raise CloudsegError(
                f"With one {noun}, nothing can be held out. Give more data. {catalog.kind.lone_case_cure}".strip()
            )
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
        given_up, _, example = self.apart(folds, range(folds.max() + 1), self._bonds)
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
        given_up = self.apart(folds, range(folds.max() + 1), pairs if given is None else [*small, *pairs])[0]
        if given is None:
            given_up = {fold: rows for fold, rows in given_up.items() if len(rows) < np.count_nonzero(folds != fold)}
        note = f"The {self.catalog.noun}s are of one whole, so each fold is a part of it: {self._example(*largest)}."
        if given_up:
            note += f" Training gives up {counted(sum(map(len, given_up.values())), 'neighbour')} of those."
        scope = "The score is for other parts of the one patient, stack or video. Another may score lower."
        ungrouped = replace(self, catalog=self.catalog.without_groups)
        return Assignment(ungrouped._named(labels), Holdout(folds, given_up, scope=scope), notes=[note])
