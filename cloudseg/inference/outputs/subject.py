"""The Subject: one case that is predicted, with all that is made of its prediction but its mask files."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.data.files.listing import stem
from cloudseg.data.formats.images import encode_image
from cloudseg.data.formats.overlays import fitted, overlay, with_legend
from cloudseg.data.images.base import BadImage
from cloudseg.data.images.spacing import TypedSpacing, spacing_for
from cloudseg.geometry.map_grid import TRUE_TO_SCALE
from cloudseg.geometry.resize import Size
from cloudseg.inference.band_objects import encoded_as_it_comes
from cloudseg.inference.bands import Bands
from cloudseg.inference.decoder import Decoder
from cloudseg.inference.measuring import PixelSizes, Tally, Wanted, measure, objects_in_image
from cloudseg.runs.saved import SavedModel
from cloudseg.scoring.evidence import Evidence
from cloudseg.submission.rows import Encoded
from cloudseg.system.errors import CloudsegError

_OVERLAY_SIDE = (480, 1200)
"""The least and the most pixels along an overlay's longer side."""


@dataclass(frozen=True)
class Subject:
    """An image. Another kind may extend it."""

    id: str
    name: str
    """What its own files are called, without their extension."""
    given: Any
    """What a Segmenter takes."""

    @property
    def path(self) -> Path:
        return Path(self.given)

    @property
    def files(self) -> list[Path]:
        return [self.path]

    @property
    def rows(self) -> list[str]:
        """The ids of its rows in a table."""
        return [self.id]

    def encoded(self, model: SavedModel, found: Evidence | Bands, order: str) -> list[list[Encoded]]:
        """For each of its rows, each class's mask."""
        return [encoded_as_it_comes(model.target, model.rule, found, order)]

    def tallies(self, model: SavedModel, found: Evidence | Bands, wanted: Wanted) -> dict[str, Tally]:
        sizes = self._pixel_sizes(model, found.size if isinstance(found, Bands) else found.maps.shape[1:])
        return measure(model, found, wanted, partial(objects_in_image, sizes=sizes), sizes)

    def _pixel_sizes(self, model: SavedModel, size: Size) -> PixelSizes | None:
        """For a map whose pixels cover more ground in some places than in others."""
        header = Decoder(self.path, model.members[0].reading).header
        if not (
            header.map
            and header.spacing
            and np.allclose(self.spacing(model, header.size) or 0, header.spacing, 1e-6, 0)
        ):
            return None
        grid, usual = header.map, np.prod(header.spacing)
        if np.allclose(grid.pixel_areas(grid.lattice(5)), usual, 2 * TRUE_TO_SCALE, 0):
            return None
        return lambda points: grid.pixel_areas(points * np.divide(header.size, size)[::-1]) / usual

    def shown_size(self, size: Size) -> Size:
        """The size of its masks along the axes that a table of measurements gives."""
        return size

    def spacing(self, model: SavedModel, size: Size | None = None) -> Sequence[float] | None:
        """The metres that a pixel covers along each axis of its masks, when those have this size or its own."""
        reading = model.members[0].reading
        image = Decoder(self.path, reading)
        spacing = spacing_for(self.path, image.header, reading, TypedSpacing.of(model.config.data))
        return spacing and (np.multiply(spacing, image.size(reading)) / (size or image.size(reading))).tolist()

    def picture(self, model: SavedModel, evidence: Evidence) -> tuple[np.ndarray, np.ndarray, Size]:
        """Its pixels and its masks for an overlay, and the size of that."""
        reading = model.members[0].reading
        image = Decoder(self.path, reading)
        size = overlay_size(image.size(reading))
        pixels = image.scene(reading).overview(size) if evidence.in_bands else image.pixels(reading, 1)
        return pixels, model.rule.masks(evidence), size

    def overlay(self, model: SavedModel, evidence: Evidence) -> bytes:
        """Its masks drawn over it, as a JPEG."""
        pixels, masks, size = self.picture(model, evidence)
        drawn = with_legend(overlay(pixels, masks, masks, size, model.colours), model.classes, model.colours)
        return encode_image(drawn, "jpeg", 90)

    def fault(self, error: CloudsegError) -> str:
        """An error's message, with its name."""
        return str(error) if isinstance(error, BadImage) and error.file == self.path else f"{self.path}: {error}"


def overlay_size(size: Size) -> Size:
    return fitted(size, int(np.clip(max(size), *_OVERLAY_SIDE)))


def file_names(ids: Sequence[str]) -> list[str]:
    """A name of its own for each image's outputs. It has no extension unless that tells two images apart."""
    inside = ["/".join(part for part in name.split("/") if part not in ("", ".", "..")) for name in ids]
    counts = Counter(stem(name).casefold() for name in inside)
    wanted = [stem(name) if counts[stem(name).casefold()] == 1 else name for name in inside]
    taken = set[str]()
    names = []
    for short, whole in zip(wanted, inside):  # Some file systems do not tell letter cases apart.
        choices = chain([short, whole], (f"{whole}-{number}" for number in count(2)))
        names.append(next(name for name in choices if name.casefold() not in taken))
        taken.add(names[-1].casefold())
    return names
