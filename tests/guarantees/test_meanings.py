"""What mask values mean is decided once for a run, from each file's evidence, and holds wherever masks are used."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import cloudseg
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.stores.shared import Stores
from cloudseg.pipeline import planned
from cloudseg.system.errors import CloudsegError
from tests.guarantees.conftest import draw, scene, settings, train, write
from tests.helpers import noise, rows_of


def labels(*changes):
    store = Stores()(planned(settings(*changes)))
    return store, np.array([masks for _, masks in store])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.filterwarnings("ignore:data.extra.*has no masks")
def test_extra_masks_mean_what_the_roots_do(seed):
    random = np.random.default_rng(seed)
    task = ("multiclass", "multilabel")[seed % 2]
    names = ["road", "car", "tree"]
    draw(classes=3, test=0)
    kept = sorted(random.choice([1, 2, 3], 1 + seed // 2, replace=False).tolist())
    draw("extra", classes=3, count=2, first=50, test=0, values=[value * (value in kept) for value in range(4)])
    run = train(f"task={task}", f"data.classes=[{','.join(names)}]", "data.extra=extra", "trainer.epochs=1")
    share = Catalog.load(run.path / "added/fold-0-0.jsonl", "")
    for value, name in enumerate(names, 1):
        assert np.array_equal(share.masks(0)[share.classes.index(name)], (scene(50, 3)[1] == value) & (value in kept))


@pytest.mark.parametrize("values", [[1, 2, 3], [0, 3, 100], [(0, 0, 0), (128, 64, 0), (0, 0, 192)]])
def test_predicted_files_have_a_legend_and_the_labels_values_or_indices(values, command):
    draw(classes=2, values=values)
    named = ["data.values={1:soil,2:crop,3:weed}"] if values[0] == 1 else []
    run = train("task=multiclass", "metric=iou", "trainer.epochs=12", *named)
    command("pack", run.path, "--out", "pack")
    printed = command("predict", run.path, "--images", "set/test_images", "--out", "out", "--no-label-values")
    command("predict", "pack", "--images", "set/test_images", "--out", "out-values")

    classes = run.catalog.classes
    assert rows_of("out/_classes.csv") == [[str(index), name] for index, name in enumerate(classes)]
    assert f"1 = {classes[1]}" in printed
    indices, written = (np.asarray(Image.open(f"{folder}/8.png")) for folder in ("out", "out-values"))
    assert np.array_equal(indices, cloudseg.load(run).predict("set/test_images/8.png").argmax(axis=0))
    agrees = written == np.array(values)[scene(8, 2)[1]]
    assert agrees.reshape(32, 32, -1).all(axis=2).mean() > 0.85 and len(np.unique(indices)) == 3


def test_black_areas_get_no_class_where_class_0_is_a_real_one(command):
    draw(classes=2, values=[1, 2, 3])
    run = train("task=multiclass", "data.values={1:soil,2:crop,3:weed}", "rule.skip_black=true")
    image = scene(20, 2)[0]
    image[:, 16:] = 0
    write("new/a.png", image)
    assert "255 = no class" in command("predict", run.path, "--images", "new", "--out", "out")
    written = np.asarray(Image.open("out/a.png"))
    assert (written[:, 18:] == 255).all() and np.isin(written[:, :14], [1, 2, 3]).all()


def numbered(count, thickness):
    mask = np.zeros((4 * count + 8, 32), np.uint16)
    for value in range(1, count + 1):
        mask[4 * value : 4 * value + thickness, 2:30] = value
    return mask


def with_masks(masks):
    for number, mask in enumerate(masks):
        size = (mask.height, mask.width) if isinstance(mask, Image.Image) else mask.shape[:2]
        write(f"set/images/{number}.png", noise(size, number))
        write(f"set/masks/{number}.png", mask)


@pytest.mark.parametrize("thickness", [1, 2, 4])
def test_thin_and_touching_objects_are_all_kept_and_come_back_from_an_export(thickness, command):
    with_masks([numbered(40, thickness)] * 2)
    command("export", *settings("task=instances", "resize=168x32", "output=copy"))
    for root in ("set", "copy"):
        store, _ = labels("task=instances", "resize=168x32", f"data.root={root}")
        assert store.catalog.objects(0)[0].areas.tolist() == [28 * thickness] * 40


def test_object_numbers_are_not_taken_for_classes():
    with_masks([np.pad(numbered(count, 3), ((0, 4 * (6 - count)), (0, 0))) for count in (1, 1, 1, 1, 1, 2, 3, 6)])
    with pytest.raises(CloudsegError, match="task=instances"):
        labels()
    assert labels("task=instances")[0].catalog.objects(7)[0].areas.tolist() == [84] * 6


@pytest.mark.parametrize("seed", range(4))
def test_one_class_may_be_saved_otherwise_in_each_file(seed):
    truths = [scene(number)[1] for number in range(6)]
    forms = [
        lambda mask: mask * 255,
        lambda mask: Image.fromarray(mask > 0),
        lambda mask: mask,
        lambda mask: np.rint(0.7 * 255 * mask + 0.3 * cv2.blur(mask * 255, (3, 3))).astype(np.uint8),
    ]
    chosen = [0, 0, 0, 0, seed % 3 + 1, np.random.default_rng(seed).integers(4)]
    with_masks([forms[form](truth) for form, truth in zip(chosen, truths)])
    assert np.array_equal(labels()[1][:, 0], truths)


def test_dithered_masks_are_named():
    colours = np.array([(0, 0, 0), (128, 0, 0), (0, 128, 0)], np.uint8)
    masks = [np.kron(scene(number, 2)[1], np.ones((3, 3), np.uint8)) for number in range(4)]
    with_masks([Image.fromarray(colours[mask]).convert("P") for mask in masks])
    with pytest.raises(CloudsegError, match="(?s)classes .* are speckled.*data.values="):
        labels()


def share_of(run):
    share = Catalog.load(run.path / "added/fold-0-0.jsonl", "")
    return dict(zip(share.classes, share.masks(0)))


@pytest.mark.filterwarnings("ignore:data.extra.*has no masks")
def test_extra_masks_that_name_their_own_values_are_matched_by_name():
    for root, first, names in [("set", 0, "car,road"), ("extra", 50, "road,car")]:
        draw(root, classes=2, first=first, test=0)
        rows = (f"{value},{name}\n" for value, name in enumerate(["background", *names.split(",")]))
        Path(root, "masks/_classes.csv").write_text("Pixel Value,Class\n" + "".join(rows))
    assert np.array_equal(share_of(train("data.extra=extra", "trainer.epochs=1"))["road"], scene(50, 2)[1] == 1)


@pytest.mark.filterwarnings("ignore:data.extra.*has no masks")
def test_extra_masks_beside_labels_without_values_go_by_the_order_of_the_classes():
    draw(classes=2, test=0)
    shutil.rmtree("set/masks")
    for number in range(8):
        for value, name in enumerate(("road", "car"), 1):
            write(f"set/masks/{name}/{number}.png", (scene(number, 2)[1] == value) * np.uint8(255))
    changes = "task=multiclass", "data.classes=[road,car]", "trainer.epochs=1"
    draw("roads", first=50, values=[0, 1], test=0)
    assert np.array_equal(share_of(train(*changes, "data.extra=roads"))["road"], scene(50)[1])
    draw("unknown", first=50, test=0)
    with pytest.raises(CloudsegError, match="255"):
        train(*changes, "data.extra=unknown")


@pytest.mark.parametrize("step", [1, 6])
@pytest.mark.parametrize("with_a_blob", [1, 4])
def test_fibres_stay_objects_beside_a_thick_one(with_a_blob, step):
    masks = np.zeros((4, 64, 100), np.uint8)
    masks[:, 4:44, 4:84] = step * (np.arange(80) // 2 + 1)
    masks[:with_a_blob, 50:62, 20:32] = 41 * step
    with_masks(masks)
    assert len(labels("task=instances", "resize=64x100")[0].catalog.objects(0)[0].areas) == 41


def test_advice_never_ignores_what_may_be_the_class():
    with_masks([scene(number)[1] * np.uint8(254 if number else 255) for number in range(4)])
    assert np.array_equal(labels()[1][:, 0], [scene(number)[1] for number in range(4)])
    write("set/masks/1.png", scene(1)[1] * np.uint8(128))
    with pytest.raises(CloudsegError, match="could be one class or several") as refusal:
        labels()
    assert "data.ignore" not in str(refusal.value)


def test_an_export_keeps_the_groups(command):
    draw(test=0)
    Path("set/train.csv").write_text(
        "image,patient\n" + "".join(f"{number}.png,p{number // 2}\n" for number in range(8))
    )
    command("export", *settings("data.group_column=patient", "output=copy"))
    store, _ = labels("data.group_column=patient", "data.root=copy")
    assert [entry.group for entry in store.catalog.entries] == [f"p{number // 2}" for number in range(8)]
