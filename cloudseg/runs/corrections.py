"""Naming the run that a command used to find, where that result was wrong and the command now starts a new one."""

from contextlib import suppress

from cloudseg.config.hashing import hashed_settings
from cloudseg.data.problems import NoteKind
from cloudseg.runs.own_code import UNHASHED_IN_VERSION_1
from cloudseg.runs.run import Run
from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError


def name_superseded(new: Run) -> None:
    """Say which runs beside a new one came from the same command, before a correction."""
    left_out = any(note.kind is NoteKind.TEST_IMAGES for note in new.catalog.notes)
    marks = {"normalisation", "reading", *UNHASHED_IN_VERSION_1} & set(new.contents)
    rescanned = any(entry.digest.endswith("+") for entry in new.catalog.entries)
    if not (left_out or marks or _is_from_files(new) or rescanned or new.config.data.group_pattern):
        return
    for file in sorted(new.path.parent.glob("*/run.json")):
        with suppress(CloudsegError):
            old = Run(file.parent)
            if hashed_settings(old.config) == hashed_settings(new.config) and (fault := _fault(old, new, left_out)):
                say(f"This is a new run in place of {old.path}, {fault}. That one still opens and predicts as it did.")


def _is_from_files(run: Run) -> bool:
    """Whether a run's labels came from mask files, read for the whole data set at once."""
    return any(note.kind is NoteKind.MASK_VALUES for note in run.catalog.notes)


def _fault(old: Run, new: Run, left_out: bool) -> str | None:
    if old.data_hash != new.data_hash:
        ids = set(new.catalog.ids)
        shared = old.catalog.take(index for index, name in enumerate(old.catalog.ids) if name in ids)
        if left_out and shared.digest == new.data_hash:
            return "which trained on test images as empty ones"
        files = {(entry.id, entry.digest.rstrip("+")) for entry in new.catalog.entries}
        same_files = all((entry.id, entry.digest) in files for entry in old.catalog.entries)
        misread = same_files and old.config.data == new.config.data and not _is_from_files(old)
        return "which read these images or masks otherwise" if misread else None
    if "reading" in new.contents and "reading" not in old.contents and old.config.data == new.config.data:
        return "which read these images otherwise: without their window, a band or their orientation"
    if old.split_hash != new.split_hash:
        split = any(len(set(old.folds[members])) > 1 for members in new.catalog.members.values())
        return "whose folds split groups of images" if split and old.fold_count == new.fold_count else None
    if any(name in new.contents and name not in old.contents for name in UNHASHED_IN_VERSION_1):
        return "which may have been trained before your own code was last edited"
    corrected = "normalisation" in new.contents and "normalisation" not in old.contents
    return "which was normalised with the wrong statistics" if corrected else None
