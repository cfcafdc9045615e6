"""Writing predictions as image files: masks as PNG, and overlays to look at."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from cloudseg.config.mask_values import BACKGROUND, IGNORE, ZERO, Value, parse_value, show_value
from cloudseg.config.target import Target
from cloudseg.data.formats.images import encode_image, encode_mask
from cloudseg.data.formats.maps import is_georeferenced
from cloudseg.data.formats.overlays import Colour, fitted, overlay, with_legend
from cloudseg.data.labels.masks.legend import GROUND, LEGEND
from cloudseg.geometry.resize import Size
from cloudseg.inference.decoder import Decoder
from cloudseg.inference.outputs.base import MaskWriter, Subject
from cloudseg.inference.outputs.values import as_table, values_of_labels
from cloudseg.inference.segmenter import Segmenter
from cloudseg.runs.saved import SavedModel
from cloudseg.scoring.evidence import Evidence
from cloudseg.scoring.rule import Decision
from cloudseg.system.console import say
from cloudseg.system.files import csv_text, write_bytes, write_text

_OVERLAY_SIDE = (480, 1200)
"""The least and the most pixels along an overlay's longer side."""


class PngMasks(MaskWriter):
    """The PNG files of a model's masks, in a folder.

    One class gives `NAME.png`, and several give `CLASS/NAME.png`. Either layout reads back as training masks.
    """

    def __init__(self, folder: Path, model: SavedModel, label_values: bool = True) -> None:
        super().__init__(folder, model, label_values)
        target = model.target
        self.folders = [folder / name for name in _class_folders(target)]
        self.legend_file = folder / LEGEND if target.exclusive else None
        self.ground_file = folder / GROUND
        self.values = values_of_labels(self.model)
        self.has_no_class = False
        """Whether any pixel that was written has none of the exclusive classes."""
        self.has_maps = False

    @cached_property
    def _tables(self) -> list[np.ndarray]:
        """For each file of an image, a table from the indices or the 0 and 255 of a mask to the labels' values."""
        target, values = self.model.target, self.values
        assert values
        if target.exclusive:
            return [
                as_table([values[name] for name in target.classes] + [values[IGNORE]] * (257 - len(target.classes)))
            ]
        return [as_table([values[BACKGROUND]] * 255 + [values[name]]) for name in target.classes]

    @cached_property
    def _palette(self) -> np.ndarray | None:
        """(256, 3): the colours that the labels' files gave their indices, if they had a palette."""
        colours = {
            self.values[name][0]: parse_value(text)
            for name, text in self.model.palette.items()
            if self.values and name in self.values
        }
        if not colours or any(table.dtype != np.uint8 or table.ndim > 1 for table in self._tables):
            return None
        return np.array([colours.get(index, ZERO) for index in range(256)], np.uint8)

    def files(self, name: str) -> list[Path]:
        return [folder / f"{name}.png" for folder in self.folders]

    @property
    def shared_files(self) -> list[Path]:
        if self.legend_file:
            return [self.legend_file]
        return [self.ground_file] if self._ground != ZERO or self.ground_file.exists() else []

    @property
    def _ground(self) -> Value:
        return self.values[BACKGROUND] if self.values else ZERO

    def write(self, image: Subject, evidence: Evidence) -> None:
        target = self.model.target
        orientation = self.orientation_of(image)  # The mask lies as the photo is stored, so viewers must turn both.
        self.has_maps |= is_georeferenced(image.path)
        planes = target.as_images(Decision(self.model.rule, evidence))
        for position, (file, plane) in enumerate(zip(self.files(image.name), planes)):
            self.has_no_class |= target.exclusive and plane.max() >= len(target.classes)
            write_bytes(
                file, encode_mask(self._tables[position][plane] if self.values else plane, orientation, self._palette)
            )

    def finish(self) -> None:
        """Write and print what each value means, if the files hold exclusive classes."""
        if self.has_maps:
            say("The images are georeferenced, and PNG files are not. --format geotiff puts the masks on the map.")
        if not self.legend_file:
            for file in self.shared_files:
                write_text(file, f"{show_value(self._ground)}\n")
            return
        target = self.model.target
        names = dict(enumerate(target.classes)) | ({target.no_class: IGNORE} if self.has_no_class else {})
        shown = (np.resize(self._tables[0][index] if self.values else index, 3).tolist() for index in names)
        legend = list(zip(map(show_value, map(tuple, shown)), names.values()))
        write_text(self.legend_file, csv_text([("Pixel Value", "Class"), *legend]))
        values = ", ".join(f"{value} = {'no class' if name == IGNORE else name}" for value, name in legend)
        say(f"Mask values: {values} ({self.legend_file})")


def _class_folders(target: Target) -> list[str]:
    if target.exclusive or len(target.classes) == 1:
        return [""]
    folders = [re.sub(r'[\\/:*?"<>|\x00-\x1f]|^[. ]|[. ]$', "_", name) or "_" for name in target.classes]
    clash = len({name.casefold() for name in [*folders, "overlays"]}) <= len(folders)
    return [f"{label}-{name}" for label, name in enumerate(folders)] if clash else folders


def overlay_size(size: Size) -> Size:
    return fitted(size, int(np.clip(max(size), *_OVERLAY_SIDE)))


def overlay_jpeg(segmenter: Segmenter, path: Path, evidence: Evidence, colours: Sequence[Colour]) -> bytes:
    masks = segmenter.rule.masks(evidence)
    reading = segmenter.intakes[0].reading
    image = Decoder(path, reading)
    size = overlay_size(image.size(reading))
    pixels = image.scene(reading).overview(size) if evidence.of_scene else image.pixels(reading, 1)
    return encode_image(
        with_legend(overlay(pixels, masks, masks, size, colours), segmenter.classes, colours), "jpeg", 90
    )
