from pathlib import Path

import numpy as np
import pytest

from cloudseg.system.errors import CloudsegWarning
from tests.helpers import box, slow_dice, slow_encode

HEADER = "Image_Label,EncodedPixels\n"
SAMPLE = HEADER + "a.jpg_Fish,1 1\na.jpg_Sugar,1 1\n"


def files(**tables):
    for name, text in tables.items():
        Path(f"{name}.csv").write_bytes(text if isinstance(text, bytes) else text.encode())


@pytest.mark.parametrize("runs", ["", "1 183750", "183750 1", "1 2 3 4"])
def test_check_accepts(runs, cli):
    files(sample=SAMPLE, mine=f'\ufeff{HEADER}"a.jpg_Sugar",{runs}\r\na.jpg_Fish,\r\n')
    assert cli("check", "mine.csv", "--sample", "sample.csv") == (
        0,
        "OK: mine.csv is a valid submission of 2 rows at 350x525.\n",
    )


@pytest.mark.parametrize("runs", ["183750 2", "5 2 1 2", "1 3 2 3", "nan", '"[1, 2]"', "0 1", "1 2 3", "-1", "1.0 2.0"])
def test_check_rejects_runs(runs, cli):
    files(sample=SAMPLE, mine=f"{HEADER}a.jpg_Fish,\na.jpg_Sugar,{runs}\n")
    status, printed = cli("check", "mine.csv", "--sample", "sample.csv")
    assert status == 1 and "1 problem" in printed and "line 3 (a.jpg_Sugar)" in printed


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (HEADER + "a.jpg_Fish,\n", "missing 1 row of the sample: a.jpg_Sugar"),
        (SAMPLE + "a.jpg_Fish,\n", "duplicate"),
        (SAMPLE + "b.jpg_Fish,\n", "no such row"),
        (SAMPLE.replace(",", ";"), "not by commas"),
        (SAMPLE.encode("utf-16"), "UTF-16"),
        ("title\n" + SAMPLE, "line 2"),
        (",Image_Label,EncodedPixels\n0,a.jpg_Fish,\n1,a.jpg_Sugar,", "its header is ,Image_Label"),
    ],
)
def test_check_rejects_tables(table, cause, cli):
    files(sample=SAMPLE, mine=table)
    status, printed = cli("check", "mine.csv", "--sample", "sample.csv")
    assert status == 1 and cause in printed


def test_objects_may_have_a_row_each_but_not_overlap(cli):
    files(
        sample="ImageId,EncodedPixels\na,1 1",
        apart="ImageId,EncodedPixels\na,1 2\na,3 2",
        over="ImageId,EncodedPixels\na,1 3\na,3 2",
    )
    statuses = [
        cli("check", *each, "--sample", "sample.csv")[0]
        for each in (["apart.csv"], ["over.csv"], ["apart.csv", "--size", "1x3"])
    ]
    assert statuses == [0, 1, 1]


def table_of(masks):
    return HEADER + "".join(f"{n // 2}.jpg_{n % 2},{slow_encode(mask)}\n" for n, mask in enumerate(masks))


def test_score_equals_dice_on_pixels(cli):
    random = np.random.default_rng(0)
    mine, truth = random.random((2, 20, 9, 7)) < random.choice([0, 0.3, 0.8], (2, 20, 1, 1))
    files(mine=table_of(mine).replace(",", ";").encode("utf-16"), truth=table_of(truth))
    assert cli("score", "mine.csv", "truth.csv") == (0, f"{np.mean(list(map(slow_dice, mine, truth))):.4f}\n")


def test_score_counts_clean_images_that_have_no_row(cli):
    header = "ImageId,ClassId,EncodedPixels\n"
    files(truth=header + "a,1,1 4\na,2,1 1", mine=header + "a,1,1 2\na,2,\nb,1,\nb,2,5 1")
    with pytest.warns(CloudsegWarning, match="1 image with no row"):
        assert cli("score", "mine.csv", "truth.csv")[1] == f"{(2 / 3 + 0 + 1 + 0) / 4:.4f}\n"


def test_score_refuses_other_rows_and_other_sizes(cli):
    small, large = ([box((40 * k, 60 * k), 5 * k, 5 * k, 30 * k, 50 * k)] * 2 for k in (1, 2))
    files(small=table_of(small), large=table_of(large), short=table_of(small[:1]))
    assert "different sizes" in cli("score", "small.csv", "large.csv")[1]
    assert "missing 1 row" in cli("score", "short.csv", "small.csv")[1]


@pytest.mark.real_data
@pytest.mark.parametrize("name", ["competitor.csv", "sample_submission.csv"])
def test_real_submissions(name, real_data, cli):
    file, sample = (real_data / "submissions" / each for each in (name, "sample_submission.csv"))
    status, printed = cli("check", file, "--sample", sample)
    assert status == 0 and "14,792 rows" in printed and cli("score", file, file) == (0, "1.0000\n")


def test_rows_without_truth_earn_nothing(cli):
    files(truth="name,runs\na,1 4", mine="name,runs\na,9 1\nb,\nc,")
    with pytest.warns(CloudsegWarning, match="2 rows"):
        assert cli("score", "mine.csv", "truth.csv", "--id-column", "name", "--rle-column", "runs") == (0, "0.0000\n")


def test_carvana_takes_one_row_for_an_image(cli):
    files(sample="img,rle_mask\na,1 1", mine="img,rle_mask\na,1 1\na,5 1")
    assert "duplicate" in cli("check", "mine.csv", "--sample", "sample.csv")[1]


def test_the_wrong_file_gets_a_short_error(scenes, cli):
    status, printed = cli("check", scenes / "train.csv", "--sample", scenes / "sample_submission.csv")
    assert status == 1 and printed.count("no such row") == 20 and "lacks 52 more rows" in printed
