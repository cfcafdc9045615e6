"""Writing predicted volumes as NIfTI or TIFF, on the input's own grid."""

from importlib import import_module
from pathlib import Path

import numpy as np

from cloudseg.config.mask_values import BACKGROUND, is_number
from cloudseg.data.formats.images import is_dicom, is_volume_file
from cloudseg.geometry.numbered import in_one_image
from cloudseg.geometry.solids import blocks
from cloudseg.inference.outputs.base import MaskWriter
from cloudseg.inference.outputs.png import file_names_of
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
        self._regions = {} if self.model.legend else {name: int(value) for value, name in self.model.categories.items()}
        self.values = _values_of(self.model) | {
            name: value for name, value in self._regions.items() if name in self.model.classes
        }
        self.has_overlaps = False
        """Whether any voxel had several classes, of which only the likeliest was written."""

    @property
    def _has_class_files(self) -> bool:
        """Whether no one value could stand for each class in training, and nothing says how to write them as one."""
        model = self.model
        return len(model.classes) > 1 and not (model.legend or model.categories or model.target.task.exclusive)

    def files(self, image: Subject) -> list[Path]:
        """The first has the input's own name, if that is of the same format. Any others are one class's each."""
        scan = image.given
        first = scan.files[0]
        own = suffix_of(first.name) if isinstance(scan.parts[0], Path) else ""
        is_flat = not (is_volume_file(own) or is_dicom(first) or own.lower() == ".mat")
        suffixes = TIFF_SUFFIXES if self.form == "tiff" or (not self.form and is_flat) else nifti.SUFFIXES
        inside = "/".join(part for part in scan.name.split("/") if part not in ("", ".", ".."))
        suffix = own if own.lower() in suffixes else suffixes[0]
        classes = file_names_of(self.model.classes) if self._has_class_files else []
        return [self.out / f"{inside}{suffix}", *(self.out / inside / f"{name}{suffix}" for name in classes)]

    def write(self, image: Subject, evidence: Evidence) -> None:
        scan = image.given
        for path, plane in zip(self.files(image), self._volumes(evidence)):
            values = scan.grid.as_stored(plane.reshape(scan.grid.shape))
            values = values.view(np.uint8) if values.dtype == bool else values
            with replacing(path) as file:
                if path.suffix.lower() in TIFF_SUFFIXES:
                    import_module("cloudseg.kinds.volume.formats.tiff_stacks").write(file, values, scan.placed)
                else:
                    nifti.write(file, values, scan.placed, path.suffix.lower() == ".gz")

    def _volumes(self, evidence: Evidence) -> list[np.ndarray]:
        """One for each of the `files`."""
        masks = self.model.rule.masks(evidence)
        return [self._labels(masks, evidence.maps), *masks]

    def _labels(self, masks: np.ndarray, maps: np.ndarray) -> np.ndarray:
        masks, maps = (each.reshape(len(masks), -1) for each in (masks, maps))
        if self._regions:  # Later ones are written over earlier ones.
            maps = np.broadcast_to(np.arange(len(masks), dtype=np.int16)[:, None], masks.shape)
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
        if self.has_overlaps:
            text += f". Where classes overlap, the {'later' if self._regions else 'likeliest'} is written"
        say(f"{text}. Each class also has a file of its own" if self._has_class_files else text)


class NumbersWriter(LabelWriter):
    """Writes the objects' numbers. With several classes, each has a file of those beside the one of label values."""

    @property
    def _has_class_files(self) -> bool:
        return len(self.model.classes) > 1

    def _volumes(self, evidence: Evidence) -> list[np.ndarray]:
        found = (in_one_image([each]) for each in self.model.rule.objects(evidence))
        numbers = [each.astype(np.uint16) if each.max() < 2**16 else each for each in found]
        return [self._labels(np.stack(numbers) > 0, evidence.maps), *numbers] if self._has_class_files else numbers

    def finish(self) -> None:
        if self._has_class_files:
            super().finish()
        say("Each object has its number, and the background has 0")


def _values_of(model: SavedModel) -> dict[str, int]:
    """The value that each class had in the training labels, or else its position from 1."""
    names = list(dict.fromkeys([BACKGROUND, *model.classes]))
    own = values_of_labels(model)
    if own and all(map(is_number, own.values())):
        return {name: int(own[name][0]) for name in names}
    return {name: position for position, name in enumerate(names)}
