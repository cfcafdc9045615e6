"""Bands, windows and orientation: chosen from the training images, and the same at prediction."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

import cloudseg
from cloudseg import CloudsegError, prepare
from cloudseg.data.formats.images import read_image
from cloudseg.data.images.choose_reading import window_for
from tests.data.drawn import TWO, areas, draw, photo
from tests.helpers import TINY


def tiffs(root, change, **options):
    return draw(
        root, image=lambda p: lambda path: tifffile.imwrite(path, change(p), **options), image_name="images/{}.tif"
    )


def pixel(store):
    return store[0][0][5, 6].tolist()


def eight_bands(pixels):
    return (pixels[..., np.arange(8) % 3] * (2047 / 255)).round().astype(np.uint16)


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (eight_bands, {"photometric": "minisblack", "planarconfig": "contig"}),
        (lambda p: eight_bands(p).transpose(2, 0, 1), {"photometric": "minisblack", "planarconfig": "separate"}),
        (lambda p: eight_bands(p).transpose(2, 0, 1), {"imagej": True, "metadata": {"axes": "CYX"}}),
        (eight_bands, {}),
    ],
)
def test_bands_however_they_are_laid_out(change, options, tmp_path):
    assert prepare(tiffs(tmp_path, change, **options)).channels == 8
    assert pixel(prepare(tmp_path, bands=[3, 4, 5], window=[0, 2047])) == [200, 120, 40]
    with pytest.raises(CloudsegError, match=r"0\.tif: data.bands asks for 8, counted from 0, and it has 8 bands"):
        prepare(tmp_path, bands=[8])


def test_planes_of_16_bits(tmp_path):
    tiffs(tmp_path, lambda p: p.transpose(2, 0, 1).astype(np.uint16) * 257, photometric="rgb", planarconfig="separate")
    assert pixel(prepare(tmp_path, window=[0, 65535])) == pixel(prepare(tmp_path)) == [200, 120, 40]


@pytest.mark.parametrize("form", ["unspecified", "unassalpha", "png"])
def test_a_fourth_band_is_never_dropped_in_silence(form, tmp_path):
    def four(pixels):
        return np.dstack([pixels, pixels[..., 0] + 4])

    draw(tmp_path, image=four) if form == "png" else tiffs(tmp_path, four, photometric="rgb", extrasamples=[form])
    assert pixel(prepare(tmp_path, bands=[0, 1, 2, 3])) == [200, 120, 40, 204]
    if form == "unspecified":
        assert prepare(tmp_path).channels == 4
    else:
        with pytest.raises(CloudsegError, match=r"data.bands=\[0,1,2,3\]"):
            prepare(tmp_path)
        assert pixel(prepare(tmp_path, bands=[0, 1, 2])) == [200, 120, 40]


@pytest.mark.parametrize(("offset", "dtype"), [(900, np.uint16), (-500, np.int16), (-0.5, np.float32)])
def test_a_narrow_range_keeps_its_contrast(offset, dtype, tmp_path):
    image = prepare(tiffs(tmp_path, lambda p: (p[..., 0] * 2.0 + offset).astype(dtype)))[0][0]
    assert image[5, 6, 0] == 255 and image[0, 0, 0] == 40 / 200 * 255


def test_nan_becomes_zero_and_is_ignored(tmp_path):
    tiffs(tmp_path, lambda p: np.where(np.arange(48) < 45, p[..., 0] / 255, np.nan).astype(np.float32))
    store = prepare(tmp_path)
    image = store[0][0]
    assert image[5, 6, 0] == 200 and not image[:, 45:].any()
    assert (store.ignored(0) == (np.arange(48) >= 45)).all() and any("NaN" in each for each in store.catalog.notes)


def test_outliers_and_no_data_do_not_stretch_the_window():
    values = np.r_[np.linspace(900, 1400, 10_000), 30_000, [-9999] * 500].astype(np.int16)
    ((low, high),) = window_for(values[:, None])
    assert low == 900 and 1400 <= high < 1530


def test_scans_of_very_different_scales_each_get_their_own_window(tmp_path):
    tiffs(tmp_path, lambda p: p[..., 0].astype(np.uint16) * (1 if p[-1, -1, 0] % 2 else 60))
    assert [image[5, 6, 0] for image, _ in prepare(tmp_path)][:2] == [255, 255]


def test_8_bits_are_windowed_only_when_asked(tmp_path):
    draw(tmp_path, image=lambda p: p // 10)
    assert pixel(prepare(tmp_path)) == [20, 12, 4] and pixel(prepare(tmp_path, window=[0, 51])) == [100, 60, 20]


@pytest.mark.parametrize(
    ("stored", "tags", "wanted"),
    [
        (np.uint8([[0, 10]]), {}, [0, 10]),
        (np.uint16([[0, 1000]]), {"RescaleSlope": 2, "RescaleIntercept": -1024}, [-1024, 976]),
        (np.uint16([[0, 1000]]), {"PhotometricInterpretation": "MONOCHROME1", "BitsStored": 12}, [4095, 3095]),
        (np.int16([[-5, 7]]), {}, [-5, 7]),
    ],
)
def test_dicom(stored, tags, wanted, tmp_path):
    file = Dataset()
    file.file_meta = FileMetaDataset()
    file.SOPClassUID = uid.SecondaryCaptureImageStorage
    file.set_pixel_data(stored, "MONOCHROME2", 8 * stored.itemsize)
    file.update(tags)
    file.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    assert read_image(tmp_path / "a.dcm")[0, :, 0].tolist() == wanted


def turned(orientation, pixels):
    exif = Image.Exif()
    exif[274] = orientation
    return lambda path: Image.fromarray(pixels).save(path, exif=exif)


@pytest.mark.parametrize("settings", [{}, {"label_size": "32x48"}])
@pytest.mark.parametrize(("orientation", "turns"), [(6, 1), (8, -1)])
def test_photos_are_turned_to_fit_upright_masks(orientation, turns, settings, tmp_path):
    store = prepare(draw(tmp_path, image=lambda p: turned(orientation, np.rot90(p, turns))), **settings)
    assert areas(store) == TWO and np.array_equal(store[0][0], photo(0))


def test_a_turned_tiff_whose_mask_fits_it_as_stored(tmp_path):
    tiffs(tmp_path, lambda p: p[..., 0], extratags=[(274, "H", 1, 6)])
    assert np.array_equal(prepare(tmp_path)[0][0][..., 0], photo(0)[..., 0])


def test_a_turn_that_sizes_cannot_show_is_not_passed_over(tmp_path):
    draw(tmp_path, image=lambda p: turned(3, np.rot90(p, 2)))
    with pytest.raises(CloudsegError, match="(?s)EXIF orientation.*data.orientation=upright"):
        prepare(tmp_path)
    assert np.array_equal(prepare(tmp_path, orientation="upright")[0][0], photo(0))


def test_test_images_and_predictions_use_the_training_window(tmp_path):
    root = tiffs(tmp_path / "set", eight_bands, photometric="minisblack", planarconfig="contig")
    (root / "test").mkdir()
    dim = eight_bands(photo(0)) // 2
    tifffile.imwrite(root / "test/t.tif", dim, photometric="minisblack", planarconfig="contig")
    run = cloudseg.train(*TINY, f"data.root={root}", "folds=2")
    low, high = np.transpose(run.catalog.reading.window)
    wanted = ((dim - low) / (high - low) * 255).clip(0, 255)
    assert np.abs(prepare(root, split="test")[0][0] - wanted).max() <= 0.51
    model = cloudseg.load(run.path)
    held_out = run.catalog.ids[run.folds.argmin()]
    assert np.abs(model.probabilities(root / "images" / held_out) - run.oof[held_out]).max() < 0.01
    assert np.array_equal(model.probabilities(dim), model.probabilities(root / "test/t.tif"))
