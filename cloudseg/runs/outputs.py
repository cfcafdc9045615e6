"""Keeping a command's output from replacing what the user gave us.

An earlier output is safe to replace. Near the user's data, where a label could have the same name, that has to be
known, so the cache keeps the hashes of what cloudseg has written.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.schema import CacheConfig
from cloudseg.data import locate
from cloudseg.data.layout import discover
from cloudseg.runs.names import is_pack
from cloudseg.system.digests import digest_of, file_digest
from cloudseg.system.errors import CloudsegError, counted, some

_OUTPUT_WORDS = re.compile(r"out|outputs?|sub|submi\w+|preds?|predict\w*|errors|overlays|blend|ensemble")
_LABEL_WORDS = re.compile(r"masks?|labels?|ann|annot\w*|truth|gt")


def _has_word(name: str, words: re.Pattern[str]) -> bool:
    return any(map(words.fullmatch, re.findall("[a-z]+", name.lower())))


def _is_an_outputs_name(name: str) -> bool:
    return _has_word(name, _OUTPUT_WORDS) and "sample" not in name.lower()


class Output:
    """The file or folder that a command writes to.

    Args:
        trained_on: the data of the runs that the command uses.
        inputs: the files that the command reads.
    """

    def __init__(
        self, path: Path, overwrite: bool, trained_on: Sequence[DataConfig], inputs: Iterable[Path] = ()
    ) -> None:
        self.path = path.resolve()
        self.overwrite = overwrite
        self.data = [each for data in trained_on for each in _with_extra(data) if each.root]
        self.roots = {Path(each.root or "").resolve() for each in self.data}
        self.inputs = {each.resolve() for each in inputs}
        self.input_folders = {each.parent for each in self.inputs}
        self._ledger = CacheConfig().folder / "outputs-v1" / digest_of(str(self.path))[:16]
        self._may_hold_labels = cache(self._is_among_data)

    def check(self, files: Iterable[Path]) -> None:
        """Refuse to go on if any of these files exists and may be the user's own."""
        if self.overwrite:
            return
        found = {file: why for file in files if file.is_file() and (why := self._why_it_stays(file.resolve()))}
        if found:
            raise CloudsegError(
                f"This would overwrite {counted(len(found), 'file')} that {next(iter(found.values()))}: "
                f"{some(found, 3)}. Name another place, or add --overwrite. Nothing was written."
            )

    def note(self, file: Path) -> None:
        """Remember a file that has just been written."""
        with suppress(OSError):
            self._ledger.parent.mkdir(parents=True, exist_ok=True)
            with self._ledger.open("a") as ledger:
                ledger.write(file_digest(file) + "\n")

    @cached_property
    def _written(self) -> set[str]:
        return set(self._ledger.read_text(errors="replace").split()) if self._ledger.is_file() else set()

    @cached_property
    def _trained_on(self) -> set[Path]:
        return {file.resolve() for data in self.data for file in _label_files(data)}

    def _why_it_stays(self, file: Path) -> str | None:
        if file in self.inputs:
            return "this command reads"
        if file in self._trained_on:
            return "the model's data set has"
        suspect = self._is_a_table_among_data(file) if file == self.path else self._may_hold_labels(file.parent)
        return "cloudseg did not write, among your data" if suspect and file_digest(file) not in self._written else None

    def _is_a_table_among_data(self, file: Path) -> bool:
        if _is_an_outputs_name(file.name):
            return False
        in_a_model = any((folder / "run.json").exists() or is_pack(folder) for folder in file.parents[:2])
        above_images = any(file.parent in (folder, *folder.parents[:2]) for folder in self.input_folders)
        return in_a_model or above_images or any(map(file.is_relative_to, self.roots))

    def _is_among_data(self, folder: Path) -> bool:
        if folder in self.input_folders:
            return True
        for images in self.input_folders:
            # The masks of `images/val` may be in `masks/val`, or in a folder for each class below that.
            differences = [ours for ours, theirs in zip(folder.parts, images.parts) if ours != theirs]
            mirrors = len(differences) == 1 and len(folder.parts) - len(images.parts) in (0, 1)
            inside = folder.is_relative_to(images) and _has_word(folder.relative_to(images).parts[0], _LABEL_WORDS)
            if inside or (mirrors and not _is_an_outputs_name(differences[0])):
                return True
        below_roots = (folder.relative_to(root).parts for root in self.roots if folder.is_relative_to(root))
        return any(not any(map(_is_an_outputs_name, parts)) for parts in below_roots)


def _with_extra(data: DataConfig) -> Iterator[DataConfig]:
    yield data
    for folder in data.extra or ():
        yield replace(data, root=folder, validation=None, **locate.carried_to(Path(folder), data, locate.USUAL))


def _label_files(data: DataConfig) -> Iterator[Path]:
    """A data set's labels, folds and sample, as far as they are on this machine."""
    for part in locate.USUAL:
        with suppress(CloudsegError, OSError):
            yield from filter(None, [locate.find(data, part)])
    with suppress(CloudsegError, OSError):
        yield from discover(data).labels.files if not data.source else ()
