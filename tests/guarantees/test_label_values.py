"""What is written means what the labels meant: it has their values, colours and ids."""

import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
import rasterio
import yaml
from PIL import Image

import cloudseg
from tests.guarantees.conftest import draw, scene, train, write
from tests.guarantees.kinds import SETTINGS, draw_kind

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


def values_in(file):
    if file.suffix == ".gz":
        return np.asarray(nibabel.load(file).dataobj)
    if file.suffix == ".png":
        return np.asarray(Image.open(file))
    with rasterio.open(file) as opened:
        return opened.read(1)


@pytest.mark.parametrize("task", ["multilabel", "multiclass"])
@pytest.mark.parametrize(
    ("kind", "form"), [("masks", "png"), ("masks", "geotiff"), ("scenes", "geotiff"), ("volumes", "nifti")]
)
@pytest.mark.sampled(3)
def test_a_mask_has_the_labels_own_value(kind, form, task, command):
    value = int(np.random.default_rng([len(kind), len(form), len(task)]).integers(2, 256))
    draw_kind(kind, value=value)
    run = train(*SETTINGS[kind], f"task={task}", "trainer.epochs=12")
    image = next(Path("set/images").iterdir())
    mask = cloudseg.load(run).predict(image)[-1]
    for flags, expected in [([], value), (["--no-label-values"], 255 if (form, task) == ("png", "multilabel") else 1)]:
        command("predict", run.path, "--images", image, "--out", f"out{len(flags)}", "--format", form, *flags)
        (file,) = Path(f"out{len(flags)}").glob("s*")
        assert mask.any() and np.array_equal(values_in(file), expected * mask)


@pytest.mark.parametrize("task", ["multilabel", "multiclass"])
@pytest.mark.parametrize("values", [[0, 3, 100], [0, 200, 7], [(0, 0, 0), (128, 64, 0), (0, 0, 192)]])
@pytest.mark.sampled(2)
def test_written_masks_score_what_the_model_does(values, task, command):
    draw(classes=2, values=values)
    draw("new", classes=2, values=values, first=50, count=4, test=0)
    run = train(f"task={task}", "metric=iou", "trainer.epochs=12")
    command("predict", run.path, "--images", "new/images", "--out", "out")
    written = {
        tuple(np.resize(each, 3))
        for file in Path("out").rglob("*.png")
        for each in values_in(file).reshape(32 * 32, -1)
    }
    assert written == {tuple(np.resize(each, 3)) for each in values}
    score = cloudseg.evaluate(run, data="new").score
    assert (
        float(command("score", "out", "new/masks", "--metric", "iou")) == pytest.approx(score, abs=6e-5) and score > 0.5
    )


def test_a_palette_and_colours_are_kept(command):
    colours = [0, 0, 0, 200, 10, 10, 10, 10, 200]
    draw(classes=2)
    for file in Path("set/masks").iterdir():
        mask = Image.open(file)
        mask.putpalette(colours)
        mask.save(file)
    command("pack", train("task=multiclass", "trainer.epochs=12").path, "--out", "pack")
    for form in ("png", "geotiff"):
        command("predict", "pack", "--images", "set/test_images", "--out", "out", "--format", form)
    assert Image.open("out/8.png").getpalette()[:9] == colours
    with rasterio.open("out/8.tif") as file:
        assert [part for index in range(3) for part in file.colormap(1)[index][:3]] == colours
        assert np.array_equal(file.read(1), Image.open("out/8.png"))


def coco_set(root, seeds, file="annotations.json", box_alone=False):
    """Classes 3 and 40, with 7 declared and unused. Image ids are in no order."""
    annotations = []
    for seed in seeds:
        image, mask = scene(seed, 2)
        write(f"{root}/images/{seed}.png", image)
        for value, category in ((1, 3), (2, 40)):
            for half in (0, 16):
                rows, columns = np.nonzero(mask[half : half + 16] == value)
                x, y = int(columns.min()), int(rows.min()) + half
                outline = [] if box_alone and half and value == 1 else [[x, y, x + 8, y, x + 8, y + 9, x, y + 9]]
                about = {"image_id": seed * 37 % 101, "category_id": category, "bbox": [x, y, 8, 9]}
                annotations.append({"id": len(annotations) + 1, "segmentation": outline, **about})
    content = {
        "images": [{"id": seed * 37 % 101, "file_name": f"{seed}.png", "height": 32, "width": 32} for seed in seeds],
        "categories": [{"id": 3, "name": "car"}, {"id": 7, "name": "bus"}, {"id": 40, "name": "tree"}],
        "annotations": annotations,
    }
    Path(root, file).parent.mkdir(exist_ok=True)
    Path(root, file).write_text(json.dumps(content))
    return content


@pytest.mark.parametrize("box_alone", [False, True])
@pytest.mark.parametrize(("task", "metric"), [("multiclass", "iou"), ("multiclass", "dice"), ("multilabel", "iou")])
def test_coco_keeps_its_ids_and_scores_what_evaluate_reports(task, metric, box_alone, command):
    coco_set("set", range(8))
    truth = coco_set("new", range(50, 54), "annotations/instances.json", box_alone)
    run = train(f"task={task}", f"metric={metric}", "trainer.epochs=12")
    command("predict", run.path, "--images", "new/images", "--out", "out.json")
    ours = json.loads(Path("out.json").read_text())
    assert (ours["images"], ours["categories"]) == (truth["images"], truth["categories"])
    scored = float(command("score", "out.json", "new/annotations/instances.json", "--metric", metric))
    assert scored == pytest.approx(cloudseg.evaluate(run, data="new").score, abs=6e-5)
    command("predict", run.path, "--images", "new/images", "--out", "out.json", "--no-label-values")
    ours = json.loads(Path("out.json").read_text())
    assert [[each["id"] for each in ours[part]] for part in ("images", "categories")] == [[1, 2, 3, 4], [1, 2]]


def test_an_object_that_has_only_a_box_is_ignored_and_not_background():
    coco_set("set", range(4), box_alone=True)
    store = cloudseg.prepare("set", cache_dir="cache")
    cars, is_lower = scene(0, 2)[1] == 1, np.arange(32)[:, None] >= 16
    assert np.array_equal(store.ignored(0), cars & is_lower) and np.array_equal(store[0][1][0], cars & ~is_lower)


def test_yolo_keeps_the_projects_numbers(command):
    for seed in range(8):
        write(f"set/images/{seed}.png", scene(seed, 2)[0])
        Path("set/labels").mkdir(exist_ok=True)
        Path(f"set/labels/{seed}.txt").write_text("0 .03 .1 .28 .1 .28 .9 .03 .9\n3 .35 .1 .6 .1 .6 .9 .35 .9\n")
    Path("set/data.yaml").write_text("names: [apple, pear, fig, plum]\n")
    command("predict", train("trainer.epochs=12").path, "--images", "set/images", "--out", "out", "--format", "yolo")
    assert yaml.safe_load(Path("out/data.yaml").read_text())["names"] == dict(
        enumerate(["apple", "pear", "fig", "plum"])
    )
    assert {line[0] for line in Path("out/0.txt").read_text().splitlines()} == {"0", "3"}


def test_dice_means_one_thing_in_every_table_of_volumes():
    draw_kind("volumes")
    run = train(*SETTINGS["volumes"], "task=multiclass")
    for table in (run.image_scores, cloudseg.evaluate(run, data="set").image_scores):
        assert table.dice.tolist() == pytest.approx(table.score.tolist()) and (table.dice < 1).all()
