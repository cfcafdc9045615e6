"""The masks that have been decoded, packed small. A plan and its run each go over them twice."""

import pickle
from pathlib import Path

import zstandard

from cloudseg.data.formats import arrays, pillow
from cloudseg.data.formats.images import decoder_of
from cloudseg.data.formats.masks import Layer, read_mask
from cloudseg.data.formats.stored import decoding
from cloudseg.system.digests import file_digest

_LARGEST_FILE = 2_000_000
_MOST_BYTES = 200_000_000


class DecodedMasks:
    """A mask is found by its file's content, so one that has been edited is decoded anew."""

    def __init__(self) -> None:
        self.packed: dict[object, bytes] = {}
        self.size = 0

    def read(self, path: Path, array: str | None) -> list[Layer]:
        with decoding(path):  # Other formats may have a part of their content in a second file.
            is_kept = decoder_of(path) in (pillow, arrays) and path.stat().st_size <= _LARGEST_FILE
            key = is_kept and (file_digest(path), path.suffix, array)
        if packed := self.packed.get(key):
            return list(pickle.loads(zstandard.decompress(packed)))
        layers = read_mask(path, array)
        if key:
            if self.size > _MOST_BYTES:
                self.packed, self.size = {}, 0
            self.packed[key] = packed = zstandard.compress(pickle.dumps(layers, pickle.HIGHEST_PROTOCOL), 1)
            self.size += len(packed)
        return layers


DECODED = DecodedMasks()
