"""Classes go by the names that files give, and names that people type are compared by one rule."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask
from scipy.io import savemat

import cloudseg
from cloudseg.system.errors import CloudsegError, CloudsegWarning
from tests.guarantees.conftest import scene, train, write
from tests.helpers import rows_of, slow_encode
from tests.volumes.conftest import made, nifti, volume

COLOURS = np.array([(0, 0, 0), (128, 0, 0), (0, 128, 64)], np.uint8)


def draw(shown=np.asarray, images="images/{}.png", masks="masks/{}.png", count=4, first=0):
    for number in range(first, first + count):
        image, mask = scene(number, 2)
        write("set/" + images.format(number), image), write("set/" + masks.format(number), shown(mask))


def assert_has(store, classes=("road", "parked car"), count=4):
    assert len(store) == count and sorted(store.classes) == sorted(classes)
    for value, name in enumerate(classes, 1):
        assert np.array_equal(store[1][1][store.classes.index(name)], scene(1, 2)[1] == value)


BY_COLOUR = {
    "labelmap.txt": "# label:color_rgb:parts:actions\nbackground:0,0,0::\nroad:128,0,0::\nparked car:0,128,64::\n",
    "class_dict.csv": "name,r,g,b\nunknown,0,0,0\nparked car,0,128,64\nroad,128,0,0\nsky,1,2,3\n",
    "Class_Dict.CSV": "My classes\n\nname; r; g; b\r\nroad; 128; 0; 0\r\n\r\nparked car; 0; 128; 64;\r\n",
    "label_colors.txt": "128 0 0\troad\n0 128 64\tparked car\n",
    "colors.csv": "name,r,g,b,id\nroad,128,0,0,7\nparked car,0,128,64,9\n",
    "palette.csv": "name,b,g,r\nroad,0,0,128\nparked car,64,128,0\n",
    "classes.json": json.dumps(
        {"classes": [{"title": "road", "color": "#800000"}, {"title": "parked car", "color": "#008040"}]}
    ),
}
BY_INDEX = {
    "labelmap.txt": BY_COLOUR["labelmap.txt"],
    "class_names.txt": "_background_\nroad\nparked car\nunseen\n",
    "labels.txt": "__ignore__\n_background_\nroad\nparked car\n",
    "classes.txt": "road\nparked car\n",
    "classes.csv": "id,name\n2,parked car\n1,road\n",
    "id2label.json": json.dumps({"0": "other", "1": "road", "2": "parked car"}),
    "labels.csv": "id,category,name\n0,void,background\n1,flat,road\n2,vehicle,parked car\n",
    "label_descriptions.txt": '0 0 0 0 0 0 0 "Clear Label"\n1 9 0 0 1 1 1 "road"\n2 0 9 0 1 1 1 "parked car"\n',
    "classes.yaml": "names:\n  1: road\n  2: parked car\n",
    "dataset.json": json.dumps({"labels": {"background": 0, "road": 1, "parked car": 2}}),
}


@pytest.mark.parametrize(("files", "name"), [(files, name) for files in (BY_COLOUR, BY_INDEX) for name in files])
def test_files_of_names(files, name):
    draw(COLOURS.__getitem__ if files is BY_COLOUR else np.asarray)
    Path("set", name).write_text(files[name])
    assert_has(cloudseg.prepare("set"))


def test_a_matlab_list_and_digits_in_names():
    draw()
    savemat("set/label_list.mat", {"label_list": np.array(["null", "Gleason 2", "grade 1"], object)})
    assert_has(cloudseg.prepare("set"), ("Gleason 2", "grade 1"))


@pytest.mark.parametrize(
    "text",
    [
        "a\nb\nc\nd\ne\n",
        "name,r,g,b\nroad,9,9,9\ncar,7,7,1\n",
        "image,label\n0.png,cat\n",
        "image,label\n0.png,1\n1.png,2\n",
        "cat\ndog\nbird\n",
    ],
)
def test_a_file_that_does_not_fit_is_named_and_not_used(text):
    draw()
    Path("set/labels.csv").write_text(text)
    with pytest.warns(CloudsegWarning, match="labels.csv may name"):
        assert_has(cloudseg.prepare("set"), ("1", "2"))


def test_other_data_goes_by_its_own_names_and_a_run_of_numbers_by_values():
    draw(count=8)
    bare = train()
    Path("set/classes.txt").write_text("road\ncar\n")
    named = train()
    shutil.move("set", "first")
    draw(first=20)
    Path("set/classes.txt").write_text("road\ncar\n")
    scores = [cloudseg.evaluate(run, data="set").score for run in (bare, named)]
    draw(lambda mask: np.uint8([0, 2, 1])[mask], first=20)
    Path("set/classes.txt").write_text("car\nroad\n")
    assert scores[0] == scores[1] == cloudseg.evaluate(named, data="set").score > 0.5


def test_nnunets_channels_and_regions_in_png_files(command):
    for number in range(9):
        image, mask = scene(number, 2)
        mask[-2:] = 3
        for channel in range(2):
            write(f"set/images{'Tr' if number < 8 else 'Ts'}/a_{number:03}_{channel:04}.png", image[..., channel])
        write(f"{'set/labelsTr' if number < 8 else 'other'}/a_{number:03}.png", mask)
    labels = {"background": 0, "whole": [1, 2], "core": 2, "ignore": 3}
    described = {"channel_names": {"0": "a", "1": "b"}, "labels": labels, "regions_class_order": [1, 2]}
    Path("set/dataset.json").write_text(json.dumps(described))
    store, (image, mask) = cloudseg.prepare("set"), scene(1, 2)
    assert store.classes == ["whole", "core"] and np.array_equal(store[1][0], image[..., :2])
    assert np.array_equal(store[1][1][:, :-2], [mask[:-2] > 0, mask[:-2] == 2]) and store.ignored(1).sum() == 64
    run = train()
    assert len(rows_of(run.submission)) == 2
    shutil.copytree("set/imagesTs", "new")
    command("predict", run.path, "--images", "new", "--out", "out")
    written = np.array(Image.open("out/core/a_008_0000.png")) > 0
    assert np.array_equal(written, cloudseg.load(run).predict(scene(8, 2)[0][..., :2])[1])


@pytest.mark.parametrize(
    "spelling", ["Caf\u00e9 {}", "cafe\u0301 {}", "caf\u00e9\u00a0{}", "caf%C3%A9%20{}", "caf\u00e9  {}\u200b"]
)
@pytest.mark.parametrize("labels", ["masks", "table", "paths", "coco"])
def test_a_file_is_found_however_its_name_is_typed(spelling, labels):
    draw(
        lambda mask: np.uint8(mask == 1),
        "Images/caf\u00e9 {}.png",
        f"Masks/{spelling}.PNG" if labels == "masks" else "../m/{}.png",
    )
    names, right = (
        [f"{spelling.format(number)}.png" for number in range(4)],
        [scene(number, 2)[1] == 1 for number in range(4)],
    )
    if labels == "table":
        Path("set/Train.CSV").write_text(
            "id,rle\n" + "".join(f"{a},{slow_encode(b)}\n" for a, b in zip(names, right)), "utf-8"
        )
    elif labels == "paths":
        Path("set/train.CSV").write_text(
            "image,mask\n" + "".join(f"images/{a},../m/{n}.png\n" for n, a in enumerate(names)), "utf-8"
        )
    elif labels == "coco":
        outlines = [
            {"size": [32, 32], "counts": coco_mask.encode(np.asfortranarray(each))["counts"].decode()} for each in right
        ]
        content = {
            "images": [{"id": at, "file_name": name} for at, name in enumerate(names)],
            "annotations": [
                {"image_id": at, "category_id": 1, "segmentation": each} for at, each in enumerate(outlines)
            ],
        }
        Path("set/labels.JSON").write_text(json.dumps(content))
    assert np.array_equal([masks[0] for _, masks in cloudseg.prepare("set")], right)


def test_splits_and_groups_in_any_case():
    draw(images="Train/Images/{}.png", masks="Train/Masks/{}.png", count=6)
    draw(images="Val/images/{}.png", masks="Val/MASKS/{}.png", first=6, count=2)
    assert cloudseg.prepare("set").ids[-2:] == ["val/6.png", "val/7.png"]
    people = ["Ann Lee", "ann lee", "Ann\u00a0Lee", "Bo", "BO", "bo ", "Cy", "cy"]
    Path("set/train.csv").write_text(
        "image,who\n" + "".join(f"{n}.png,{who}\n" for n, who in enumerate(people)), "utf-8"
    )
    assert len({entry.group for entry in cloudseg.prepare("set", group_column="who").catalog.entries}) == 3


@pytest.mark.parametrize("encoding", ["gbk", "cp1252"])
def test_json_that_is_not_unicode_is_refused_by_name(encoding):
    for number in range(3):
        write(f"set/{number}.png", scene(number)[0])
        shapes = [{"label": "\u88c2\u7f1d" if encoding == "gbk" else "f\u00ealure", "points": [[1, 1], [9, 1], [9, 9]]}]
        Path(f"set/{number}.json").write_text(
            json.dumps({"shapes": shapes}, ensure_ascii=False), encoding if number else "utf-16"
        )
    with pytest.raises(CloudsegError, match="(?s)2 problems.*1.json: it is not in the encoding UTF-8"):
        cloudseg.prepare("set")


LISTS = {
    "list": lambda names: "\n".join(names),
    "TXT": lambda names: "\r\n".join(f"images\\{name.upper()} masks\\{name}" for name in names),
    "csv": lambda names: "id\n" + "\n".join(name.partition(".")[0] for name in names),
    "CSV": lambda names: ",id\n" + "\n".join(f"{at},{name}" for at, name in enumerate(names)),
}


@pytest.mark.parametrize("form", LISTS)
@pytest.mark.parametrize("has_volumes", [False, True])
@pytest.mark.parametrize("splits", [("train", "test"), ("test",)])
def test_lists_of_splits(form, has_volumes, splits):
    names = [f"case{number}.{'nii.gz' if has_volumes else 'png'}" for number in range(6)]
    for number, name in enumerate(names):
        for folder, values in zip(("images", "outlines_gt"), volume(number) if has_volumes else scene(number)):
            (nifti if has_volumes else write)(f"set/{folder}/{name}", values)
    for split in splits:
        Path(f"set/{split}.{form}").write_text(LISTS[form](names[:4] if split == "train" else names[4:]))
    Path("set/metadata.csv").write_text("id,age\n" + "".join(f"{name},40\n" for name in names))
    assert [name[:5] for name in cloudseg.prepare("set").ids] == ["case0", "case1", "case2", "case3"]
    assert [name[:5] for name in cloudseg.prepare("set", split="test").ids] == ["case4", "case5"]


@pytest.mark.parametrize("table", ["metadata.csv", "train.csv"])
@pytest.mark.parametrize("header", ["image_id,site", "image,label", "id"])
def test_a_table_without_labels_does_not_block_masks(table, header):
    draw(masks="tumour/{}.png")
    made(f"set/{table}").write_text(header + "".join(f"\n{n}.png" + ",north" * header.count(",") for n in range(4)))
    assert_has(cloudseg.prepare("set"), ("1", "2"))


def test_splits_that_name_a_value_differently_are_refused():
    for split, text in {"train": "road\ncar\n", "val": "car\nroad\n"}.items():
        draw(images=split + "/images/{}.png", masks=split + "/masks/{}.png")
        Path("set", split, "classes.txt").write_text(text)
    with pytest.raises(CloudsegError, match="give one value different names"):
        cloudseg.prepare("set")


@pytest.mark.parametrize(
    ("file", "line"),
    [("{}list.txt", "case{n}_slice0.png"), ("meta/{}_file_list.txt", "case{n}"), ("{}.csv", "9{n},case{n}_slice0")],
)
def test_lists_in_other_forms(file, line):
    draw(images="images/case{}_slice0.png", masks="masks/case{}_slice0.png", count=12)
    for split, numbers in {"train": range(2, 12), "test": range(2)}.items():
        made("set/" + file.format(split)).write_text("\n".join(line.format(n=number) for number in numbers))
    store = cloudseg.prepare("set")
    assert len(store) == 10 and not any("Passed over" in note for note in store.catalog.notes)


def test_a_numbered_list_of_test_images_stops_training():
    draw(count=8)
    Path("set/test_1.txt").write_text("0.png\n")
    with pytest.raises(CloudsegError, match="test_1.txt may name test images"):
        train()


def test_nnunets_rgb_is_one_file():
    draw(images="imagesTr/a_{:03}_0000.png", masks="labelsTr/a_{:03}.png")
    labels = {"background": 0, "road": 1, "parked car": 2}
    Path("set/dataset.json").write_text(json.dumps({"channel_names": dict(zip("012", "RGB")), "labels": labels}))
    assert_has(cloudseg.prepare("set"))
