"""All that is here only for the stores of earlier releases, which are of format version 1.

Those releases misread some files. A store that holds such a misread must not be found again, and every other must.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.catalog import Catalog
from cloudseg.data.formats.stored import Header, Trait
from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import read_json, write_json

READERS = 3
"""The version of the code that reads users' files. A store of an earlier one is checked before it is used."""
_SCRAMBLED = "+"
_MISREAD = "~"
Decodes = Callable[[str], bool]


def marked_digest(digest: str, header: Header) -> str:
    """An image's hash, with a mark if a release misread its pixels. The mark makes its data set another."""
    traits = header.traits
    deep = header.dtype != "uint8"
    if Trait.PLANAR in traits if deep else Trait.RAW_NOT_RGB in traits and header.orientation > 4:
        digest += _SCRAMBLED
    misread = traits & {Trait.PREVIEW_FIRST, Trait.NESTED_TRANSFORM} or (deep and Trait.WHITE_IS_ZERO in traits)
    return digest + _MISREAD if misread else digest


def unmarked(digest: str) -> str:
    return digest.rstrip(_SCRAMBLED + _MISREAD)


def mark_for_empty_frames(data: DataConfig) -> str | None:
    """A part of the key for stores of mask files, whose frames were once left out in spite of `data.unlisted=empty`."""
    return "frames without a mask are empty" if data.frames > 1 and data.unlisted == "empty" else None


def usable_folder(name: Callable[[list[int]], Path], fresh: Callable[[], Catalog], decodes: Decodes) -> Path:
    """A store's folder. It has its plain name, unless a store of that name holds a misread.

    Args:
        name: gives the folder for a key with these numbers added.
        fresh: builds the catalog from the files.
        decodes: says whether the image with an id can be read now.
    """
    folders = [name([]), *(name([readers]) for readers in range(2, READERS + 1))]
    newest = next((folder for folder in reversed(folders) if folder.exists()), None)
    if newest is None:
        return folders[0]
    return newest if newest == folders[-1] or _upgraded(newest, fresh, decodes) else folders[-1]


def _upgraded(folder: Path, fresh: Callable[[], Catalog], decodes: Decodes) -> bool:
    """Whether a store holds what its files give now. If so, it is given what newer stores record, and is marked."""
    try:
        described = read_json(folder / "store.json", 1, "")
        if described.get("readers") == READERS:
            return True
        stored = Catalog.load(folder / "catalog.jsonl", "")
    except CloudsegError:
        return True  # It is damaged, which is found as it is opened.
    catalog = fresh()
    ids = set(stored.ids)
    shared = catalog.take(row for row, name in enumerate(catalog.ids) if name in ids)
    absent = [name for name in catalog.ids if name not in ids]
    now, then = ((each.digest, each.objects_digest, each.reading.choices) for each in (shared, stored))
    if now != then or any(map(decodes, absent)):  # An image that was skipped may be readable now.
        return False
    with suppress(CloudsegError):  # A read-only store is checked each time.
        bad_images = [*catalog.bad_images, *absent]
        upgraded = replace(shared, warnings=stored.warnings, skipped=stored.skipped, bad_images=bad_images)
        upgraded.save(folder / "catalog.jsonl")
        write_json(folder / "store.json", 1, described | {"readers": READERS})
    return True
