"""Keeping a command's output from replacing what the user gave us.

A file is safe to replace if it is an earlier output. Near the user's data, where a label could have the same name, that
has to be known: the cache keeps the hashes of what cloudseg wrote there.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from cloudseg.config.schema import CacheConfig, DataConfig
from cloudseg.data import locate
from cloudseg.system.digests import digest_of, file_digest
from cloudseg.system.errors import CloudsegError, counted, some

_OUTPUT_NAME = re.compile(r"^(?!.*sample)(.*(submi|pred|error|result|overlay|blend)|out|sub\b)", re.IGNORECASE)
_LABEL_NAME = re.compile(r"mask|label|annot|truth|^gt", re.IGNORECASE)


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
        self.inputs = {each.resolve() for each in inputs}
        self.input_folders = {each.parent for each in self.inputs}
        self.parts = {(part, path.resolve()) for data in trained_on for part, path in _parts_of(data)}
        roots = (Path(each) for data in trained_on for each in (data.root, *(data.extra or ())) if each)
        self.roots = {each.resolve() for each in roots}
        self._ledger = CacheConfig().folder / "outputs-v1" / digest_of(str(self.path))[:16]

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
        """Remember a file that has just been written, if its place would else protect it from the next command."""
        if self._may_be_a_label(file.resolve()):
            with suppress(OSError):
                self._ledger.parent.mkdir(parents=True, exist_ok=True)
                with self._ledger.open("a") as ledger:
                    ledger.write(file_digest(file) + "\n")

    @cached_property
    def _written(self) -> set[str]:
        return set(self._ledger.read_text(errors="replace").split()) if self._ledger.is_file() else set()

    def _why_it_stays(self, file: Path) -> str | None:
        if file in self.inputs:
            return "this command reads"
        if (file.parent / "run.json").exists() and file.name == "folds.csv":
            return "a run needs"
        if any(file == path or (part == "masks" and file.is_relative_to(path)) for part, path in self.parts):
            return "the model's data set has"
        is_foreign = self._may_be_a_label(file) and file_digest(file) not in self._written
        return "cloudseg did not write, among your data" if is_foreign else None

    def _may_be_a_label(self, file: Path) -> bool:
        beside = self._folders_beside_data
        if file == self.path:  # It is a table.
            return not _OUTPUT_NAME.search(file.name) and file.parent in beside
        if file.parent in self.input_folders or any(
            file.is_relative_to(path) for _, path in self.parts - self._whole_roots
        ):
            return True
        below = [file.relative_to(folder).parts[:-1] for folder in beside if file.is_relative_to(folder)]
        if any(_LABEL_NAME.search(name) for names in below for name in names[:2]):
            return True
        return self.path.parent in beside and not _OUTPUT_NAME.search(self.path.name)

    @cached_property
    def _whole_roots(self) -> set[tuple[str, Path]]:
        return {(part, path) for part, path in self.parts if path in self.roots}

    @cached_property
    def _folders_beside_data(self) -> set[Path]:
        """The folders whose other contents may belong to the data. `images/val` has its masks in `masks/val`."""
        named_for_images = (
            each for folder in self.input_folders for each in folder.parents[:2] if "image" in each.name.lower()
        )
        above = {folder.parent for folder in [*self.input_folders, *named_for_images]}
        return self.input_folders | above | self.roots


def _parts_of(data: DataConfig) -> Iterable[tuple[str, Path]]:
    """The files and folders of a data set and of those added to it, as far as they are on this machine."""
    for each in (data, *(DataConfig(root=folder) for folder in data.extra or ())):
        for part in locate.USUAL:
            with suppress(CloudsegError, OSError):
                if path := locate.find(each, part):
                    yield part, path
