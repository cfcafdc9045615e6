"""Polygons and lists of objects read back as the predicted masks, and score what validation reported."""

import base64
import json
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
import rasterio
import shapely
from PIL import Image
from rasterio import features
from rasterio.warp import transform_geom
from scipy import ndimage

import cloudseg
from cloudseg.inference.outputs.formats import OBJECT_WRITERS
from cloudseg.inference.outputs.subject import Subject
from cloudseg.packs.load import open_models
from cloudseg.scoring.evidence import Evidence
from tests.guarantees.conftest import draw, scene, settings, train, write
from tests.guarantees.test_written_scores import TASKS, reported
from tests.helpers import noise, rows_of, slow, slow_decode
from tests.scoring.by_hand import coco_ap, coco_mask, coco_object

every_format = pytest.mark.parametrize("kind", OBJECT_WRITERS)
pytestmark = pytest.mark.filterwarnings("ignore::cloudseg.system.errors.CloudsegWarning")


def halves(seed, value=1, classes=1):
    mask = scene(seed, classes)[1] == value
    return mask & (np.arange(32)[:, None] < 16), mask & (np.arange(32)[:, None] >= 16)


@every_format
def test_any_mask_reads_back_exactly(kind, run):
    """Noise has holes, islands in holes, single pixels, thin lines and pixels that meet at a corner."""
    model = open_models([run.path], False)
    model = type(model)(model.classes, model.members, type(model.rule).plain(1, model.rule.family), model.order)
    writer = OBJECT_WRITERS[kind](Path("new/labels"), model)
    random = np.random.default_rng(0)
    masks = []
    for number in range(40):
        field = ndimage.gaussian_filter(random.random(random.integers(1, 40, 2) + 8), number % 3)
        masks.append(field > np.quantile(field, random.uniform(0.05, 0.8)))
        path = write(f"new/images/{number}.png", noise(field.shape, number))
        writer.write(Subject(path.name, path.stem, path), Evidence(masks[-1][None] * np.uint8(204), np.ones(1)))
    writer.finish()
    store = cloudseg.prepare("new", task="instances")
    for row, mask in enumerate(masks):
        assert np.array_equal(store[row][1][0], mask)
        assert len(store.catalog.objects(row)[0].areas) == ndimage.label(mask)[1]
    assert any("0.8" in file.read_text() for file in Path("new/labels").iterdir())
    if kind == "geojson":
        for number, mask in enumerate(masks):
            shapes = shapely.get_parts(shapely.from_geojson(Path(f"new/labels/{number}.geojson").read_text()))
            assert shapely.is_valid(shapes).all() and np.array_equal(features.rasterize(shapes, mask.shape), mask)


@pytest.mark.parametrize("task", [slow(TASKS[0]), *TASKS[1:]])
def test_each_format_holds_what_the_png_files_do(task, command):
    draw(classes=2)
    run = train(f"task={task}", "data.values={1:car,2:tree}", "trainer.epochs=12")
    exif = Image.Exif()
    exif[274] = 6
    write("set/test_images/turned.jpg", scene(3, 2)[0][:, :28], exif=exif, quality=98)
    model = cloudseg.load(run)
    for kind in OBJECT_WRITERS:
        shutil.copytree("set/test_images", kind)
        command("predict", run.path, "--images", kind, "--out", kind, "--format", kind)
        store = cloudseg.prepare(kind, task=task, classes=["car", "tree"])
        for name, (_, masks) in zip(store.ids, store):
            right = model.predict(f"{kind}/{name}")
            right = right if masks.shape == right.shape else np.rot90(right, -1, (1, 2))
            assert np.array_equal(masks, right) and masks[-2:].any()
        assert len(store) == 3


@pytest.mark.parametrize(
    ("task", "metric"),
    [
        ("instances", "mask_ap"),
        ("objects", "mask_ap"),
        ("multiclass", "mask_ap"),
        slow("multiclass", "matched_f1"),
        slow("multilabel", "mask_ap"),
        slow("instances", "panoptic"),
        slow("multilabel", "dice"),
    ],
)
def test_a_coco_file_scores_what_validation_reported(task, metric, command):
    def truth(seeds):
        objects = [
            coco_object(seed, 7 * value - 7, part)
            for seed in seeds
            for value in (1, 2)
            for part in halves(seed, value, 2)
        ]
        return {
            "images": [{"id": seed, "file_name": f"{seed}.png", "height": 32, "width": 32} for seed in seeds],
            "categories": [{"id": 0, "name": "car"}, {"id": 7, "name": "tree"}],
            "annotations": [each | {"id": number} for number, each in enumerate(objects, 1)],
        }

    draw(classes=2, test=0)
    shutil.rmtree("set/masks")
    Path("set/labels.json").write_text(json.dumps(truth(range(8))))
    run = train(f"task={task}", f"metric={metric}", "trainer.epochs=12")
    held_out = [int(name[:-4]) for name in run.image_scores.index]
    for seed in held_out:
        write(f"held/{seed}.png", scene(seed, 2)[0])
    Path("held/truth.json").write_text(json.dumps(truth(held_out)))
    command("predict", run.path, "--images", "held", "--format", "coco", "--out", "ours.json")
    right = pytest.approx(reported(run), abs=6e-5)
    assert float(command("score", "ours.json", "held/truth.json", "--metric", metric)) == right
    assert cloudseg.evaluate(run, data="held").score == right and reported(run) > 0
    if metric == "mask_ap":
        results = json.loads(Path("ours.json").read_text())["annotations"]
        assert coco_ap(truth(held_out), results) == right


def test_a_georeferenced_image_gives_polygons_on_the_map(run, command):
    Path("map").mkdir()
    place = {"crs": "EPSG:32616", "transform": rasterio.Affine(0.5, 0, 733600, 0, -0.5, 3725100)}
    with rasterio.open("map/a.tif", "w", "GTiff", 32, 32, 3, dtype="uint8", **place) as file:
        file.write(scene(0)[0].transpose(2, 0, 1))
    command("predict", run.path, "--images", "map", "--format", "geojson", "--out", "map", "--crs", "32616")
    content = json.loads(Path("map/a.geojson").read_text())
    drawn = features.rasterize(
        [each["geometry"] for each in content["features"]], (32, 32), transform=place["transform"]
    )
    assert content["crs"]["properties"]["name"].endswith("32616") and drawn.any()
    assert np.array_equal(drawn, cloudseg.load(run).predict("map/a.tif")[0])
    assert np.array_equal(drawn, cloudseg.prepare("map")[0][1][0])

    command("predict", run.path, "--images", "map", "--format", "geojson", "--out", "map")
    content = json.loads(Path("map/a.geojson").read_text())
    in_metres = [transform_geom("EPSG:4326", place["crs"], each["geometry"]) for each in content["features"]]
    assert "crs" not in content and np.array_equal(
        drawn, features.rasterize(in_metres, (32, 32), transform=place["transform"])
    )
    assert all(shapely.geometry.shape(each["geometry"]).exterior.is_ccw for each in content["features"])
    assert np.array_equal(drawn, cloudseg.prepare("map")[0][1][0])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--format rle --out out", "writes a .csv"),
        ("--format coco --out out.csv", "writes a .csv"),
        ("--format geojson --out out.geojson", "a folder"),
        ("--format yolo --out out --size 16x16", "Remove --size"),
        ("--format labelme --out set/test_images", "overwrite 1 file"),
    ],
)
def test_flags_that_do_not_fit_are_refused(flags, cause, run, command):
    Path("set/test_images/8.json").write_text("mine")
    assert cause in command("predict", run.path, "--images", "set/test_images", *flags.split(), status=1)
    assert Path("set/test_images/8.json").read_text() == "mine"


def test_hubmap_vasculature(command):
    def outline(kind, mask):
        (top, bottom), (left, right) = ((int(each.min()), int(each.max())) for each in np.nonzero(mask))
        return {"type": kind, "coordinates": [[[left, top], [right, top], [right, bottom], [left, bottom]]]}

    corner = np.pad(np.ones((3, 3)), (29, 0))
    lines = []
    for seed in range(11):
        write(f"set/{'test' if seed == 10 else 'train'}/t{seed}.tif", scene(seed)[0])
        shapes = [*(outline("blood_vessel", part) for part in halves(seed)), outline("unsure", corner)]
        lines.append(json.dumps({"id": f"t{seed}", "annotations": [*shapes, outline("glomerulus", corner[::-1])]}))
    Path("set/polygons.jsonl").write_text("\n".join(lines[:8]))
    Path("set/sample_submission.csv").write_text("id,height,width,prediction_string\nt10,32,32,\n")
    run = train("data=hubmap_vasculature", "trainer.epochs=12")
    assert run.catalog.classes == ["blood_vessel"] and len(run.catalog) == 8 and run.catalog.target.ignores
    assert run.submission.read_text().startswith("id,height,width,prediction_string\nt10,32,32,0 0.")
    texts = (zlib.decompress(base64.b64decode(each)) for each in rows_of(run.submission)[0][3].split()[2::3])
    written = [coco_mask.decode({"size": [32, 32], "counts": text}) for text in texts]
    assert np.array_equal(sum(written), cloudseg.load(run).predict("set/test/t10.tif")[0]) and len(written) > 1

    def cell(seed):
        texts = (coco_object(0, 0, part)["segmentation"]["counts"].encode() for part in halves(seed))
        return " ".join(f"0 1.0 {base64.b64encode(zlib.compress(text)).decode()}" for text in texts)

    held_out = [Path(name).stem for name in run.image_scores.index]
    rows = "".join(f"{name},32,32,{cell(int(name[1:]))}\n" for name in held_out)
    Path("truth.csv").write_text("id,height,width,prediction_string\n" + rows)
    command("predict", run.path, "--images", *(f"set/train/{name}.tif" for name in held_out), "--out", "ours.csv")
    score = float(command("score", "ours.csv", "truth.csv", "--metric", "mask_ap:0.6"))
    assert score == pytest.approx(reported(run), abs=6e-5) and score > 0.5
    assert "OK" in command("check", "ours.csv", "--sample", "truth.csv")


def test_recod(command):
    Path("set/train_masks").mkdir(parents=True)
    for seed in range(8):
        image, mask = scene(seed)
        write(f"set/train_images/forged/{seed}.png", image)
        write(f"set/train_images/authentic/{seed}.png", scene(seed, 0)[0])
        np.save(f"set/train_masks/{seed}.npy", mask[None])
    write("set/test_images/45.png", scene(45)[0])
    write("set/test_images/46.png", scene(46, 0)[0])
    Path("set/sample_submission.csv").write_text("case_id,annotation\n45,authentic\n46,authentic\n")
    run = train("data=recod", "trainer.epochs=20")
    folds = dict(zip(run.catalog.ids, run.folds))
    assert len(folds) == 16 and all(folds[f"forged/{seed}"] == folds[f"authentic/{seed}"] for seed in range(8))
    (_, forged), (_, authentic) = rows_of(run.submission)
    runs = " ".join(map(str, json.loads(forged)))
    assert np.array_equal(slow_decode(runs, (32, 32)), cloudseg.load(run).predict("set/test_images/45.png")[0])
    assert authentic == "authentic" and run.score > 0.8
    assert "matched F1" in command("train", *settings("data=recod", "trainer.epochs=20"))

    Path("true.csv").write_text('case_id,annotation\n1,"[1, 4];[7, 2]"\n2,authentic\n3,authentic\n')
    Path("ours.csv").write_text('case_id,annotation\n1,"[1, 3];[7, 2];[11, 1]"\n2,authentic\n3,"[1, 2]"\n')
    assert command("score", "ours.csv", "true.csv", "--metric", "matched_f1") == f"{((6 / 7 + 1) / 3 + 1) / 3:.4f}\n"
    assert "OK" in command("check", "ours.csv", "--sample", "true.csv")
    for bad, cause in [("1,1 3", "expected lists"), ("1,", "authentic"), ("1,authentic\n1,authentic", "duplicate")]:
        Path("ours.csv").write_text(f"case_id,annotation\n{bad}\n2,authentic\n3,authentic\n")
        assert cause in command("check", "ours.csv", "--sample", "true.csv", status=1)
