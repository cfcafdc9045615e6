"""The Segmenter of volumes."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.mask_values import BACKGROUND
from cloudseg.data.images.base import BadImage
from cloudseg.data.inspection.profile import Oddity
from cloudseg.data.stores.live import resized
from cloudseg.geometry.grid import resampled
from cloudseg.geometry.resize import Size, parse_tier
from cloudseg.inference.bands import Bands
from cloudseg.inference.intake import Intake
from cloudseg.inference.segmenter import Segmenter
from cloudseg.kinds.volume.formats import nifti
from cloudseg.kinds.volume.formats.scan import Scan
from cloudseg.kinds.volume.formats.stored import StoredVolume
from cloudseg.kinds.volume.predictor import VolumePredictor
from cloudseg.kinds.volume.reading.unlabelled import scan_at
from cloudseg.kinds.volume.spacing import odd_grid, tier_for
from cloudseg.scoring.evidence import Evidence
from cloudseg.system.errors import CloudsegError, NotTheImagesFault, result_or_error, warn

T = TypeVar("T")


@dataclass(frozen=True, repr=False)
class VolumeSegmenter(Segmenter):
    """A trained model of volumes. It takes a path, a NIfTI image from nibabel, or a (slices, rows, columns) array.

    Its results have three axes in place of H and W, in the order of the input's own array.
    """

    data: DataConfig = field(default_factory=DataConfig)

    def _is_a_stack(self, shape: tuple[int, ...]) -> bool:
        """Four axes are one volume, unless the last cannot be its channels."""
        return len(shape) == 5 or (len(shape) == 4 and shape[3] > max(self.intakes[0].reading.channels, 4))

    def _each(self, images: list[Any], size: Size | str | None, finish: Callable[[Evidence], Any]) -> list[Any]:
        scans = [_scan_of(each, self.intakes[0], self.data) for each in images]
        return list(
            self.stream(scans, parse_tier(size, "size"), lambda at, found: scans[at].grid.as_shown(finish(found)))
        )

    def _picturing(self) -> Callable[[Any, np.ndarray], tuple[np.ndarray, np.ndarray]]:
        return partial(_fullest_slice, self.intakes[0], self.data, np.array(self.classes) != BACKGROUND)

    def stream(
        self,
        images: Sequence[Any],
        size: Size | None,
        finish: Callable[[int, Evidence], T],
        skip: Callable[[int, CloudsegError], None] | None = None,
        finish_bands: Callable[[int, Bands], T] | None = None,
    ) -> Iterator[T]:
        """As for images, from Scans. One volume at a time is in memory."""
        if size:
            raise CloudsegError("Volumes are predicted on their own grids. Remove the size.")
        for position, scan in enumerate(images):
            evidence = result_or_error(partial(self._evidence_of, scan))
            if not isinstance(evidence, CloudsegError):
                yield finish(position, evidence)
            elif skip:
                skip(position, BadImage(*evidence.args))
            else:
                raise evidence
            del evidence

    def _evidence_of(self, scan: Scan) -> Evidence:
        scan.keep_thick_slices_on(self.intakes[0].reading.thick_axis)
        grid = scan.grid
        for message in (text for each in scan.stored for text in each.warnings):
            warn(message)
        read = lru_cache(maxsize=1 if len(self.intakes) > 1 else 0)(
            partial(scan.voxels, if_odd=lambda text: self.oddities.tell(scan, [Oddity("range", text, True)]))
        )
        predictions = []
        for predictor, intake in zip(self.predictors, self.intakes):
            assert isinstance(predictor, VolumePredictor)
            tier = tier_for(intake.profile, grid, intake.tier)
            self.oddities.tell(scan, odd_grid(intake.profile, grid, tier))
            voxels = resampled(read(intake.reading), grid.shape_at(tier), partial(resized, tier=tier))
            try:
                predictions.append(replace(predictor, tier=tier).volume(voxels, grid.shape))
            except CloudsegError as error:
                raise NotTheImagesFault(*error.args) from None
        del voxels, read
        return self.blend.evidence(predictions, grid.shape)


def _scan_of(volume: Any, intake: Intake, data: DataConfig) -> Scan:
    if isinstance(volume, str | os.PathLike):
        return scan_at(Path(volume).expanduser(), intake.reading.modalities, data)
    if hasattr(volume, "dataobj"):
        return Scan("", [nifti.from_image(volume)], data)
    array = np.asarray(volume)
    if array.ndim not in (3, 4) or array.dtype.kind not in "iuf":
        raise CloudsegError(
            "A volume is a path, a NIfTI image, or an array of the shape (slices, rows, columns[, channels]); "
            f"got {array.dtype} {array.shape}."
        )
    if intake.profile.is_oriented:
        raise CloudsegError(
            "An array has no orientation, and this model's volumes were turned by theirs. Give the file's path, or "
            "nibabel.Nifti1Image(array, affine), and it is turned as they were."
        )
    values = array.reshape(*array.shape[:3], -1)
    slices, rows, columns, channels = values.shape
    stored = StoredVolume("An array", (slices, rows, columns), channels, array.dtype.name, lambda: values)
    return Scan("", [stored], data)


def _fullest_slice(
    intake: Intake, data: DataConfig, drawn: np.ndarray, volume: Any, masks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pixels and the masks of the slice with the most in it, along the shortest axis."""
    scan = _scan_of(volume, intake, data)
    voxels = scan.grid.as_shown(np.moveaxis(scan.voxels(intake.reading, if_odd=lambda text: None), 3, 0))
    axis = 1 + int(np.argmin(masks.shape[1:]))
    voxels, masks = (np.moveaxis(each, axis, 1) for each in (voxels, masks))
    areas = np.count_nonzero(masks, axis=(2, 3))[drawn].sum(axis=0)
    place = areas.argmax() if areas.any() else len(areas) // 2
    return np.ascontiguousarray(np.moveaxis(voxels[:, place], 0, 2)), masks[:, place] * drawn[:, None, None]
