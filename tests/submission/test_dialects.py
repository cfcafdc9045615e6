"""Competitions' own ways to write a table: from their files to a submission that `check` accepts."""

from pathlib import Path

import numpy as np
import pytest

import cloudseg
from cloudseg.geometry import rle
from tests.helpers import TINY, noise, save

SIIM = rle.Dialect(base=0, relative=True, empty="-1")
UID = "1.2.276.0.7230010.3."


@pytest.mark.parametrize(
    ("mask", "text"),
    [
        ([[0, 1, 1], [1, 0, 1]], "1 2 1 2"),
        ([[1, 0, 0], [0, 0, 0]], "0 1"),
        ([[0, 0, 0], [0, 0, 1]], "5 1"),
        ([[1, 1, 1], [1, 1, 1]], "0 6"),
        ([[0, 0, 0], [0, 0, 0]], "-1"),
    ],
)
def test_relative_runs(mask, text):
    edges = rle.encode(np.array(mask, bool))
    assert rle.to_text(edges, SIIM) == text and np.array_equal(rle.parse(text, True, SIIM), edges)


@pytest.mark.parametrize("dialect", [SIIM, rle.Dialect(0), rle.Dialect(1, True), rle.Dialect(empty="1 0")])
def test_every_dialect_reads_what_it_writes(dialect):
    for seed in range(30):
        edges = rle.encode(noise((5, 7), seed)[..., 0] > 9 * seed)
        assert np.array_equal(rle.parse(rle.to_text(edges, dialect), True, dialect), edges)


def test_check_and_score_know_siim_by_its_ids(command):
    for name, cells in [("sample", ("-1", "-1")), ("good", ("0 2 1 2", "-1")), ("blank", ("0 2", ""))]:
        Path(name).write_text(f"ImageId,EncodedPixels\n{UID}1,{cells[0]}\n{UID}2,{cells[1]}\n")
    Path("true").write_text(f"{UID}1, 0 2\n{UID}1, 3 1\n{UID}2, -1\n")
    assert "OK" in command("check", "good", "--sample", "sample")
    assert "writes an empty mask as -1" in command("check", "blank", "--sample", "sample", status=1)
    assert float(command("score", "good", "true")) == pytest.approx((6 / 7 + 1) / 2, abs=1e-4)


COMPETITIONS = {
    "uw_madison": (
        "train/case{0}/case{0}_day0/scans/slice_0001_48_32_1.50_1.50.png",
        "id,class,segmentation",
        "case{0}_day0_slice_0001,stomach,3 2",
        ["id", "class", "predicted"],
        (0, 2),
    ),
    "sartorius": (
        "train/c{0}.png",
        "id,annotation,cell_type",
        "c{0},3 2,astro\nc{0},5 4,astro",
        ["id", "predicted"],
        (0, 2),
    ),
    "hubmap_hpa": ("train_images/{0}.tiff", "id,organ,rle", "{0},lung,3 2", ["id", "rle"], (2, 0)),
}


@pytest.mark.parametrize("name", COMPETITIONS)
def test_presets(name, tmp_path, command):
    image, header, row, submitted, first = COMPETITIONS[name]
    for number in range(5):
        save(
            tmp_path / image.format(number).replace("train", "test" if number == 4 else "train"),
            noise((32, 48), number),
        )
    Path("train.csv").write_text("\n".join([header, *map(row.format, range(4))]))
    run = cloudseg.train(*TINY, f"data={name}", "data.root=.", "folds=2")
    assert tuple(np.argwhere(run.catalog.masks(0)[0])[0]) == first
    start = row.format(4).split(",")[: len(submitted) - 1]
    assert run.submission.read_text().startswith(f"{','.join(submitted)}\n{','.join(start)},")
    Path("sample.csv").write_text(f"{','.join(submitted)}\n{','.join(start)},\n")
    assert "OK" in command("check", run.submission, "--sample", "sample.csv")


def test_a_users_own_competition_in_one_file(tmp_path, command):
    save(tmp_path / "train_images/a.png", noise((32, 48)))
    Path("mine/data").mkdir(parents=True)
    settings = "columns: [id, runs], rle_column: runs, rle_base: 0, rle_empty: '-', submission_columns: [id, answer]"
    Path("mine/data/next.yaml").write_text(f"# @package _global_\ndata: {{{settings}}}\n")
    Path("true.csv").write_text("a,0 4,\nb,-,\n")
    Path("ours.csv").write_text("id,answer\na,0 4\nb,-\n")
    assert "OK" in command("check", "ours.csv", "--sample", "true.csv", "--data", "mine/data/next.yaml")
    assert float(command("score", "ours.csv", "true.csv", "--data", "mine/data/next.yaml")) == 1


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("preset", "folder", "images", "table"),
    [("siim", "pneumothorax", ".", "train-rle-sample.csv"), ("uw_madison", "gi-tract", "train", "train.csv")],
)
def test_real_files_to_a_submission(preset, folder, images, table, real_data, command):
    root = real_data / folder
    run = cloudseg.train(*TINY, f"data={preset}", f"data.root={root}", f"data.test_images={images}", "folds=2")
    assert "OK" in command("check", run.submission, "--sample", root / table)
    assert 0 <= float(command("score", run.submission, root / table)) <= 1
