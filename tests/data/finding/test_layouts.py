"""Downloads are read from `data.root` alone, in the layouts that public data sets have."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import cloudseg
from cloudseg.system.errors import CloudsegError, CloudsegWarning
from tests.guarantees.conftest import scene, settings, train, write

COUNT = 12


def fill(pattern, number):
    """`n` is the image's number, `k` and `i` are its folder's and its own among those, and `s` is its split."""
    kinds = {
        "k": number // 3 + 1,
        "i": number % 3,
        "c": ("benign", "malignant")[number % 2],
        "h": f"{number * 7919 + 10**6:x}",
    }
    kinds["S"] = {"train": "TR", "val": "VD", "test": "TE"}[split_of(number)]
    return Path("set", pattern.format(n=number + 1, s=split_of(number), **kinds))


def split_of(number):
    return "train" if number < 8 else "val" if number < 10 else "test"


def lay_out(images, masks, *others):
    """Each of `others` is a pattern for a further picture: an overlay, or with ! a mask of the whole image."""
    for number in range(COUNT):
        image, mask = scene(number)
        write(fill(images, number), image)
        write(fill(masks, number), mask * 255)
        for other in others:
            pixels = (
                np.pad(np.full((28, 28), 255, np.uint8), 2) if other[0] == "!" else image // 2 + mask[..., None] * 99
            )
            write(fill(other.lstrip("!"), number), pixels)


def numbers_read(store, classes=1):
    """The scenes in a store. Each must have its own mask."""
    found = []
    assert len(store.classes) == classes
    for pixels, masks in store:
        number = int(np.argmin([np.abs(pixels.astype(int) - scene(each)[0]).mean() for each in range(COUNT)]))
        assert np.abs(pixels.astype(int) - scene(number)[0]).mean() < 20 and np.array_equal(
            masks.max(axis=0), scene(number)[1]
        )
        found.append(number)
    return sorted(found)


LAYOUTS = [
    "{n}.png {n}_mask.png",
    "{n}.jpg {n}.png",
    "image/{n}.png label/{n}.png",
    "IMAGES/Img{n}.JPG Masks/img{n}.PNG",
    "a/{n}.png b/{n}.png",
    "VOC2012/JPEGImages/2007_{n:06}.jpg VOC2012/SegmentationClass/2007_{n:06}.png",
    "Tile_{k}/images/part_{i}.jpg Tile_{k}/masks/part_{i}.png",
    "Original/{n}.tif Ground_Truth/{n}.tif",
    "Image_{n:02}L.jpg Image_{n:02}L_1stHO.png",
    "data/{c}/{c}({n}).png data/{c}/{c}({n})_mask.png",
    "{c}/images/{c}-{n}.png {c}/masks/{c}-{n}.png",
    "kaggle_3m/TCGA_CS_494{k}/TCGA_CS_494{k}_{i}.tif kaggle_3m/TCGA_CS_494{k}/TCGA_CS_494{k}_{i}_mask.tif",
    "ISIC_Training_Input/ISIC_{n:07}.jpg ISIC_Training_GroundTruth/ISIC_{n:07}_segmentation.png",
    "IMD{n:03}/IMD{n:03}_Dermoscopic_Image/IMD{n:03}.bmp IMD{n:03}/IMD{n:03}_lesion/IMD{n:03}_lesion.bmp",
    "JPEGImages/480p/video{k}/{i:05}.jpg Annotations/480p/video{k}/{i:05}.png",
    "{h}/images/{h}.png {h}/masks/{n}ab.png",
    "case{n}/image.png case{n}/seg.png",
    "{n}_sat.jpg {n}_mask.png",
    "img/img_{n}.png gt/gt_{n}.png",
    "volume/t{n:03}.tif SEG/man_seg{n:03}.tif",
    "Water/Images/water_body_{n}.jpg Water/Masks/water_body_{n}.png",
    "CXR_png/CHNCXR_{n:04}_0.png masks/CHNCXR_{n:04}_0_mask.png",
    "images/{n}.jpg masks/{n}.jpg.png",
    "frames/{n}.png masks/{n}.png overlays/{n}.png",
    "Kos{k}/Part{i}.jpg Kos{k}/Part{i}_label.bmp",
    "MT_{c}/Imgs/exp{k}_num_{h}.jpg MT_{c}/Imgs/exp{k}_num_{h}.png",
    "bottle/test/{c}/{n:03}.png bottle/ground_truth/{c}/{n:03}_mask.png",
    "JPEGImages/{n}.jpg SegmentationClass/{n}.png SegmentationClassVisualization/{n}.jpg",
    "PH2_images/IMD{n}/IMD{n}_Image/IMD{n}.bmp PH2_images/IMD{n}/IMD{n}_lesion/IMD{n}_lesion.bmp",
    "Slide_0{k}/0{k}_{i}.png GT_0{k}/0{k}_{i}.png",
    "Fish/{c}/{c}/{n:05}.png Fish/{c}/{c}_GT/{n:05}.png",
]
WITH_SPLITS = [
    "{s}/img/{n}.png {s}/ann/{n}.png",
    "images/{s}/{n}.png masks/{s}/{n}.png",
    "img_dir/{s}/{n}.jpg ann_dir/{s}/{n}.png",
    "{s}/{n}_jpg.rf.{h}.jpg {s}/{n}_jpg.rf.{h}_mask.png",
    "png/{s}/{n}.png png/{s}_labels/{n}.png",
    "{s}_{n}.bmp {s}_{n}_anno.bmp",
    "leftImg8bit/{s}/city{k}/city{k}_{n:06}_leftImg8bit.png gtFine/{s}/city{k}/city{k}_{n:06}_gtFine_labelIds.png",
    "ISIC_{s}_Data/ISIC_{n}.jpg ISIC_{s}_GroundTruth/ISIC_{n}_Segmentation.png",
    "CRACK/{s}crop/{n}.jpg CRACK/{s}crop/{n}.png",
    "DUTS-{S}/DUTS-{S}-Image/{n}.jpg DUTS-{S}/DUTS-{S}-Mask/{n}.png",
    "{s}/{c}/images_png/{n}.png {s}/{c}/masks_png/{n}.png",
]


@pytest.mark.parametrize("layout", LAYOUTS + WITH_SPLITS)
def test_a_layout_is_read_and_test_images_are_left_out(layout):
    lay_out(*layout.split())
    write("set/sample.png", scene(99, size=(40, 70))[0])
    Path("set/README.txt").write_text("Some data.")
    assert numbers_read(cloudseg.prepare("set")) == list(range(10 if layout in WITH_SPLITS else COUNT))


@pytest.mark.parametrize("layout", WITH_SPLITS)
@pytest.mark.sampled(3)
def test_any_split_can_be_held_out_or_scored_at_the_end(layout, capsys):
    lay_out(*layout.split())
    run = train("data.validation=val", "data.test=test", "trainer.epochs=1")
    assert run.folds.tolist().count(0) == 2 and len(run.folds) == 10
    result = cloudseg.evaluate(run, data="set", split="test")
    assert run.test_score == result.score and len(result.image_scores) == 2
    assert re.search(rf"Validation Dice.*On the test split.*{result.score:.4f}", capsys.readouterr().out, re.DOTALL)
    assert sorted(train("data.validation=test", "trainer.epochs=1").folds)[:3] == [0, 0, 1]


def test_a_pooled_validation_split_is_named(command):
    lay_out(*WITH_SPLITS[1].split())
    printed = command("train", *settings("trainer.epochs=1"))
    assert "pooled" in printed and "data.validation=val" in printed and "Never trained on" in printed
    assert len(cloudseg.prepare("set", test="none")) == COUNT


def test_vocs_lists_give_the_splits():
    lay_out("VOC/JPEGImages/a{n}.jpg", "VOC/SegmentationClass/a{n}.png")
    Path("set/VOC/ImageSets/Segmentation").mkdir(parents=True)
    for split in ("train", "val", "test"):
        names = (f"a{number + 1}\r\n" for number in range(COUNT) if split_of(number) == split)
        Path(f"set/VOC/ImageSets/Segmentation/{split}.txt").write_text("".join(names))
    assert numbers_read(cloudseg.prepare("set")) == list(range(10))
    assert list(train("data.validation=val", "trainer.epochs=1").image_scores.index) == ["a9.jpg", "a10.jpg"]


@pytest.mark.parametrize(
    "layout",
    [
        "training/images/{n}_training.tif training/1st_manual/{n}_manual1.gif !training/mask/{n}_training_mask.gif",
        "Image_{n:02}L.jpg Image_{n:02}L_1stHO.png !Image_{n:02}L_2ndHO.png",
        "scans/{n}.png labels-ah/{n}.ah.png !labels-vk/{n}.vk.png",
    ],
)
def test_two_candidates_are_described_and_the_first_setting_can_be_pasted(layout, command):
    lay_out(*layout.split())
    printed = command("inspect", "data.root=set", status=1)
    first, second = re.findall(r"^  (\S*data\..*)", printed, re.MULTILINE)[:2]
    assert "field of view" in printed and first != second
    assert "No problems found" in command("inspect", "data.root=set", *shlex.split(first))
    assert numbers_read(cloudseg.prepare("set", masks=shlex.split(first)[0].partition("=")[2])) == list(range(COUNT))


def test_patterns_choose_the_files():
    lay_out("Tile {k}/images/{i}.png", "Tile {k}/masks/{i}.png")
    assert numbers_read(cloudseg.prepare("set", images="Tile [12]/images", masks="Tile [12]/masks/*.png")) == list(
        range(6)
    )
    with pytest.raises(CloudsegError, match="matches nothing"):
        cloudseg.prepare("set", masks="*/labels")


def test_the_class_may_come_from_the_folder():
    lay_out("{c}/{n}.png", "{c}/{n}_mask.png")
    store = cloudseg.prepare("set", class_from="folder")
    assert store.classes == ["benign", "malignant"] and numbers_read(store, 2) == list(range(COUNT))
    assert store.catalog.presence.tolist() == [[name[0] == "b", name[0] == "m"] for name in store.ids]


def test_strays_are_named_and_a_warning_is_not_followed_by_no_problems(command):
    lay_out("image/{n}.png", "label/{n}.png")
    write("set/figure.png", scene(99)[0])
    assert re.search("Passed over: figure.png.*No problems found", command("inspect", "data.root=set"), re.DOTALL)
    with pytest.warns(CloudsegWarning, match="line_width"):
        assert "No problems" not in command("inspect", "data.root=set", "data.line_width=3")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("{n}.xml", "<annotation><object><bndbox></bndbox></object></annotation>", "VOC's bounding boxes"),
        ("{n}.txt", "0 0.5 0.5 0.2 0.2", "YOLO bounding boxes"),
        ("{n}.mat", "MATLAB", "1.mat: it is cut or damaged"),
        ("{n}.json", '{"objects": [{"classTitle": "a"}]}', "Supervisely"),
    ],
)
def test_labels_that_are_not_read_are_named(name, text, cause):
    Path("set/labels").mkdir(parents=True)
    for number in range(4):
        write(fill("images/{n}.png", number), scene(number)[0])
        fill(f"labels/{name}", number).write_text(text)
    with pytest.raises(CloudsegError, match=cause):
        cloudseg.prepare("set")


def test_masks_that_were_chosen_as_classes_are_classes_in_every_split():
    lay_out("{s}/{c}/images/{n}.png", "{s}/{c}/lung masks/{n}.png")
    lay_out("{s}/{c}/images/{n}.png", "{s}/{c}/infection masks/{n}.png")
    assert numbers_read(cloudseg.prepare("set", masks="train/*/* masks"), 2) == list(range(10))


def test_a_list_of_splits_that_is_not_followed_is_refused():
    lay_out("images/{n}.png", "segmentations/{n}.png")
    Path("set/train_test_split.txt").write_text("1 0\n2 1\n")
    with pytest.raises(cloudseg.CloudsegError, match="(?s)train_test_split.txt may name test images.*data.test=none"):
        train("trainer.epochs=1")
    assert train("trainer.epochs=1", "data.test=none").score is not None


def test_a_folder_whose_masks_are_all_blank_is_read_like_the_others():
    for number in range(12):
        image, mask = scene(number)
        folder = "set/cracked" if number < 6 else "set/sound"
        write(f"{folder}/Imgs/{number}.jpg", image)
        write(f"{folder}/Imgs/{number}.png", 255 * mask * (number < 6))
    store = cloudseg.prepare("set", resize="native")
    assert len(store) == 12 and sum(bool(masks.any()) for _, masks in store) == 6
