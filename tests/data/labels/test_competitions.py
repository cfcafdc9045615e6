"""Label tables of other competitions, and tables that do not fit their images."""

import numpy as np
import pytest

from cloudseg import CloudsegError, prepare
from tests.helpers import box, data_set, masks_of, noise, save, slow_encode


@pytest.mark.parametrize(
    ("table", "classes", "masks"),
    [
        ("ImageId_ClassId,EncodedPixels\na_1.png_10,2 2\na_1.png_2,\nb.png_2,", ["2", "10"], {"10": "2 2"}),
        ("ImageId,ClassId,EncodedPixels\na_1.png,3,2 2\na_1.png,1.0,9 1", ["1", "3"], {"3": "2 2", "1": "9 1"}),
        ("ImageId,EncodedPixels\na_1.png,7 2\nb.png,\na_1.png,2 6", ["mask"], {"mask": "2 7"}),
        ("id,rle_mask\na_1,2 2\nb,", ["mask"], {"mask": "2 2"}),
        ("img,rle_mask\na_1.jpg,2 2\nb.jpg,", ["mask"], {"mask": "5 1 9 1"}),
    ],
    ids=["severstal", "severstal without clean rows", "airbus", "tgs salt", "carvana"],
)
def test_layouts(table, classes, masks, tmp_path):
    store = prepare(data_set(tmp_path, table, ["a_1.png", "b.png"]))
    assert (store.ids, store.classes) == (["a_1.png", "b.png"], classes)
    assert masks_of(store) == {("a_1.png", label): runs for label, runs in masks.items()}


def test_other_names_and_order_can_be_set(tmp_path):
    data_set(tmp_path, "file,kind,runs\na.png,x,2 2")
    store = prepare(tmp_path, id_column="file", class_column="kind", rle_column="runs", order="rows")
    assert masks_of(store) == {("a.png", "x"): "5 1 9 1"}
    with pytest.raises(CloudsegError, match="no column named 'sort'"):
        prepare(tmp_path, id_column="file", class_column="sort", rle_column="runs")


def test_an_unlisted_image_is_unlabelled_where_every_pair_has_a_row(tmp_path):
    data_set(tmp_path, "Image_Label,EncodedPixels\na.png_x,1 1")
    assert prepare(tmp_path).ids == ["a.png"] and "left out" in prepare(tmp_path).catalog.notes[0]
    assert prepare(tmp_path, unlisted="empty").ids == ["a.png", "b.png"]


def test_many_classes_and_mixed_sizes(tmp_path):
    data_set(tmp_path, "ImageId,ClassId,EncodedPixels\nb,0,35 1\n" + "".join(f"a,{n},{n + 1} 1\n" for n in range(20)))
    save(tmp_path / "train_images" / "b.png", noise((5, 7)))
    store = prepare(tmp_path)
    assert [masks.shape for _, masks in store] == [(20, 4, 6), (20, 5, 7)]
    assert masks_of(store) == {("b.png", "0"): "35 1"} | {("a.png", str(n)): f"{n + 1} 1" for n in range(20)}


def test_too_many_classes(tmp_path):
    with pytest.raises(CloudsegError, match="limit of 256 classes"):
        prepare(data_set(tmp_path, "Image_Label,EncodedPixels\n" + "".join(f"a_{n},\n" for n in range(300))))


def test_every_bad_row_and_file_is_named_at_once(tmp_path):
    rows = "a.png_x,0 1\na.png_y,1 2 3\nb.png_x,24 2\ngone.png_x,\ncut.jpg_x,\n"
    data_set(tmp_path, "Image_Label,EncodedPixels\n" + rows)
    cut = save(tmp_path / "train_images" / "cut.jpg", noise((64, 64)))
    cut.write_bytes(cut.read_bytes()[:1500])
    with pytest.raises(CloudsegError, match="5 problems") as error:
        prepare(tmp_path)
    for place in [
        "line 2 (a.png_x)",
        "line 3 (a.png_y)",
        "line 4 (b.png_x)",
        "line 5 (gone.png_x)",
        "cut.jpg: it is cut",
    ]:
        assert place in str(error.value)


def test_a_cell_that_excel_cut_is_refused_even_if_it_parses(tmp_path):
    cell = "1 1 " * 8191 + "1 1"
    data_set(tmp_path, f"id,rle\na,{cell}\n")
    with pytest.raises(CloudsegError, match="line 2.*32,767.*Excel"):
        prepare(tmp_path)
    data_set(tmp_path, f"id,rle\na,{cell}\nb,{cell} 2 1")  # A longer cell: this table never met Excel.
    assert len(prepare(tmp_path)) == 2


def boxes_table(size, order="F"):
    height, width = size
    masks = [box(size, height // 4, width // 8 + n, height // 2, width - 4) for n in range(4)]
    return "ImageId,EncodedPixels\n" + "".join(f"{n},{slow_encode(mask, order)}\n" for n, mask in enumerate(masks))


NAMES = [f"{n}.png" for n in range(4)]


@pytest.mark.parametrize("images", [(30, 45), (62, 93), (120, 180), (200, 300)])
def test_a_table_for_another_size_is_refused_until_its_size_is_set(images, tmp_path):
    data_set(tmp_path, boxes_table((60, 90)), NAMES, images)
    with pytest.raises(CloudsegError, match="data.label_size"):
        prepare(tmp_path)
    masks = prepare(tmp_path, (60, 90), label_size="60x90")[0][1]
    assert np.array_equal(masks[0], box((60, 90), 15, 11, 30, 86))


def test_the_wrong_order_is_refused(tmp_path):
    data_set(tmp_path, boxes_table((100, 150), "C"), NAMES, (100, 150))
    with pytest.raises(CloudsegError, match="data.order=rows"):
        prepare(tmp_path)
    assert not prepare(tmp_path, order="rows").catalog.warnings


def test_two_files_for_one_id_are_not_guessed_between(tmp_path):
    with pytest.raises(CloudsegError, match="could mean a.jpg, a.png"):
        prepare(data_set(tmp_path, "id,rle\na,1 1", ["a.png", "a.jpg"]))


@pytest.mark.real_data
@pytest.mark.parametrize(("name", "count", "classes"), [("clouds-fullsize", 40, 4), ("nuclei", 60, 1)])
def test_real_data_raises_no_doubt(name, count, classes, real_data):
    store = prepare(real_data / name, (64, 96))
    assert (len(store), len(store.classes), store.catalog.warnings) == (count, classes, [])


def test_the_data_science_bowls_masks_and_link_loops_are_not_images(tmp_path):
    for name in ("a/images/a.png", "a/masks/1.png"):
        save(tmp_path / "stage1_train" / name, noise((4, 6)))
    (tmp_path / "stage1_train" / "again").symlink_to(tmp_path / "stage1_train")
    (tmp_path / "stage1_train_labels.csv").write_text("ImageId,EncodedPixels\na,1 1")
    assert prepare(tmp_path).ids == ["a/images/a.png"]


def test_ids_may_include_the_image_folder(tmp_path):
    assert masks_of(prepare(data_set(tmp_path, "id,rle\n./train_images/b.png,1 1"))) == {("b.png", "mask"): "1 1"}


@pytest.mark.parametrize(
    ("table", "doubt"),
    [
        ("ImageId,Label,EncodedPixels\na,Fish,1 1\na,Sugar,2 1", "'Label' of .* may hold classes"),
        ("Image_Label,EncodedPixels\na_Fish,1 1\na_Sugar,\nb_Fish,\nb_Su", "cut short"),
    ],
)
def test_doubtful_classes(table, doubt, tmp_path):
    with pytest.raises(CloudsegError, match=doubt):
        prepare(data_set(tmp_path, table))
