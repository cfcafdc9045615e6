"""Predicting in bands gives what the whole image gives, and maps lie on their images."""

import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.features
import rasterio.warp
import tifffile
from PIL import Image
from rasterio.transform import Affine
from scipy import ndimage

import cloudseg
from cloudseg.inference import band_objects, bands
from cloudseg.inference.outputs.geotiff import GeoTiffWriter
from cloudseg.system.errors import CloudsegWarning
from tests.helpers import rows_of, slow_dice
from tests.scenes.conftest import MULTICLASS, ON_THE_MAP, TILES, geotiff, made, scene, tiled, trained, write_set


@pytest.fixture(autouse=True)
def _low_bands(monkeypatch):
    for module in (bands, band_objects):
        monkeypatch.setattr(module, "BAND_PIXELS", 9000)
    monkeypatch.setattr("cloudseg.tasks.instances.rule.Watershed.context", 32)


def on_chips(*settings, numbered=False):
    write_set(5, numbered, size=(96, 96), discs=5)
    return trained("rule.caution=1000", *settings)


def with_a_maze(image):
    """A U and an upturned one, whose arms meet only many bands further on."""
    for top, left in ((100, 300), (290, 400)):
        image[100:300, left : left + 8] = image[100:300, left + 40 : left + 48] = (250, 60, 60)
        image[top : top + 10, left : left + 48] = (250, 60, 60)
    return image


@pytest.mark.parametrize(
    "settings", [(), MULTICLASS, ("task=instances",), ("metric=object_ap",), ("predict.flips=true",)]
)
@pytest.mark.sampled(2)
def test_bands_give_what_the_whole_image_gives(settings, command):
    run = on_chips(*TILES, *settings, numbered="task=instances" in settings)
    image = scene(seed=9)[0]
    geotiff("new/a.tif", image if "task=instances" in settings else with_a_maze(image))
    ours, theirs = (cloudseg.load(run, slide=slide).probabilities("new/a.tif") for slide in (True, False))
    np.testing.assert_array_equal(ours, theirs)
    found = []
    for flag in ("--slide", "--no-slide"):
        predict = ("predict", run.path, "--images", "new", flag, "--overwrite")
        command(*predict, "--out", "out.csv")
        for kind in (["geotiff"], ["geojson", "--crs", ON_THE_MAP["crs"]]):
            command(*predict, "--out", "out", "--format", *kind, "--overlay")
        features = json.loads(Path("out/a.geojson").read_text())["features"]
        outlines = [
            rasterio.features.rasterize([each["geometry"]], (530, 610), transform=ON_THE_MAP["transform"])
            for each in features
        ]
        objects = sorted(
            (cloudseg.mask2rle(mask), each["properties"]["confidence"]) for mask, each in zip(outlines, features)
        )
        found.append((sorted(rows_of("out.csv")), objects, tifffile.imread("out/a.tif")))
    (rows, objects, raster), (whole_rows, whole_objects, whole_raster) = found
    assert rows == whole_rows and objects == whole_objects and len(objects) > 30 and all(runs for runs, _ in objects)
    pairs = np.unique([raster.ravel(), whole_raster.ravel()], axis=1)  # Objects may have other numbers.
    assert pairs.shape[1] == len(np.unique(raster)) == len(np.unique(whole_raster)) > 1
    if not settings:
        assert len(objects) == ndimage.label(raster)[1]


def test_tiles_leave_no_seams():
    model = cloudseg.load(on_chips(*TILES), slide=True)
    inner = model.probabilities(np.full((400, 400, 3), (160, 60, 60), np.uint8))[0, 4:-4, 4:-4]
    assert np.ptp(inner) < 0.03 and inner.mean() > 0.8


def test_a_model_of_chips_keeps_its_training_scale(command):
    run = on_chips("resize=48x48")
    image, labels = scene((480, 576), 3)
    squeezed = cloudseg.load(run, slide=False).predict(image)[0]
    model = cloudseg.load(run, slide=True)
    with pytest.warns(CloudsegWarning, match="at their scale"):
        assert np.array_equal(cloudseg.load(run).predict(image), model.predict(image))
    assert slow_dice(model.predict(image)[0], labels > 0) > 0.8 > 0.6 > slow_dice(squeezed, labels > 0)
    chip = np.s_[:96, :96]
    np.testing.assert_allclose(
        model.probabilities(image)[0, :70, :70], model.probabilities(image[chip])[0, :70, :70], atol=2 / 255
    )
    small, large = model.predict([image, image[chip]])
    assert small.shape == (1, 480, 576) and large.shape == (1, 96, 96)


def test_a_scene_of_another_spacing_is_brought_to_that_of_the_chips():
    for number in range(5):
        image, labels = scene((96, 96), number, 5)
        geotiff(f"set/images/{number}.tif", image)
        geotiff(f"set/masks/{number}.tif", (labels > 0) * np.uint8(255))
    model = cloudseg.load(trained("resize=native"), slide=True)
    image = scene((200, 240), 8)[0]
    geotiff("sharp.tif", image.repeat(2, 0).repeat(2, 1), transform=ON_THE_MAP["transform"] * Affine.scale(0.5))
    np.testing.assert_allclose(model.probabilities("sharp.tif", (200, 240)), model.probabilities(image), atol=1 / 255)


def test_predict_slide_holds_for_the_submission_and_can_be_turned_off(command):
    tiled("set/test_images/a.tif", scene(seed=3)[0])
    run = on_chips("resize=48x48", "predict.slide=true")
    for flag, is_same in (("--slide", True), ("--no-slide", False)):
        command("predict", run.path, "--images", "set/test_images", "--out", "out.csv", flag)
        assert (rows_of("out.csv") == rows_of(run.submission)) == is_same


@pytest.mark.parametrize("flag", ["--slide", "--no-slide"])
def test_a_geotiff_mask_lies_on_its_image_and_keeps_its_no_data(flag, command):
    run = on_chips(*TILES, "data.classes=['a<b>&é']")
    image = scene(seed=4)[0].clip(1)
    image[:70, 100:333] = 0
    turned = Affine.translation(1e5, 4e6) * Affine.rotation(20) * Affine.scale(0.3, -0.4)
    geotiff("new/a.tif", image, nodata=0, transform=turned, crs="+proj=laea +lat_0=52 +lon_0=10.5 +ellps=GRS80")
    Image.fromarray(image).save("new/b.png")
    Path("new/b.pgw").write_text("2\n0\n0\n-2\n501\n899\n")
    command("predict", run.path, "--images", "new", "--out", "out", "--format", "geotiff", flag)
    with rasterio.open("out/a.tif") as ours, rasterio.open("new/a.tif") as theirs:
        assert (ours.crs, ours.transform, ours.shape) == (theirs.crs, theirs.transform, theirs.shape)
        assert ours.profile["tiled"] and ours.compression and ours.descriptions == ("a<b>&é",)
        np.testing.assert_array_equal(ours.read_masks(1), theirs.read_masks(1))
        np.testing.assert_array_equal(
            ours.read(1, masked=True).filled(0),
            255 * cloudseg.load(run, slide=flag == "--slide").predict("new/a.tif")[0],
        )
    with rasterio.open("out/b.tif") as ours:
        assert ours.transform == Affine(2, 0, 500, 0, -2, 900)
    assert "--format geotiff" in command("predict", run.path, "--images", "new/a.tif", "--out", "pngs")


def labels_on(grid, mask):
    out = np.zeros((grid.pop("height"), grid.pop("width")), np.uint8)
    source = {"src_crs": ON_THE_MAP["crs"], "src_transform": ON_THE_MAP["transform"]}
    rasterio.warp.reproject(mask, out, **source, dst_crs=grid["crs"], dst_transform=grid["transform"])
    geotiff("set/masks/a.tif", out, nodata=0, **grid)


@pytest.mark.parametrize("scenes", [False, True])
@pytest.mark.parametrize("kind", ["degrees", "finer", "shifted"])
def test_a_mask_on_another_grid_is_reprojected(kind, scenes):
    image, labels = scene()
    geotiff("set/images/a.tif", image)
    grid = ON_THE_MAP | {"height": 530, "width": 610}
    if kind == "degrees":
        bounds = rasterio.transform.array_bounds(530, 610, grid["transform"])
        transform, width, height = rasterio.warp.calculate_default_transform(
            grid["crs"], "EPSG:4326", 1830, 1590, *bounds
        )
        grid = {"crs": "EPSG:4326", "transform": transform, "width": width, "height": height}
    elif kind == "finer":
        grid |= {"transform": grid["transform"] * Affine.scale(0.5), "height": 1060, "width": 1220}
    else:
        grid["transform"] *= Affine.translation(20, 0)
    labels_on(grid, (labels > 0) * np.uint8(255))
    store = cloudseg.prepare("set", scenes=scenes)
    (bits,) = store.scenes["a.tif"].bits if scenes else store.read(0).bits
    assert slow_dice((bits & 1)[:, 20:], labels[:, 20:] > 0) > (0.98 if kind == "degrees" else 0.9999)
    assert (bits[:, :20] == 2).all() == (kind == "shifted")  # What the mask does not cover is ignored.


def test_a_mask_that_lies_elsewhere_is_refused():
    geotiff("set/images/a.tif", scene()[0])
    geotiff("set/masks/a.tif", np.eye(99, dtype=np.uint8), crs="EPSG:32617")
    with pytest.raises(cloudseg.CloudsegError, match="lies nowhere on a.tif; check the CRS"):
        cloudseg.prepare("set")


@pytest.mark.slow
def test_an_image_over_the_limit_for_whole_images_goes_by_window(command):
    """It is sparse: only a corner has tiles in the file."""
    side, image = 12_288, scene((512, 512))[0]
    for path, values in (("set/images/a.tif", image), ("new/a.tif", image)):
        tiles = (values if not number else None for number in range((side // 512) ** 2))
        tifffile.imwrite(made(path), tiles, shape=(side, side, 3), dtype="uint8", tile=(512, 512), compression="zlib")
    ring = [[0, 0], [200, 0], [200, 200], [0, 0]]
    made("set/labels/a.geojson").write_text(
        json.dumps({"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}})
    )
    run = trained(
        *TILES,
        "resize=0.125x",
        "downsample=nearest",
        "data.block=256",
        "data.margin=0",
        "tiles.size=16x16",
        "tiles.step=16",
        "folds=400",
    )
    assert "tiled TIFF" in command("predict", run.path, "--images", "new", "--out", "out")
    with rasterio.open("out/a.tif") as file:
        assert file.shape == (side, side) and file.read(1, window=((0, 512), (0, 512))).any()
    assert "Use --format geotiff" in command(
        "predict", run.path, "--images", "new", "--out", "o", "--format", "png", status=1
    )
    with pytest.raises(cloudseg.CloudsegError, match="over the limit of 150,000,000 pixels for an array"):
        cloudseg.load(run).predict("new/a.tif")


def test_a_prediction_that_is_stopped_leaves_no_file(command, monkeypatch):
    run = on_chips(*TILES)
    tiled("new/a.tif", scene()[0])
    planes = GeoTiffWriter._values

    def stopping(*arguments):
        for number, band in enumerate(planes(*arguments)):
            if number == 30:
                assert [file.suffix for file in Path("out").iterdir()] == [".part"]  # All that a kill would leave.
                raise KeyboardInterrupt
            yield band

    monkeypatch.setattr(GeoTiffWriter, "_values", stopping)
    command("predict", run.path, "--images", "new", "--out", "out", "--format", "geotiff", "--slide", status=130)
    assert not list(Path("out").iterdir())
