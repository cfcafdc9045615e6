import csv
import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from skimage.measure import label, regionprops
from skimage.segmentation import clear_border

import cloudseg
from cloudseg.system.errors import CloudsegWarning
from tests.helpers import save
from tests.results.conftest import SIZE, discs, train
from tests.scenes import conftest as scenes
from tests.volumes import conftest as volumes

PROPERTIES = {
    "diameter": "equivalent_diameter_area",
    "perimeter": "perimeter",
    "major_axis": "axis_major_length",
    "minor_axis": "axis_minor_length",
}


def read(path="table.csv"):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def objects_of(mask, probabilities, structure=None):
    """Each one's area, mean probability, centre, and first and last pixel, by SciPy."""
    labels, count = ndimage.label(mask, structure)
    places = [np.argwhere(labels == number) for number in range(1, count + 1)]
    rows = [[len(at), *at.min(0), *at.max(0), *at.mean(0), probabilities[tuple(at.T)].mean()] for at in places]
    return np.array(sorted(rows))


def as_listed(rows, axes):
    names = ["area", *(axis + end for end in ("_min", "_max", "") for axis in axes), "confidence"]
    return np.array(sorted([float(row[name]) for name in names] for row in rows))


def test_each_image_is_measured_as_its_mask_is(run, command):
    save(Path("new/=blank.png"), np.full((*SIZE, 3), 70, np.uint8))
    save(Path("new/discs.png"), scenes.scene(SIZE, 50, discs=5)[0])
    printed = command("predict", run.path, "--images", "new", "--out", "masks", "--table", "table.csv")
    assert "least sure of" in printed
    blank, row = read()
    assert (blank["image"], blank["area"], blank["objects"], blank["confidence"]) == ("'=blank.png", "0", "0", "")
    (file,) = Path("masks").rglob("discs.png")
    mask, (likely,) = np.array(Image.open(file)) > 0, cloudseg.load(run).probabilities("new/discs.png")
    assert (int(row["area"]), int(row["objects"])) == (mask.sum(), ndimage.label(mask)[1]) and mask.any()
    expected_dice = 2 * likely[mask].sum() / (mask.sum() + likely[likely > 0.05].sum())
    found = [float(row[name]) for name in ("share", "confidence", "uncertainty")]
    assert found == pytest.approx([mask.mean(), likely[mask].mean(), 1 - expected_dice], abs=1e-4)
    assert float(blank["uncertainty"]) == pytest.approx(
        cloudseg.load(run).probabilities("new/=blank.png").max(), abs=1e-4
    )

    command("predict", run.path, "--images", "new", "--table", "table.csv", "--objects", "--overlay")
    assert np.allclose(as_listed(read(), "yx"), objects_of(mask, likely), atol=0.006)
    assert Path("table-overlays/discs.jpg").exists()


@pytest.mark.parametrize("size", [[], ["--size", "24x32"]], ids=["own size", "half"])
def test_real_areas_follow_each_images_spacing(run, command, size):
    image = scenes.scene(SIZE, 50, discs=5)[0]
    scenes.geotiff("new/a.tif", image)
    save(Path("new/b.png"), image)
    command("predict", run.path, "--images", "new", "--table", "table.csv", *size)
    mapped, plain = read()
    assert float(mapped["area_m2"]) == int(mapped["area"]) * (1 if size else 0.25) > 0 and plain["area_m2"] == ""


@pytest.mark.parametrize("task", [(), ("task=instances", "model.arch=tests.plugins.Near"), scenes.MULTICLASS], ids=str)
def test_a_scene_is_measured_in_bands_while_its_mask_is_written(task, command, monkeypatch):
    for module in ("bands", "band_objects"):
        monkeypatch.setattr(f"cloudseg.inference.{module}.BAND_PIXELS", 20_000)
    scenes.write_set(numbered="task=instances" in task)
    run = scenes.trained(*scenes.TILES, *task)
    arguments = "predict", run.path, "--images", "set/images", "--table", "table.csv"
    command(*arguments, "--objects", "--out", "out", "--format", "geotiff", "--overlay")
    rows, written = read(), tifffile.imread("out/s0.tif")
    assert sum(int(row["area"]) for row in rows) == np.count_nonzero(written) > 0
    if "task=instances" in task:
        assert len(rows) == len(np.unique(written)) - 1
    else:
        likely = cloudseg.load(run).probabilities("set/images/s0.tif")[-1]
        assert np.allclose(as_listed(rows, "yx"), objects_of(written > 0, likely), atol=0.006)
    command(*arguments)
    assert [row["objects"] for row in read()] == [str(len(rows))]


def test_a_volume_is_measured_on_its_files_own_axes(command):
    volumes.decathlon()
    run = volumes.train()
    volumes.nifti("new/a.nii.gz", volumes.volume(9)[0], orientation=np.array([[2, -1], [0, 1], [1, -1]]))
    command("predict", run.path, "--images", "new", "--out", "out", "--table", "table.csv", "--objects")
    labels = np.asarray(nibabel.load("out/a.nii.gz").dataobj)
    for name, value, likely in zip(["head", "tail"], [3, 7], cloudseg.load(run).probabilities("new/a.nii.gz")[-2:]):
        rows = [row for row in read() if row["class"] == name]
        assert rows and all(float(row["volume_mm3"]) == int(row["area"]) for row in rows)  # A voxel is 2x1x0.5 mm.
        assert np.allclose(as_listed(rows, "ijk"), objects_of(labels == value, likely, np.ones((3, 3, 3))), atol=0.006)
    command("predict", run.path, "--images", "new", "--table", "table.csv")
    assert [row["class"] for row in read()] == ["head", "tail"] and "image_uncertainty" in read()[0]


def test_mistaken_arguments_are_refused_and_a_json_file_is_cocos(command):
    discs(4)
    Path("set/notes.csv").write_text("mine")
    start = "predict", train().path, "--images", "set/images"
    for arguments, words in {
        (): "Say what to write",
        ("--out", "a.csv", "--table", "a.csv"): "are both",
        ("--out", "a", "--objects"): "Add --table",
        ("--table", "a.xlsx"): "ends in .csv",
        ("--table", "a.csv", "--format", "coco"): "Add --out",
        ("--table", "set/notes.csv"): "would overwrite",
        ("--out", "a.geojson"): "is a folder",
    }.items():
        assert words in command(*start, *arguments, status=1)
    assert Path("set/notes.csv").read_text() == "mine"
    command(*start, "--out", "pred.json")
    assert len(json.loads(Path("pred.json").read_text())["images"]) == 4


def lengths_by_skimage(mask, names, spacing=None, connectivity=1):
    regions = regionprops(label(mask, connectivity=connectivity), spacing=spacing)
    return np.array(sorted([getattr(each, PROPERTIES[name]) for name in names] for each in regions))


def listed(names, unit=""):
    return np.array(sorted([float(row[name + unit]) for name in names] for row in read()))


def test_lengths_are_those_of_scikit_image(run, command):
    image = scenes.scene(SIZE, 50, discs=5)[0]
    image[:3, 10:30] = image.reshape(-1, 3)[image[..., 0].argmax()]
    save(Path("new/a.png"), image)
    (mask,) = run.predict("new/a.png")
    arguments = "predict", run.path, "--images", "new", "--table", "table.csv", "--objects"
    command(*arguments, "--pixel-size", "0.5µm")
    expected = lengths_by_skimage(mask, PROPERTIES)
    assert np.allclose(listed(PROPERTIES), expected, atol=1e-3) and np.allclose(
        listed(PROPERTIES, "_um"), expected / 2, 1e-5
    )
    numbers = label(mask, connectivity=1)
    on_border = len(np.unique(numbers)) - len(np.unique(clear_border(numbers)))
    assert sum(row["on_border"] == "True" for row in read()) == on_border > 0

    command(*arguments, "--pixel-size", "2x0.5um")
    names = ["diameter", "major_axis", "minor_axis"]
    assert np.allclose(listed(names, "_um"), lengths_by_skimage(mask, names, (2, 0.5)), 1e-5)
    assert {row["perimeter_um"] for row in read()} == {""}


def test_small_objects_are_left_out_and_the_rest_keep_their_numbers(run, command):
    save(Path("new/a.png"), scenes.scene(SIZE, 50, discs=5)[0])
    arguments = "predict", run.path, "--images", "new", "--table", "table.csv", "--pixel-size", "0.1mm"
    command(*arguments, "--objects")
    least = sorted({int(row["area"]) for row in read()})[1]
    kept = [row for row in read() if int(row["area"]) >= least]
    for size in (least, f"{least / 100}mm²", f"{least * 10**4} um2"):
        command(*arguments, "--objects", "--min-size", size)
        assert read() == kept
    command(*arguments, "--min-size", least)
    assert [(int(row["objects"]), int(row["area"])) for row in read()] == [
        (len(kept), sum(int(row["area"]) for row in kept))
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--pixel-size 5", "a length with its unit"),
        ("--pixel-size 1x1x1mm", "each of the 2 axes"),
        ("--min-size 5um", "as 20um2"),
        ("--min-size 5um2", "Add --pixel-size"),
    ],
)
def test_sizes_that_cannot_be_used(flags, message, run, command):
    assert message in command(
        "predict", run.path, "--images", "set/images", "--table", "t.csv", *flags.split(), status=1
    )


def test_a_files_own_spacing_comes_first_and_that_is_said(run, command):
    scenes.geotiff("new/a.tif", scenes.scene(SIZE, 50, discs=5)[0])
    with pytest.warns(CloudsegWarning, match="their own, such as a.tif"):
        command("predict", run.path, "--images", "new", "--table", "table.csv", "--pixel-size", "3m")
    assert float(read()[0]["area_m2"]) == int(read()[0]["area"]) / 4


def test_lengths_in_a_volume(command):
    for number in range(4):
        for folder, values in zip(("images", "labels"), volumes.volume(number)):
            volumes.stack(f"set/{folder}/{number}.tif", values)
    run = volumes.train("data.volumes=true")
    command(
        "predict",
        run.path,
        "--images",
        "set/images/0.tif",
        "--table",
        "table.csv",
        "--objects",
        "--pixel-size",
        "3x1x0.5mm",
    )
    names, masks = ["diameter", "major_axis", "minor_axis"], run.predict("set/images/0.tif")
    drawn = [mask for name, mask in zip(run.catalog.classes, masks) if name != "background" and mask.any()]
    expected = sorted(row for mask in drawn for row in lengths_by_skimage(mask, names, (3, 1, 0.5), 3).tolist())
    assert np.allclose(listed(names, "_mm"), expected, 1e-5)


def test_evaluate_counts_true_and_predicted_objects(run):
    image, labels = scenes.scene(SIZE, 50, discs=5)
    truth = labels > 0
    truth.flat[ndimage.binary_dilation(truth, iterations=2).argmin()] = True
    (row,) = cloudseg.evaluate(run, data=([image], [truth]), include_seen=True).by_case.to_dict("records")
    assert row["true objects"] == ndimage.label(truth)[1] == ndimage.label(labels > 0)[1] + 1
    assert row["predicted objects"] == ndimage.label(run.predict(image)[0])[1]
