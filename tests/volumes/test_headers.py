"""What the headers of volumes say: units, shear, forms, frames and segments."""

import json
import shutil
from pathlib import Path

import nibabel
import nrrd as pynrrd
import numpy as np
import pydicom
import pytest
import tifffile

from cloudseg.kinds.volume.formats.scan import open_file
from cloudseg.system.errors import CloudsegError, CloudsegWarning
from tests.helpers import noise, save
from tests.volumes.conftest import AFFINE, SPACING, decathlon, made, nifti, prepare, series, train, volume


def assert_is_volume(store, at=1, classes=("3", "7")):
    assert np.corrcoef(store[at][0].ravel(), volume(at)[0].ravel())[0, 1] > 0.999
    for name, value in zip(classes, (3, 7), strict=True):
        assert np.array_equal(store[at][1][store.classes.index(name)], volume(at)[1] == value)


@pytest.mark.parametrize("seed", range(12))
def test_a_voxels_volume_on_any_grid(seed):
    random = np.random.default_rng(seed)
    affine = np.eye(4)
    affine[:3] = random.normal(size=(3, 4)) * 0.3 + np.eye(4)[:3] * random.uniform(1, 4, 4)
    image = nibabel.Nifti1Image(np.zeros((4, 5, 6), np.uint8), affine)
    image.header.set_xyzt_units("micron")
    nibabel.save(image, "a.nii")
    units = {"space units": ["mm", "um", "cm"], "space": "RAS", "space directions": affine[:3, :3].T}
    pynrrd.write("a.nrrd", np.zeros((4, 5, 6), np.uint8), units)
    true = abs(np.linalg.det(nibabel.load("a.nii").affine))
    assert [np.prod(open_file(Path(each)).spacing) for each in ("a.nii", "a.nrrd")] == pytest.approx(
        [true * 1e-9, true * 0.01], rel=1e-4, abs=0
    )


def test_a_unit_for_each_axis():
    values = np.zeros((5, 6, 7), np.uint8)
    pynrrd.write("a.nrrd", values.T, {"spacings": [500, 0.1, 2], "units": ["microns", "cm", "mm"]})
    sizes = {
        "PhysicalSizeX": 500,
        "PhysicalSizeY": 1,
        "PhysicalSizeYUnit": "mm",
        "PhysicalSizeZ": 2e6,
        "PhysicalSizeZUnit": "nm",
    }
    tifffile.imwrite("a.tif", values, ome=True, metadata={"axes": "ZYX"} | sizes)
    about = {"axes": "ZYX", "unit": "mm", "zunit": "micron", "spacing": 2000}
    tifffile.imwrite("b.tif", values, imagej=True, resolution=(2, 1), metadata=about)
    assert {open_file(Path(each)).spacing for each in ("a.nrrd", "a.tif", "b.tif")} == {SPACING}


@pytest.mark.parametrize("how", ["shared qform", "blank", "typed"])
def test_a_label_that_stays_on_its_voxels(how):
    moved = AFFINE + np.eye(4)[:, [3]][::-1] * [0, 0, 0, 2]
    for number in range(2):
        image, labels = volume(number)
        registered = nibabel.Nifti1Image(image.T, AFFINE)
        registered.set_qform(moved if how == "shared qform" else AFFINE, 1), registered.set_sform(AFFINE, 2)
        nibabel.save(registered, made(f"set/images/{number}.nii"))
        nifti(f"set/labels/{number}.nii", labels, np.diag([0.5, 1, 2, 1]) if how == "blank" else moved)
    assert_is_volume(prepare(**{"label_grid": "voxels"} if how == "typed" else {}))


def dicom_file(path, values=None, **tags):
    file = pydicom.Dataset()
    file.SOPClassUID, file.SOPInstanceUID = pydicom.uid.EnhancedMRImageStorage, pydicom.uid.generate_uid()
    file.file_meta = pydicom.dataset.FileMetaDataset()
    file.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    if values is not None:
        file.set_pixel_data(np.ascontiguousarray(values), "MONOCHROME2", 16)
    file.update({"SeriesInstanceUID": pydicom.uid.generate_uid()} | tags)
    file.save_as(made(path), enforce_file_format=True)


def group(**sequences):
    item = pydicom.Dataset()
    for name, tags in sequences.items():
        setattr(item, name, [pydicom.Dataset()])
        getattr(item, name)[0].update(tags)
    return item


@pytest.mark.parametrize("is_enhanced", [True, False])
def test_a_dicom_file_of_many_frames(is_enhanced):
    turn, pixel = {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}, {"PixelSpacing": [1, 0.5]}
    order = np.random.default_rng(0).permutation(12) if is_enhanced else np.arange(12)
    frames = [group(PlanePositionSequence={"ImagePositionPatient": [-30, 7, 11 + 2 * int(at)]}) for at in order]
    enhanced = {
        "SharedFunctionalGroupsSequence": [group(PlaneOrientationSequence=turn, PixelMeasuresSequence=pixel)],
        "PerFrameFunctionalGroupsSequence": frames,
    }
    plain = turn | pixel | {"ImagePositionPatient": [-30, 7, 11], "SpacingBetweenSlices": 2}
    for number in range(3):
        dicom_file(f"set/images/{number}.dcm", volume(number)[0][order], **enhanced if is_enhanced else plain)
        nifti(f"set/labels/{number}.nii.gz", volume(number)[1])
    assert_is_volume(prepare())
    assert prepare().catalog.entries[0].grid.spacing == SPACING


def test_what_is_no_slice_is_passed_over_and_named():
    for number in range(2):
        folder = series(f"set/images/{number}", volume(number)[0])
        dicom_file(folder / "RS.dcm", Modality="RTSTRUCT")
        dicom_file(folder / "RD.dcm", volume(number)[0], Modality="RTDOSE")
        dicom_file(folder / "scout.dcm", volume(number)[0][:, 0], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
        nifti(f"set/labels/{number}.nii.gz", volume(number)[1])
    assert_is_volume(prepare())
    assert any("RD.dcm" in note and "RS.dcm" in note for note in prepare().catalog.notes)


def test_pictures_that_are_not_parallel_are_refused():
    folder = series("set/images/0", volume(0)[0])
    tags = pydicom.dcmread(folder / "3.dcm")
    tags.ImageOrientationPatient = [1, 0, 0, 0, 0.96, 0.28]
    tags.save_as(folder / "3.dcm")
    nifti("set/labels/0.nii.gz", volume(0)[1])
    with pytest.raises(CloudsegError, match="differ in orientation"):
        prepare()


def slicer(path, layers, segments):
    lps = np.diag([-1, -1, 1]) @ AFFINE[:3]
    header = {"space": "LPS", "space directions": np.vstack([[np.nan] * 3, lps[:, :3].T]), "space origin": lps[:, 3]}
    for at, (name, layer, value) in enumerate(segments):
        header |= {f"Segment{at}_Name": name, f"Segment{at}_Layer": str(layer), f"Segment{at}_LabelValue": str(value)}
    pynrrd.write(str(made(path)), np.uint8(layers).transpose(0, 3, 2, 1), header)


def test_slicers_segments_go_by_name():
    for number, (head, tail) in enumerate([(1, 2), (2, 1), (5, 1)]):
        image, labels = volume(number)
        nifti(f"set/images/{number}.nii.gz", image)
        values = head * (labels == 3) + tail * (labels == 7)
        slicer(
            f"set/labels/{number}.seg.nrrd",
            [values],
            [("Head " if number == 2 else "head", 0, head), ("tail", 0, tail)],
        )
    for at in range(3):
        assert_is_volume(prepare(), at, ("head", "tail"))
    with pytest.raises(CloudsegError, match="values cannot stand for classes"):
        prepare(values={1: "a", 2: "b", 5: "a"})


def test_slicers_names_keep_their_letters():
    nifti("set/images/1.nii.gz", volume(1)[0])
    slicer(file := Path("set/labels/1.seg.nrrd"), [volume(1)[1]], [("LEFT", 0, 3), ("RIGHT", 0, 7)])
    names = "\u5de6\u80be", "\u53f3\u80be"
    file.write_bytes(file.read_bytes().replace(b"LEFT", names[0].encode()).replace(b"RIGHT", names[1].encode()))
    nifti("set/images/0.nii.gz", volume(1)[0]), shutil.copy(file, "set/labels/0.seg.nrrd")
    assert_is_volume(prepare(), 1, names)


def test_a_table_of_splits_may_name_each_cases_folder():
    for number in range(3):
        nifti(f"set/s{number}/ct.nii.gz", volume(number)[0]), nifti(f"set/s{number}/seg.nii.gz", volume(number)[1])
    Path("set/meta.csv").write_text("image_id;split\ns0;train\ns1;test\ns2;train\n")
    assert prepare().ids == ["s0/ct", "s2/ct"]


def test_two_readers_are_not_two_classes():
    for number in range(3):
        nifti(f"set/c{number}/image.nii.gz", volume(number)[0])
        for reader in (1, 2):
            nifti(f"set/c{number}/task_seg{reader}.nii.gz", np.uint8(volume(number)[1] > 0))
    with pytest.raises(CloudsegError, match="data.masks="):
        prepare()


@pytest.mark.parametrize(
    ("image", "label"),
    [
        ("s{n}/ct.nii.gz", "s{n}/segmentations/{c}.nii.gz"),
        ("images/s{n}.nii.gz", "labels/{c}/s{n}.nii.gz"),
        ("images/s{n}.nii.gz", "labels/s{n}_{c}.nii.gz"),
        ("images/s{n}.nii.gz", "labels/s{n}/{c}.nii.gz"),
        ("s{n}_ct.nii.gz", "s{n}_mask_{c}.nii.gz"),
    ],
)
def test_a_label_file_for_each_class(image, label):
    for number in range(3):
        values, labels = volume(number)
        nifti("set/" + image.format(n=number), values)
        for name, value in [("rib_left_1", 3), ("liver", 7)][: 1 if number == 2 else 2]:
            nifti("set/" + label.format(n=number, c=name), np.uint8(labels == value))
    store = prepare()
    assert_is_volume(store, 1, ("rib_left_1", "liver"))
    assert not store[2][1][store.classes.index("liver")].any()


@pytest.mark.parametrize("form", ["regions", "layers", "files"])
def test_classes_that_overlap_are_trained_on_and_written_whole(form, command):
    decathlon(names=False)
    if form == "regions":
        labels = {"background": 0, "all": [3, 7], "bright": 7}
        Path("set/dataset.json").write_text(json.dumps({"labels": labels, "regions_class_order": [3, 7]}))
    for number in range(4) if form != "regions" else ():
        Path(f"set/labelsTr/organ_{number:03}.nii.gz").unlink()
        masks = {"all": volume(number)[1] > 0, "bright": volume(number)[1] == 7}
        for name, mask in masks.items() if form == "files" else ():
            nifti(f"set/labelsTr/organ_{number:03}/{name}.nii.gz", np.uint8(mask))
        if form == "layers":
            slicer(f"set/labelsTr/organ_{number:03}.seg.nrrd", [*masks.values()], [("all", 0, 1), ("bright", 1, 1)])
    run = train("model.arch=tests.plugins.Nested")
    assert run.catalog.classes == ["all", "bright"] and run.score == 1
    command("predict", run.path, "--images", "set/imagesTr", "--out", "out")
    if form == "regions":
        assert np.array_equal(nibabel.load("out/organ_001.nii.gz").dataobj, volume(1)[1].T)
        assert float(command("score", "out", "set/labelsTr", "--metric", "volume_dice")) == 1
    else:
        assert np.array_equal(nibabel.load("out/organ_001/all.nii.gz").dataobj, volume(1)[1].T > 0)


def test_scribbles_train_and_whole_labels_score():
    for number, split in enumerate(["train"] * 3 + ["val"] * 2 + ["TestSet"]):
        image, labels = volume(number)
        nifti(f"set/{split}/images/p{number}_DE.nii.gz", image)
        scribbles = np.where(np.arange(20) % 4 == 0, labels, np.uint8(9))
        nifti(
            f"set/{split}/labels/p{number}_DE_{'scribble' if number < 3 else 'manual'}.nii.gz",
            scribbles if number < 3 else labels,
        )
    for typed in ([], ["data.masks=train/labels"]):
        run = train("data.ignore=9", "data.test=test", "data.validation=val", *typed)
        assert [bool(each.ignored) == ("val" not in each.id) for each in run.catalog.entries] == [True] * 5
        assert run.score == run.test_score == 1


def test_every_form_in_a_folder_is_predicted_and_lost_predictions_come_back(run, command):
    nifti("new/a.nii.gz", volume(9)[0]), series("new/c", volume(9)[0])
    tifffile.imwrite("new/b.tif", volume(9)[0], photometric="minisblack")
    save(Path("new/preview.png"), noise((8, 8)))
    with pytest.warns(CloudsegWarning, match="preview"):
        command("predict", run.path, "--images", "new", "--out", "out")
    assert sorted(each.name for each in Path("out").glob("[!.]*")) == ["a.nii.gz", "b.tif", "c.nii.gz"]
    (file,) = run.folder.predictions.glob("*.nii.gz")
    file.unlink()
    assert train().path == run.path and file.exists()
