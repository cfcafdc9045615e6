"""Finding one named split of a data set, such as `val` or `test`."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cloudseg.config.schema import DataConfig
from cloudseg.data import locate
from cloudseg.data.layout import discover
from cloudseg.system.errors import CloudsegError


def own_folders(data: DataConfig, name: str) -> DataConfig | None:
    """The settings that read just this split, if it has a folder of its own, or folders named like those of `train`."""
    root = locate.root_of(data)
    for folder in sorted(root.iterdir()) if root.is_dir() else ():
        inside = replace(data, root=str(folder), **locate.carried_to(folder, data, locate.USUAL))
        with suppress(CloudsegError):
            if folder.is_dir() and folder.name.casefold() == name.casefold() and discover(inside).found_labels:
                return inside
    renamed = {
        part: Path(root, found.relative_to(root).as_posix().replace("train", name))
        for part in ("images", "masks", "labels")
        if (found := locate.find(data, part)) and found.is_relative_to(root) and "train" in str(found.relative_to(root))
    }
    if name == "train" or len(renamed) < 2 or not all(path.exists() for path in renamed.values()):
        return None
    return replace(data, **{part: str(path.absolute()) for part, path in renamed.items()})  # type: ignore[arg-type]


def rows_in(ids: list[str], name: str) -> list[int]:
    """The positions of the images that lie in a folder of this name. `train` is also what lies in none."""
    folders = [each.casefold().split("/")[:-1] for each in ids]
    rows = [row for row, parts in enumerate(folders) if name.casefold() in parts]
    return rows or [row for row, parts in enumerate(folders) if name == "train" and not parts]
