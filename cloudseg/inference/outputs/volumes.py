"""Writing predicted volumes: as NIfTI or TIFF on the input's own grid, as a row for each slice, or as a picture."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np

from cloudseg.config.mask_values import BACKGROUND, is_number
from cloudseg.data.cases.packed import pack
from cloudseg.data.formats.images import encode_image
from cloudseg.data.formats.overlays import overlay, with_legend
from cloudseg.data.formats.volumes import nifti
from cloudseg.data.formats.volumes.scan import TIFF_SUFFIXES, Scan, suffix_of
from cloudseg.data.formats.volumes.series import is_dicom
from cloudseg.data.inspection.planes import Planes
from cloudseg.geometry import rle
from cloudseg.geometry.grid import Grid
from cloudseg.geometry.solids import Solid, blocks
from cloudseg.inference.outputs.values import values_of_labels
from cloudseg.runs.saved import SavedModel
from cloudseg.scoring.evidence import Evidence
from cloudseg.submission.rows import Encoded
from cloudseg.system.files import replacing

VOLUME_FORMATS = ("nifti", "tiff")


class LabelWriter:
    """Writes a volume of label values for each scan, below a folder.

    Args:
        kind: one of `VOLUME_FORMATS`. By default, TIFF stacks and images of slices give TIFF, and all else NIfTI.
    """

    def __init__(self, folder: Path, model: SavedModel, kind: str | None = None, label_values: bool = True) -> None:
        self.folder = folder
        self.model = model
        self.kind = kind
        self.values = _values_of(model if label_values else replace(model, legend={}))
        self.has_overlaps = False
        """Whether any voxel had several classes, of which only the likeliest was written."""

    def file(self, scan: Scan) -> Path:
        """It has the input's own name, if that is of the same format."""
        first = scan.files[0]
        own = suffix_of(first.name) if isinstance(scan.parts[0], Path) else ""
        is_flat = own.lower() in TIFF_SUFFIXES or not (own or is_dicom(first))
        suffixes = TIFF_SUFFIXES if self.kind == "tiff" or (not self.kind and is_flat) else nifti.SUFFIXES
        inside = "/".join(part for part in scan.name.split("/") if part not in ("", ".", ".."))
        return self.folder / f"{inside}{own if own.lower() in suffixes else suffixes[0]}"

    def write(self, scan: Scan, masks: np.ndarray, evidence: Evidence) -> None:
        values = scan.grid.as_stored(self._labels(masks, evidence.maps))
        path = self.file(scan)
        with replacing(path) as file:
            if path.suffix.lower() in TIFF_SUFFIXES:
                import_module("cloudseg.data.formats.volumes.tiff_stacks").write(file, values, scan.stored[0])
            else:
                nifti.write(file, values, scan.stored[0], path.suffix.lower() == ".gz")

    def _labels(self, masks: np.ndarray, maps: np.ndarray) -> np.ndarray:
        masks, maps = (each.reshape(len(masks), -1) for each in (masks, maps))
        table = np.array([self.values[name] for name in (BACKGROUND, *self.model.classes)])
        labels = np.zeros(masks.shape[1], np.uint8 if table.max() < 256 else np.uint16)
        for block in blocks(len(labels)):
            counts = masks[:, block].sum(axis=0, dtype=np.uint16)
            drawn = np.flatnonzero(counts)
            self.has_overlaps |= bool(counts.max() > 1)
            labels[block] = table[0]
            labels[block][drawn] = table[
                1 + np.where(masks[:, block][:, drawn], maps[:, block][:, drawn], np.int16(-1)).argmax(axis=0)
            ]
        return labels

    @property
    def legend(self) -> str:
        text = f"Label values: {', '.join(f'{value} = {name}' for name, value in self.values.items())}"
        return f"{text}. Where classes overlap, the likeliest is written" if self.has_overlaps else text


def _values_of(model: SavedModel) -> dict[str, int]:
    """The value that each class had in the training labels, or else its position from 1."""
    names = list(dict.fromkeys([BACKGROUND, *model.classes]))
    own = values_of_labels(model)
    if own and all(map(is_number, own.values())):
        return {name: int(own[name][0]) for name in names}
    return {name: position for position, name in enumerate(names)}


def encoded_slices(masks: np.ndarray, grid: Grid, order: str) -> list[list[Encoded]]:
    """For each slice as it is stored, each class's mask, ready for a table."""

    def encoded(mask: np.ndarray) -> Encoded:
        return (
            Encoded([pack(rle.encode(np.ascontiguousarray(mask), order))], [1], mask.shape) if mask.any() else Encoded()
        )

    return [list(map(encoded, each)) for each in zip(*map(grid.as_stored, masks))]


def planes_jpeg(model: SavedModel, scan: Scan, masks: np.ndarray) -> bytes:
    """Three planes through the predicted masks."""
    drawn = [Solid.of(mask, scan.grid).edges for name, mask in zip(model.classes, masks) if name != BACKGROUND]
    planes = Planes(Solid(rle.union(drawn), scan.grid))
    image, flat = planes.image(scan.voxels(model.members[0].reading)), planes.masks(masks, model.classes)
    return encode_image(
        with_legend(overlay(image, flat, flat, planes.size, model.colours), model.classes, model.colours), "jpeg", 90
    )
