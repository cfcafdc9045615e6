"""Finding the images of one data set that are copies of another's: resized, saved again, mirrored or turned."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from cloudseg.data.catalog import Catalog, Entry
from cloudseg.data.stores.store import Store
from cloudseg.geometry.resize import METHODS
from cloudseg.system.threads import parallel_map

THUMBNAIL = 32
"""The side of the thumbnails that are compared."""
_ALIKE = 0.92
"""The correlation of two thumbnails' detail from which they count as one image."""
_RELATED = 0.4
"""The correlation from which two images of the same name count as one."""
_FLAT = 0.3
"""Detail below this many grey levels is only rounding."""
_CHUNK = 256


def _picture(store: Store, index: int) -> np.ndarray:
    return store.catalog.entries[index].middle(store.read(index).image, store.tier)


def thumbnails_of(store: Store) -> np.ndarray:
    """(images, side, side) uint8: each image in grey."""

    def of_image(index: int) -> np.ndarray:
        small = METHODS["area"].shrink(_picture(store, index), (THUMBNAIL, THUMBNAIL))
        return np.asarray(small.mean(axis=2).round(), np.uint8)

    return np.array(list(parallel_map(of_image, range(len(store)))), np.uint8).reshape(-1, THUMBNAIL, THUMBNAIL)


def store_detail(thumbnails: Store) -> np.ndarray:
    """`detail` of a store whose images have the thumbnails' size, or of any that is read with scenes."""
    if set(thumbnails.sizes) != {(THUMBNAIL, THUMBNAIL)}:
        return detail(thumbnails_of(thumbnails))
    return detail([_picture(thumbnails, index).mean(axis=2, dtype=np.float32) for index in range(len(thumbnails))])


def detail(thumbnails: Iterable[np.ndarray]) -> np.ndarray:
    """(images, side, side): each thumbnail less its blur, at unit length. A flat one gives zeros.

    The blur is taken out since images of one kind, such as chest X-rays, have their coarse shapes in common.
    """

    def of_image(thumbnail: np.ndarray) -> np.ndarray:
        grey = thumbnail.astype(np.float32)
        fine = grey - cv2.GaussianBlur(grey, (0, 0), 1.0)
        # The root keeps a few strong edges, such as a black border, from deciding alone.
        evened = np.sign(fine) * np.sqrt(np.abs(fine))
        return evened / np.linalg.norm(evened) if fine.std() > _FLAT else np.zeros_like(fine)

    return np.array(list(map(of_image, thumbnails)), np.float32).reshape(-1, THUMBNAIL, THUMBNAIL)


def may_agree(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two details could be of one picture, however it was processed. A flat one shows nothing either way."""
    return not (first.any() and second.any()) or abs(float((first * second).sum())) > _RELATED


def find_copies(
    added: Sequence[Entry], added_detail: np.ndarray, own: Catalog, own_detail: np.ndarray
) -> list[set[int]]:
    """For each added image, the rows of `own` that it is a copy of, or shares a group with."""
    rows = defaultdict(set)
    for row, entry in enumerate(own.entries):
        rows["file", entry.digest].add(row)
        if entry.group:
            rows["group", entry.group].add(row)
    found = [rows["file", entry.digest] | rows["group", entry.group or ""] for entry in added]
    flat = own_detail.reshape(len(own), -1)
    for first in range(0, len(added), _CHUNK):
        chunk = added_detail[first : first + _CHUNK]
        for view in (np.rot90(each, turns, (1, 2)) for each in (chunk, chunk[:, ::-1]) for turns in range(4)):
            for place, row in np.argwhere(view.reshape(len(chunk), -1) @ flat.T > _ALIKE).tolist():
                found[first + place].add(row)
    return found
