"""The ImageSet: a data set's images, apart from their labels."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from cloudseg.data.cases.entry import Entry
from cloudseg.data.formats.reading import Reading
from cloudseg.data.formats.stored import PixelFormat
from cloudseg.geometry.resize import METHODS, Size, middle_slice
from cloudseg.geometry.spacing import Spacing
from cloudseg.geometry.tiles import WHOLE, Window
from cloudseg.kinds import KINDS, kind_named
from cloudseg.system.errors import CloudsegError

if TYPE_CHECKING:
    from cloudseg.kinds.base import Kind


class BadImage(CloudsegError):
    """One image cannot be used, and the message names it. The others may be fine."""

    def __init__(self, *message: object, file: Path | None = None) -> None:
        super().__init__(*message)
        self.file = file


class ImageHeader(NamedTuple):
    """What is known of an image before its pixels are read."""

    size: Size
    digest: str
    """A hash of its content."""
    spacing: Spacing | None = None
    patient: str | None = None


class ImageSet(ABC):
    """The base class of image sets. Threads may call `read` at once."""

    key_name: ClassVar[str]
    """Its name in the keys of stores without labels."""
    settings: ClassVar[tuple[str, ...]] = ()
    """The keys of `data` that it follows, such as "bands". Typing another kind's key is named."""

    kind_name: ClassVar[str] = KINDS[0]

    foreground: Callable[[str], np.ndarray | None] = staticmethod(lambda name: None)
    """Gives the RLE edges of what is labelled in an image, for a reading that depends on it. The Source sets it."""
    is_for_training = False
    """Whether the images have labels. The Source sets this too."""
    place: Path | str
    """Where the images are."""
    ids: list[str]

    @property
    @abstractmethod
    def channels(self) -> int:
        """How many `read` gives."""

    @abstractmethod
    def header(self, name: str) -> ImageHeader:
        """The header of the image with this id. Raises BadImage if it has none."""

    def entry(self, name: str) -> Entry:
        """Its entry in a catalog, without labels."""
        size, digest, spacing, patient = self.header(name)
        return Entry(name, size, digest, size, spacing=spacing, patient=patient)

    @abstractmethod
    def read(self, name: str, window: Window = WHOLE, reduction: int = 1) -> np.ndarray:
        """An image, or a window of it, as uint8 (*size, channels).

        A whole image may come `reduction` times smaller, where that is cheaper to decode.
        """

    @abstractmethod
    def contents(self) -> object:
        """Names and hashes of everything that is read, found without decoding it. A store's key covers this."""

    @property
    def kind(self) -> "Kind":
        return kind_named(self.kind_name)

    @property
    def whole(self) -> "ImageSet":
        """The cases that the labels name, before any is cut into parts."""
        return self

    def overview(self, case: str, side: int) -> np.ndarray:
        """(H, W, channels) of a whole case, at any size that is enough for a picture of this side."""
        return middle_slice(self.read(case, WHOLE, METHODS["dct"].reduction(self.header(case).size, (side, side))))

    def idle_settings(self, names: Sequence[str]) -> dict[str, str]:
        """The keys of `data` that it follows and that change nothing for these cases, each with the reason."""
        return {}

    def key_settings(self, typed: dict[str, Any]) -> dict[str, Any]:
        """The settings that a store's key covers, given those that the user typed."""
        return typed

    @property
    def reading(self) -> Reading | None:
        """How stored values become 8-bit channels. It is None where they come as such."""
        return None

    @property
    def notes(self) -> list[str]:
        """What to tell the user about how the images are read."""
        return []

    @property
    def warnings(self) -> list[str]:
        return []

    @property
    def pixel_formats(self) -> list[PixelFormat]:
        """The depths and numbers of bands that the images are stored in."""
        return [PixelFormat("uint8", self.channels)]

    def no_data(self, names: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
        """Those of some images that have pixels where nothing was measured, each with (H, W) booleans for those."""
        return iter(())

    @property
    def has_too_large(self) -> bool:
        """Whether any image can be read only by window. This should be quick."""
        return False

    def check(self, name: str) -> None:
        """Raise an error if an image does not decode."""
        self.read(name, reduction=8)

    def file(self, name: str) -> Path | None:
        """The image's own file, if it has one."""
        return None

    def files(self, name: str) -> list[Path]:
        """All of a case's own files."""
        return list(filter(None, [self.file(name)]))

    def to_predict(self, name: str) -> Any:
        """The image as a Segmenter takes it."""
        return self.file(name) or self.read(name)


def pixel_digest(image: np.ndarray) -> str:
    """The hash of an image that has no file of its own."""
    return hashlib.sha256(np.ascontiguousarray(image).data).hexdigest()[:24]


class ToPredict(Sequence[Any]):
    """A data set's images as a Segmenter takes them: as files, or else as arrays that are read when they are needed."""

    def __init__(self, images: ImageSet, ids: Sequence[str]) -> None:
        self.images = images
        self.ids = ids

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, row: Any) -> Any:
        return self.images.to_predict(self.ids[row])
