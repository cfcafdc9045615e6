"""Small drawn volumes, in each format."""

import json
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
import tifffile

import cloudseg
from tests.guarantees.conftest import _on_the_cpu  # noqa: F401

SHAPE = (12, 16, 20)
SPACING = (2.0, 1.0, 0.5)
AFFINE = np.array([[-0.5, 0, 0, 30], [0, -1, 0, -7], [0, 0, 2, 11], [0, 0, 0, 1]])
"""For the transposed array, as NIfTI has it. Then the array itself is in cloudseg's one orientation."""
QUICK = {
    **{"data.root": "set", "resize": "native", "folds": 2, "cache.dir": "cache", "augment": "none", "report": "false"},
    **{
        "model.arch": "tests.plugins.Levels",
        "trainer.epochs": 1,
        "trainer.epoch_steps": 1,
        "trainer.accelerator": "cpu",
    },
}
ALL_AXES = "slices.axes=all", "tiles=random", "tiles.size=16x16"


def settings(*changes):
    return [f"{key}={value}" for key, value in (QUICK | dict(each.split("=", 1) for each in changes)).items()]


def train(*changes):
    return cloudseg.train(*settings(*changes))


def prepare(root="set", **keys):
    return cloudseg.prepare(root, cache_dir="cache", **keys)


def volume(seed, values=(3, 7), shape=SHAPE):
    """An image, and labels with a box of each value. The first is grey and the second bright."""
    random = np.random.default_rng(seed)
    image, labels = random.integers(0, 60, shape).astype(np.int16), np.zeros(shape, np.uint8)
    for place, (value, level) in enumerate(zip(values, (520, 1000) if len(values) > 1 else (1000,))):
        z, y, x = random.integers(1, 4, 3)
        box = np.s_[z : z + 5, y : y + 7 + place, x + 9 * place : x + 9 * place + 5]
        labels[box], image[box] = value, level
    return image, labels


def noisy(seed, **options):
    """The same with labels that are a little off, so that scores are not all 1."""
    image, labels = volume(seed, **options)
    return image, np.roll(labels, (seed % 2, seed % 3, 1), (0, 1, 2))


def made(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(path)


def nifti(path, values, affine=AFFINE, orientation=None):
    image = nibabel.Nifti1Image(np.moveaxis(values, (0, 1, 2), (2, 1, 0)), affine)
    nibabel.save(image if orientation is None else image.as_reoriented(orientation), made(path))
    return Path(path)


def nrrd(path, values):
    import nrrd as library

    lps = np.diag([-1, -1, 1]) @ AFFINE[:3]
    header = {"space": "left-posterior-superior", "space directions": lps[:, :3].T, "space origin": lps[:, 3]}
    library.write(str(made(path)), values.T, header)
    return Path(path)


def stack(path, values, **options):
    tifffile.imwrite(made(path), values, photometric="minisblack", **options)
    return Path(path)


def series(folder, values, patient="anonymous", modality="MR", skip=None):
    """DICOM files at the place of `AFFINE`, whose names and numbers are in no useful order."""
    uid = pydicom.uid.generate_uid()
    for index, number in enumerate(np.random.default_rng(0).permutation(len(values)).tolist()):
        tags = pydicom.Dataset()
        tags.SOPClassUID, tags.SOPInstanceUID = pydicom.uid.MRImageStorage, pydicom.uid.generate_uid()
        tags.set_pixel_data(np.ascontiguousarray(values[index]), "MONOCHROME2", 16)
        tags.SeriesInstanceUID, tags.PatientID, tags.Modality, tags.InstanceNumber = uid, patient, modality, number
        tags.ImageOrientationPatient, tags.PixelSpacing = [1, 0, 0, 0, 1, 0], [1, 0.5]
        tags.ImagePositionPatient = [-30, 7, 11 + 2 * index]
        if index != skip:
            tags.save_as(made(f"{folder}/{number}.dcm"), enforce_file_format=True)
    return Path(folder)


def decathlon(root="set", count=4, test=1, first=0, names=True, draw=volume, **options):
    for number in range(first, first + count + test):
        image, labels = draw(number, **options)
        is_test = number >= first + count
        nifti(f"{root}/images{'Ts' if is_test else 'Tr'}/organ_{number:03}.nii.gz", image)
        if not is_test:
            nifti(f"{root}/labelsTr/organ_{number:03}.nii.gz", labels)
    if names:
        described = {"modality": {"0": "MRI"}, "labels": {"0": "background", "3": "head", "7": "tail"}}
        Path(root, "dataset.json").write_text(json.dumps(described))
    return Path(root)


@pytest.fixture
def run(trained_once):
    return trained_once("volumes", lambda: decathlon() and train())
