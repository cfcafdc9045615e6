"""Small data sets of every kind, under any names, with the settings that train on each."""

from pathlib import Path

import cv2
import numpy as np
import pydicom

from tests.guarantees.conftest import write
from tests.helpers import slow_encode
from tests.volumes.conftest import made, nifti, series

SETTINGS = {
    "masks": [],
    "table": [],
    "dicom": [],
    "volumes": ["data=volumes", "resize=native"],
    "series": ["data=volumes", "resize=native"],
    "scenes": ["data.scenes=true", "resize=native", "tiles=random", "tiles.size=16x16", "data.block=24"],
}
KINDS = list(SETTINGS)


def picture(seed, side=48):
    """A grey texture of its own, with a bright square, and the square's mask."""
    random = np.random.default_rng(seed)
    image = (100 + 150 * cv2.GaussianBlur(random.normal(size=(side, side)), (0, 0), 1.5)).clip(0, 170).astype(np.uint8)
    mask = np.zeros_like(image)
    top, left = random.integers(2, side - 14, 2)
    mask[top : top + 12, left : left + 12] = 1
    return image + 80 * mask, mask


def add(kind, root, name, image, mask, patient=None, value=1):
    """Write one labelled case. `patient` goes into DICOM's tag."""
    image, mask = np.ascontiguousarray(image), np.ascontiguousarray(mask * np.uint8(value))
    if kind in ("volumes", "series"):
        volume = np.repeat(image[None], 5, axis=0).astype(np.int16)
        if kind == "series":
            series(f"{root}/images/{name}", volume, patient or "anonymous")
        else:
            nifti(f"{root}/images/{name}.nii.gz", volume)
        nifti(f"{root}/labels/{name}.nii.gz", np.repeat(mask[None], 5, axis=0))
        return
    if kind == "dicom":
        tags = pydicom.Dataset()
        tags.SOPClassUID, tags.SOPInstanceUID = pydicom.uid.MRImageStorage, pydicom.uid.generate_uid()
        tags.set_pixel_data(image, "MONOCHROME2", 8)
        tags.PatientID = patient or "anonymous"
        tags.save_as(made(f"{root}/images/{name}.dcm"), enforce_file_format=True)
    else:
        write(f"{root}/images/{name}.png", image)
    if kind == "table":
        table = Path(root, "train.csv")
        start = table.read_text() if table.exists() else "id,rle\n"
        table.write_text(f"{start}{name},{slow_encode(mask)}\n")
    else:
        write(f"{root}/masks/{name}.png", mask)


def draw_kind(kind, root="set", count=6, first=0, **options):
    for seed in range(first, first + count):
        add(kind, root, f"s{seed}", *picture(seed), **options)


def case_of(entry_id):
    """The name that an image, a volume or a block was written under."""
    return Path(entry_id.partition("@")[0]).name.partition(".")[0]
