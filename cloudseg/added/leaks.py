"""The check that building on another run, by `model.init_from` or `data.pseudo`, leaks no held-out image."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from cloudseg.added.copies import detail, find_copies, may_agree, thumbnails_of
from cloudseg.added.seen import Seen, other_seen, own_seen
from cloudseg.added.thumbnails import Thumbnails, as_thumbnails
from cloudseg.data.catalog import Catalog, Entry
from cloudseg.data.folds import grouped_by
from cloudseg.data.listing import stem
from cloudseg.runs.fold import NOTHING_HELD_OUT, Fold
from cloudseg.runs.run import Run
from cloudseg.system.errors import CloudsegError, counted, some, warn

_OTHER_SOURCES = {
    "model.init_from": "itself started from another run, which may have seen",
    "data.pseudo": "itself learned from another run, which may have seen",
    "data.extra": "was also trained on data.extra, which may hold",
}


@dataclass
class Origin:
    """A run that an arm builds on, through `key`. `arm` has that arm's own images and folds."""

    key: str
    run: Run
    arm: Thumbnails

    def seen(self, fold: Fold) -> Seen:
        """All that the model which the arm's `fold` takes has learned from."""
        return Seen.join(self._own_and_other(fold))

    def _own_and_other(self, fold: Fold) -> tuple[Seen, Seen]:
        theirs = self.run.model_for(fold)
        if theirs not in self.run.folder.finished:
            raise CloudsegError(f"{self.key}: {self.run.path} has not finished fold {theirs}. Train that fold first.")
        folder = self.run.folder
        unseen = folder.unseen_by(theirs) if fold == NOTHING_HELD_OUT else theirs  # That takes a teacher's final model.
        return own_seen(folder, unseen, self._unrecorded_thumbnails), other_seen(folder, theirs)

    @cached_property
    def _digests(self) -> set[str]:
        return {entry.digest for entry in self.arm.own.entries}

    @cached_property
    def _unrecorded_thumbnails(self) -> np.ndarray | None:
        """For a run of a release that kept no thumbnails: those of its data, if that is here and has not changed."""
        if self.run.folder.seen().exists() or all(each.digest in self._digests for each in self.run.catalog.entries):
            return None
        with suppress(CloudsegError):
            store = self.arm.stores(as_thumbnails(replace(self.run.config, cache=self.arm.config.cache)))
            if [each.digest for each in store.catalog.entries] == [each.digest for each in self.run.catalog.entries]:
                return thumbnails_of(store)
        warn(f"{self.key}: the images of {self.run.path} are not here, so only exact copies were looked for.")
        return None

    def check(self, folds: Sequence[Fold]) -> str | None:
        """Refuse a leak into these folds that is certain. Returns what to say of one that is judged by looks."""
        doubts = []
        for fold in folds:
            own, other = self._own_and_other(fold)
            if fold == NOTHING_HELD_OUT:
                continue
            held_out = fold.holds_out(self.arm.folds)
            # With the same data and folds, any duplicates are the data's own, and the origin adds no leak to theirs.
            seen = other if self._has_the_arms_folds else Seen.join([own, other])
            if leaked := self._shared(seen, held_out):
                raise self._certain_leak(fold, leaked, is_own=not self._shared(other, held_out))
            self._warn_of_unknown_groups(seen, held_out)
            if not other.is_complete:
                self._check_unrecorded(list(compress(self.arm.own.entries, held_out)))
            if copies := self._copies(seen, held_out):
                doubts.append(
                    f"{self.run.path} was trained on copies of images that fold {fold} holds out ({some(copies, 3)})"
                )
        return next(iter(doubts), None)

    @cached_property
    def _has_the_arms_folds(self) -> bool:
        same_data = self.run.holds_out and self.run.identity.data_hash == self.arm.own.digest
        return same_data and np.array_equal(self.run.folds, self.arm.folds)

    def _shared(self, seen: Seen, held_out: np.ndarray) -> list[str]:
        """The held-out images that were seen: as the same file, by their group, or by name where the pictures agree."""
        marks = {each.digest for each in seen.entries} | self._groups(seen) - self._chance_groups(seen)
        by_name = defaultdict(list)
        for entry, thumbnail in zip(seen.entries, seen.thumbnails):
            by_name[stem(entry.id)].append(thumbnail)

        def was_seen(row: int, entry: Entry) -> bool:
            if marks & {entry.digest, entry.group}:
                return True
            return any(may_agree(each, self.arm.own_detail[row]) for each in detail(by_name.get(stem(entry.id), ())))

        return [entry.id for row, entry in enumerate(self.arm.own.entries) if held_out[row] and was_seen(row, entry)]

    def _groups(self, seen: Seen) -> set[str]:
        regrouped = grouped_by(self.arm.config.data.group_pattern, Catalog(list(seen.entries))).entries
        return {each.group for each in (*seen.entries, *regrouped) if each.group}

    def _chance_groups(self, seen: Seen) -> set[str]:
        """The groups that any data set might have, such as plain numbers, if the two share no image."""
        if any(each.digest in self._digests for each in (*self.run.catalog.entries, *seen.entries)):
            return set()
        sequences = {each.sequence or "." for each in seen.entries}
        return {group for group in self._groups(seen) if group.isdecimal() or group in sequences}

    def _warn_of_unknown_groups(self, seen: Seen, held_out: np.ndarray) -> None:
        groups = {entry.group for entry in compress(self.arm.own.entries, held_out)}
        if alike := sorted(self._chance_groups(seen).intersection(groups) - {"."}):
            warn(
                f"{self.key}: {self.run.path} was trained on other images, whose groups have the names of held-out "
                f"ones ({some(alike, 3)}). If they are the same groups, that is a leak, and the score will be too high."
            )
        column = self.arm.config.data.group_column
        if column and (
            unknown := [each.id for each in seen.entries if not (each.group or each.digest in self._digests)]
        ):
            warn(
                f"{self.key}: {self.run.path} was trained on images whose {column} it did not record "
                f"({some(unknown, 3)}), so a leak through them cannot be ruled out. Train it with data.group_column."
            )

    def _copies(self, seen: Seen, held_out: np.ndarray) -> list[str]:
        foreign = seen.where([entry.digest not in self._digests for entry in seen.entries])
        if not foreign.entries:
            return []
        ungrouped = [replace(entry, group=None) for entry in foreign.entries]
        copied = find_copies(ungrouped, detail(foreign.thumbnails), self.arm.own, self.arm.own_detail)
        return [entry.id for entry, rows in zip(foreign.entries, copied) if held_out[list(rows)].any()]

    def _certain_leak(self, fold: Fold, leaked: list[str], is_own: bool) -> CloudsegError:
        run = self.run
        if not is_own:
            cure = "That was through its data.extra, its teacher or its starting model. Name a run without those."
        elif run.holds_out:
            cure = f"Use the same folds: data.folds_file={run.folder.folds_file}."
        else:
            cure = "Name a run that was trained with fold=all."
        return CloudsegError(
            f"{self.key} would leak across folds: fold {run.model_for(fold)} of {run.path} was trained on "
            f"{counted(len(leaked), 'image')} that this fold holds out ({some(leaked, 3)}). {cure}"
        )

    def _check_unrecorded(self, held_out: list[Entry]) -> None:
        """The images that the origin held out were checked against its other sources. New ones cannot be."""
        catalog = self.run.catalog
        new_names = not {entry.id for entry in held_out} <= set(catalog.ids)
        new_files = not {entry.digest for entry in held_out} <= {entry.digest for entry in catalog.entries}
        for name, fault in _OTHER_SOURCES.items():
            if name in self.run.identity.contents.to_dict() and (new_names if name == "model.init_from" else new_files):
                raise CloudsegError(
                    f"{self.key} could leak across folds: {self.run.path} {fault} the images that are new here. "
                    f"Name a run that was trained without {name}."
                )
