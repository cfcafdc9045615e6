"""Every format and layout gives the same volumes, and what cannot be read is named."""

import gzip
import json
import shutil
import tracemalloc
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image

import cloudseg
from cloudseg import CloudsegError
from cloudseg.system.errors import CloudsegWarning
from tests.volumes.conftest import (
    AFFINE,
    SHAPE,
    SPACING,
    decathlon,
    made,
    nifti,
    nrrd,
    prepare,
    series,
    stack,
    train,
    volume,
)

TURNED = np.array([[2, -1], [0, 1], [1, -1]])


def pictures(pattern, values):
    for index, plane in enumerate(values):
        Image.fromarray(plane.astype(np.uint16 if plane.itemsize > 1 else np.uint8)).save(made(pattern.format(index)))


def appended(path, values):
    for plane in values:
        tifffile.imwrite(made(path), plane, append=True)


def imagej(path, values):
    stack(path, values, imagej=True, resolution=(2, 1), metadata={"axes": "ZYX", "spacing": 2, "unit": "mm"})


LAYOUTS = {
    "decathlon": lambda n, a, b: (nifti(f"set/imagesTr/c_{n}.nii.gz", a), nifti(f"set/labelsTr/c_{n}.nii.gz", b)),
    "nnunet": lambda n, a, b: (nifti(f"set/D/imagesTr/c_{n}_0000.nii.gz", a), nifti(f"set/D/labelsTr/c_{n}.nii.gz", b)),
    "kits": lambda n, a, b: (nifti(f"set/c_{n}/imaging.nii", a), nifti(f"set/c_{n}/segmentation.NII", b)),
    "lits": lambda n, a, b: (nifti(f"set/volume-{n}.nii", a), nifti(f"set/segmentation-{n}.nii", b.astype(float))),
    "beside": lambda n, a, b: (nifti(f"set/c{n}.nii", a), nifti(f"set/c{n}_gt.nii", b, orientation=TURNED)),
    "nrrd": lambda n, a, b: (nrrd(f"set/images/{n}.nrrd", a), nrrd(f"set/masks/{n}.seg.nrrd", b)),
    "mixed": lambda n, a, b: (nrrd(f"set/mri/{n}.nrrd", a), nifti(f"set/masks/{n}.nii", b, orientation=TURNED)),
    "dicom": lambda n, a, b: (series(f"set/images/c{n}", a), nifti(f"set/labels/c{n}.nii", b, orientation=TURNED)),
    "imagej": lambda n, a, b: (imagej(f"set/images/{n}.tif", a), imagej(f"set/masks/{n}.tif", b)),
    "stacks": lambda n, a, b: (stack(f"set/images/{n}.tif", a, compression="lzw"), stack(f"set/masks/{n}.tif", b)),
    "appended": lambda n, a, b: (appended(f"set/images/{n}.tiff", a), appended(f"set/masks/{n}.tiff", b)),
    "slices": lambda n, a, b: (pictures(f"set/images/c{n}/{{}}.png", a), pictures(f"set/masks/c{n}/{{}}.png", b)),
    "flat": lambda n, a, b: (pictures(f"set/images/c{n}_{{}}.png", a), pictures(f"set/masks/c{n}_{{}}.png", b)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_volumes(layout):
    for number in range(3):
        LAYOUTS[layout](number, *volume(number))
    Path("set/._c_0.nii.gz").write_bytes(b"from macOS")
    store = prepare(**({"volumes": True} if layout in ("slices", "flat") else {}))
    assert len(store) == 3 and len(store.classes) == 2
    for number, (image, masks) in enumerate(store):
        values, labels = volume(number)
        assert np.abs(image[..., 0] - values * 0.255).max() <= 0.5
        assert np.array_equal(masks, [labels == 3, labels == 7])
    assert store.catalog.entries[0].grid.spacing == (
        None if layout in ("stacks", "appended", "slices", "flat") else SPACING
    )


@pytest.mark.parametrize("form", ["nnunet", "brats", "folders", "4-D"])
def test_modalities_become_channels(form):
    for number in range(3):
        image, labels = volume(number)
        both = image, 1000 - image
        if form == "4-D":
            nifti(f"set/images/c{number}.nii", np.stack(both, 3))
        for name, values in zip(
            ("0000", "0001") if form == "nnunet" else ("flair", "t1"), both if form != "4-D" else ()
        ):
            path = f"set/{name}/c{number}.nii" if form == "folders" else f"set/images/c{number}_{name}.nii"
            nifti(path, values, orientation=TURNED if name == "t1" else None)
        nifti(f"set/labels/c{number}.nii", labels)
    image, _ = prepare()[1]
    assert np.abs(image - np.stack([volume(1)[0], 1000 - volume(1)[0]], 3) * 0.255).max() <= 0.5
    assert np.array_equal(prepare(bands=[1])[1][0], image[..., 1:])
    if form == "nnunet":
        Path("set/images/c1_0001.nii").unlink()
        with pytest.raises(CloudsegError, match=r"c1_0000\.nii.*modality"):
            prepare()


@pytest.mark.parametrize(
    ("described", "keys", "classes"),
    [
        (None, {}, ["3", "7"]),
        ({"0": "Background", "3": "head", "7": "tail"}, {}, ["head", "tail"]),
        ({"background": 0, "head": 3, "ignore": 7}, {}, ["head"]),
        ({"background": 0, "whole": [3, 7], "tail": [7]}, {}, ["whole", "tail"]),
        ({"0": "background", "3": "head", "7": "tail"}, {"values": {3: "all", 7: "all"}}, ["all"]),
        (None, {"classes": ["a", "b"]}, ["a", "b"]),
        (None, {"ignore": 7}, ["mask"]),
    ],
)
def test_class_names(described, keys, classes):
    decathlon(names=False)
    if described:
        Path("set/dataset.json").write_text(json.dumps({"labels": described}), encoding="utf-8-sig")
    store = prepare(**keys)
    assert store.classes == classes
    ignored = volume(0)[1] == 7 if "ignore" in (described or keys) else np.zeros(SHAPE)
    assert np.array_equal(store.ignored(0).reshape(SHAPE), ignored)


def test_a_value_without_a_name_is_refused():
    decathlon(values=(3, 9))
    with pytest.raises(CloudsegError, match=r"(?s)no class is named for: 9.*data\.values"):
        prepare()


def test_ct_has_one_window_from_its_foreground_and_mri_one_for_each_volume():
    for number, gain in enumerate((1, 30, 1)):
        image, labels = volume(number)
        nifti(f"mri/images/{number}.nii", image.astype(np.float32) * gain)
        ct = np.where(labels > 0, image // 5 + 100 * number, np.where(image < 30, -1000, 0)).astype(np.int16)
        ct[0, 0, 0] = 3000
        nifti(f"ct/images/{number}.nii", ct)
        for root in ("mri", "ct"):
            nifti(f"{root}/masks/{number}.nii", labels)
    assert all(image.max() == 255 and image[0].max() < 16 for image, _ in prepare("mri"))
    store = prepare("ct")
    assert store.catalog.reading.volume_windows == ((30, 474),)  # 104 to 400, and a quarter more each way.
    assert [image[masks[1] > 0].max() for image, masks in store] == [98, 155, 212]


def test_a_label_on_another_grid():
    decathlon()
    path, labels = "set/labelsTr/organ_001.nii.gz", volume(1)[1]
    cropped = AFFINE @ [[0.5, 0, 0, 0.75], [0, 1, 0, 1], [0, 0, 1, 0], [0, 0, 0, 1]]
    for values, affine, warning in [
        (labels[:, 1:, 1:].repeat(2, 2), cropped, "resampled"),
        (labels, np.eye(4), "blank"),
    ]:
        nifti(path, values, affine)
        with pytest.warns(CloudsegWarning, match=f"organ_001.*{warning}"):
            assert np.array_equal(prepare()[1][1], [labels == 3, labels == 7])
    nifti(path, labels, AFFINE + np.eye(4, k=3) * 100)
    with pytest.raises(CloudsegError, match=r"organ_001.*100% of its labelled voxels lie outside"):
        prepare()
    nifti(path, labels[1:], None)
    with pytest.raises(CloudsegError, match=r"organ_001.*do not say how"):
        prepare()


def test_pages_are_bands_and_classes_where_they_were_before():
    for number in range(3):
        image, labels = volume(number)
        for root, pages in (("few", 3), ("five", 5)):
            stack(f"{root}/images/{number}.tif", image[2 : 2 + pages])
            stack(f"{root}/masks/{number}.tif", (labels[2 : 2 + pages] > 0) * np.uint8(255))
        stack(f"one/images/{number}.tif", image[4])
        stack(f"one/masks/{number}.tif", (labels[2:8] > 0) * np.uint8(255))
    with pytest.raises(CloudsegError, match=r"data\.volumes=true"):
        prepare("few")
    assert [each.shape for each in prepare("few", volumes=False)[0]] == [(16, 20, 3), (3, 16, 20)]
    assert prepare("few", volumes=True)[0][1].shape == (1, 3, 16, 20)
    assert prepare("five")[0][1].shape == (1, 5, 16, 20)
    assert prepare("five", bands=[0, 1, 2, 3, 4])[0][1].shape == (5, 16, 20)
    assert prepare("one")[0][1].shape == (6, 16, 20)


def test_slices_that_were_saved_as_images_stay_images():
    decathlon()
    pictures("set/images/c_{}.png", volume(0)[0])
    pictures("set/masks/c_{}.png", volume(0)[1])
    assert len(prepare()) == SHAPE[0] and prepare().axes == 2


@pytest.mark.parametrize("layout", ["decathlon", "lits", "nrrd", "stacks", "imagej", "appended"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.5, 0.9])
def test_a_cut_file_is_named(layout, kept):
    for number in range(3):
        LAYOUTS[layout](number, *volume(number))
    path = next(each for each in sorted(Path("set").rglob("*1.*")) if "images" in str(each) or "volume" in each.name)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(CloudsegError, match=f"{path}: "):
        prepare()
    with pytest.warns(CloudsegWarning, match="Skipped 1"):
        assert len(prepare(skip_bad=True)) == 2


def test_a_wrong_checksum_is_named_and_a_wrong_extension_is_not():
    path = decathlon() / "imagesTr/organ_001.nii.gz"
    expected, plain = prepare()[1][0], gzip.decompress(path.read_bytes())
    path.write_bytes(plain)
    assert np.array_equal(prepare()[1][0], expected)
    damaged = bytearray(gzip.compress(plain, 0))
    damaged[2000] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(CloudsegError, match=r"organ_001.*damaged"):
        prepare()


@pytest.mark.parametrize(("side", "message"), [(30000, "over the limit of 4,000,000,000"), (1500, "too short")])
def test_a_huge_header_is_refused_before_memory_is_taken(side, message):
    path = decathlon() / "imagesTr/organ_001.nii.gz"
    header = nibabel.load(path).header
    header.set_data_shape((side,) * 3)
    path.write_bytes(gzip.compress(header.binaryblock + bytes(5000)))
    tracemalloc.start()
    try:
        with pytest.raises(CloudsegError, match=f"organ_001.*{message}"):
            prepare()
        assert tracemalloc.get_traced_memory()[1] < 1e8
    finally:
        tracemalloc.stop()


def test_a_dicom_series_with_a_gap_is_refused_and_a_patient_is_a_group():
    for number in range(4):
        image, labels = volume(number)
        series(f"set/images/s{number}", image, patient=f"person {number // 2}")
        nifti(f"set/labels/s{number}.nii", labels)
    assert train().catalog.units.tolist() == [0, 0, 1, 1]
    assert "person" not in next(Path("cache").glob("*/catalog.jsonl")).read_text()
    shutil.rmtree("set/images/s1")
    series("set/images/s1", volume(1)[0], skip=5)
    with pytest.raises(CloudsegError, match=r"s1.*4 mm apart, and most slices 2 mm"):
        prepare()


def test_missing_partners_are_named():
    decathlon()
    Path("set/labelsTr/organ_001.nii.gz").unlink()
    assert prepare().ids == ["organ_000", "organ_002", "organ_003"]
    Path("set/imagesTr/organ_002.nii.gz").unlink()
    with pytest.raises(CloudsegError, match=r"labelsTr/organ_002.*no image"):
        prepare()


def test_slices_without_a_label_are_ignored_on_request():
    for number in range(2):
        LAYOUTS["slices"](number, *volume(number))
    Path("set/masks/c1/4.png").unlink()
    with pytest.raises(CloudsegError, match=r"c1/4\.png"):
        prepare(volumes=True)
    ignored = prepare(volumes=True, unlisted="skip").ignored(1).reshape(SHAPE)
    assert ignored[4].all() and ignored.sum() == ignored[4].size


def test_a_stack_stays_within_its_volume_and_empty_slices_are_drawn_less():
    decathlon()
    store = prepare()
    volumes = list(store)
    for axis in range(3):
        slices = store.slices(axis, neighbours=2)
        assert len(slices) == 4 * SHAPE[axis]
        expected = set()
        for image, masks in volumes:
            padded = np.pad(np.moveaxis(image[..., 0], axis, 2), ((0, 0), (0, 0), (2, 2)), "edge")
            expected |= {
                (padded[..., at : at + 5].tobytes(), masks.take(at, 1 + axis).tobytes()) for at in range(SHAPE[axis])
            }
        assert {(image.tobytes(), masks.tobytes()) for image, masks in slices} == expected
    filled = sum(masks.any(axis=(0, 2, 3)).sum() for _, masks in volumes)
    loader = cloudseg.Loader(store.slices(empty=0.25), 100, normalize=False, shuffle=False)
    (first, masks), (second, _) = (next(iter(loader)) for _ in range(2))
    assert masks.flatten(1).any(1).sum() == filled and len(masks) == filled + round((48 - filled) / 4)
    assert first[:filled].equal(second[:filled]) and not first.equal(second)


@pytest.mark.parametrize(("resize", "shape"), [("0.5mm", (48, 32, 20)), ("2x2x1mm", (12, 8, 10)), ("8x8", (12, 8, 8))])
def test_a_tier_keeps_masks_on_their_images(resize, shape):
    decathlon()
    image, masks = cloudseg.prepare("set", resize, "nearest", "cache")[0]
    assert image.shape == (*shape, 1) and np.array_equal(masks[1], image[..., 0] == 255)


def test_downloads_as_they_come():
    for number in range(4):
        image, labels = volume(number)
        nifti(f"lits/volume_pt{number // 2 + 1}/volume-{number}.nii", image)
        nifti(f"lits/segmentations/segmentation-{number}.nii", labels)
        case = f"acdc/training/patient00{number}/patient00{number}"
        nifti(f"{case}_4d.nii.gz", np.stack([image] * (number + 2), 3))
        nifti(f"{case}_frame0{number + 1}.nii.gz", image)
        nifti(f"{case}_frame0{number + 1}_gt.nii.gz", labels)
        for file in list(series(f"scanner/images/{number}", image).iterdir()):
            file.rename(file.with_name(f"IM{file.stem}"))
        nifti(f"scanner/labels/{number}.nii", labels)
    for root in ("lits", "acdc", "scanner"):
        store = prepare(root)
        assert len(store) == 4
        assert all(np.array_equal(masks[1], image[..., 0] == 255) for image, masks in store)
    decathlon("tasks/Task01"), decathlon("tasks/Task02")
    with pytest.raises(CloudsegError, match="several data sets"):
        prepare("tasks")


def test_other_masks_never_become_channels():
    decathlon()
    for number in range(4):
        nifti(f"set/predicted/organ_{number:03}.nii.gz", volume(number)[1])
        for name in ("kidney_instance-1_annotation-1", "kidney_instance-1_annotation-2"):
            nifti(f"set/instances/organ_{number:03}/{name}.nii.gz", volume(number)[1])
    assert prepare().channels == 1
    Path("set/predicted").rename("set/roi")
    with pytest.raises(CloudsegError, match=r"(?s)roi/organ_000.*looks like a mask.*data\.bands=\[0\]"):
        prepare()
    assert prepare(bands=[0]).channels == 1


def test_names_that_mislead():
    for number in range(3):
        image, labels = volume(number)
        nifti(f"seg/imagesTr/SegTHOR_{number}_0000.nii", image), nifti(f"seg/labelsTr/SegTHOR_{number}.nii", labels)
        nifti(f"split/images/train_{number}.nii", image), nifti(f"split/labels/train_{number}.nii", labels)
        nifti(f"split/images/test_{number}.nii", volume(9)[0])
        pictures(f"first/images/slice_{{}}_case{number}.png", image)
        pictures(f"first/masks/slice_{{}}_case{number}.png", labels)
    for store in (prepare("seg"), prepare("split"), prepare("first", volumes=True)):
        assert [masks[1].tolist() for _, masks in store] == [(volume(number)[1] == 7).tolist() for number in range(3)]
        assert all(np.array_equal(masks[1], image[..., 0] == 255) for image, masks in store)
    assert prepare("seg").ids[0] == "SegTHOR_0" and len(prepare("split", split="test")) == 3
    nifti("split/raw/train_1.nii", image)
    with pytest.raises(CloudsegError, match="could each be the image"):
        prepare("split")


def test_the_spacing_of_a_file_whose_sform_has_none_and_one_that_was_typed():
    for number in range(2):
        for folder, values in zip(("images", "labels"), volume(number)):
            image = nibabel.Nifti1Image(values.T, AFFINE)
            image.set_sform(np.diag([-1, -1, 1, 1]), update_affine=False)
            image.header.set_zooms(SPACING[::-1])
            nibabel.save(nibabel.Nifti1Image(values.T, None, image.header), made(f"set/{folder}/{number}.nii"))
    assert np.abs(nibabel.load("set/images/0.nii").affine).max() == 1
    with pytest.warns(CloudsegWarning, match="voxel_size has no effect"):
        assert prepare(voxel_size="3x3x3mm").catalog.entries[0].grid.spacing == SPACING


def test_a_volume_that_is_not_in_hounsfield_units_is_refused_among_ct():
    for number in range(3):
        image, labels = volume(number)
        nifti(
            f"set/images/{number}.nii", np.where(image < 30, -1000, image // 5).astype(np.int16) + 1024 * (number == 2)
        )
        nifti(f"set/labels/{number}.nii", labels)
    with pytest.raises(CloudsegError, match="2.nii.*not CT in Hounsfield"):
        prepare()


def test_volumes_that_the_sample_names_are_not_trained_on_as_empty():
    for number in range(3):
        pictures(f"set/images/c{number}/s{number}_{{}}.png", volume(number)[0])
    rows = [f"s{n}_{at},a,{cloudseg.mask2rle(plane > 0)}" for n in (0, 1) for at, plane in enumerate(volume(n)[1])]
    Path("set/train.csv").write_text("\n".join(["ImageId,ClassId,EncodedPixels", *rows]))
    Path("set/sample_submission.csv").write_text("ImageId,ClassId,EncodedPixels\ns2_0,a,\n")
    store = prepare(volumes=True)
    assert store.ids == ["c0", "c1"] and np.array_equal(store[1][1][0], volume(1)[1] > 0)
