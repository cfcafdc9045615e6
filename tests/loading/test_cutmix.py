import numpy as np
import pytest
import torch

import cloudseg
from cloudseg import Loader, Store
from tests.helpers import same_weights

STILL = {"hflip": 0, "vflip": 0, "shift": 0, "scale": 0, "rotate": 0}


@pytest.fixture(scope="module")
def flat():
    """Item i is all of the value i, and its eight masks spell i in binary."""
    values = np.arange(200, dtype=np.uint8)
    bits = np.unpackbits(values[:, None], axis=1)
    return Store.from_arrays(
        np.tile(values[:, None, None, None], (1, 20, 30, 3)), np.tile(bits[..., None, None], (20, 30))
    )


def epoch(store, batch_size=16, cutmix=0.5, **options):
    loader = Loader(store, batch_size, STILL | {"cutmix": cutmix}, shuffle=False, normalize=False, **options)
    return [torch.cat([each.clone() for each in part]).numpy() for part in zip(*loader)]


def test_one_box_of_another_item_is_pasted_with_its_masks(flat):
    images, masks = epoch(flat)
    assert np.array_equal(np.packbits(masks, axis=1)[:, 0], images[:, 0])
    foreign = images[:, 0] != np.arange(200)[:, None, None]
    for image, box in zip(images[:, 0], foreign):
        assert len(set(image[box])) <= 1
        assert np.array_equal(box, box.any(axis=1)[:, None] & box.any(axis=0))
    assert 0.4 < foreign.any(axis=(1, 2)).mean() < 0.6
    assert 0.27 < (epoch(flat, cutmix=1)[0][:, 0] != np.arange(200)[:, None, None]).mean() < 0.36  # The paper's 0.31.


def test_an_item_looks_the_same_in_any_batch_and_on_the_device_path(flat):
    wanted = epoch(flat)
    for found in (epoch(flat, batch_size=1), epoch(flat, batch_size=7, resident=True)):
        assert all(map(np.array_equal, wanted, found))


def test_stored_maps_and_their_masks_are_cut_alike(flat, tmp_path):
    from cloudseg.features.loader_backend import FeatureBackend
    from cloudseg.features.maps import MapLayout
    from cloudseg.features.store import Features, FeatureShapes, build_once

    def stored(name, *layouts):
        contents = FeatureShapes(200, layouts, torch.float32)
        maps = [torch.arange(200.0)[:, None, None].expand(-1, each.positions, each.channels) for each in layouts]
        build_once(tmp_path / name, contents, lambda: [maps], lambda: False)
        rows = {place: row for row, place in enumerate(flat.places)}
        return Features(tmp_path / name, contents, torch.device("cpu"), False).indexed(rows)

    loader = Loader(flat, 200, STILL | {"cutmix": 1}, shuffle=False)
    tokens, fine = MapLayout(1 + 4 * 6, 2, (4, 6)), MapLayout(8 * 12, 3, (8, 12))
    loader.backend = FeatureBackend(
        [stored("features", tokens, fine)], [stored("masks", MapLayout(8 * 12, 1, (8, 12)))]
    )
    ((values, masks),) = loader
    assert torch.equal(values[:, 0], torch.arange(200.0))  # The class token stays.
    assert torch.equal(values[:, 2:50].view(200, 4, 6, 2)[..., 1], masks[:, 0, ::2, ::2])
    assert torch.equal(values[:, 50:].view(200, 8, 12, 3)[..., 2], masks[:, 0])
    assert torch.equal(masks[:, 0, 1::2, 1::2], masks[:, 0, ::2, ::2])
    assert (masks.flatten(1).std(1) > 0).float().mean() > 0.8


def test_the_key_reaches_training_and_ends_with_the_sharp_finish(tiny):
    assert not same_weights(cloudseg.train(*tiny), cloudseg.train(*tiny, "augment.cutmix=1"))
    sharp = [*tiny, "trainer.sharp_finish=1"]
    assert same_weights(cloudseg.train(*sharp), cloudseg.train(*sharp, "augment.cutmix=1"))
