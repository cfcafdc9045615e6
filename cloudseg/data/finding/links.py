"""Linking each label file to its image: by name first, and among namesakes by how alike their folders are."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from cloudseg.data.files.listing import stem
from cloudseg.data.files.patterns import shared_start
from cloudseg.data.files.split_names import split_of_word, words_of
from cloudseg.data.finding.inventory import File, by_series
from cloudseg.data.finding.roles import OUTPUT, is_role_word, says
from cloudseg.system.names import composed, folded

Words = tuple[str, ...]
_FEW = 8
_NUMBERED_PART = re.compile(r"(?<=mask)[-_ ]?\d+$", re.IGNORECASE)


class Link(NamedTuple):
    label: File
    images: Sequence[File]
    """The images that fit it equally well. There is none if its image is missing."""
    name: str | None = None
    """What a file for several images calls this one."""
    is_by_folder: bool = False
    """Whether the names differ, and the two just share a folder of their own."""

    @property
    def split(self) -> str | None:
        return self.label.split or (self.images[0].split if self.images else None)


def what_sets_apart(file: File, other: File) -> frozenset[str]:
    """The words in one file's path that the other's lacks, such as `masks`. Those for splits are left out."""
    ours, theirs = (Counter(_words_in((*each.folders, _NUMBERED_PART.sub("", each.stem)))) for each in (file, other))
    theirs.update(words_of(other.suffix) if file.stem.endswith(other.name) else ())  # As in `a.jpg.json`.
    return frozenset(word for word in ours - theirs if not split_of_word(word))


def _words_in(parts: Iterable[str]) -> Iterator[str]:
    return (word for part in parts for word in words_of(part))


def what_varies(files: Iterable[File]) -> dict[File, Words]:
    """The words of each file's name, less those that its whole series starts or ends with."""
    found = {}
    for series in by_series(files).values():
        names = [words_of(file.stem) for file in series]
        start = len(shared_start(names))
        end = len(shared_start([name[start:][::-1] for name in names]))
        found.update({file: name[start : len(name) - end] for file, name in zip(series, names)})
    return found


def _without_roles(name: str) -> Words:
    return tuple(word for word in words_of(name) if not is_role_word(word))


@lru_cache(maxsize=4096)
def _likeness(ours: Words, theirs: Words) -> tuple[int, int]:
    """How many outer and inner folders two paths share, and how many words."""
    outer = len(shared_start([ours, theirs]))
    inner = len(shared_start([ours[outer:][::-1], theirs[outer:][::-1]]))
    shared = Counter(_words_in(ours)) & Counter(_words_in(theirs))
    return outer + inner, sum(count for word, count in shared.items() if not is_role_word(word) or split_of_word(word))


def _is_an_output(image: File) -> bool:
    """Whether its path calls it an overlay or the like. Those often lie nearer to the masks than the images do."""
    return says(OUTPUT, _words_in((*image.folders, image.stem)))


class ImageIndex:
    """Images, under every name that a label may know them by."""

    def __init__(self, images: Sequence[File]) -> None:
        self.named: dict[Hashable, list[File]] = defaultdict(list)
        self.below: dict[Words, list[File]] = defaultdict(list)
        self._by_word: dict[Hashable, dict[str, list[File]]] = {}
        self._series_sizes = Counter(image.series for image in images)
        for image, varying in what_varies(images).items():
            spellings = {
                "name": image.name,
                "stem": image.stem,
                "folded": folded(image.stem),
                "words": words_of(image.stem),
            }
            for key in (*spellings.items(), ("bare", _without_roles(image.stem)), ("varying", varying)):
                self.named[key].append(image)
            for depth in range(max(1, len(image.folders) - 1), len(image.folders) + 1):
                self.below[image.folders[:depth]].append(image)

    def link(self, label: File, varying: Words) -> Link:
        """The link of a file that is for one image. `varying` is its entry in `what_varies`."""
        name = label.stem
        starts = [name[: found.start()] for found in re.finditer(r"[\W_]+", name)][::-1]
        keys: list[tuple[str, Hashable]] = [("name", name), ("stem", name), ("folded", folded(name))]
        keys += [("words", words_of(name)), *(("folded", folded(start)) for start in starts)]
        keys += [("bare", _without_roles(name)), ("varying", varying), ("words", varying), ("varying", words_of(name))]
        if images := self._nearest(keys, label.folders, label.split):
            return Link(label, images)
        return Link(label, self._in_its_own_folder(label), is_by_folder=True)

    def link_by_name(self, label: File, name: str) -> Link:
        """The link for one of the names in a file for several images. The name is looked up, and is never opened."""
        *folders, last = re.split(r"[/\\]|%2F|%5C", composed(name))
        keys = [("name", last), ("stem", stem(last)), ("folded", stem(folded(last)))]
        return Link(label, self._nearest(keys, (*label.folders, *folders), label.split), name)

    def _nearest(self, keys: Sequence[tuple[str, Hashable]], folders: Words, split: str | None) -> list[File]:
        for key in keys:
            namesakes = self._narrowed(key, folders) if key[1] else []
            if fitting := [image for image in namesakes if image.split == split or not (image.split and split)]:
                scores = [
                    (
                        image.split == split,
                        not _is_an_output(image),
                        image.folders == folders,
                        _likeness(folders, image.folders),
                    )
                    for image in fitting
                ]
                highest = max(scores)
                best = [image for image, score in zip(fitting, scores) if score == highest]
                return best if len(best) <= _FEW else []
        return []

    def _narrowed(self, key: Hashable, folders: Words) -> list[File]:
        """The images of a name. Where every folder has one, only those that share the label's rarest word."""
        namesakes = self.named.get(key, [])
        if len(namesakes) <= _FEW:
            return namesakes
        if key not in self._by_word:
            self._by_word[key] = defaultdict(list)
            for image in namesakes:
                for word in set(_words_in(image.folders)):
                    self._by_word[key][word].append(image)
        return min(filter(None, map(self._by_word[key].get, _words_in(folders))), key=len, default=[])

    def _in_its_own_folder(self, label: File) -> list[File]:
        """The images of a folder that holds just one case, as `case7/image.png` beside `case7/masks/`."""
        for folders in filter(None, (label.folders, label.folders[:-1])):
            if images := self.below.get(folders):
                is_one_case = len(images) <= _FEW and len({image.series for image in images}) == len(images)
                is_one_of_many = self._series_sizes[images[0].series] > 1
                return images if is_one_case and is_one_of_many else []
        return []
