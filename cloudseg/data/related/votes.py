"""Finding which of many 256-bit codes are near each other, in about linear time."""

import numpy as np

_WITHIN_A_BUCKET = 3


def votes(codes: np.ndarray, owners: np.ndarray, tables: int, spare_bits: int) -> tuple[np.ndarray, np.ndarray]:
    """The owners of pairs of codes that agree in some stretch of their bits. A pair comes once for each such stretch.

    The codes are sorted by each stretch, so those that are equal in it lie side by side.

    Args:
        codes: uint8 (codes, 32).
        owners: a number for each.
        tables: how many stretches are tried.
        spare_bits: how much longer a stretch is than it takes to number the codes. More make chance pairs rarer.
    """
    words = np.ascontiguousarray(codes).view("<u8")
    owner_bits = np.uint64(int(owners.max(initial=1)).bit_length())
    length = min(len(codes).bit_length() + spare_bits, 64 - int(owner_bits))
    numbers, found = owners.astype(np.uint64), []
    for table in range(tables):
        shift = np.uint64(table // 4 * 256 // tables)
        word = words[:, table % 4]
        stretch = (word >> shift | word << (np.uint64(63) - shift) << np.uint64(1)) & np.uint64(2**length - 1)
        both = np.sort(stretch << owner_bits | numbers)
        keys, own = both >> owner_bits, (both & (np.uint64(1) << owner_bits) - np.uint64(1)).astype(np.int64)
        for step in range(1, _WITHIN_A_BUCKET + 1):
            at = np.flatnonzero(keys[step:] == keys[:-step])
            found.append((own[at], own[at + step]))
    first, second = map(np.concatenate, zip(*found))
    return first, second
