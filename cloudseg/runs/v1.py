"""All that is here only for the runs of earlier releases, which are of format version 1.

Their files are upgraded as they are read. Where a release gave a wrong result, the same command now starts a new run,
and this module recognises the old one so that it can be named.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from cloudseg.config.hashing import hashed_settings
from cloudseg.config.keys import settings
from cloudseg.config.mask_values import BACKGROUND, IGNORE
from cloudseg.config.normalisation import needs_data_statistics
from cloudseg.config.own_code import code_digests
from cloudseg.config.schema import Config
from cloudseg.data.catalog import Catalog
from cloudseg.data.problems import NoteKind
from cloudseg.data.split_names import TEST, split_of_name, splits_of_ids
from cloudseg.data.v1 import mark_for_empty_frames, unmarked
from cloudseg.runs.records import Identity
from cloudseg.scoring.counts import Arrays, dice_points
from cloudseg.system.console import say
from cloudseg.system.digests import digest_of
from cloudseg.system.errors import CloudsegError
from cloudseg.system.plugins import is_import_path
from cloudseg.system.user_code import files_of

UNHASHED_CODE = ("model.arch", "loss.custom", "augment.albumentations")
"""The keys whose classes the first release hashed by their names alone."""
_MISNORMALISED = [f"timm-tf_efficientnet_lite{size}" for size in range(5)]
"""The encoders that the first release normalised with ImageNet's statistics, which are not theirs."""
_WORDING = {
    NoteKind.TEST_IMAGES: "left out, since the sample names them as test images",
    NoteKind.MASK_VALUES: "^(Mask values:|The masks have a class in each)",
}
"""How the releases that stored no kinds worded their notes. No new note is judged by these."""
_NEWLY_IGNORED = {
    NoteKind.NO_DATA: "which counted pixels that have no data",
    NoteKind.WHOLLY_IGNORED: "which scored images whose pixels are all ignored",
}


class StoredRun(Protocol):
    """What this module needs of a RunFolder."""

    path: Path
    identity: Identity

    @property
    def config(self) -> Config: ...

    @property
    def catalog(self) -> Catalog: ...

    @property
    def folds(self) -> np.ndarray: ...

    @property
    def code_digests(self) -> dict[str, str]: ...


# The first release scored by Dice alone.


def upgraded_summary(summary: dict[str, Any]) -> dict[str, Any]:
    if "metric" in summary:
        return summary

    def copied(values: dict[str, Any]) -> dict[str, Any]:
        return values | {f"score{kind}": values[f"dice{kind}"] for kind in ("", "_plain", "_empty")}

    by_class = {label: copied(values) for label, values in summary["by_class"].items()}
    return copied(summary) | {"metric": "dice", "by_class": by_class}


def with_score(row: dict[str, Any]) -> dict[str, Any]:
    """A row of a log, or an example, with its `score`."""
    return row if "score" in row else row | {"score": row["dice"]}


def upgraded_examples(examples: dict[str, Any]) -> dict[str, Any]:
    return examples | {kind: list(map(with_score, examples[kind])) for kind in ("best", "worst")}


def upgraded_counts(arrays: Arrays) -> Arrays:
    dice = arrays["plain"]
    return {"plain_points": dice_points(dice), "object_points": np.zeros((*dice.shape, 0, 2))} | arrays


def legend_of(catalog: Catalog) -> dict[str, str]:
    """What the masks' values mean. The releases that kept no legend said it in a note."""
    if catalog.legend or catalog.target.keeps_objects:
        return catalog.legend
    notes = (note.text for note in catalog.notes if note.kind is NoteKind.UNRECORDED)
    text = next((each for each in notes if each.startswith("Mask values:")), "")
    names = {BACKGROUND: BACKGROUND, "ignored": IGNORE} | {repr(name): name for name in catalog.classes}
    found = {name: re.search(rf"[:;] ([\d./]+)[^=;]* = {re.escape(shown)}[;.]", text) for shown, name in names.items()}
    return {match[1]: name for name, match in found.items() if match}


# Finding a run again.


def normalisation_mark(config: Config, channels: int) -> str | None:
    """What sets a run apart from one of the same command that the first release normalised wrongly."""
    if needs_data_statistics(config, channels):
        return "data"
    return "encoder" if config.backbone.name in _MISNORMALISED and not is_import_path(config.model.arch) else None


def has_this_code(run: StoredRun, config: Config, same_predictions: Callable[[Path], bool]) -> bool:
    """Whether a run whose hash does not cover its code is known to have the code that is here now.

    Files that are older than the run show it. So does a model that still gives the predictions that the run stored.
    """
    digests = code_digests(config)
    if run.code_digests:
        return run.code_digests == digests
    files = {path: files_of(path).values() for path in digests}
    newer = [path for path, each in files.items() if not each or max(map(_last_change, each)) >= run.identity.created]
    if not newer:
        return True
    if newer != [config.model.arch] or not same_predictions(run.path):
        return False
    say(
        f"{run.path} has no copy of its model's code. The code that is here gives its stored predictions, so it is "
        "taken to be the same. If you have changed how it trains, use another output=FOLDER."
    )
    return True


def _last_change(file: Path) -> float:
    stat = file.stat()
    return max(stat.st_mtime, stat.st_ctime)  # The second moves when an older file takes this one's place.


# Naming a run that has been superseded.


_SET_FOR_VOLUMES = {"metric", "augment.hflip", "augment.vflip"}
"""The keys in which the preset that volumes choose differs from the one that TIFF stacks chose before."""


def name_superseded(new: StoredRun, beside: Iterable[StoredRun]) -> None:
    """Say which of the runs beside a new one came from the same command, before a correction."""
    if _may_supersede(new):
        fault_of = _fault
    elif any("/" in name or split_of_name(name) for name in new.catalog.ids):
        fault_of = _fault_of_test_images
    else:
        return
    for old in beside:
        with suppress(CloudsegError):
            ours, theirs = hashed_settings(new.config), hashed_settings(old.config)
            differing = {key for key in ours if ours[key] != theirs[key]}
            if differing <= (_SET_FOR_VOLUMES if new.catalog.has_volumes else set()) and (fault := fault_of(old, new)):
                say(f"This is a new run in place of {old.path}, {fault}. That one still opens and predicts as it did.")


def _may_supersede(new: StoredRun) -> bool:
    """Whether any correction applies to a run. If none does, no other run need be opened."""
    contents = new.identity.contents
    data = new.config.data
    return bool(
        contents.normalisation
        or contents.reading
        or contents.code.keys() & UNHASHED_CODE
        or data.group_pattern
        or data.group_column
        or data.extra
        or any(_has_note(new.catalog, kind) for kind in _NEWLY_IGNORED)
        or any(_has_note(new.catalog, kind) for kind in _WORDING)
        or any(entry.digest != unmarked(entry.digest) for entry in new.catalog.entries)
    )


def _has_note(catalog: Catalog, kind: NoteKind) -> bool:
    unrecorded = (note.text for note in catalog.notes if note.kind is NoteKind.UNRECORDED and kind in _WORDING)
    return any(note.kind is kind for note in catalog.notes) or any(
        re.search(_WORDING[kind], each) for each in unrecorded
    )


def _fault(old: StoredRun, new: StoredRun) -> str | None:
    """What was wrong with the old run, in words that follow its name. None if it differs for another reason."""
    if old.identity.data_hash != new.identity.data_hash:
        return _fault_in_data(old, new)
    before, now = old.identity.contents, new.identity.contents
    if _is_of_a_release(old) and _read_alike(old, new):
        if now.reading != before.reading:
            return "which read these images otherwise: with another window, band or orientation"
        if now.objects != before.objects:
            return "which divided the masks into other objects"
        if now.extra != before.extra:
            return "which may have read data.extra otherwise"
    if old.identity.split_hash != new.identity.split_hash:
        split = any(len(set(old.folds[members])) > 1 for members in new.catalog.members.values())
        return "whose folds split groups of images" if split and old.folds.max() == new.folds.max() else None
    if any(key in now.code and key not in before.code for key in UNHASHED_CODE):
        return "which may have been trained before your own code was last edited"
    return "which was normalised with the wrong statistics" if now.normalisation and not before.normalisation else None


def _read_alike(old: StoredRun, new: StoredRun) -> bool:
    """Whether two runs have the same `data` settings, wherever their files were."""
    before, now = (
        {key: each.value for key, each in settings(run.config.data).items() if not each.path} for run in (old, new)
    )
    return before == now


def _is_of_a_release(run: StoredRun) -> bool:
    """Whether a run is from before catalogs recorded their images' kinds. A later one differs since its data did."""
    return not run.catalog.kinds


def _fault_in_data(old: StoredRun, new: StoredRun) -> str | None:
    if new.catalog.has_volumes:
        stacks = {digest_of([[unmarked(each.digest)], None])[:24] for each in old.catalog.entries}
        were_images = all(each.digest in stacks for each in new.catalog.entries) and old.config.data.volumes is None
        return "which read the slices of these stacks as bands and classes" if were_images else None
    ids = set(new.catalog.ids)
    shared = old.catalog.take(index for index, name in enumerate(old.catalog.ids) if name in ids)
    if _has_note(new.catalog, NoteKind.TEST_IMAGES) and shared.digest == new.identity.data_hash:
        return "which trained on test images as empty ones"
    if fault := _fault_of_test_images(old, new):
        return fault
    files = {(entry.id, unmarked(entry.digest)) for entry in new.catalog.entries}
    kept = shared if _has_note(new.catalog, NoteKind.WHOLLY_IGNORED) else old.catalog
    same_files = kept.entries and all((each.id, unmarked(each.digest)) in files for each in kept.entries)
    if not (_is_of_a_release(old) and _read_alike(old, new) and same_files):
        return None
    if fault := next((text for kind, text in _NEWLY_IGNORED.items() if _has_note(new.catalog, kind)), None):
        return fault
    if mark_for_empty_frames(new.config.data) and len(old.catalog) < len(new.catalog):
        return "which left out the frames without a mask"
    understood_alike = _has_note(old.catalog, NoteKind.MASK_VALUES) and _said_of_masks(old) == _said_of_masks(new)
    digests = [{each.digest for each in run.catalog.entries} for run in (old, new)]
    return None if understood_alike and digests[0] <= digests[1] else "which read these images or masks otherwise"


def _fault_of_test_images(old: StoredRun, new: StoredRun) -> str | None:
    splits = splits_of_ids(old.catalog.ids)
    rest = old.catalog.take(row for row, name in enumerate(old.catalog.ids) if splits.get(name) != TEST)
    has_lost_them = len(rest) < len(old.catalog) and rest.digest == new.identity.data_hash
    return "which trained on the test split" if has_lost_them and _read_alike(old, new) else None


def _said_of_masks(run: StoredRun) -> list[str]:
    return [note.text for note in run.catalog.notes if re.search(_WORDING[NoteKind.MASK_VALUES], note.text)]
