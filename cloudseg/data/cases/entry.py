"""The Entry: what is held out and scored as one, with its labels. It is an image, unless a kind extends it."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from cloudseg.geometry import rle
from cloudseg.geometry.cores import cores_of
from cloudseg.geometry.objects import Objects, components
from cloudseg.geometry.resize import DownsampleMethod, Size, Tier, centres
from cloudseg.geometry.solids import Mask3D
from cloudseg.geometry.spacing import Spacing
from cloudseg.geometry.tiles import WHOLE, Window
from cloudseg.system.files import from_disk, to_disk

# Each field's name in the file. These are released: rename a field on the left only.
_ON_DISK = {
    "id": "id",
    "size": "size",
    "digest": "digest",
    "label_size": "label_size",
    "rles": "runs",
    "labelled": "labelled",
    "group": "group",
}


@dataclass(frozen=True)
class Entry:
    id: str
    size: Size
    digest: str
    """A hash of the image's content."""
    label_size: Size
    """The size that its masks were drawn at."""
    rles: dict[int, bytes] = field(default_factory=dict)
    """The packed RLE edges of each class that is present."""
    labelled: bool = False
    group: str | None = None
    ignored: bytes | None = None
    """The packed edges of the pixels that count in neither loss nor score. No class has any of them."""
    objects: dict[int, list[bytes]] = field(default_factory=dict)
    """Each class's single objects, where they are kept. A class without any has its connected parts as objects."""
    spacing: Spacing | None = None
    patient: str | None = None
    """A hash of the patient that its DICOM tags give."""

    @property
    def case(self) -> str:
        """The id of the whole that it is, or is a part of."""
        return self.id

    @property
    def case_size(self) -> Size:
        return self.size

    def case_size_at(self, tier: Tier) -> Size:
        return self.size_at(tier)

    @property
    def core(self) -> Window:
        """The part of it that is scored."""
        return WHOLE

    def size_at(self, tier: Tier) -> Size:
        return tier.size_for(self.size, self.spacing)

    def corner_at(self, tier: Tier) -> Size:
        """Where it starts in its case."""
        return 0, 0

    def size_near(self, wanted: Size) -> Size:
        """The size that its masks and predictions come at where a small picture of them is enough."""
        return wanted

    def sampler(self, size: Size | Tier | None, method: DownsampleMethod, order: str) -> rle.Sampler:
        """What draws its RLE at a size or a tier."""
        target = self.size_at(size) if isinstance(size, Tier) else size or self.size
        return _sampler(self.size, self.label_size, target, method, order)

    def encoded(self, mask: np.ndarray, order: str) -> np.ndarray:
        """The edges of a boolean mask, as its RLE has them."""
        return rle.encode(mask, order)

    def place_of(self, pixel: int, order: str) -> np.ndarray:
        """Where a pixel of its RLE lies, from 0 to 1 along each axis."""
        place = np.unravel_index(pixel, self.label_size, "F" if order == "columns" else "C")
        return np.asarray((np.array(place) + 0.5) / self.label_size)

    def resized(self, pixels: np.ndarray, tier: Tier, resize: Callable[[np.ndarray, Size], np.ndarray]) -> np.ndarray:
        """Its pixels at a tier. `resize` takes two axes."""
        return resize(pixels, self.size_at(tier))

    def restored(self, maps: np.ndarray, method: DownsampleMethod, size: Size) -> np.ndarray:
        """The way back, for some planes on a method's grid."""
        return np.stack([method.restore(plane, self.size, size) for plane in maps])

    def parts_of(self, mask: np.ndarray) -> Objects:
        """The connected parts of one of its masks."""
        return Objects.in_labels(components(mask))

    def cores(self, by_class: Sequence[Objects], tier: Tier) -> np.ndarray:
        """The 0/1 mask of the cores of its objects at a tier."""
        return cores_of(by_class, self.size_at(tier))

    def own_objects(self, objects: Objects) -> Objects:
        """The objects in its masks, with a note of which are its own if it shares some."""
        return objects

    def masks_3d(self, classes: Sequence[str]) -> list[Mask3D] | None:
        """Each class's mask on its grid, if it has one."""
        return None

    def as_shown(self, planes: np.ndarray) -> np.ndarray:
        """Some planes, with the axes of the array in the user's file."""
        return planes

    @property
    def table_rows(self) -> list["Entry"]:
        """What a submission has rows for."""
        return [self]

    @property
    def sequence(self) -> str:
        """The folder that the image is in: frames of one sequence share it."""
        return self.id.rpartition("/")[0]

    @property
    def unit(self) -> str:
        """The independent unit that the image belongs to: its group, or else itself. Folds never split a unit."""
        return self.id if self.group is None else f"/{self.group}"

    def to_dict(self) -> dict[str, Any]:
        """What a plain image does not need is left out."""
        line = to_disk(self, _ON_DISK) | {"runs": {label: _text(packed) for label, packed in self.rles.items()}}
        later = {
            "ignored": self.ignored and _text(self.ignored),
            "objects": {label: list(map(_text, parts)) for label, parts in self.objects.items()},
            "spacing": self.spacing,
            "patient": self.patient,
        }
        return line | {name: value for name, value in later.items() if value}

    @staticmethod
    def from_dict(line: dict[str, Any]) -> "Entry":
        sizes = {name: tuple(line[name]) for name in ("size", "label_size")}
        runs = {int(label): base64.b64decode(text) for label, text in line["runs"].items()}
        return Entry(
            **from_disk(line | sizes | {"runs": runs}, _ON_DISK),
            ignored=base64.b64decode(line.get("ignored", "")) or None,
            objects={int(label): list(map(base64.b64decode, each)) for label, each in line.get("objects", {}).items()},
            spacing=tuple(line["spacing"]) if line.get("spacing") else None,
            patient=line.get("patient"),
        )


def _text(packed: bytes) -> str:
    return base64.b64encode(packed).decode()


@lru_cache(maxsize=64)
def _sampler(image: Size, labels: Size, target: Size, method: DownsampleMethod, order: str) -> rle.Sampler:
    def axis(image_length: int, label_length: int, target_length: int) -> np.ndarray:
        if type(method).points is DownsampleMethod.points:  # A centred grid is the same over any size.
            return centres(label_length, target_length)
        return centres(label_length, image_length)[method.points(image_length, target_length)]

    rows, columns = map(axis, image, labels, target)
    return rle.Sampler(labels, rows, columns, order)
