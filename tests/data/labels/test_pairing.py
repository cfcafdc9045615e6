import numpy as np
import pytest

from cloudseg import CloudsegError, prepare
from cloudseg.system.errors import CloudsegWarning
from tests.data.drawn import ONE, TWO, A, B, areas, draw
from tests.helpers import save


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/case_{}_0000.png", "masks/case_{}.png"),
        ("images/{}_leftImg8bit.png", "masks/{}_gtFine_labelIds.png"),
        ("images/img{}.png", "labels/mask{}.png"),
        ("images/{}.png", "masks/{}_Segmentation.PNG"),
        ("images/{}.jpg", "masks/{}.jpg.png"),
        ("train/{}.png", "trainannot/{}.png"),
        ("train/{}.jpg", "train/{}_mask.png"),
        ("{}_sat.jpg", "{}_mask.png"),
        ("{}.jpg", "{}.png"),
        ("images/{}.png", "masks/val/{}.png"),
    ],
)
def test_layouts(image, mask, tmp_path):
    assert areas(prepare(draw(tmp_path / "set", image_name=image, mask_name=mask))) == TWO


def test_folders_of_splits_are_not_classes(tmp_path):
    draw(tmp_path, lambda i: np.uint8(i > 0), mask_name="masks/train/{}.png")
    (tmp_path / "masks/val").mkdir()
    (tmp_path / "masks/train/3.png").rename(tmp_path / "masks/val/3.png")
    assert areas(prepare(tmp_path)) == ONE


def test_a_second_mask_joins_the_first(tmp_path):
    draw(tmp_path, lambda i: np.uint8(i > 0), mask_name="masks/{}_mask.png")
    save(tmp_path / "masks/0_mask.png", np.uint8(A))
    save(tmp_path / "masks/0_mask_1.png", np.uint8(B))
    assert areas(prepare(tmp_path)) == ONE


def test_a_val_split_is_read_or_named(tmp_path):
    for split in ("train", "val"):
        draw(tmp_path / split)
    store = prepare(tmp_path)
    assert areas(store) == TWO * 2 and store.ids[4:6] == ["4.png", "val/0.png"]
    with pytest.warns(CloudsegWarning, match="val.images is left out"):
        assert len(prepare(tmp_path, images="train/images")) == 5


def test_roboflow_names_its_classes(tmp_path):
    draw(tmp_path, image_name="train/{}.jpg", mask_name="train/{}_mask.png")
    (tmp_path / "train/_classes.csv").write_text("Pixel Value, Class\n0, background\n1, a\n2, b")
    assert prepare(tmp_path, masks="train").classes == ["a", "b"]
    (tmp_path / "train/_classes.csv").write_text("pixel value;class\n2.0;b\n1.0;a")
    assert prepare(tmp_path).classes == ["a", "b"]
    (tmp_path / "train/_classes.csv").write_text("Pixel Value,Class\nn/a,a\n2,b")
    with pytest.raises(CloudsegError, match=r"_classes\.csv, line 2"):
        prepare(tmp_path)


def test_lists_in_different_orders_are_paired_by_name(tmp_path):
    draw(tmp_path)
    for folder, order in [("images", "01234"), ("masks", "20413")]:
        (tmp_path / f"{folder}.txt").write_text("\n".join(f"{folder}/{n}.png" for n in order))
    assert areas(prepare(tmp_path, images="images.txt", masks="masks.txt")) == TWO


@pytest.mark.parametrize(
    ("header", "row", "mask"),
    [
        ("image,mask", "images/{0}.png,other/m{0}x.png", "other/m{}x.png"),
        ("id;Image Path;Mask Path", "{0};{0}.png;{0}.png", "masks/{}.png"),
        ("image,weather", "{0}.png,rain", "masks/{}.png"),
    ],
)
def test_a_table_of_paths_or_of_other_facts(header, row, mask, tmp_path):
    draw(tmp_path, mask_name=mask)
    (tmp_path / "train.csv").write_text("\n".join([header, *map(row.format, range(5))]))
    assert areas(prepare(tmp_path)) == TWO


def test_a_table_of_paths_that_lists_no_mask_says_so_and_the_cure_works(tmp_path):
    draw(tmp_path, mask_name="other/{}.png")
    (tmp_path / "train.csv").write_text("\n".join(["image,mask", *(f"images/{n}.png," for n in range(5))]))
    with pytest.raises(CloudsegError, match=r"train\.csv has a column for mask files, but it is empty.*data\.masks"):
        prepare(tmp_path)
    assert areas(prepare(tmp_path, masks="other")) == TWO


def test_a_mask_without_an_image_is_named(tmp_path):
    save(draw(tmp_path) / "masks/9.png", np.uint8(A))
    with pytest.raises(CloudsegError, match=r"9\.png: the image is missing"):
        prepare(tmp_path)
