"""The competitions' presets, on drawn files in their layouts, from training to a checked submission."""

import csv
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import cloudseg
from tests.volumes.conftest import SHAPE, made, stack, volume

SMALL = (
    "report=false",
    "model.arch=tests.plugins.Levels",
    "trainer.epochs=1",
    "trainer.epoch_steps=1",
    "cache.dir=cache",
    "data.root=set",
)


def table(path, rows):
    with made(path).open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def rows_of(path):
    return list(csv.reader(Path(path).read_text().splitlines()))


def check_the_pack(run, command):
    """As the offline notebook calls it."""
    command("pack", run.path, "--out", "pack")
    command(
        "predict",
        "pack",
        "--images",
        "set/test",
        "--out",
        "out.csv",
        "--skip-bad",
        "--sample",
        "set/sample_submission.csv",
    )
    assert rows_of("out.csv") == rows_of(run.submission)


def test_uw_madison(command):
    rows = {"train": [], "test": []}
    for number in range(5):
        image, labels = volume(number)
        split, day = "test" if number == 4 else "train", f"case{number // 2}_day{number % 2}"
        for index in range(SHAPE[0]):
            name = f"slice_{index + 1:04}"
            path = made(f"set/{split}/case{number // 2}/{day}/scans/{name}_20_16_1.50_1.50.png")
            Image.fromarray(image[index].astype(np.uint16) * (number + 1)).save(path)
            for label, value in (("large_bowel", 3), ("stomach", 7)):
                rows[split].append([f"{day}_{name}", label, cloudseg.mask2rle(labels[index] == value, order="rows")])
    table("set/train.csv", [["id", "class", "segmentation"], *rows["train"]])
    table("truth.csv", [["id", "class", "segmentation"], *rows["test"]])
    table("set/sample_submission.csv", [["id", "class", "predicted"], *([*row[:2], ""] for row in rows["test"])])
    run = cloudseg.train("experiment=uw_madison", *SMALL, "resize=native", "folds=2", "augment=none")
    assert (
        run.summary["metric"] == "uw_madison" and run.score == 1 and run.folds.tolist() in ([0, 0, 1, 1], [1, 1, 0, 0])
    )
    assert rows_of(run.submission) == [["id", "class", "predicted"], *rows["test"]]
    assert (
        command("score", run.submission, "truth.csv", "--metric", "uw_madison", "--size", "16x20").strip() == "1.0000"
    )
    check_the_pack(run, command)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Skipped")
def test_sennet(command):
    rows = {"train": [], "test": []}
    names = "kidney_1_dense", "kidney_1_voi", "kidney_2", "kidney_3_dense", "kidney_3_sparse", "kidney_5", "kidney_6"
    for number, name in enumerate(names):
        image, labels = volume(number, values=[255])
        split = "test" if number > 4 else "train"
        for index in range(SHAPE[0]):
            if name != "kidney_3_dense":
                stack(f"set/{split}/{name}/images/{index:04}.tif", image[index].astype(np.uint16) + 20_000)
            if split == "train":
                stack(f"set/train/{name}/labels/{index:04}.tif", labels[index])
            rows[split].append([f"{name}_{index:04}", cloudseg.mask2rle(labels[index], order="rows") or "1 0"])
    table("set/train_rles.csv", [["id", "rle"], *rows["train"]])
    table("set/sample_submission.csv", [["id", "rle"], *([name, "1 0"] for name, _ in rows["test"])])
    run = cloudseg.train("experiment=sennet", *SMALL, "tiles.size=16x16", "tiles.step=12")
    assert run.score == 1 and len(run.catalog) == 4 and run.folds[0] == run.folds[1] and run.fold_count == 3
    assert rows_of(run.submission) == [["id", "rle"], *rows["test"]]
    check_the_pack(run, command)


def test_vesuvius_surface(command):
    """Its download has older copies of some cubes too, and tables that are no labels."""
    for number in range(7):
        image, labels = volume(number, values=[1])
        split = "test" if number > 4 else "train" if number else "deprecated_train"
        stack(f"set/{split}_images/{1000 + number}.tif", np.uint8(image // 4), compression="lzw")
        labels[:, :, -4:] = 2
        if split != "test":
            stack(f"set/{split}_labels/{1000 + number}.tif", labels, compression="lzw")
    table("set/train.csv", [["id", "scroll_id"], *([1000 + number, 26002] for number in range(1, 5))])
    table("set/test.csv", [["id", "scroll_id"], [1005, 26002], [1006, 26002]])
    run = cloudseg.train("experiment=vesuvius_surface", *SMALL, "tiles.size=16x16", "tiles.step=12", "folds=2")
    assert run.score == 1 and len(run.catalog) == 4 and run.submission.name == "submission.zip"
    command("submit", run.path, "--out", "again.zip")
    command("pack", run.path, "--out", "pack")
    for _ in range(2):
        command("predict", "pack", "--images", "set/test_images", "--out", "offline.zip")
    for file in (run.submission, "again.zip", "offline.zip"):
        with zipfile.ZipFile(file) as archive:
            assert archive.namelist() == ["1005.tif", "1006.tif"]
            written = tifffile.imread(archive.open("1006.tif"))
        assert written.dtype == np.uint8 and np.array_equal(written, volume(6, values=[1])[1])
    Path("offline.zip").write_text("mine")
    assert "overwrite" in command("predict", "pack", "--images", "set/test_images", "--out", "offline.zip", status=1)


@pytest.mark.slow
def test_contrails(command):
    expected = [["record_id", "encoded_pixels"]]
    for number in range(8):
        random = np.random.default_rng(number)
        folder = f"set/{'train' if number < 4 else 'validation' if number < 6 else 'test'}/{10**18 + number}"
        mask = volume(number, values=[1])[1][4] * (number != 7)
        bands = {band: random.uniform(240, 300, (16, 20, 8)).astype(np.float32) for band in range(8, 17)}
        bands[11][..., 4] = bands[14][..., 4] - np.where(mask, 5, -4)
        for band, values in bands.items():
            np.save(made(f"{folder}/band_{band:02}.npy"), values)
        if number < 6:
            np.save(f"{folder}/human_pixel_masks.npy", mask[..., None].astype(np.int32))
        else:
            expected.append([str(10**18 + number), cloudseg.mask2rle(mask) or "-"])
    table("set/sample_submission.csv", [expected[0], *([name, "1 3 10 5"] for name, _ in expected[1:])])
    run = cloudseg.train("experiment=contrails", *SMALL, "resize=native")
    assert (run.score, run.summary["images"], len(run.catalog)) == (1, 2, 6)
    assert rows_of(run.submission) == expected
    check_the_pack(run, command)
    assert cloudseg.evaluate(run, data="set", split="validation").score == 1
    command("predict", run.path, "--images", "set/test", "--out", "masks", "--overlay")
    Path(f"set/train/{10**18}/band_11.npy").write_bytes(b"cut")
    with pytest.raises(cloudseg.CloudsegError, match=r"band_11\.npy"):
        cloudseg.train("experiment=contrails", *SMALL)
