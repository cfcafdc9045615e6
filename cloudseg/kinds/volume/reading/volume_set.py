"""The ImageSet of volumes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.questions import ask
from cloudseg.data.cases.entry import Entry
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.formats.reading import Reading
from cloudseg.data.formats.stored import PixelFormat
from cloudseg.data.images.base import BadImage, ImageHeader, ImageSet
from cloudseg.geometry.grid import Grid, thick_axis
from cloudseg.geometry.solids import Mask3D
from cloudseg.geometry.spacing import spacing_of
from cloudseg.geometry.tiles import WHOLE, Window
from cloudseg.kinds.volume.entry import Volume
from cloudseg.kinds.volume.formats.scan import Scan, sample_of
from cloudseg.kinds.volume.reading.windows import choose_windows
from cloudseg.system.digests import digest_of
from cloudseg.system.errors import CloudsegError, NotTheImagesFault, counted, result_or_error, some

_MASK_VALUES = 8


class VolumeSet(ImageSet):
    """Scans by their ids.

    Args:
        given: the reading of the training volumes, if these are predicted, scored or added to those.
        modalities: the words that tell a volume's files apart, if it has several.
        kinds: what the data set calls each channel, such as "CT".
    """

    key_name = "Volumes"
    settings = ("bands", "window", "spacing", "image_array", "unlisted", "images", "test_images")
    kind_name = "volume"

    def __init__(
        self,
        place: Path | str,
        scans: Sequence[Scan],
        data: DataConfig,
        hashes: FileHashes,
        given: Reading | None = None,
        modalities: Sequence[str] = (),
        kinds: Sequence[str] = (),
    ) -> None:
        if given and given.kind != self.kind:
            raise CloudsegError(
                f"{place} holds volumes, and the model takes {given}. Give it images, or train on volumes. "
                "data.volumes=false reads the pages of TIFF files as bands or classes."
            )
        if given and len(modalities) > 1 < len(given.modalities) and tuple(modalities) != given.modalities:
            raise CloudsegError(
                f"The modalities in {place} are {some(modalities)}, and the model's are {some(given.modalities)}. "
                "Name the files as in training."
            )
        self.place = place
        self.scans = {scan.name: scan for scan in scans}
        self.ids = list(self.scans)
        self.data = data
        self.hashes = hashes
        self.given = given
        self.modalities = tuple(modalities)
        self.channel_kinds = kinds

    @cached_property
    def _digests(self) -> dict[str, str]:
        files = self.hashes.of([path for scan in self.scans.values() for path in scan.files])
        return {
            name: digest_of([[files[path] for path in scan.files], scan.data.voxel_size or scan.data.spacing])[:24]
            for name, scan in self.scans.items()
        }

    @cached_property
    def _thick_axis(self) -> int | None:
        """That of most of the volumes. Scans that are oblique, or were taken another way, are turned to match it."""
        if self.given:
            return self.given.thick_axis
        grids = (result_or_error(partial(_grid_of, scan, None)) for scan in self.scans.values())
        axes = [thick_axis(each.steps) for each in grids if isinstance(each, Grid)]
        thick = Counter(axis for axis in axes if axis is not None)
        return thick.most_common(1)[0][0] if 2 * thick.total() > len(axes) else None

    @cached_property
    def _grids(self) -> dict[str, Grid | CloudsegError]:
        return {name: result_or_error(partial(_grid_of, scan, self._thick_axis)) for name, scan in self.scans.items()}

    @cached_property
    def _readable(self) -> list[Scan]:
        return [self.scans[name] for name, grid in self._grids.items() if isinstance(grid, Grid)]

    @cached_property
    def _plain_reading(self) -> Reading:
        """All but the windows, which need the labels."""
        if self.given:
            return self.given
        bands = tuple(self.data.bands) if self.data.bands else None
        counts = Counter(scan.channels for scan in self._readable).most_common(1)
        channels = len(bands) if bands else counts[0][0] if counts else 1
        return Reading(
            channels, bands, thick_axis=self._thick_axis, volume_windows=(None,) * channels, modalities=self.modalities
        )

    @cached_property
    def _chosen(self) -> tuple[Reading, list[str]]:
        reading = self._plain_reading
        usable = [scan for scan in self._readable if not result_or_error(partial(scan.check_fits, reading))]
        if self.given or not usable:
            return reading, []

        def foreground(scan: Scan) -> Mask3D | None:
            edges = self.foreground(scan.name)
            return None if edges is None else Mask3D(edges, scan.grid)

        labelled = [scan for scan in usable if foreground(scan)] or usable
        alike = [scan for scan in labelled if scan.channels == labelled[0].channels]
        self._check_no_modality_is_a_mask(alike)
        windows, notes = choose_windows(self.data, alike, self.channel_kinds, foreground)
        is_measured = not self.data.window and alike[0].stored[0].dtype != "uint8"
        ct = tuple(channel for channel, window in enumerate(windows) if window and is_measured)
        return replace(reading, volume_windows=tuple(windows), ct_channels=ct), notes

    def _check_no_modality_is_a_mask(self, scans: Sequence[Scan]) -> None:
        """A mask among the inputs would give the answer away. With `data.bands`, the user has chosen the channels."""
        if not self.modalities or self.data.bands:
            return
        scan = scans[0]
        values = result_or_error(lambda: [len(np.unique(sample_of(each))) for each in scan.values()])
        if isinstance(values, list) and min(values) <= _MASK_VALUES < max(values) and len(values) == len(scan.parts):
            rest = [band for band, count in enumerate(values) if count > _MASK_VALUES]
            cause = (
                f"{scan.stored[int(np.argmin(values))].place} would be a channel of {scan.name}, but with "
                f"{min(values)} values it looks like a mask. Choose the images with data.images=PATTERN, or the "
                "channels."
            )
            raise ask(self.data, cause, {"bands": rest}, kind=NotTheImagesFault)

    @property
    def reading(self) -> Reading:
        return self._chosen[0]

    @property
    def channels(self) -> int:
        return self._plain_reading.channels

    @property
    def notes(self) -> list[str]:
        notes = list(self._chosen[1])
        if len(self.modalities) > 1:
            notes.append(f"Modalities, in the order of the channels: {some(map(repr, self.modalities), 20)}.")
        if others := [path for scan in self._readable for each in scan.stored for path in each.passed_over]:
            notes.append(f"Passed over, as DICOM files that are no slices of their series: {some(others, 3)}.")
        if unknown := [scan.name for scan in self._readable if not scan.grid.spacing]:
            notes.append(
                f"The spacing of {counted(len(unknown), 'volume')} ({some(unknown, 3)}) is not known, so a voxel "
                "counts as 1 mm each way. data.voxel_size=3x1.5x1.5mm sets it."
            )
        return notes

    @property
    def warnings(self) -> list[str]:
        found = [text for scan in self._readable for each in scan.stored for text in each.warnings]
        if len(found) > 1:
            found = [f"{found[0]} So it is for {counted(len(found) - 1, 'more volume')}."]
        return found

    @property
    def pixel_formats(self) -> list[PixelFormat]:
        return sorted({PixelFormat(scan.stored[0].dtype, scan.channels) for scan in self._readable})

    def contents(self) -> object:
        slices = [list(part) for scan in self.scans.values() for part in scan.parts if isinstance(part, dict)]
        return [list(self._digests.items()), slices, self.modalities, self.channel_kinds]

    def key_settings(self, typed: dict[str, Any]) -> dict[str, Any]:
        return typed | {"given": self.given and self.given.choices}

    def header(self, name: str) -> ImageHeader:
        grid = self._grids[name]
        if isinstance(grid, CloudsegError):
            raise BadImage(*grid.args)
        if fault := result_or_error(partial(self.scans[name].check_fits, self._plain_reading)):
            raise BadImage(*fault.args)
        spacing = grid.spacing and spacing_of(*grid.spacing[1:], "mm")
        return ImageHeader(grid.shape, self._digests[name], spacing, self.scans[name].stored[0].patient)

    def entry(self, name: str) -> Entry:
        return Volume(**vars(super().entry(name)), grid=self.scans[name].grid)

    def files(self, name: str) -> list[Path]:
        return self.scans[name].files

    def idle_settings(self, names: Sequence[str]) -> dict[str, str]:
        is_known = all(self.scans[name].stored[0].spacing for name in names)
        return dict.fromkeys(["voxel_size", "spacing"], "every volume's files give its spacing") if is_known else {}

    def to_predict(self, name: str) -> Scan:
        return self.scans[name]

    def read(self, name: str, window: Window = WHOLE, reduction: int = 1) -> np.ndarray:
        scan = self.scans[name]

        def refuse_to_train(text: str) -> None:
            if self.is_for_training:
                raise BadImage(f"{scan} {text} Convert it, or train with data.window=each")

        try:
            scan.keep_thick_slices_on(self._thick_axis)
            return scan.voxels(self.reading, refuse_to_train)[window]
        finally:
            self.hashes.check_unchanged(scan.files)


def _grid_of(scan: Scan, thick: int | None) -> Grid:
    scan.keep_thick_slices_on(thick)
    return scan.grid
