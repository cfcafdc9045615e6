"""COCO's masks as RLE edges that go down columns. pycocotools fills the polygons and writes the text."""

from collections.abc import Sequence

import numpy as np

from cloudseg.geometry import rle
from cloudseg.geometry.resize import Size, show_size
from cloudseg.system.errors import CloudsegError


def fill_polygons(polygons: Sequence[np.ndarray], size: Size) -> np.ndarray:
    """The union of some polygons, exactly as pycocotools fills them."""
    from pycocotools import mask

    flat = [each.ravel().tolist() for each in polygons if len(each) > 2]
    if not flat:
        return rle.NO_EDGES
    if size[0] * size[1] >= 2**31:
        raise CloudsegError("pycocotools cannot fill polygons on so large an image; give them as GeoJSON")
    parts = mask.frPyObjects(flat, *size)
    return decode((parts[0] if len(parts) == 1 else mask.merge(parts))["counts"], size)


def decode(counts: str | bytes | Sequence[int], size: Size) -> np.ndarray:
    """The edges of COCO's counts, as a list or as compressed text. Unlike pycocotools, this draws no image."""
    lengths = _lengths(counts) if isinstance(counts, str | bytes) else np.array(counts, np.int64)
    if lengths.ndim != 1 or (lengths < 0).any() or lengths.sum() != size[0] * size[1]:
        raise CloudsegError(f"its RLE does not add up to {show_size(size)} pixels")
    edges = lengths.cumsum()[: len(lengths) // 2 * 2]
    return edges if lengths[1:].all() else rle.union([edges.reshape(-1, 2)[lengths[1::2] > 0].ravel()])


def _lengths(text: str | bytes) -> np.ndarray:
    """A character holds five bits of a signed number, lowest first, and a sixth bit which says that more follow.

    From the fourth number on, each is the difference from the one before last.
    """
    codes = np.frombuffer(text.encode() if isinstance(text, str) else text, np.uint8).astype(np.int64) - 48
    if not len(codes) or codes.min() < 0 or codes.max() > 63 or codes[-1] & 32:
        raise CloudsegError("its counts are not COCO's compressed RLE")
    lasts = np.flatnonzero(codes < 32)
    firsts = np.append(0, lasts[:-1] + 1)
    digits = codes & 31
    digits[lasts] -= 2 * (digits[lasts] & 16)  # The last character carries the sign.
    shifts = 5 * (np.arange(len(codes)) - firsts.repeat(lasts - firsts + 1))
    numbers = np.add.reduceat(digits << shifts, firsts)
    numbers[1::2] = numbers[1::2].cumsum()
    numbers[2::2] = numbers[2::2].cumsum()
    return np.asarray(numbers)


def encode(edges: np.ndarray, size: Size) -> str:
    """COCO's compressed text for a mask."""
    from pycocotools import mask

    lengths = np.diff(edges, prepend=0, append=size[0] * size[1])
    counts = lengths if lengths[-1] else lengths[:-1]
    return str(mask.frPyObjects({"size": list(size), "counts": counts.tolist()}, *size)["counts"].decode())
