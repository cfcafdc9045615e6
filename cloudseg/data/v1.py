"""All that is here only for the stores of earlier releases, which are of format version 1.

The first release misread some files. A store that holds such a misread must not be found again, and every other must.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cloudseg.config.schema import DataConfig
from cloudseg.data.catalog import Catalog
from cloudseg.data.formats.images import decoder_of
from cloudseg.data.formats.stored import Header
from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import read_json, write_text

READERS = 2
"""The version of the code that reads users' files. A store without it may hold a misread, and is checked before use."""
_MARK = "+"


def marked_digest(digest: str, path: Path, header: Header) -> str:
    """An image's hash, with a mark if the first release scrambled its pixels. The mark makes its data set another."""
    return digest + _MARK if _was_scrambled(path, header) else digest


def unmarked(digest: str) -> str:
    return digest.rstrip(_MARK)


def _was_scrambled(path: Path, header: Header) -> bool:
    """Whether it is a deep TIFF with a plane for each band, or an uncompressed 8-bit TIFF that lies on its side."""
    deep = header.dtype != "uint8"
    if not ((header.bands > 1 or header.alpha) if deep else header.orientation > 4):
        return False
    import tifffile

    from cloudseg.data.formats import tiff

    if decoder_of(path) is not tiff:
        return False
    with tifffile.TiffFile(path) as file:
        page = file.series[0].keyframe
        if tiff.bands_axis(file.series[0]) is not None:
            return False
        if deep:
            return bool(page.planarconfig == tifffile.PLANARCONFIG.SEPARATE)
        return bool(page.compression == tifffile.COMPRESSION.NONE and page.samplesperpixel != 3)


def mark_for_empty_frames(data: DataConfig) -> str | None:
    """A part of the key for stores of mask files, whose frames were once left out in spite of `data.unlisted=empty`."""
    return "frames without a mask are empty" if data.frames > 1 and data.unlisted == "empty" else None


def holds_a_misread(folder: Path, fresh: Callable[[], Catalog], decodes: Callable[[str], bool]) -> bool:
    """Whether a store of the first release differs from what its files give now. A store that passes is noted.

    Args:
        fresh: builds the catalog from the files.
        decodes: says whether the image with an id can be read now.
    """
    checked = folder.parent / f"checked-v{READERS}" / folder.name
    if not folder.exists() or checked.exists():
        return False
    try:
        if read_json(folder / "store.json", 1, "").get("readers") == READERS:
            return False
        stored = Catalog.load(folder / "catalog.jsonl", "")
    except CloudsegError:
        return False  # Opening it says what is wrong.
    catalog = fresh()
    ids = set(stored.ids)
    shared = catalog.take(row for row, name in enumerate(catalog.ids) if name in ids)
    gained = any(decodes(name) for name in catalog.ids if name not in ids)  # It was skipped, and is readable now.
    if gained or (shared.digest, shared.reading.choices) != (stored.digest, {}):
        return True
    with suppress(CloudsegError):
        write_text(checked, "")
    return False
