"""The LabelFormat, which recognises and reads one way of writing labels, and the Labels that it returns.

A format only reports what its files say. The catalog's builder decides what follows for the task, and what becomes of
images without labels.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.mask_values import Value
from cloudseg.data.cases.packed import pack
from cloudseg.data.cases.problems import Problems
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.files.listing import images_of, with_ids
from cloudseg.data.formats.reading import Reading
from cloudseg.data.images.base import BadImage, ImageSet
from cloudseg.data.images.files import ImageFiles
from cloudseg.data.labels.masks.pairing import training_images
from cloudseg.geometry import rle
from cloudseg.geometry.regions import Region
from cloudseg.geometry.resize import Size
from cloudseg.kinds import KINDS, kind_named

if TYPE_CHECKING:
    from cloudseg.kinds.base import Kind


@dataclass
class ImageLabels:
    """One image's labels, as packed RLE. A class is given by its position in `Labels.classes`."""

    size: Size
    """The size that they were drawn at."""
    masks: dict[int, bytes] = field(default_factory=dict)
    objects: dict[int, list[bytes]] = field(default_factory=dict)
    """Single objects, where the format has them. A class that has no mask gets their union."""
    ignored: bytes | None = None
    blocks: list["ImageLabels"] | None = None
    """In place of all those, the labels of each block of a scene, if the format has read them by window."""
    object_values: dict[int, list[Value]] = field(default_factory=dict)
    """What a mask file holds for each of `objects`, if they are its values."""

    @staticmethod
    def from_arrays(
        size: Size,
        masks: Iterable[np.ndarray] = (),
        objects: Iterable[np.ndarray] = (),
        ignored: np.ndarray | None = None,
    ) -> "ImageLabels":
        """Encode arrays that are laid out as those of a `cloudseg.Annotation`."""
        by_class = ([pack(edges) for number, edges in rle.encode_labels(each).items() if number] for each in objects)
        return ImageLabels(
            size,
            {label: pack(rle.encode(mask != 0)) for label, mask in enumerate(masks)},
            dict(enumerate(by_class)),
            None if ignored is None else pack(rle.encode(ignored != 0)),
        )


class Unlisted(Enum):
    """What it usually means in a format that an image has no labels. `data.unlisted` overrides it."""

    EMPTY = "empty"
    """The image shows none of the classes."""
    SKIP = "skip"
    """Nobody has labelled it."""
    MISSING = "missing"
    """A file has been lost."""


@dataclass
class Labels:
    """All that a format has read."""

    classes: list[str]
    images: dict[str, ImageLabels]
    """By the ids of the ImageSet."""
    unlisted: Unlisted = Unlisted.EMPTY
    unit: str = "label"
    """What an unlisted image lacks, in the words of messages: "row in train.csv", or "mask"."""
    unreadable: set[str] = field(default_factory=set)
    """Images that are left out. A format lists those whose labels it could not read, and reports them as problems."""
    groups: dict[str, str] = field(default_factory=dict)
    """The group of each image that has one."""
    order: str = "columns"
    """The way that the RLE goes."""
    notes: list[str] = field(default_factory=list)
    legend: dict[str, str] = field(default_factory=dict)
    """What each value in the mask files means, where classes are values."""
    categories: dict[str, str] = field(default_factory=dict)
    palette: dict[str, str] = field(default_factory=dict)
    """Each class's colour, where those values are a palette's indices."""


class LabelFormat(ABC):
    """The base class of label formats. An instance stands for the labels of one data set, which are at `path`.

    A new format defines `key_name`, `detect` and `read`, and is listed in `formats.py`. See docs/extending.md.
    """

    key_name: ClassVar[str]
    """Its name in the keys of stores."""
    name: ClassVar[str | None] = None
    """The value of `data.format` that chooses it."""
    settings: ClassVar[tuple[str, ...]] = ()
    """The keys of `data` that it follows by itself, such as "group_column". Typing another format's key is named."""

    is_found: ClassVar[bool] = False
    """Whether a search has found it. The other splits' labels are then searched for too."""
    kind_name: ClassVar[str] = KINDS[0]
    """The kind of data that it labels."""

    def __init__(self, path: Path, data: DataConfig) -> None:
        self.path = path
        self.data = data

    @classmethod
    def detect(cls, root: Path, data: DataConfig) -> "LabelFormat | None":
        """The labels of the data set at `root`, if they are in this format. This should be quick."""
        return None

    @abstractmethod
    def read(self, images: ImageSet, problems: Problems) -> Labels:
        """Parse the labels. A fault in one row or file goes to `problems`, and the reading goes on."""

    def read_regions(self, images: ImageSet, problems: Problems, regions: Mapping[str, list[Region]]) -> Labels:
        """The labels of images that are read by window. They are cut into these regions later, unless this does it."""
        return self.read(images, problems)

    @property
    def kind(self) -> "Kind":
        return kind_named(self.kind_name)

    def named_by(self, find: Callable[[ImageSet], list[str]], images: ImageSet) -> list[str]:
        """The cases that a table names. `find` gives the ids that it names in a set of image files."""
        return find(images)

    @property
    def place(self) -> object:
        """What messages call the data set."""
        return self.path.parent

    @property
    def preset(self) -> str:
        """The `data` preset that suits these labels."""
        return "generic"

    @property
    def has_bare_values(self) -> bool:
        """Whether its classes are values that no file names. Those can mean what they do in another data set."""
        return False

    @property
    def description(self) -> str | None:
        """A line for `inspect`, on how the files were understood."""
        return None

    @property
    def files(self) -> list[Path]:
        """Every file that `read` opens. The store is built again when one of them changes."""
        return [self.path]

    def contents(self, images: ImageSet, hashes: FileHashes, test_ids: Sequence[str]) -> object:
        """What a store's key covers. `test_ids` are the images that the sample submission names."""
        return [images.contents(), *hashes.of(self.files).values(), *test_ids]

    def open_images(self, hashes: FileHashes, scaled_like: Reading | None) -> ImageSet:
        """The images that these labels are for. By default they are the files in the usual folder."""
        folder = training_images(self.data)
        paths = with_ids(images_of(self.data, "images", folder), self.data.id_pattern)
        return ImageFiles(folder, paths, self.data, hashes, scaled_like=scaled_like)

    def plus(self, other: "LabelFormat", split: str) -> "LabelFormat | None":
        """These labels and those of another split, if this format can read them as one."""
        return None

    @property
    def listed_files(self) -> Mapping[str, Path]:
        """A file of each case, by its id, if lists of splits may name those."""
        return {}

    def sampled(self, count: int) -> "LabelFormat":
        """The labels of about so many cases, for a trial. A format that is quick to read gives them all."""
        return self

    def size_of(self, images: ImageSet, name: str) -> Size | None:
        """The size that an image's labels are drawn at. It is None for a bad image, which the builder reports."""
        try:
            size = images.header(name).size
        except BadImage:
            return None
        return self.data.mask_size or size
