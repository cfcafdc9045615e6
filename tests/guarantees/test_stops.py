"""Input that would give a wrong or flattered result stops, and the cure in the message gets past the stop."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from cloudseg.system.errors import CloudsegError, CloudsegWarning
from tests.guarantees.conftest import draw, scene, settings, train, write
from tests.helpers import slow_encode


def cures(match, *changes):
    """The settings that the error offers, as a shell would read them."""
    with pytest.raises(CloudsegError, match=match) as error:
        train(*changes)
    return [shlex.split(each)[0] for each in re.findall(r"'data\.\w+=[^']+'|data\.\w+=\w+", str(error.value))]


def table(header, row_of, count=8, size=(32, 32)):
    for number in range(count):
        write(f"set/images/{number}.png", scene(number, size=size)[0])
    rows = [row_of(number, scene(number, size=size)[1]) for number in range(count)]
    Path("set/train.csv").write_text("\n".join([header, *rows]) + "\n")


def test_masks_that_may_be_inverted():
    draw(values=[255, 0])
    turned, as_they_are = cures("covers 86% of all pixels")
    assert train(turned).catalog.shares == pytest.approx([144 / 1024])
    assert train(as_they_are).catalog.shares == pytest.approx([880 / 1024])


def test_masks_that_are_all_empty():
    draw(values=[0, 0])
    assert cures("Every mask is empty") == []


def test_runs_that_go_the_other_way():
    table("id,rle", lambda number, mask: f"{number},{slow_encode(mask.T)}", size=(32, 48))
    right, stripes = cures("go along rows")
    assert stripes == "data.order=columns"
    assert np.array_equal(train(right).catalog.masks(0)[0] > 0, scene(0, size=(32, 48))[1])


def test_a_column_that_may_hold_classes():
    table("id,type,rle", lambda number, mask: f"{number},{'ab'[number % 2]},{slow_encode(mask)}")
    assert [train(cure).catalog.classes for cure in cures("may hold classes: a, b")] == [["a", "b"], ["mask"]]


def test_a_table_that_is_cut_short():
    def rows(number, mask):
        return f"{number}.png_Fish,{slow_encode(mask)}" + f"\n{number}.png_Sugar," * (number < 7)

    table("Image_Label,EncodedPixels", rows)
    assert cures(r"1 image \(7.png\).*cut short") == []


def test_no_data_is_not_exported_as_background(cli):
    draw(stored=lambda image: np.where(np.arange(32)[:, None] < 30, image, np.nan).astype(np.float32), suffix="tif")
    status, printed = cli("export", "output=copy", *settings())
    assert status == 1 and "cannot mark ignored pixels or no-data" in printed and not Path("copy").exists()


def test_objects_are_not_scored_against_whole_masks(cli, command):
    Path("truth.csv").write_text("id,rle\na,1 2 9 2\n")
    Path("ours.csv").write_text("id,rle\na,1 2\na,9 2\n")
    score = ["score", "ours.csv", "truth.csv", "--metric", "object_ap"]
    status, printed = cli(*score)
    assert status == 1 and "--size HxW" in printed
    assert float(command(*score, "--size", "4x4")) == 1


def test_a_test_image_in_another_unit_is_named_and_the_rest_is_submitted():
    draw()
    Path("set/test_images/9.png").unlink()
    write("set/test_images/9.tif", scene(9)[0].astype(np.uint16) * 4)
    write("set/test_images/10.png", scene(10)[0])
    with pytest.warns(CloudsegWarning, match=r"(?s)got no masks.*9\.tif"):
        rows = dict(line.split(",") for line in train("trainer.epochs=12").submission.read_text().splitlines()[1:])
    assert sorted(bool(each) for each in rows.values()) == [False, True, True]


def test_a_damaged_table_of_splits_is_not_passed_over():
    draw()
    Path("set/meta.csv").write_text("image,split\n0.png,train\n1.png,test\0\n")
    assert cures("meta.csv, line 3") == []
