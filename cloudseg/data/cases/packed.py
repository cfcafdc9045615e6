"""Packed RLE: the compressed form in which a catalog holds each mask and object."""

from collections.abc import Sequence

import numpy as np
import zstandard

from cloudseg.geometry import rle


def pack(edges: np.ndarray) -> bytes:
    """Compress a mask's RLE edges. Neighbouring spans are alike, so 200 MB of RLE text takes about 3."""
    steps = np.diff(edges, prepend=0)
    is_wide = steps.max(initial=0) >= 2**32  # Only a scene has such a gap. An odd count of bytes marks it.
    packed = zstandard.compress(steps.astype("<u8").tobytes() + b"8" if is_wide else steps.astype("<u4").tobytes(), 1)
    return bytes(memoryview(packed))  # zstandard's result keeps its worst-case allocation.


def unpack(packed: bytes) -> np.ndarray:
    steps = zstandard.decompress(packed)
    return np.frombuffer(*((steps[:-1], "<u8") if len(steps) % 2 else (steps, "<u4"))).cumsum(dtype=np.int64)


EMPTY_RLE = pack(rle.NO_EDGES)


def united(parts: Sequence[bytes]) -> bytes:
    """The union of some packed masks."""
    return parts[0] if len(parts) == 1 else pack(rle.union([unpack(part) for part in parts]))
