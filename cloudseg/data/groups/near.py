"""Finding which of many 256-bit codes are near each other, in about linear time."""

import numpy as np

from cloudseg.system.threads import few_cores, parallel_map

_TABLES = 32
_WITHIN_A_BUCKET = 3
_ONES = np.unpackbits(np.arange(2**16, dtype=np.uint16).view(np.uint8)).reshape(-1, 16).sum(axis=1, dtype=np.uint8)


def distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The bits in which each of (n, 32) uint8 codes differs from its counterpart."""
    return np.asarray(_ONES[(first ^ second).view(np.uint16)].sum(axis=1))


def near_pairs(codes: np.ndarray, most: int, spare_bits: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions of most of the pairs of codes that differ in at most `most` bits.

    Near codes are likely to be equal in one of many stretches of their bits. Sorting by each puts those side by side.

    Args:
        codes: uint8 (codes, 32).
        spare_bits: how much longer a stretch is than it takes to number the codes. More make chance pairs rarer.
    """
    codes = np.ascontiguousarray(codes)
    words, numbers = np.ascontiguousarray(codes.view("<u8").T), np.arange(len(codes), dtype=np.uint64)
    bits = len(codes).bit_length()
    length = min(bits + spare_bits, 64 - bits)

    def of_table(table: int) -> np.ndarray:
        word, shift = words[table % 4], table // 4 * 256 // _TABLES
        stretch = (word >> np.uint64(shift) | word << np.uint64(63 - shift) << np.uint64(1)) & np.uint64(2**length - 1)
        both = np.sort(stretch << np.uint64(bits) | numbers)
        keys, rows = both >> np.uint64(bits), (both & np.uint64(2**bits - 1)).view(np.int64)
        found = []
        for step in range(1, _WITHIN_A_BUCKET + 1):
            at = np.flatnonzero(keys[step:] == keys[:-step])
            first, second = rows[at], rows[at + step]
            found.append((first << 32 | second)[distances(codes.take(first, 0), codes.take(second, 0)) <= most])
        return np.concatenate(found)

    pairs = np.unique(np.concatenate(list(parallel_map(of_table, range(_TABLES), few_cores()))))
    return pairs >> 32, pairs & 2**32 - 1
