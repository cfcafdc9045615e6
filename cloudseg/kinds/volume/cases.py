"""Volumes that are to be predicted: finding them, and their rows, measurements and overlays."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.mask_values import BACKGROUND
from cloudseg.data.formats.reading import Reading
from cloudseg.geometry import rle
from cloudseg.geometry.grid import Grid, Millimetres
from cloudseg.geometry.resize import Size
from cloudseg.geometry.solids import Mask3D, booleans_of, numbered_runs
from cloudseg.geometry.spacing import METRES
from cloudseg.inference.bands import Bands
from cloudseg.inference.cases import CaseFiles
from cloudseg.inference.measuring import Extent, MeasuredObject, Tally, Wanted, measure
from cloudseg.inference.outputs.base import MaskWriter
from cloudseg.inference.outputs.subject import Subject
from cloudseg.inference.segmenter import Segmenter
from cloudseg.kinds.volume.entry import slice_ids
from cloudseg.kinds.volume.planes import ThreePlanes
from cloudseg.kinds.volume.reading.unlabelled import find_scans
from cloudseg.kinds.volume.writer import LabelWriter, NumbersWriter
from cloudseg.runs.saved import SavedModel
from cloudseg.scoring.evidence import Evidence
from cloudseg.submission.rows import Encoded, encoded_mask
from cloudseg.system.errors import CloudsegError


class VolumeSubject(Subject):
    """It is `given` as a Scan."""

    @property
    def files(self) -> list[Path]:
        return list(self.given.files)

    @property
    def rows(self) -> list[str]:
        """A volume that cannot be opened is reported as it is predicted. Its files still have their rows."""
        with suppress(CloudsegError):
            return slice_ids(self.id, self.given.grid)
        return [name for part in self.given.parts if isinstance(part, dict) for name in part]

    def encoded(self, model: SavedModel, found: Evidence | Bands, order: str) -> list[list[Encoded]]:
        """A row for each slice as it is stored."""
        masks = map(self.given.grid.as_stored, model.rule.masks(cast(Evidence, found)))
        return [[encoded_mask(np.ascontiguousarray(mask), order) for mask in each] for each in zip(*masks)]

    def tallies(self, model: SavedModel, found: Evidence | Bands, wanted: Wanted) -> dict[str, Tally]:
        return measure(model, found, wanted, partial(_objects_in, grid=self.given.grid))

    def shown_size(self, size: Size) -> Size:
        return tuple(self.given.grid.as_shown(np.broadcast_to(False, size)).shape)

    def spacing(self, model: SavedModel, size: Size | None = None) -> Sequence[float] | None:
        spacing: Millimetres | None = self.given.grid.spacing
        return spacing and [each * METRES["mm"] for each in spacing]

    def picture(self, model: SavedModel, evidence: Evidence) -> tuple[np.ndarray, np.ndarray, Size]:
        """Three planes through the predicted masks."""
        scan, masks = self.given, model.rule.masks(evidence)
        drawn = [Mask3D.of(masks[label], scan.grid).edges for label in model.target.foreground]
        planes = ThreePlanes(Mask3D(rle.union(drawn), scan.grid))
        return planes.image(scan.voxels(model.members[0].reading)), planes.masks(masks, model.classes), planes.size

    def fault(self, error: CloudsegError) -> str:
        return str(error)


class VolumeFiles(CaseFiles):
    noun = "volume"
    formats = ("nifti", "tiff")
    subject = VolumeSubject
    coordinates = "ijk"
    length_unit = "mm"
    usual_out = "predictions"
    lie_side_by_side = False
    beyond_a_program = "turning volumes to one orientation, and cutting them into stacks of slices"
    writes_test_masks = True

    def find(
        self,
        places: Sequence[str],
        data: DataConfig,
        reading: Reading,
        leave_out: Sequence[Path] = (),
        for_table: bool = False,
    ) -> list[Subject]:
        scans = find_scans(places, reading.modalities, data, leave_out)
        return self.subjects([scan.name for scan in scans], scans)

    def writer(
        self, out: Path, model: SavedModel, form: str | None, label_values: bool, large: Callable[[], Path | None]
    ) -> MaskWriter:
        return (NumbersWriter if model.target.task.learns_objects else LabelWriter)(out, model, form, label_values)

    def quick(self, images: list[Any], segmenter: Segmenter) -> list[Any]:
        return images


def _objects_in(model: SavedModel, evidence: Evidence, grid: Grid) -> Iterator[tuple[int, MeasuredObject]]:
    for label, (mask, all_runs, numbers, confidences) in enumerate(_runs_in(model, evidence, grid)):
        if model.classes[label] == BACKGROUND or not len(numbers):
            continue
        by_voxel, lengths = evidence.maps[label][mask], np.diff(all_runs)[:, 0]
        levels = np.add.reduceat(by_voxel, lengths.cumsum() - lengths, dtype=np.int64)
        ends = np.array([grid.shown_at(np.unravel_index(each, grid.shape)) for each in (all_runs - [0, 1]).T])
        order = np.argsort(numbers, kind="stable")
        for runs in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
            own = ends[:, :, runs]
            voxels, total = int(lengths[runs].sum()), int(levels[runs].sum())
            extent = Extent(own.mean(axis=0) @ lengths[runs], own.min(axis=(0, 2)), own.max(axis=(0, 2)), voxels)
            confidence = float(confidences[numbers[runs[0]]]) if len(confidences) else total / voxels / 255
            yield label, MeasuredObject(voxels, total, confidence, extent, partial(_in_its_box, all_runs[runs], grid))


def _in_its_box(runs: np.ndarray, grid: Grid) -> np.ndarray:
    """The mask of some runs, along the grid's own axes."""
    ends = np.array(np.unravel_index(runs - [0, 1], grid.shape))
    ends -= ends.min(axis=(1, 2), keepdims=True)
    box = tuple((ends.max(axis=(1, 2)) + 1).tolist())
    edges = rle.union([(np.ravel_multi_index(tuple(ends), box) + np.array([0, 1])).ravel()])
    return booleans_of(edges, 0, math.prod(box)).reshape(box)


def _runs_in(model: SavedModel, evidence: Evidence, grid: Grid) -> Iterator[tuple[np.ndarray, ...]]:
    """Each class's mask, its runs, each run's object, and any confidences by number.

    Connected parts are never drawn as a volume of their numbers, which would take four bytes a voxel.
    """
    if model.target.task.learns_objects:
        for labels, confidences, _ in model.rule.objects(evidence):
            yield labels > 0, *numbered_runs(labels), confidences
        return
    none = np.zeros(0)
    for mask in model.rule.masks(evidence):
        solid = Mask3D.of(mask, grid)
        yield mask, solid.runs, model.rule.family.joined(solid.parts + 1) if solid.voxels else none, none
