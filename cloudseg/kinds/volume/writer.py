"""Writing predicted volumes as NIfTI or TIFF, on the input's own grid."""

from importlib import import_module
from pathlib import Path

import numpy as np

from cloudseg.config.mask_values import BACKGROUND, is_number
from cloudseg.data.formats.images import is_dicom
from cloudseg.geometry.solids import blocks
from cloudseg.inference.outputs.base import MaskWriter
from cloudseg.inference.outputs.subject import Subject
from cloudseg.inference.outputs.values import values_of_labels
from cloudseg.kinds.volume.formats import nifti
from cloudseg.kinds.volume.formats.scan import TIFF_SUFFIXES, suffix_of
from cloudseg.runs.saved import SavedModel
from cloudseg.scoring.evidence import Evidence
from cloudseg.system.console import say
from cloudseg.system.files import replacing


class LabelWriter(MaskWriter):
    """Writes a volume of label values for each scan, below a folder.

    Args:
        form: "nifti" or "tiff". By default, TIFF stacks and images of slices give TIFF, and all else NIfTI.
    """

    def __init__(self, folder: Path, model: SavedModel, form: str | None = None, label_values: bool = True) -> None:
        super().__init__(folder, model, label_values)
        self.form = form
        self.values = _values_of(self.model)
        self.has_overlaps = False
        """Whether any voxel had several classes, of which only the likeliest was written."""

    def files(self, image: Subject) -> list[Path]:
        """It has the input's own name, if that is of the same format."""
        scan = image.given
        first = scan.files[0]
        own = suffix_of(first.name) if isinstance(scan.parts[0], Path) else ""
        is_flat = own.lower() in TIFF_SUFFIXES or not (own or is_dicom(first))
        suffixes = TIFF_SUFFIXES if self.form == "tiff" or (not self.form and is_flat) else nifti.SUFFIXES
        inside = "/".join(part for part in scan.name.split("/") if part not in ("", ".", ".."))
        return [self.out / f"{inside}{own if own.lower() in suffixes else suffixes[0]}"]

    def write(self, image: Subject, evidence: Evidence) -> None:
        scan, (path,) = image.given, self.files(image)
        values = scan.grid.as_stored(
            self._labels(self.model.rule.masks(evidence), evidence.maps).reshape(scan.grid.shape)
        )
        with replacing(path) as file:
            if path.suffix.lower() in TIFF_SUFFIXES:
                import_module("cloudseg.kinds.volume.formats.tiff_stacks").write(file, values, scan.placed)
            else:
                nifti.write(file, values, scan.placed, path.suffix.lower() == ".gz")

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

    def finish(self) -> None:
        text = f"Label values: {', '.join(f'{value} = {name}' for name, value in self.values.items())}"
        say(f"{text}. Where classes overlap, the likeliest is written" if self.has_overlaps else text)


def _values_of(model: SavedModel) -> dict[str, int]:
    """The value that each class had in the training labels, or else its position from 1."""
    names = list(dict.fromkeys([BACKGROUND, *model.classes]))
    own = values_of_labels(model)
    if own and all(map(is_number, own.values())):
        return {name: int(own[name][0]) for name in names}
    return {name: position for position, name in enumerate(names)}
