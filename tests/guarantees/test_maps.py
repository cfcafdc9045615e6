"""Maps, against rasterio and pyproj: areas on the ground, placing, and no-data."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
import shapely
from pyproj import Geod, Transformer
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.warp import transform_geom

import cloudseg
from cloudseg.data.formats.images import read_header
from tests.guarantees.conftest import scene, train, write
from tests.helpers import box, rows_of
from tests.volumes.conftest import made

UTM = {"crs": "EPSG:32633", "transform": Affine(1, 0, 500_000, 0, -1, 6_000_000)}
SYSTEMS = {
    "EPSG:3857": (1e6, 8.4e6, 50),
    "EPSG:2263+6360": (1e6, 2e5, 3),
    "EPSG:4326": (15, 70, 0.5),
    "EPSG:4807": (1, 52, 0.001),
    "EPSG:3413": (-2e4, 2e4, 2000),
    "EPSG:32633": (3e5, 5e6, 10),
    "EPSG:32660": (8.3e5, 1e5, 300),
}
"""A corner and a pixel's size in each. One has a pole on it, one is in grads, and one crosses the date line."""
pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")


def save_map(path, values, valid=None, **options):
    values = np.atleast_3d(values)
    options = (UTM if "crs" not in options else {}) | options
    driver = "PNG" if path.endswith("png") else "GTiff"
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=options.pop("inside", True)),
        rasterio.open(
            made(path), "w", driver, *values.shape[1::-1], values.shape[2], dtype=values.dtype, **options
        ) as file,
    ):
        file.write(values.transpose(2, 0, 1))
        if valid is not None:
            file.write_mask(valid)
    return path


def random_grid(crs, seed):
    (x, y, step), random = SYSTEMS[crs], np.random.default_rng(seed)
    turned = Affine.rotation(random.uniform(-20, 20)) * Affine.shear(random.uniform(-20, 20))
    return {
        "crs": crs,
        "transform": Affine.translation(x, y) * turned * Affine.scale(step, -step * random.uniform(0.7, 1.3)),
    }


def ground_of(mask, crs, transform):
    to_degrees, globe = Transformer.from_crs(crs, "EPSG:4326", always_xy=True), Geod(ellps="WGS84")
    corners = ([transform * (x + a, y + b) for a, b in ((0, 0), (1, 0), (1, 1), (0, 1))] for y, x in np.argwhere(mask))
    return sum(abs(globe.polygon_area_perimeter(*to_degrees.transform(*zip(*each)))[0]) for each in corners)


@pytest.mark.parametrize("crs", SYSTEMS)
def test_areas_and_polygons_are_those_on_the_ground(crs, run, command):
    grids = [random_grid(crs, seed) for seed in range(3)]
    files = [save_map(f"new/{seed}.tif", scene(seed)[0], **grid) for seed, grid in enumerate(grids)]
    command("predict", run.path, "--images", "new", "--table", "sizes.csv", "--format", "geojson", "--out", "new")
    masks = [each[0] > 0 for each in cloudseg.load(run).predict(files)]
    for row, mask, grid in zip(rows_of("sizes.csv"), masks, grids, strict=True):
        assert mask.any() and float(row[3]) == pytest.approx(ground_of(mask, **grid), rel=0.006)
    assert np.array_equal([each[0] for _, each in cloudseg.prepare("new")], masks)


POINTS = [GroundControlPoint(y, x, 15 + x * 1e-4, 54 - y * 1e-4 + x * 2e-5) for y in (0, 16, 32) for x in (0, 16, 32)]
PLACINGS = {
    "control points": ("tif", {"crs": "EPSG:4326", "gcps": POINTS}),
    "aux.xml": ("png", UTM),
    "pole": ("tif", {"crs": "EPSG:3031", "transform": Affine(1000, 0, -16_000, 0, -1000, 16_000)}),
    "origin": ("tif", {"crs": "EPSG:3857", "transform": Affine(9000, 0, -144_000, 0, -9000, 144_000)}),
    "full disc": (
        "tif",
        {"crs": "+proj=geos +lon_0=140 +h=35786023", "transform": Affine(34e4, 0, -544e4, 0, -34e4, 544e4)},
    ),
}


@pytest.mark.parametrize("placing", PLACINGS)
def test_labels_in_degrees_lie_where_gdal_puts_them(placing):
    suffix, grid = PLACINGS[placing]
    save_map(f"set/images/a.{suffix}", scene(0)[0], **grid)
    transform = grid.get("transform") or rasterio.transform.from_gcps(POINTS)
    ring = shapely.transform(
        shapely.box(10, 12, 20, 22).segmentize(1), lambda points: np.transpose(transform * points.T)
    )
    feature = {"type": "Feature", "geometry": transform_geom(grid["crs"], "EPSG:4326", ring.__geo_interface__)}
    made("set/labels/a.geojson").write_text(json.dumps(feature))
    assert np.array_equal(cloudseg.prepare("set")[0][1][0], box((32, 32), 12, 10, 22, 20))


@pytest.mark.parametrize("placing", PLACINGS)
def test_a_written_mask_is_placed_as_its_image(placing, run, command):
    suffix, grid = PLACINGS[placing]
    command(
        "predict",
        run.path,
        "--images",
        save_map(f"a.{suffix}", scene(0)[0], **grid),
        "--format",
        "geotiff",
        "--out",
        "out",
    )
    with rasterio.open(f"a.{suffix}") as image, rasterio.open("out/a.tif") as mask:
        assert (mask.crs, mask.transform, mask.gcps[1]) == (image.crs, image.transform, image.gcps[1])
        assert [each.x for each in mask.gcps[0]] == [each.x for each in image.gcps[0]]


VALID = np.where(np.arange(32) < 5, 0, 255).astype(np.uint8)[None].repeat(32, 0)
NO_DATA = {
    "alpha": lambda path, image: save_map(path, np.dstack([image, VALID]), photometric="RGB", alpha="YES"),
    "mask": lambda path, image: save_map(path, image, VALID),
    "mask file": lambda path, image: save_map(path, image, VALID, inside=False),
    "png": lambda path, image: save_map(path.replace("tif", "png"), np.dstack([image, VALID])),
    "value": lambda path, image: save_map(path, image * (VALID[..., None] > 0), nodata=0),
}


@pytest.mark.parametrize("form", NO_DATA)
def test_what_gdal_takes_for_no_data(form, run):
    for number in range(2):
        file = NO_DATA[form](f"maps/images/{number}.tif", scene(number)[0])
        write(f"maps/masks/{number}.png", scene(number)[1])
    assert np.array_equal(cloudseg.prepare("maps").ignored(1), VALID == 0)
    assert np.array_equal(
        cloudseg.prepare("maps", scenes=True).catalog.entries[0].ignored,
        cloudseg.prepare("maps").catalog.entries[0].ignored,
    )
    with rasterio.open(file) as opened:
        masked = opened.read([1, 2, 3], masked=True).transpose(1, 2, 0)
    for mask in cloudseg.load(run).predict([file, masked]):
        assert mask[0, :, 5:].any() and not mask[0, :, :5].any()


@pytest.mark.parametrize(
    ("values", "no_data", "classes", "is_ignored"),
    [
        ([0, 1, 255], 255, 1, True),
        ([0.0, 1, np.nan], np.nan, 1, True),
        ([0, 1, -9999], -9999, 1, True),
        ([0, 1, 2], 0, 2, False),
        ([0, 255, 0], 255, 1, False),
        ([255, 1, 255], 255, 1, False),
    ],
)
def test_a_labels_no_data(values, no_data, classes, is_ignored):
    for number in range(3):
        image, mask = scene(number)
        mask[:, -3:] = 2
        save_map(f"set/images/{number}.tif", image)
        save_map(f"set/masks/{number}.tif", np.float32(values)[mask], nodata=no_data)
    store = cloudseg.prepare("set")
    assert len(store.classes) == classes and np.array_equal(store[2][1][0], mask == 1)
    assert np.array_equal(store.ignored(2), (mask == 2) & is_ignored)


def test_a_spacing_that_is_typed_once(command):
    for number in range(8):
        write(f"set/images/{number}.png", scene(number)[0]), write(f"set/masks/{number}.png", scene(number)[1])
    assert cloudseg.prepare("set", "10nm", spacing="5x10nm").size == (16, 32)
    run = train("data.spacing=5nm")
    write("new/own.tif", scene(1)[0], imagej=True, resolution=(0.25, 0.25), metadata={"unit": "nm"})
    write("new/plain.png", scene(1)[0])
    command("predict", run.path, "--images", "new", "--table", "sizes.csv", "--format", "geotiff", "--out", "out")
    assert [float(row[3]) / int(row[2]) for row in rows_of("sizes.csv")] == [16, 25]
    assert read_header(Path("out/plain.tif")).spacing == (5e-9, 5e-9)
    shutil.copytree("new", "other/images", ignore=lambda *_: ["plain.png"]), write("other/masks/own.png", scene(1)[1])
    assert cloudseg.prepare("other", spacing="7nm").catalog.entries[0].spacing == (7e-9, 7e-9)


@pytest.mark.parametrize("by_points", [False, True])
def test_degrees_across_the_date_line(by_points, run, command):
    transform = Affine(0.01, 0, 179.95, 0, -0.01, -17)
    points = [
        GroundControlPoint(y, x, (359.95 + x / 100) % 360 - 180, -17 - y / 100) for y in (0, 32) for x in (0, 16, 32)
    ]
    file = save_map(
        "new/a.tif", scene(0)[0], crs="EPSG:4326", **{"gcps": points} if by_points else {"transform": transform}
    )
    command("predict", run.path, "--images", "new", "--table", "sizes.csv", "--format", "geojson", "--out", "new")
    mask = cloudseg.load(run).predict(file)[0]
    assert float(rows_of("sizes.csv")[0][3]) == pytest.approx(ground_of(mask, "EPSG:4326", transform), rel=0.006)
    written = shapely.from_geojson(Path("new/a.geojson").read_text())
    assert shapely.bounds(written)[[0, 2]].tolist() == [-180, 180] and written.area == pytest.approx(mask.sum() / 1e4)
    assert np.array_equal(cloudseg.prepare("new")[0][1][0], mask)
