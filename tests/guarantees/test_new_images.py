"""A model knows what it was trained on, and a picture gives one mask in whatever form it comes."""

import re
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

import cloudseg
from cloudseg.config.schema import TrainerConfig
from cloudseg.data.stores.batch import InputBatch
from cloudseg.data.stores.records import Record
from cloudseg.inference.torch_backend import InferenceOptions, TorchBackend
from cloudseg.runtime.hardware import Hardware
from cloudseg.system.errors import CloudsegError, CloudsegWarning
from cloudseg.system.extras import require
from tests.guarantees.conftest import draw, scene, train, write
from tests.helpers import noise


def counts(image):
    return image.astype(np.uint16) * 40


@pytest.mark.parametrize("mode", ["RGB", "P", "CMYK", "L", "LA", "RGBA", "1", "YCbCr"])
@pytest.mark.filterwarnings("ignore:.*is grey")
def test_a_path_an_array_and_a_pillow_image_give_one_mask(mode, run):
    model = cloudseg.load(run)
    for seed in range(3):
        picture = Image.fromarray(scene(seed)[0]).convert(mode)
        picture.save(file := f"a.{'tif' if mode in ('CMYK', 'YCbCr') else 'png'}")
        right = model.probabilities(np.asarray(picture.convert("RGB")))
        with Image.open(file) as opened:
            for form in (picture, file) if mode == "YCbCr" else (picture, file, opened):
                assert np.array_equal(model.probabilities(form), right)


def test_a_deep_pillow_image_keeps_its_values():
    draw(stored=lambda image: counts(image[..., 0]))
    model = cloudseg.load(train())
    with Image.open("set/test_images/8.png") as opened:
        assert np.array_equal(model.probabilities(opened), model.probabilities("set/test_images/8.png"))


@pytest.mark.parametrize("orientation", ["stored", "upright"])
def test_a_turned_photo_and_its_mask_are_shown_alike(orientation, command):
    draw()
    run = train(f"data.orientation={orientation}")
    tags = Image.Exif()
    tags[274] = 6
    image, truth = scene(20, size=(32, 40))
    file = write("new/a.png", image, exif=tags)
    command("predict", run.path, "--images", "new", "--out", "out")
    with Image.open("out/a.png") as mask, Image.open(file) as photo:
        shown = np.asarray(ImageOps.exif_transpose(mask)) > 0
        assert np.mean(shown == np.rot90(truth, -1)) > 0.9
        assert np.array_equal(cloudseg.load(run).predict(photo)[0], np.asarray(mask) > 0)


ODD = {
    "reflectance": (lambda image: image.astype(np.float32) / 255, "range"),
    "bytes in 16 bits": (lambda image: image.astype(np.uint16), "range"),
    "a larger unit": (lambda image: counts(image) * np.float32(100), "range"),
    "8 bits": (np.asarray, "uint8"),
    "grey": (lambda image: counts(image[..., 0]), "grey"),
    "a strip": (lambda image: np.tile(counts(image[:16]), (1, 2, 1)), "swapped"),
}


@pytest.mark.parametrize("source", ["run", "pack"])
def test_an_image_that_is_far_from_the_training_images_is_named_once(source, command):
    draw(stored=counts, suffix="tif")
    run = train("trainer.epochs=1")
    command("pack", run.path, "--out", "pack")
    for change, cause in ODD.values():
        model = cloudseg.load(run if source == "run" else "pack", any_values=True)
        if re.search("range|uint8", cause):
            with pytest.raises(cloudseg.CloudsegError, match="any_values"):
                cloudseg.load(run if source == "run" else "pack").predict(change(scene(20)[0]))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model.predict(
                [counts(scene(seed)[0]).astype(kind) for seed in range(20, 26) for kind in (np.uint16, np.float32)]
            )
            assert not caught
            model.predict([change(scene(seed)[0]) for seed in (20, 21)])
        assert len(caught) == 1 and re.search(cause, str(caught[0].message))


@pytest.mark.parametrize("odd", ["reflectance", "a strip"])
def test_a_submission_warns_of_odd_test_images_too(odd):
    draw(stored=counts, suffix="tif", test=0)
    write("set/test_images/a.tif", ODD[odd][0](scene(20)[0]))
    with pytest.warns(CloudsegWarning, match=ODD[odd][1]):
        train("trainer.epochs=1")


def test_an_image_with_too_many_bands_is_refused_from_its_header(run, command, monkeypatch):
    write("new/big.tif", np.zeros((32, 32, 32), np.uint8))
    write("new/ok.png", scene(0)[0])
    monkeypatch.setattr("cloudseg.data.formats.tiff.read_image", lambda *_: pytest.fail("it was decoded"))
    assert "big.tif: it has 32 bands" in command("predict", run.path, "--images", "new", "--out", "out", status=1)
    assert Path("out/ok.png").exists()


def test_a_missing_decoder_is_no_bad_image(run, command, monkeypatch):
    write("set/test_images/a.tif", scene(0)[0])
    monkeypatch.setattr("cloudseg.data.formats.tiff.read_image", lambda *_: require("no_such_decoder", "This file"))
    for words in (["predict", run.path, "--images", "set/test_images"], ["submit", run.path]):
        assert "pip install" in command(*words, "--out", "out.csv", "--skip-bad", status=1)
    assert not Path("out.csv").exists()


PIXEL = Record([np.zeros((1, 1, 3), np.uint8)], np.zeros((0, 1, 1), np.uint8))


def backend(forward, precision="fp32"):
    return TorchBackend(
        forward, InferenceOptions(TrainerConfig(batch_size=16), Hardware(torch.device("cpu"), precision))
    )


@given(st.integers(1, 20), st.integers(1, 20))
def test_a_batch_that_does_not_fit_is_halved(count, room):
    def forward(batch, flips):
        if len(batch.records) > room:
            raise torch.cuda.OutOfMemoryError
        numbers = torch.tensor(batch.places).float().flatten()
        return numbers.reshape(-1, 1, 1, 1), numbers[:, None].clone()

    predictor = backend(forward)
    maps, head = predictor(InputBatch([PIXEL] * count, None, [(3 + at,) for at in range(count)]))
    assert maps.ravel().tolist() == head.ravel().tolist() == list(range(3, 3 + count))
    assert count <= room or predictor.batch_size((8, 8)) <= room


def test_an_overflow_in_fp16_is_tried_again_in_fp32():
    def forward(batch, flips):
        with predictor.options.hardware.autocast():
            return (torch.full((1, 1), 400.0) @ torch.full((1, 1), weight)).float().reshape(1, 1, 1, 1) / 1000, None

    predictor = backend(forward, "fp16")
    weight = 400.0
    assert predictor(InputBatch([PIXEL], None, [(0,)]))[0].item() == 160
    weight = float("nan")
    with pytest.raises(CloudsegError, match="diverged"):
        predictor(InputBatch([PIXEL], None, [(0,)]))


@pytest.mark.parametrize("place", ["set/test_images", "extra/images"])
def test_one_odd_image_among_many_is_found(place):
    draw(stored=counts, suffix="tif", test=12)
    draw("extra", stored=counts, suffix="tif", first=50, count=12, test=0)
    write(sorted(Path(place).iterdir())[5], scene(55)[0].astype(np.uint16))
    with (
        pytest.raises(cloudseg.CloudsegError, match=f"{place}.*range")
        if "extra" in place
        else pytest.warns(CloudsegWarning, match=f"got no masks:\n.*{place}.*range")
    ):
        train("trainer.epochs=1", "data.extra=extra")


def test_each_band_is_judged_by_its_own_range_and_a_calm_image_is_not_odd():
    def with_height(image):
        return np.dstack([image / 255, 8.0 * image[..., 0]]).astype(np.float32)

    draw(stored=with_height, suffix="tif", test=0)
    model = cloudseg.load(train("trainer.epochs=1"))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.predict(with_height(noise((32, 32)) % 3 + 50))
    with pytest.raises(cloudseg.CloudsegError, match="in band 0"):
        model.predict(with_height(scene(20)[0]) * [255, 255, 255, 1])


def test_a_pillow_image_and_a_masked_array_keep_what_the_file_declares():
    draw(stored=lambda image: counts(image[..., 0]), suffix="tif", test=0)
    model = cloudseg.load(train())
    values = counts(scene(20)[0][..., 0])
    write("negative.tif", 65535 - values, photometric="miniswhite")
    values[:, :8] = 65535
    write("gap.tif", values, extratags=[(42113, "s", 0, "65535")])
    for name in ("negative.tif", "gap.tif"):
        with Image.open(name) as opened:
            assert np.array_equal(model.probabilities(opened), model.probabilities(name))
    assert np.array_equal(model.probabilities(np.ma.masked_equal(values, 65535)), model.probabilities("gap.tif"))
