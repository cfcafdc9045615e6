"""The competitions' presets, on drawn files in their layouts, from training to a checked submission."""

import csv
import json

import numpy as np
import pytest
import tifffile
from PIL import Image

import cloudseg
from tests.helpers import rows_of, slow_decode, slow_dice
from tests.scenes.conftest import NEAR, made, scene, tiled, write_set

SMALL = NEAR[1:]


def check_the_pack(run, command):
    """As the offline notebook calls it."""
    command("pack", run.path, "--out", "pack")
    command("predict", "pack", "--images", "set/test", "--out", "out.csv", "--sample", "set/sample_submission.csv")
    assert rows_of("out.csv") == rows_of(run.submission)


def test_hubmap_kidney(command):
    rows = ["id,encoding"]
    for number in range(6):
        image, labels = (each.repeat(2, 0).repeat(2, 1) for each in scene((200, 240), number, 20))
        first = image.transpose(2, 0, 1)
        values, options = [
            (image, {}),
            (first[None, None], {"photometric": "rgb", "planarconfig": "separate"}),
            (first, {"photometric": "minisblack"}),
        ][number % 3]
        name = f"{number}e2425f28"
        tiled(f"set/{'test' if number == 5 else 'train'}/{name}.tiff", values, **options)
        if number < 5:
            rows.append(f"{name},{cloudseg.mask2rle(labels > 0)}")
            ring = [[0, 0], [9, 0], [9, 9], [0, 0]]
            for file in (name, f"{name}-anatomical-structure"):
                feature = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}}
                made(f"set/train/{file}.json").write_text(json.dumps([feature]))
    made("set/train.csv").write_text("\n".join(rows))
    made("set/sample_submission.csv").write_text(f"id,predicted\n{name},\n")
    made("set/HuBMAP-20-dataset_information.csv").write_text("image_file,width_pixels\n")
    run = cloudseg.train("experiment=hubmap_kidney", *SMALL, "tiles.size=64x64", "tiles.step=48")
    assert len(run.catalog.members) == 5 and run.score > 0.6
    header, (written, runs) = csv.reader(run.submission.read_text().splitlines())
    assert (header, written) == (["id", "predicted"], name)
    assert slow_dice(slow_decode(runs, labels.shape), labels > 0) > 0.6
    check_the_pack(run, command)


@pytest.mark.slow
def test_vesuvius(command):
    for number, folder in enumerate(["train/1", "train/2", "train/3", "test/a"]):
        image, labels = scene((300 + 20 * number, 340), number)
        valid = np.ones(labels.shape, bool)
        valid[:, :90] = False
        for index in range(26, 36):
            band = image[..., 0 if index == 27 else 1].astype(np.uint16) * 257
            tifffile.imwrite(made(f"set/{folder}/surface_volume/{index:02}.tif"), band)
        Image.fromarray(valid).save(f"set/{folder}/mask.png")
        if number < 3:
            Image.fromarray(labels > 0).save(f"set/{folder}/inklabels.png")
            Image.fromarray(image[..., 0]).save(f"set/{folder}/ir.png")
            made(f"set/{folder}/inklabels_rle.csv").write_text("Id,Predicted\n1,1 1\n")
    made("set/sample_submission.csv").write_text("Id,Predicted\na,1 1 5 1\n")
    run = cloudseg.train("experiment=vesuvius", *SMALL, "tiles.size=32x32", "tiles.step=24", "predict.turns=false")
    assert run.catalog.reading.channels == 8 and run.catalog.target.ignores and len(run.catalog.cases) == 3
    header, (written, runs) = csv.reader(run.submission.read_text().splitlines())
    mask = slow_decode(runs, labels.shape, "C")
    assert (header, written) == (["Id", "Predicted"], "a")
    assert not mask[~valid].any() and slow_dice(mask, (labels > 0) & valid) > 0.6
    check_the_pack(run, command)


@pytest.mark.parametrize(("count", "expected"), [(1, "data.regions=true"), (6, "folds=5")])
def test_auto_plans_regions_for_one_image_and_folds_for_several(count, expected, command):
    write_set(count)
    plan = command("inspect", "experiment=auto", "data.root=set").splitlines()
    settings = next(line for line in reversed(plan) if "trainer.lr" in line).split()
    assert expected in settings and "tiles=random" in settings and ("data.regions=true" in settings) == (count == 1)
