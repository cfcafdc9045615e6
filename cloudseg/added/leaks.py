"""The check that building on another run, by `model.init_from` or `data.pseudo`, leaks no held-out image."""

from dataclasses import dataclass

from cloudseg.config.schema import Config
from cloudseg.data.groups.holdout import Holdout
from cloudseg.data.groups.keys import COLUMN, GIVEN
from cloudseg.data.groups.search import IF_BY_CHANCE, related_between
from cloudseg.data.groups.traces import Traces
from cloudseg.runs.fold import NOTHING_HELD_OUT, Fold
from cloudseg.runs.run import Run
from cloudseg.runs.seen import knows_all_it_saw, other_seen, own_seen
from cloudseg.system.errors import CloudsegError, counted, some, warn

_OTHER_SOURCES = {
    "model.init_from": "itself started from another run, which may have seen",
    "data.pseudo": "itself learned from another run, which may have seen",
    "data.extra": "was also trained on data.extra, which may hold",
}


@dataclass
class Origin:
    """A run that an arm builds on, through `key`."""

    key: str
    run: Run

    def seen(self, fold: Fold) -> tuple[Traces, Traces]:
        """What the model which the arm's `fold` takes has learned from: of its own images, and of others."""
        theirs = self.run.model_for(fold)
        folder = self.run.folder
        if theirs not in folder.finished:
            raise CloudsegError(f"{self.key}: {self.run.path} has not finished fold {theirs}. Train that fold first.")
        unseen = folder.unseen_by(theirs) if fold == NOTHING_HELD_OUT else theirs  # That takes a teacher's final model.
        return own_seen(folder, [unseen]), other_seen(folder, theirs)

    def check(self, fold: Fold, config: Config, arm: Traces, holdout: Holdout) -> None:
        """Refuse a run that has learned from what `fold` holds out, or from a relative. `arm` has the arm's images."""
        held_out, trained = arm.where(fold.holds_out(holdout.folds)), arm.where(holdout.trained_on(fold.number))
        for seen, is_own in zip(reversed(self.seen(fold)), (False, True)):
            # What the fold trains on anyway adds no leak.
            seen = seen.without(trained).grouped_by(config.data.group_pattern)
            found = related_between(held_out, seen, config.cache.folder, config.data.groups)
            if leaked := {name: relatives for name, relatives in zip(held_out.ids, found) if relatives}:
                raise self._leak(fold, leaked, seen, is_own)
        if len(held_out) and len(seen) and not any(seen.views):
            lost = f"{self.run.path} kept no pictures and its data is not here"
            warn(f"{self.key}: {lost}, so only names and exact copies were compared.")
        if len(held_out) and not knows_all_it_saw(self.run.folder, self.run.model_for(fold)):
            self._check_unrecorded(held_out)
        if len(held_out) and config.data.group_column and config.data.groups != "within":
            self._check_groups_are_known(seen, config.data.group_column)

    def _leak(self, fold: Fold, leaked: dict[str, dict[int, str]], seen: Traces, is_own: bool) -> CloudsegError:
        run = self.run
        name, relatives = next(iter(leaked.items()))
        row, reason = next(iter(relatives.items()))
        if not is_own:
            cure = "That was through its data.extra, its teacher or its starting model. Name a run without those."
        elif run.holds_out:
            cure = f"If the data is the same, use the same folds: data.folds_file={run.folder.folds_file}."
        else:
            cure = "Name a run that was trained with fold=all, or without those images."
        return CloudsegError(
            f"{self.key} would leak across folds: fold {run.model_for(fold)} of {run.path} was trained on "
            f"{counted(len(leaked), 'image')} that this fold holds out, or on relatives ({some(leaked, 3)}): "
            f"{name} and its {seen.ids[row]} {reason}. {cure} {IF_BY_CHANCE}"
        )

    def _check_groups_are_known(self, seen: Traces, column: str) -> None:
        known = (f"{GIVEN}:", f"{COLUMN}:")
        if unknown := [name for name, own in zip(seen.ids, seen.keys) if not any(key.startswith(known) for key in own)]:
            raise CloudsegError(
                f"{self.key} could leak across folds: {self.run.path} was trained on images whose {column} it did not "
                f"record ({some(unknown, 3)}). Train it with data.group_column, or if they are of others, add "
                "data.groups=within."
            )

    def _check_unrecorded(self, held_out: Traces) -> None:
        """The images that the origin held out were checked against its other sources. New ones cannot be."""
        if len(held_out.without(Traces.of(self.run.catalog))):
            name = next(name for name in _OTHER_SOURCES if name in self.run.identity.contents.to_dict())
            raise CloudsegError(
                f"{self.key} could leak across folds: {self.run.path} {_OTHER_SOURCES[name]} the images that are new "
                f"here. Name a run that was trained without {name}."
            )
