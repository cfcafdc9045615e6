"""The images that the arguments of `--images` name."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from cloudseg.data.files.listing import NoImages, add_by_name, list_images, natural
from cloudseg.data.formats.band_files import files_of, folders_with_bands
from cloudseg.data.formats.images import SUFFIXES
from cloudseg.system.names import composed


def find_images(
    places: Sequence[str], leave_out: Sequence[Path] = (), band_files: Sequence[str] = ()
) -> dict[str, Path]:
    """The images that some files, folders, list files and patterns name, by their paths below a common folder.

    With `band_files`, an image is a folder that has those.
    """
    files: list[Path] = []
    for place in places:
        path = Path(place).expanduser()
        if band_files:
            if not (folders := folders_with_bands(path, band_files)):
                raise NoImages(f"{place} has no folder with {files_of(Path(), band_files)[0]}. Name one that has.")
            files += folders.values()
        elif path.is_dir() or (path.is_file() and path.suffix.lower() in (".txt", ".lst")):
            found = list_images(path)
            if len(places) == 1:
                outputs = [each.resolve() for each in leave_out if each.resolve().is_relative_to(path.resolve())]
                return {name: file for name, file in found.items() if not _is_within(file, outputs)}
            files += found.values()
        elif path.exists():
            files.append(path)
        else:
            matches = [Path(each) for each in sorted(glob.glob(str(path), recursive=True), key=natural)]  # noqa: PTH207
            if not (matches := [each for each in matches if each.suffix.lower() in SUFFIXES]):
                raise NoImages(f"--images {place} names no image. Give a file, a folder, or a pattern in quotes.")
            files += matches
    files = [Path(os.path.abspath(file)) for file in files]  # noqa: PTH100
    top = os.path.commonpath([file.parent for file in files])
    named: dict[str, Path] = {}
    for file in files:
        add_by_name(named, composed(file.relative_to(top).as_posix()), file)
    return named


def _is_within(file: Path, folders: Sequence[Path]) -> bool:
    return any(file.parent.resolve().is_relative_to(folder) for folder in folders)
