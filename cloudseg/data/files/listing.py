"""Listing image files under their ids, and finding the image that an id means."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.files import locate
from cloudseg.data.files.locate import USUAL
from cloudseg.data.files.nnunet import channel_count, is_a_further_channel
from cloudseg.data.files.patterns import is_within
from cloudseg.data.formats.arrays import ARRAY_SUFFIXES
from cloudseg.data.formats.images import DICOM_SUFFIXES, SUFFIXES
from cloudseg.data.formats.tables import read_list
from cloudseg.system.errors import CloudsegError, some
from cloudseg.system.names import composed, find_path, folded


class NoImages(CloudsegError):
    """A folder or a pattern has no images."""


def natural(name: str) -> list[tuple[int, int, str]]:
    """A sort key that puts `2` before `10`. This order is part of every hash of a data set, so it cannot change."""
    parts = re.split(r"([0-9]{1,18})", name)
    return [(0, int(part), part) if index % 2 else (1, 0, part) for index, part in enumerate(parts)]


def list_images(place: Path, pattern: str | None = None) -> dict[str, Path]:
    """Image files by id. In a folder the id is the path below it, in natural order; in a list file, the line."""
    if place.is_file():
        return _listed(place)
    found: dict[str, Path] = {}
    for folder, subfolders, names in os.walk(place, followlinks=True):
        subfolders[:] = [name for name in subfolders if _may_hold_images(Path(folder, name), place)]
        for name in names:
            path = Path(folder, name)
            if path.suffix.lower() in SUFFIXES and not name.startswith("."):
                add_by_name(found, composed(path.relative_to(place).as_posix()), path)
    names = [name for name in found if not pattern or PurePosixPath(name).match(pattern)]
    for suffixes in (ARRAY_SUFFIXES, DICOM_SUFFIXES):  # Beside other images, such files are those images' originals.
        others = [name for name in names if Path(name).suffix.lower() not in suffixes]
        names = others if others and (suffixes is DICOM_SUFFIXES or 4 * len(others) > len(names)) else names
    if names and channel_count(found[names[0]]):
        names = [name for name in names if not is_a_further_channel(found[name])]
    if not names:
        matching = f" that match data.pattern={pattern}" if pattern else ""
        if volume := next(place.glob("[!.]*.nii*"), None) or next(place.glob("[!.]*.nrrd"), None):
            raise NoImages(
                f"{place} holds no images, but volumes such as {volume.name}. Those need label volumes, "
                "and a model that was trained on such."
            )
        raise NoImages(f"{place} holds no images{matching}. Unzip them there, or name another folder.")
    return {name: found[name] for name in sorted(names, key=natural)}


def images_of(data: DataConfig, part: str, place: Path) -> dict[str, Path]:
    """The image files at `place`, which a key of `USUAL` led to. If that key is a pattern, only its matches."""
    found = list_images(place, data.pattern)
    if locate.is_pattern(data, part):
        matches = set(locate.typed_places(data, part))
        found = {name: path for name, path in found.items() if is_within(path, matches)}
    if not found:
        raise NoImages(f"data.{part}: {getattr(data, part)} matches no image. Check the pattern.")
    return found


def add_by_name(found: dict[str, Path], name: str, path: Path) -> None:
    """Enter a file under its id, unless another has that id."""
    if found.setdefault(name, path) != path:
        raise CloudsegError(
            f"{str(found[name])!a} and {str(path)!a} are two files whose names look the same, and differ only "
            "in how their accents are encoded. Rename one."
        )


def with_ids(paths: dict[str, Path], pattern: str | None) -> dict[str, Path]:
    """The files under the ids that `data.id_pattern` finds in their paths: its groups, joined by `_`.

    Each id keeps its folder in front, which tables may leave out.
    """
    if not pattern:
        return paths
    named: dict[str, Path] = {}
    for name, path in paths.items():
        found = re.search(pattern, path.absolute().as_posix())
        folder, slash, _ = name.rpartition("/")
        name = folder + slash + "_".join(filter(None, found.groups())) if found else name
        if named.setdefault(name, path) != path:
            raise CloudsegError(f"data.id_pattern gives {named[name]} and {path} the same id. Make it tell them apart.")
    return named


def _may_hold_images(folder: Path, top: Path) -> bool:
    is_of_masks = folded(folder.name) == "masks" and find_path(folder.parent, "images")  # As in the Data Science Bowl.
    return not is_of_masks and worth_entering(folder, top)


def worth_entering(folder: Path, top: Path) -> bool:
    """Whether a folder below `top` is neither hidden nor a link that leads back up."""
    if folder.name.startswith((".", "__MACOSX")):
        return False
    above = (parent.resolve() for parent in folder.parents if parent.is_relative_to(top))
    return not (folder.is_symlink() and any(parent.is_relative_to(folder.resolve()) for parent in above))


def listed_paths(file: Path) -> list[tuple[str, Path]]:
    """The lines of a list file, each with its path. A relative one starts from the file's folder."""
    entries = [entry.replace("\\", "/") for _, entry in read_list(file)]
    if not entries:
        raise CloudsegError(f"{file} is empty. A list file names one image a line.")
    return [(composed(entry), find_path(file.parent, entry) or file.parent / entry) for entry in entries]


def _listed(file: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for name, path in listed_paths(file):
        if name in found:
            raise CloudsegError(f"{file} names {name} twice. List each image once.")
        found[name] = path
    return found


def stem(name: str) -> str:
    """`name` without an image extension."""
    start, dot, end = name.rpartition(".")
    return start if (dot + end).lower() in SUFFIXES else name


class Finder:
    """Resolves an id as a table spells it: with or without its folder, with any extension or none."""

    def __init__(self, ids: Iterable[str]) -> None:
        self.ids = list(ids)
        self.outer = {".", "..", "", *(part for names in USUAL.values() for name in names for part in name.split("/"))}
        self._indices: dict[Callable[[str], str], list[dict[str, list[str]]]] = {}

    def _index(self, spelt: Callable[[str], str]) -> list[dict[str, list[str]]]:
        if spelt not in self._indices:
            index: list[dict[str, list[str]]] = [defaultdict(list) for _ in range(4)]
            for image in self.ids:
                base = (name := spelt(image)).rpartition("/")[2]
                for known, spelling in zip(index, (name, stem(name), base, stem(base))):
                    known[spelling].append(image)
            self._indices[spelt] = index
        return self._indices[spelt]

    def __call__(self, name: str) -> str:
        name = name.replace("\\", "/")
        for spelt in (str, folded):
            for known, spelling in zip(self._index(spelt), (spelt(name), stem(spelt(name))) * 2):
                if matches := known.get(spelling):
                    if len(matches) > 1:
                        raise CloudsegError(f"duplicate images: it could mean {some(matches)}")
                    return matches[0]
        if volume := re.fullmatch(r"(.+)\.(nii|nii\.gz|nrrd)", name, re.IGNORECASE):  # A volume's id has no extension.
            return self(volume[1])
        first, _, rest = name.partition("/")
        if rest and folded(first) in self.outer:  # The table's ids may include the image folder itself.
            return self(rest)
        raise CloudsegError("the image is missing")


def means(name: str, image: str) -> bool:
    """Whether a name and an id are of one image. Either may lack its extension, and the name its folder.

    The name may also start with a usual folder of training images, which ids leave out.
    """
    given, ours = (f"/{stem(folded(each))}" for each in (name, image))
    return ours.endswith(given) or any(given == f"/{folder}{ours}" for folder in USUAL["images"])
