"""Reading and resizing by window give what the whole image gives."""

import numpy as np
import pytest
import rasterio.shutil
import tifffile

from cloudseg.data.cases.packed import pack, unpack
from cloudseg.data.formats.images import open_raster, read_header, read_image
from cloudseg.data.formats.reading import Reading
from cloudseg.data.images.scene import Scene
from cloudseg.geometry import resampling, rle
from cloudseg.geometry.regions import Box
from cloudseg.geometry.resize import METHODS
from cloudseg.system.errors import CloudsegError
from tests.helpers import noise, slow_decode
from tests.scenes.conftest import geotiff, scene

RGB = noise((150, 170))
FIRST = RGB.transpose(2, 0, 1)
DEEP = np.dstack([RGB, RGB[..., :2]]).astype(np.uint16) * 200
GREY = {"photometric": "minisblack"}
ZIP = {"compression": "zlib"}
FILES = {
    "tiles": (RGB, {"tile": (32, 48), **ZIP}),
    "strips": (RGB, {"rowsperstrip": 7, "compression": "lzw", "predictor": True}),
    "one raw strip": (RGB, {}),
    "BigTIFF, big-endian": (DEEP, {"bigtiff": True, "byteorder": ">", "planarconfig": "contig", **GREY}),
    "planar tiles": (FIRST, {"tile": (32, 32), "photometric": "rgb", "planarconfig": "separate"}),
    "1x1x3xHxW": (FIRST[None, None], {"tile": (32, 32), "photometric": "rgb", "planarconfig": "separate", **ZIP}),
    "a page a band": (FIRST, {"tile": (32, 32), **GREY, **ZIP}),
    "OME channels": (FIRST, {"ome": True, "metadata": {"axes": "CYX"}, **GREY}),
    "a page a row": (DEEP, GREY),
    "a compressed page a row": (DEEP, GREY | ZIP),
    "white is zero": (RGB[..., 0], {"photometric": "miniswhite", "tile": (32, 32)}),
    "one bit": (RGB[..., 0] > 99, {"rowsperstrip": 16}),
    "JPEG tiles": (RGB, {"tile": (32, 32), "compression": "jpeg"}),
    "alpha": (np.dstack([RGB, RGB[..., 0]]), {"tile": (32, 32), "extrasamples": ["unassalpha"]}),
}


@pytest.mark.parametrize("extras", [False, True])
@pytest.mark.parametrize("kind", FILES)
def test_a_window_is_that_part_of_the_whole(kind, extras, tmp_path):
    values, options = FILES[kind]
    tifffile.imwrite(path := tmp_path / "a.tif", values, **options)
    whole, raster = read_image(path, extras=extras), open_raster(path, extras)
    assert whole.shape[:2] == raster.size == RGB.shape[:2]
    for top, left, height, width in np.random.default_rng(0).integers([0, 0, 1, 1], [150, 170, 90, 90], (12, 4)):
        window = np.s_[top : top + height, left : left + width]
        np.testing.assert_array_equal(raster.read(window), whole[window])
    np.testing.assert_array_equal(raster.sampled(7), whole[::7, ::7])


def pyramid(path, kind):
    """Each level has a value of its own."""
    levels = [np.full((1024 // step, 768 // step, 3), 40 * step, np.uint8) for step in (1, 2, 4)]
    with tifffile.TiffWriter(path, ome=kind == "ome") as file:
        for number, level in enumerate(levels):
            if kind == "svs":
                file.write(level, tile=(64, 64), description="Aperio Image Library v12\n|MPP = 0.5", metadata=None)
                if not number:
                    file.write(level[:32, :24], description="Aperio Image Library v12\nthumbnail", metadata=None)
            else:
                file.write(level, tile=(64, 64), **({"subfiletype": 1} if number else {"subifds": 2}))


@pytest.mark.parametrize("kind", ["ome", "svs"])
def test_the_smallest_level_that_has_the_tiers_size_is_read(kind, tmp_path):
    pyramid(path := tmp_path / f"a.{'svs' if kind == 'svs' else 'ome.tif'}", kind)
    cases = {((1024, 768), "area"): 40, ((400, 300), "area"): 80, ((256, 192), "area"): 160, ((256, 192), "stride"): 40}
    for (size, method), value in cases.items():
        pixels = np.concatenate(list(Scene(path, Reading()).bands(size, METHODS[method])))
        assert pixels.shape == (*size, 3) and (pixels == value).all()


def test_a_cloud_optimised_geotiff_has_levels_too(tmp_path):
    image, _ = scene((1100, 900))
    rasterio.shutil.copy(
        geotiff(tmp_path / "plain.tif", image),
        path := tmp_path / "a.tif",
        "COG",
        blocksize=128,
        overview_resampling="average",
    )
    assert open_raster(path, at_least=(270, 220)).size == (275, 225)
    small = Scene(path, Reading()).overview((275, 225))
    assert np.abs(small.astype(int) - METHODS["area"].shrink(image, (275, 225))).max() <= 2


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("target", [(41, 53), (75, 85), (149, 100), (7, 5), (211, 230)])
def test_bands_lie_on_the_whole_images_grid(name, target, monkeypatch):
    monkeypatch.setattr(resampling, "BAND_PIXELS", 4000)
    method, size = METHODS[name], RGB.shape[:2]
    small = method.shrink(RGB, target)
    bands = list(resampling.shrunk_bands(np.array_split(RGB, 9), size, target, method))
    assert len(bands) > 1
    assert np.abs(np.concatenate(bands).astype(int) - small).max() <= 1

    back, box = resampling.WayBack(method, size, target, size), Box(31, 100, 120, 170)
    plane = np.ascontiguousarray(small[..., 0])
    part = back.restore(plane[back.needs(box).window][None], box)[0]
    exact = method.restore(plane.astype(np.float32), size, size)[box.window]
    assert np.abs(part - exact).max() <= (8 if name == "stride" else 0.51)  # OpenCV 4 remaps in steps of 1/32 pixel.


@pytest.mark.parametrize("order", rle.ORDERS)
@pytest.mark.parametrize("seed", range(6))
def test_rle_by_window(order, seed):
    random = np.random.default_rng(seed)
    mask = random.random((13, 17)) < (0.02, 0.5, 0.98)[seed % 3]
    top, left = random.integers(8, size=2)
    window = np.s_[top : top + 5, left : 17 if seed % 2 else left + 3]
    layout = "F" if order == "columns" else "C"
    part = rle.in_window(rle.encode(mask, order), mask.shape, window, order)
    np.testing.assert_array_equal(slow_decode(rle.to_text(part), mask[window].shape, layout), mask[window])
    alone = np.zeros_like(mask)
    alone[window] = mask[window]
    np.testing.assert_array_equal(
        rle.encode_window(mask[window], top, left, mask.shape, order), rle.encode(alone, order)
    )


def test_rle_of_over_four_billion_pixels():
    edges = rle.parse(f"3 2 {2**33 + 1} 5")
    assert unpack(pack(edges)).tolist() == [2, 4, 2**33, 2**33 + 5]
    assert rle.in_window(edges, (2**17, 2**17), np.s_[2:10, 2**16 : 2**16 + 1]).tolist() == [0, 3]


def claiming(path, size, **options):
    """A small file whose header claims a size."""
    tifffile.imwrite(path, RGB, compression="zlib", metadata=None, **options)
    with tifffile.TiffFile(path, mode="r+b") as file:
        for name, length in zip(("ImageLength", "ImageWidth", "RowsPerStrip"), (*size, size[0])):
            if name in file.pages.first.tags:
                file.pages.first.tags[name].overwrite(length, dtype="I")
    return path


def test_limits_are_held_from_the_header(tmp_path):
    with pytest.raises(CloudsegError, match="50,000,000,000 in all"):
        read_header(claiming(tmp_path / "a.tif", (300_000, 300_000), tile=(256, 256)))
    with pytest.raises(CloudsegError, match="150,000,000 pixels.*gdal_translate"):
        read_header(claiming(tmp_path / "b.tif", (20_000, 20_000), rowsperstrip=1000))
    with pytest.raises(CloudsegError, match="c.tif: it is cut or damaged"):
        open_raster(claiming(tmp_path / "c.tif", (20_000, 20_000), tile=(256, 256))).check()


def test_a_cut_file_is_named(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", RGB, tile=(32, 32))
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(CloudsegError, match="a.tif: it is cut or damaged"):
        open_raster(path)
