"""Masks are decoded once, however often they are read."""

import os
from pathlib import Path

import numpy as np

from cloudseg.data.labels.masks import decoded
from tests.helpers import save


def values_of(masks, path):
    (layer,) = masks.read(path, None)
    return layer.values[layer.codes, 0]


def test_a_mask_is_decoded_again_only_once_it_has_changed(monkeypatch):
    calls, usual = [], decoded.read_mask
    monkeypatch.setattr(decoded, "read_mask", lambda *given: calls.append(1) or usual(*given))
    masks, path, first = decoded.DecodedMasks(), Path("a.bmp"), np.eye(4, dtype=np.uint8)
    for pixels in (first, first[::-1]):
        save(path, pixels)
        os.utime(path, ns=(0, 0))
        assert all(np.array_equal(values_of(masks, path), pixels) for _ in range(3))
    assert len(calls) == 2


def test_what_is_kept_is_bounded(monkeypatch):
    monkeypatch.setattr(decoded, "_MOST_BYTES", 2000)
    masks = decoded.DecodedMasks()
    for value in range(1, 60):
        save(Path("a.png"), pixels := value * np.eye(4, dtype=np.uint8))
        assert np.array_equal(values_of(masks, Path("a.png")), pixels)
    assert sum(map(len, masks.packed.values())) < 3000
