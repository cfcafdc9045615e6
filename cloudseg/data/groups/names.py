"""What the images' names show: the versions of one picture, or the images of one patient, video or slide."""

import re

from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.files.listing import stem
from cloudseg.data.files.split_names import without_splits
from cloudseg.data.groups.keys import NAME, SEQUENCE
from cloudseg.system.names import folded

_ROBOFLOW = re.compile(r"\.rf\.[0-9a-f]{32}$")
_CHANGE = r"(?:aug(?:mented)?|[hv]?flip(?:ped)?(?:_?(?:lr|ud|[hv]))?|mirror(?:ed)?|rot(?:ated?)?|copy)"
_AUGMENTED = re.compile(rf"(?<![^/]){_CHANGE}\d*[-_]|(?:[-_ ]+{_CHANGE}(?:[-_ ]?\d+)?)+$")
_PERSON = re.compile(
    r"(?<![a-z])(?:(patient|pat|subject|subj|sub|participant|person|donor|brats[-_ a-z]*?)[-_ ]?0*(\d+)"
    r"|(tcga)[-_](\w\w[-_][^\W_]{4}))"
)
_UNIT = re.compile(
    r"(?<![a-z\d])(case|study|volume|video|vid|clip|seq|sequence|slide|wsi|mouse|animal|pt?)[-_ ]?0*(\d+)(?![a-f]+\d)"
)
_PART = re.compile(r"(.+?)[-_ /]+(?:slice|frame|tile|patch|crop)[-_ ]?\d.*")
_SEQUENCE = re.compile(r"(.*(?:slice|frame))[-_ ]?\d+")
_NUMBERED = re.compile(r"(?:.*/)?([^/]*\d[^/]*?)[-_]\d+")
_OF_A_DOWNLOAD = re.compile(r"(?:.*/)?(?:batch|part|set|fold|chunk|class|category|type|images?|imgs?|data|v)?[-_ ]?\d+")
_MANY = 5


def keys_in_names(catalog: Catalog) -> dict[str, list[str | None]]:
    """For each kind of key, what each image's name has of it."""
    whole = [folded(stem(without_splits(each))) for each in catalog.ids]
    names = [_ROBOFLOW.sub("", name) for name in whole]
    found: dict[str, list[str | None]] = {
        NAME: list(whole),
        "version": [name.rpartition("/")[2] if name != own else None for name, own in zip(names, whole)],
        "copy": [_AUGMENTED.sub("", name) for name in names],
        "person": [_groups(_PERSON.search(name)) for name in names],
        "unit": [_groups(_UNIT.search(name)) for name in names],
        "series": [_groups(_NUMBERED.fullmatch(name)) for name in names],
        SEQUENCE: [_groups(_SEQUENCE.fullmatch(name)) for name in names],
    }
    weak = {f"folder{depth}": [_numbered_folder(name, depth) for name in names] for depth in range(1, 5)}
    weak["part"] = [_groups(_PART.fullmatch(name)) for name in names]
    return found | {kind: keys for kind, keys in weak.items() if not _may_be_other_things(keys, catalog)}


def _groups(found: re.Match[str] | None) -> str | None:
    return " ".join(filter(None, found.groups())) if found else None


def _numbered_folder(name: str, depth: int) -> str | None:
    """Folders without a number are often classes."""
    folders = name.split("/")[:-1]
    return "/".join(folders[:depth]) if re.search(r"\d", "".join(folders[depth - 1 : depth])) else None


def _may_be_other_things(keys: list[str | None], catalog: Catalog) -> bool:
    """Whether a few groups look like the batches of a download, or differ in their classes, as `healthy` does."""
    groups = set(filter(None, keys))
    if not 0 < len(groups) < _MANY:
        return False
    classes = {catalog.presence[[key == group for key in keys]].any(axis=0).tobytes() for group in groups}
    return len(classes) > 1 or any(map(_OF_A_DOWNLOAD.fullmatch, groups))
