"""Arrays and tables are read as the same data in files would be."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import cloudseg
from tests.api.conftest import QUICK
from tests.helpers import same_weights, save, slow_encode


def masks_in(dataset):
    return [dataset.catalog.masks(row) for row in range(len(dataset))]


@pytest.fixture
def files(discs):
    """A table of paths to the images, and to masks of their first class."""
    for number, (image, masks) in enumerate(zip(*discs)):
        save(Path(f"my photos/{number:02}.png"), image)
        save(Path(f"drawn/{number:02}.png"), masks[0] * 255)
    return pd.DataFrame(
        {"Image path": sorted(Path("my photos").iterdir()), "mask": sorted(map(str, Path("drawn").iterdir()))}
    )


FORMS = {
    "arrays": lambda images, masks: (images, masks),
    "booleans": lambda images, masks: (images, masks > 0),
    "lists": lambda images, masks: (list(images), list(masks)),
    "classes last": lambda images, masks: (images, masks.transpose(0, 2, 3, 1)),
    "torch": lambda images, masks: (torch.tensor(images).permute(0, 3, 1, 2) / 255, torch.tensor(masks).float()),
    "indices": lambda images, masks: (images, masks[:, 0] + 2 * masks[:, 1].astype(np.int64)),
    "grey": lambda images, masks: (images[..., 0], masks),
    "16 bits": lambda images, masks: (images * np.uint16(257), masks[:, 0] + 2 * masks[:, 1]),
    "pillow": lambda images, masks: (list(map(Image.fromarray, images)), list(masks)),
    "table": lambda images, masks: pd.DataFrame({"mask": list(masks), "image": list(images)}),
}


@pytest.mark.parametrize("form", FORMS)
def test_arrays_in_any_usual_form(form, discs):
    dataset = cloudseg.inspect(FORMS[form](*discs), classes=["left", "right"])
    assert dataset.classes == ["left", "right"]
    np.testing.assert_array_equal(masks_in(dataset), discs[1])
    np.testing.assert_allclose(dataset.table, discs[1].mean(axis=(2, 3)))


@pytest.mark.parametrize("classes", [1, 3, 4, 6])
def test_lists_of_several_sizes_and_any_number_of_classes(classes, discs):
    images = [image[: 30 + number % 7] for number, image in enumerate(discs[0])]
    planes = [np.array([np.roll(own[0], 3 * each, 1) for each in range(classes)]) for own in discs[1]]
    masks = [own[:, : len(image)] for image, own in zip(images, planes)]
    for found, true in zip(masks_in(cloudseg.inspect((images, masks))), masks, strict=True):
        np.testing.assert_array_equal(found, true)


def test_arrays_train_as_their_file_does_and_are_found_again(discs, capsys):
    np.savez("set.npz", images=discs[0], masks=discs[1])
    run = cloudseg.train(data=discs, **QUICK)
    assert same_weights(run, cloudseg.train(data="set.npz", output="other", **QUICK))
    capsys.readouterr()
    assert cloudseg.train(data=tuple(each.copy() for each in discs), **QUICK).path == run.path
    assert "already finished" in capsys.readouterr().out
    assert cloudseg.train(data=(discs[0], discs[1][::-1]), **QUICK).path != run.path


def test_a_table_of_paths_has_only_its_rows_and_keeps_its_folds(files, discs):
    table = files.assign(Fold=np.arange(20) // 2 % 2)[3:]
    run = cloudseg.train(data=table, fold=1, **QUICK)
    assert run.catalog.ids == [f"{number:02}.png" for number in range(3, 20)]
    assert sorted(run.oof) == [f"{number:02}.png" for number in range(3, 20) if number // 2 % 2]
    np.testing.assert_array_equal(run.catalog.masks(0), discs[1][3, :1])
    assert list(table) == ["Image path", "mask", "Fold"]


@pytest.mark.parametrize("with_arrays", [False, True])
def test_a_column_of_groups_keeps_them_together(with_arrays, files, discs):
    table = pd.DataFrame({"image": list(discs[0]), "mask": list(discs[1])}) if with_arrays else files
    run = cloudseg.train(data=table.assign(group=np.arange(20) % 7), folds=3, **QUICK)
    numbers = [int(Path(each).stem) for each in run.catalog.ids]
    assert len(set(zip(np.remainder(numbers, 7), run.folds))) == 7 and run.fold_count == 3


@pytest.mark.parametrize("way", ["paths", "folder", "index", "root"])
def test_a_table_of_rle(way, files, discs):
    rows = [
        (f"{number:02}.png", name, slow_encode(mask) if number else np.nan)
        for number, own in enumerate(discs[1][:15])
        for name, mask in zip("ab", own)
    ]
    table, where = pd.DataFrame(rows, columns=["ImageId", "ClassId", "EncodedPixels"]), {"images": "my photos"}
    if way == "paths":
        table, where = table.assign(ImageId="my photos/" + table.ImageId), {}
    elif way == "index":
        table = table.set_index("ImageId")
    elif way == "root":
        Path("download").mkdir()
        Path("my photos").rename("download/train_images")
        where = {"root": "download"}
    dataset = cloudseg.inspect(table, "data=generic", **where)
    np.testing.assert_array_equal(masks_in(dataset), discs[1][:15] * (np.arange(15) > 0)[:, None, None, None])


def test_volumes(discs):
    volumes = np.stack([np.roll(discs[0][:8, ..., 0], shift, 2) for shift in range(6)])
    labels = (volumes > 200).astype(np.uint8)
    run = cloudseg.train(data=(volumes, labels), folds=2, **QUICK | {"resize": "native"})
    masks = run.predict(volumes)
    assert masks.shape == (6, len(run.catalog.classes), 8, 40, 48) and run.catalog.noun == "volume"
    assert masks._repr_html_().count("<img") == 6 and run.predict(volumes[0])._repr_html_().count("<img") == 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda images, masks: (images, masks[1:]), "20 images and 19 masks"),
        (lambda images, masks: (images, masks[..., 1:]), r"Image 0 is uint8 \(40, 48, 3\), and its mask"),
        (lambda images, masks: (images, [None] * 20), "Image 0 is"),
        (lambda images, masks: images, "a pair"),
        (lambda images, masks: pd.DataFrame({"photo": ["a"], "truth": ["b"]}), "has the columns photo, truth"),
        (lambda images, masks: pd.DataFrame({"image": ["a.png"], "mask": ["b.png"]}), "'a.png', which is no file"),
        (lambda images, masks: pd.DataFrame({"image": [], "mask": []}), "no rows"),
    ],
)
def test_data_that_cannot_be_read(make, message, discs):
    with pytest.raises(cloudseg.CloudsegError, match=message):
        cloudseg.train(data=make(*discs), **QUICK)


def test_a_table_of_volume_files(discs):
    nibabel = pytest.importorskip("nibabel")
    rows = []
    for number in range(6):
        voxels = np.roll(discs[0][number : number + 8, ..., 0], number, 2)
        Path(f"case{number}").mkdir()
        rows.append([f"case{number}/scan.nii.gz", f"truth-{9 - number}.nii", number % 2, number % 2])
        for path, values in zip(rows[-1], (voxels, voxels > 200)):
            nibabel.save(nibabel.Nifti1Image(values.astype(np.uint8), np.eye(4)), path)
    table = pd.DataFrame(rows[1:], columns=["image", "label", "group", "fold"])
    run = cloudseg.train(data=table, **QUICK | {"resize": "native"})
    assert list(run.folds) == [1, 0, 1, 0, 1] and all(
        map(str.startswith, run.catalog.ids, (f"case{n}" for n in range(1, 6)))
    )
    true = [np.count_nonzero(nibabel.load(each).get_fdata()) for each in table.label]
    assert [run.catalog.masks(row)[-1].sum() for row in range(5)] == true
    assert run.predict(table.image)._repr_html_().count("<img") == 5
