"""The search for related images in a data set. What the pixels show is kept in the cache, so it is found once."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cloudseg.data.catalog import Catalog
from cloudseg.data.images.base import ImageSet
from cloudseg.data.related.names import Keys, groups_by_name
from cloudseg.data.related.views import SIDE, View
from cloudseg.data.stores.store import Store
from cloudseg.geometry.resize import METHODS, Size
from cloudseg.geometry.tiles import WHOLE
from cloudseg.system.digests import digest_of
from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import read_json, write_json
from cloudseg.system.progress import progress
from cloudseg.system.threads import parallel_map

VERSION = 1
COPIES, FRAMES = "show the same thing", "are neighbouring frames or slices"
_IN_A_ROW = 20
"""A sample is made of so many images in a row, since related ones often have names that follow each other."""
_MOST_PIXELS = 3 * 10**8


class Bond(NamedTuple):
    """Some images that belong together."""

    rows: Sequence[int]
    reason: str
    """Words that may follow the names of two of them."""


class Related(NamedTuple):
    by_name: list[Bond]
    by_pixels: list[Bond]
    """Pairs: the copies and then the frames, each from the most alike to the least."""
    compared: int
    """How many images' pixels were looked at."""


def related_in_all(catalog: Catalog, images: ImageSet, folds: int, cache: Path) -> Related:
    """What is found from every image. It does not depend on the tier, so all arms get the same groups."""
    rows = range(len(catalog))
    return _related(catalog, rows, partial(_from_the_source, catalog, images), folds, cache / "all")


def related_in_the_source(catalog: Catalog, images: ImageSet, folds: int, cache: Path, most: int) -> Related:
    """What is found from every name, and from up to `most` images, before there is a store."""
    rows = _sample([entry.size for entry in catalog.entries], most)
    name = "all" if len(rows) == len(catalog) else f"source-{most}"
    return _related(catalog, rows, partial(_from_the_source, catalog, images), folds, cache / name)


def related_in_a_sample(store: Store, folds: int, cache: Path, most: int) -> Related:
    """What is found from every name, and from up to `most` images of a store. That takes a few seconds."""
    sharpness = min(
        2, (SIDE if store.tier.resize == "native" else min(store.sizes[0])) // 64
    )  # Tiers that show as much share one result.
    rows = _sample(store.sizes, most)
    return _related(store.catalog, rows, lambda row: store.read(row).image, folds, cache / f"sample-{most}-{sharpness}")


def related_across(
    sides: Sequence[tuple[Catalog, ImageSet]], folds: int, cache: Path, most: int
) -> tuple[Catalog, Related]:
    """The training and the test images as one catalog, and what is found from up to `most` images of each."""
    (first, first_images), (second, second_images) = sides
    both = replace(
        first, entries=[*first.entries, *(replace(entry, id=f"test/{entry.id}") for entry in second.entries)]
    )
    samples = [_sample([entry.size for entry in catalog.entries], most) for catalog, _ in sides]
    rows = [*samples[0], *(len(first) + row for row in samples[1])]

    def read(row: int) -> np.ndarray:
        if row < len(first):
            return _from_the_source(first, first_images, row)
        return _from_the_source(second, second_images, row - len(first))

    return both, _related(both, rows, read, folds, cache / f"across-{most}")


def _sample(sizes: Sequence[Size], most: int) -> Sequence[int]:
    """The rows of up to `most` images, and fewer if they are very large."""
    most = min(most, max(_IN_A_ROW, int(_MOST_PIXELS / np.prod(sizes, axis=1).mean())))
    starts = np.linspace(0, len(sizes) - _IN_A_ROW, most // _IN_A_ROW).astype(int)
    return range(len(sizes)) if len(sizes) <= most else np.unique(starts[:, None] + range(_IN_A_ROW)).tolist()


def _from_the_source(catalog: Catalog, images: ImageSet, row: int) -> np.ndarray:
    entry = catalog.entries[row]
    return images.read(entry.id, WHOLE, METHODS["dct"].reduction(entry.size, (SIDE, SIDE)))


def _related(
    catalog: Catalog, rows: Sequence[int], read: Callable[[int], np.ndarray], folds: int, name: Path
) -> Related:
    if any(entry.region for entry in catalog.entries):  # Blocks have neighbours by design, and a margin for that.
        return Related([], [], len(catalog))
    rows = () if catalog.has_volumes else rows  # Scans of one organ all look alike. Their names and hashes tell.
    digest = digest_of([[entry.digest for entry in catalog.entries], catalog.reading.choices])[:16]
    file = name.parent / f"related-v{VERSION}" / f"{digest}-{name.name}.json"
    pairs: list[list[list[int]]] | None = None if rows else []
    with suppress(CloudsegError):
        kept = read_json(file, VERSION, "")
        pairs = kept["pairs"] if kept.get("check") == digest_of(kept.get("pairs")) else None
    if pairs is None:
        pairs = _pairs_by_pixels(catalog, rows, read)
        with suppress(CloudsegError):
            write_json(file, VERSION, {"pairs": pairs, "check": digest_of(pairs)})
    by_name = [bond for keys, reason in groups_by_name(catalog.ids, folds) for bond in bonds_of(keys, f"are {reason}")]
    files = bonds_of([entry.digest if entry.rles else None for entry in catalog.entries], COPIES)  # Blanks are no leak.
    by_pixels = [Bond(pair, COPIES) for bond in files for pair in pairwise(bond.rows)]
    by_pixels += [Bond(pair, reason) for reason, own in zip((COPIES, FRAMES), pairs) for pair in own]
    return Related(by_name, by_pixels, len(rows) or len(catalog))


def _pairs_by_pixels(catalog: Catalog, rows: Sequence[int], read: Callable[[int], np.ndarray]) -> list[list[list[int]]]:
    from cloudseg.data.related.pixels import copies, frames  # SciPy's part takes a while to import.

    made = parallel_map(lambda row: View.of(read(row), catalog.entries[row].size), rows)
    views = list(progress(made, len(rows), "Looking for copies"))
    found = (sorted(links, reverse=True) for links in (copies(views), frames(views)))
    return [[[rows[link.first], rows[link.second]] for link in links] for links in found]


def bonds_of(keys: Keys, reason: str) -> list[Bond]:
    """The images that share each key."""
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        rows[key].append(row)
    return [Bond(own, reason) for key, own in rows.items() if key and len(own) > 1]
