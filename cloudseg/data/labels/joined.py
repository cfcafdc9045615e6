"""Reading a further split together with the training labels. Its ids start with its name."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cloudseg.data.cases.problems import Problems
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.formats.reading import Reading
from cloudseg.data.images.base import ImageSet
from cloudseg.data.images.files import ImageFiles
from cloudseg.data.labels.base import LabelFormat, Labels
from cloudseg.system.errors import CloudsegError, some
from cloudseg.system.names import folded


class TwoFormats(LabelFormat):
    """Two splits that are each read by themselves, as tables are. Their classes are matched by name."""

    key_name = "TwoFormats"

    def __init__(self, first: LabelFormat, second: LabelFormat, name: str) -> None:
        super().__init__(first.path, first.data)
        self.parts = {"": first, f"{name}/": second}
        self.first = first
        self.settings = (*first.settings, *second.settings)  # type: ignore[misc]

    @property
    def preset(self) -> str:
        return self.first.preset

    @property
    def files(self) -> list[Path]:
        return [file for part in self.parts.values() for file in part.files]

    def contents(self, images: ImageSet, hashes: FileHashes, test_ids: Sequence[str]) -> object:
        return [
            (start, part.contents(part.open_images(hashes, None), hashes, test_ids))
            for start, part in self.parts.items()
        ]

    def open_images(self, hashes: FileHashes, scaled_like: Reading | None) -> ImageSet:
        self._hashes = hashes
        sets = {start: part.open_images(hashes, scaled_like) for start, part in self.parts.items()}
        files = {start: each for start, each in sets.items() if isinstance(each, ImageFiles)}
        if len(files) < len(sets):
            raise CloudsegError(
                f"A split of {self.place} is not in image files, so it cannot be added. Use data.folds_file."
            )
        paths = {start + name: path for start, each in files.items() for name, path in each.paths.items()}
        return ImageFiles(Path(files[""].place), paths, files[""].data, hashes, scaled_like=scaled_like)

    def read(self, images: ImageSet, problems: Problems) -> Labels:
        (_, first), (start, second) = (
            (start, part.read(part.open_images(self._hashes, images.reading), problems))
            for start, part in self.parts.items()
        )
        if first.order != second.order:
            raise CloudsegError(f"The splits of {self.place} count their pixels in different orders. Set data.order.")
        numbers = {folded(name): number for number, name in enumerate(first.classes)}
        if len(first.classes) == len(second.classes) == 1:
            numbers[folded(second.classes[0])] = 0
        if strangers := [name for name in second.classes if folded(name) not in numbers]:
            raise CloudsegError(
                f"{self.parts[start].place} has classes that the training labels lack: {some(strangers)}, beside "
                f"{some(first.classes, 20)}. Name the classes alike, with data.classes, data.values or data.rename."
            )
        labels = [numbers[folded(name)] for name in second.classes]
        for name, each in second.images.items():
            masks = {labels[label]: packed for label, packed in each.masks.items()}
            objects = {labels[label]: parts for label, parts in each.objects.items()}
            first.images[start + name] = replace(each, masks=masks, objects=objects)
        first.unreadable |= {start + name for name in second.unreadable}
        first.groups |= {start + name: group for name, group in second.groups.items()}
        first.notes += second.notes
        return first
