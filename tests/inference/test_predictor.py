import numpy as np
import pytest
import torch

from cloudseg import Store
from cloudseg.geometry.tiles import Stitcher
from cloudseg.inference.predictor import Predictor
from cloudseg.inference.torch_backend import InferenceOptions, PixelForward, TorchBackend
from cloudseg.models.build import build
from cloudseg.overrides.compose import to_config
from cloudseg.runtime.hardware import Hardware
from tests.helpers import noise


def predict(images, *overrides, flips=False):
    torch.manual_seed(0)
    config = to_config(overrides)
    network = build(config.model, config.backbone, 3, 1, pretrained=False)
    cpu = Hardware(torch.device("cpu"))
    backend = TorchBackend(
        PixelForward([network], cpu), InferenceOptions(config.trainer, cpu, range(4 if flips else 1))
    )
    return list(Predictor(backend, config.tiles, find_black=True).predict(Store.from_arrays(images)))


@pytest.mark.parametrize("size", [(50, 77), (16, 16), (9, 40), (32, 48)])
@pytest.mark.parametrize(
    "tiles", [["tiles=none"], ["tiles=grid"], ["tiles=random", "tiles.step=16"], ["tiles=grid", "tiles.step=5"]]
)
def test_an_identity_model_gives_back_the_mask_exactly(size, tiles):
    masks = np.stack([noise(size, seed, 1) > 127 for seed in range(2)])
    images = (masks * np.uint8(255)).repeat(3, 3)
    found = predict(images, "model.arch=tests.plugins.Identity", *tiles, "tiles.size=16x16", flips=True)
    assert np.array_equal([each.maps[0] for each in found], masks[..., 0] * 255)


def test_overlaps_are_blended_towards_each_tiles_centre():
    canvas = Stitcher(1, (4, 6), (4, 4), [[0], [0, 2]])
    canvas.add([0], np.zeros((1, 4, 4), np.uint8))
    canvas.add([2], np.full((1, 4, 4), 90, np.uint8))
    assert canvas.settle(4)[:, 0].tolist() == [[0, 0, 30, 60, 90, 90]] * 4


def test_with_flips_a_mirrored_image_gets_the_mirrored_prediction():
    image = noise((32, 64))
    for flips in (True, False):
        first, second = predict(np.stack([image, image[::-1]]), "model.arch=tests.plugins.Tiny", flips=flips)
        assert (np.abs(first.maps[:, ::-1].astype(int) - second.maps).max() <= 1) == flips


def test_the_swath_is_found_and_lone_black_pixels_are_not():
    image = noise((32, 32)) | 32
    image[:, 8:12], image[20, 20] = 2, 0
    (found,) = predict(image[None], "model.arch=tests.plugins.Identity")
    assert np.flatnonzero(found.black.any(axis=0)).tolist() == [8, 9, 10, 11]
