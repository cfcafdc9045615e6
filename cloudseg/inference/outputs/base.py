"""The MaskWriter, which writes predictions in one format, and what the formats with outlines share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, NamedTuple

from cloudseg.config.mask_values import BACKGROUND
from cloudseg.data.formats.stored import upright
from cloudseg.geometry.map_grid import DEGREES
from cloudseg.geometry.outlines import Patch, patches
from cloudseg.geometry.resize import Size
from cloudseg.inference.bands import Bands
from cloudseg.inference.decoder import Decoder
from cloudseg.inference.outputs.subject import Subject
from cloudseg.runs.saved import SavedModel
from cloudseg.scoring.evidence import Evidence


class MaskWriter(ABC):
    """The base class of output formats. `write` is called from several threads, and then `finish` once."""

    takes_bands: ClassVar[bool] = False
    """Whether it can write an image that is too large to hold in memory."""
    crs = DEGREES
    """The coordinate system of what it writes in map coordinates."""

    def __init__(self, out: Path, model: SavedModel, label_values: bool = True) -> None:
        """Without `label_values`, classes get their indices in place of the labels' own values, colours and ids."""
        self.out = out
        self.model = model if label_values else replace(model, legend={}, palette={}, categories={})
        self.label_values = label_values

    def expect(self, images: Sequence[Subject], sample: Path | None) -> None:  # noqa: B027
        """Hear of all the images, before any is written."""

    @abstractmethod
    def files(self, image: Subject) -> list[Path]:
        """The files of one image."""

    @property
    def shared_files(self) -> list[Path]:
        """The files that `finish` writes."""
        return []

    @abstractmethod
    def write(self, image: Subject, evidence: Evidence) -> None: ...

    def write_bands(self, image: Subject, bands: Bands) -> None:
        """Write an image that is predicted in bands."""
        self.write(image, bands.whole())

    def finish(self) -> None:  # noqa: B027
        """Write what is about all the images."""

    def orientation_of(self, image: Subject) -> int:
        """The EXIF orientation that turns an image's masks upright. It is 1 if the model has seen the image so."""
        reading = self.model.members[0].reading
        return 1 if reading.upright else Decoder(image.path, reading).header.orientation


class FoundObject(NamedTuple):
    """One predicted object."""

    label: str
    patch: Patch
    confidence: float


class ObjectWriter(MaskWriter):
    """The base class of the formats that list objects. Unless the task separates those, they are connected parts."""

    suffix: ClassVar[str]
    shows_upright: ClassVar[bool] = True
    """Whether the format's tools turn photos as their EXIF orientation says."""

    @property
    def classes(self) -> list[str]:
        return [name for name in self.model.classes if name != BACKGROUND]

    def files(self, image: Subject) -> list[Path]:
        return [self.out / f"{image.name}{self.suffix}"]

    def write(self, image: Subject, evidence: Evidence) -> None:
        orientation = self.orientation_of(image) if self.shows_upright else 1
        height, width = upright(evidence.maps[0], orientation).shape
        self.write_objects(image, (height, width), list(self._objects(evidence, orientation)))

    def _objects(self, evidence: Evidence, orientation: int) -> Iterator[FoundObject]:
        for name, found in zip(self.model.classes, self.model.rule.objects(evidence)):
            if name != BACKGROUND:
                confidences = found.written_confidences.tolist()
                turned = (upright(each, orientation) for each in found.layers)
                yield from (FoundObject(name, patch, confidences[patch.number]) for patch in patches(*turned))

    @abstractmethod
    def write_objects(self, image: Subject, size: Size, objects: list[FoundObject]) -> None: ...
