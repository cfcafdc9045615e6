"""Writing masks as PNG files."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from cloudseg.config.mask_values import BACKGROUND, IGNORE, ZERO, is_number, parse_value, show_value
from cloudseg.data.formats.images import encode_mask, grid_of
from cloudseg.data.labels.masks.legend import GROUND, LEGEND
from cloudseg.inference.outputs.base import MaskWriter
from cloudseg.inference.outputs.subject import Subject
from cloudseg.runs.saved import SavedModel
from cloudseg.scoring.evidence import Evidence
from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import csv_text, write_bytes, write_text

_MOST_OBJECTS = 2**16 - 1


class PngMasks(MaskWriter):
    """The PNG files of a model's masks, in a folder.

    One class gives `NAME.png`, and several give `CLASS/NAME.png`. Either layout reads back as training masks.
    """

    def __init__(self, folder: Path, model: SavedModel, label_values: bool = True) -> None:
        super().__init__(folder, model, label_values)
        self.planes = model.target.task.planes(self.model)
        self.folders = [folder / name for name in file_names_of(self.planes.names)]
        self.legend_file = None if self.planes.names else folder / LEGEND
        self.ground_file = folder / GROUND
        self.values = self.planes.label_values or self.planes.plain_values(255)
        if BACKGROUND in model.classes:  # PNG cannot mark no-data.
            self.values[IGNORE] = self.values[BACKGROUND]
        self.has_maps = False

    @cached_property
    def _palette(self) -> np.ndarray | None:
        """(256, 3): the colours that the labels' files gave their indices, if they had a palette."""
        own = self.planes.label_values or {}
        colours = {own[name][0]: parse_value(text) for name, text in self.model.palette.items() if name in own}
        if not colours or not all(is_number(value) and value[0] < 256 for value in self.values.values()):
            return None
        return np.array([colours.get(index, ZERO) for index in range(256)], np.uint8)

    def files(self, image: Subject) -> list[Path]:
        return [folder / f"{image.name}.png" for folder in self.folders]

    @property
    def shared_files(self) -> list[Path]:
        if self.legend_file:
            return [self.legend_file]
        return [self.ground_file] if self.values[BACKGROUND] != ZERO or self.ground_file.exists() else []

    def write(self, image: Subject, evidence: Evidence) -> None:
        orientation = self.orientation_of(image)  # The mask lies as the photo is stored, so viewers must turn both.
        self.has_maps |= bool(grid_of(image.path))
        for file, plane in zip(self.files(image), self.planes.draw(evidence, self.values)):
            if plane.itemsize > 2 and plane.max() > _MOST_OBJECTS:
                raise CloudsegError(f"A PNG file cannot number over {_MOST_OBJECTS:,} objects. Write a .csv file.")
            narrow = plane.astype(np.uint16) if plane.itemsize > 2 else plane
            write_bytes(file, encode_mask(narrow, orientation, self._palette))

    def finish(self) -> None:
        """Write and print what each value means, if one file holds all classes."""
        if self.has_maps:
            say("The images are georeferenced, and PNG files are not. --format geotiff puts the masks on the map.")
        if not self.legend_file:
            for file in self.shared_files:
                write_text(file, f"{show_value(self.values[BACKGROUND])}\n")
            return
        legend = [(show_value(value), name) for value, name in self.planes.legend(self.values).items()]
        write_text(self.legend_file, csv_text([("Pixel Value", "Class"), *legend]))
        values = ", ".join(f"{value} = {'no class' if name == IGNORE else name}" for value, name in legend)
        say(f"Mask values: {values} ({self.legend_file})")


def file_names_of(classes: Sequence[str]) -> list[str]:
    if len(classes) <= 1:
        return [""]
    folders = [re.sub(r'[\\/:*?"<>|\x00-\x1f]|^[. ]|[. ]$', "_", name) or "_" for name in classes]
    clash = len({name.casefold() for name in [*folders, "overlays"]}) <= len(folders)
    return [f"{label}-{name}" for label, name in enumerate(folders)] if clash else folders
