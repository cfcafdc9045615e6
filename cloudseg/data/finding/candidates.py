"""Candidates: the ways in which a download could be read. Each is a set of label files, linked to their images."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

from cloudseg.data.files.split_names import shared_by_all, split_of_word, words_of
from cloudseg.data.finding.glance import glance_at
from cloudseg.data.finding.inventory import File, common_folders, pieces_of
from cloudseg.data.finding.links import Link, what_sets_apart
from cloudseg.data.finding.roles import READER, says
from cloudseg.data.formats.arrays import ANY_ARRAY
from cloudseg.data.formats.images import read_header
from cloudseg.data.labels.mask_files import FoundMasks
from cloudseg.data.labels.paired import PairedFiles
from cloudseg.geometry.resize import Size
from cloudseg.system.errors import CloudsegError
from cloudseg.system.sampling import spread

Mark = frozenset[str]
"""The words that set some labels' paths apart from their images', such as {"masks"}. It is the same in each split."""
_MINOR = 0.25
_MANY_PARTS = 4


@dataclass(frozen=True, eq=False)
class CandidateLabels:
    format: type[PairedFiles]
    links: Sequence[Link]
    """Each has one image, or none if that is missing."""
    marks: Sequence[Mark]
    """The mark of each link."""
    image_mark: Mark = frozenset()
    """What sets its images apart, if the same labels fit other images too."""

    @cached_property
    def pairs(self) -> list[tuple[File, File]]:
        """Each label with its image."""
        return [(link.label, link.images[0]) for link in self.links if link.images]

    @cached_property
    def labels(self) -> list[File]:
        return list(dict.fromkeys(link.label for link in self.links))

    @cached_property
    def images(self) -> list[File]:
        return list(dict.fromkeys(image for _, image in self.pairs))

    def where(self, kept: Iterable[bool]) -> "CandidateLabels":
        rows = [(link, mark) for link, mark, is_kept in zip(self.links, self.marks, kept) if is_kept]
        return replace(self, links=[link for link, _ in rows], marks=[mark for _, mark in rows])

    @property
    def fits(self) -> bool:
        """Whether the masks have their images' sizes, in any of a few pairs."""
        if self.format is not FoundMasks:
            return True
        return any(sorted(_size(label)) == sorted(_size(image)) for label, image in spread(self.pairs, 4))


def _size(file: File) -> Size:
    with suppress(CloudsegError):
        return read_header(file.path, ANY_ARRAY).size
    return 0, 0


def united(candidates: Sequence[CandidateLabels]) -> CandidateLabels:
    links = [link for each in candidates for link in each.links]
    return replace(candidates[0], links=links, marks=[mark for each in candidates for mark in each.marks])


def candidates_of(kind: type[PairedFiles], links: Sequence[Link]) -> Iterator[CandidateLabels]:
    """The candidates among one format's links: one for each mark, and for each set of images that it fits."""
    by_mark: dict[Mark, list[Link]] = defaultdict(list)
    for link, mark in _marked(links):
        by_mark[mark].append(link)
    for mark, own in by_mark.items():
        choices = [{_image_mark(link, image): image for image in link.images} for link in own]
        rivals = Counter(each for found in choices if len(found) > 1 for each in found)
        image_marks = [each for each, count in rivals.items() if count >= _MINOR * len(own)]
        for image_mark in image_marks or [frozenset()]:
            chosen = [
                link._replace(images=[found[image_mark]] if image_mark in found else link.images[:1])
                for link, found in zip(own, choices)
            ]
            yield CandidateLabels(kind, chosen, [mark] * len(own), image_mark)


def _image_mark(link: Link, image: File) -> Mark:
    if len(link.images) == 1:
        return frozenset()
    others = (what_sets_apart(image, other) for other in link.images if other is not image)
    return frozenset({image.suffix}).union(*others)


def _mark_of(link: Link) -> Mark:
    label = link.label
    if link.name is not None:
        return frozenset(
            word for part in (*label.folders, label.stem) for word in words_of(part) if not split_of_word(word)
        )
    if link.is_by_folder:
        return frozenset(word for word in words_of(label.series) if not split_of_word(word))
    return what_sets_apart(label, link.images[0]) | {label.suffix}


def _marked(links: Sequence[Link]) -> Iterator[tuple[Link, Mark]]:
    """Each link with its mark. A label without an image takes the commonest mark of its series, if that has any.

    A rare mark shows a label whose own image is missing, and that has found a namesake of it in another folder.
    """
    marks = [_mark_of(link) if link.images or link.name is not None else None for link in links]
    in_series: dict[str, Counter[Mark]] = defaultdict(Counter)
    for link, mark in zip(links, marks):
        if mark is not None:
            in_series[link.label.series][mark] += 1
    usual = {series: counts.most_common(1)[0] for series, counts in in_series.items()}
    taken = {(link.images[0], mark): link.label.folders for link, mark in zip(links, marks) if link.images}
    for link, mark in zip(links, marks):
        series = link.label.series
        if series not in usual:
            continue
        common, count = usual[series]
        if mark is None:
            yield link, common
        elif link.name is None and in_series[series][mark] < _MINOR * count and _is_a_namesake(link, common, taken):
            yield link._replace(images=[]), common
        else:
            yield link, mark


def _is_a_namesake(link: Link, common: Mark, taken: dict[tuple[File, Mark | None], tuple[str, ...]]) -> bool:
    """Whether its image already has a label of the usual kind in another folder, which differs only in numbers."""
    theirs = taken.get((link.images[0], common), link.label.folders)
    return theirs != link.label.folders and list(map(pieces_of, theirs)) == list(map(pieces_of, link.label.folders))


def merged(candidates: Sequence[CandidateLabels]) -> list[CandidateLabels]:
    """The candidates, with those joined that are parts of one reading: objects, classes, or different images."""
    result = []
    for _, alike in _grouped(candidates, lambda each: (each.format, each.image_mark)):
        if alike[0].format is FoundMasks:
            alike = _joined_where(alike, _without_numbers, _are_numbered_objects)
            alike = _joined_where(alike, _parent_folder, _are_classes)
        result += _with_others_images(alike)
    return result


def _grouped(
    candidates: Sequence[CandidateLabels], key: Callable[[CandidateLabels], Hashable]
) -> Iterable[tuple[Hashable, list[CandidateLabels]]]:
    groups = defaultdict(list)
    for each in candidates:
        groups[key(each)].append(each)
    return groups.items()


def _joined_where(
    candidates: Sequence[CandidateLabels],
    key: Callable[[CandidateLabels], Hashable],
    belong: Callable[[list[CandidateLabels]], bool],
) -> list[CandidateLabels]:
    groups = (group for _, group in _grouped(candidates, key))
    return [each for group in groups for each in ([united(group)] if len(group) > 1 and belong(group) else group)]


def _without_numbers(candidate: CandidateLabels) -> Hashable:
    return frozenset(word for word in candidate.marks[0] if not word.isdigit())


def _are_numbered_objects(group: list[CandidateLabels]) -> bool:
    """Many numbered masks of an image are its objects. Two or three, or those of one shape, are readings."""
    return len(group) >= _MANY_PARTS and not says(READER, group[0].marks[0]) and _lie_apart(group[:_MANY_PARTS])


def _parent_folder(candidate: CandidateLabels) -> Hashable:
    """The first folder on the way to its labels that does not lead to its images."""
    labels, images = common_folders(candidate.labels), common_folders(candidate.images)
    depth = next((at for at, (ours, theirs) in enumerate(zip(labels, (*images, ""))) if ours != theirs), None)
    return candidate if depth is None else labels[: depth + 1]


def _are_classes(group: list[CandidateLabels]) -> bool:
    """Masks in one folder of their own are classes if they are black and white, and cover different pixels."""
    return may_be_classes(group) and _lie_apart(group)


def may_be_classes(group: Sequence[CandidateLabels]) -> bool:
    """Whether these masks are all black and white, and their names do not tell them apart as readers'."""
    seen = [each for candidate in group for label in spread(candidate.labels, 2) if (each := glance_at(label.path))]
    shared = shared_by_all(each.marks[0] for each in group)
    are_readings = any(says(READER, each.marks[0] - shared) for each in group)
    return all(each.levels <= 2 or each.levels > 16 for each in seen) and not are_readings


def _lie_apart(group: list[CandidateLabels]) -> bool:
    by_image = defaultdict(list)
    for label, image in (pair for each in group for pair in each.pairs):
        by_image[image].append(label)
    shared = smaller = 0
    for labels in spread([each for each in by_image.values() if len(each) > 1], 3):
        maps = [each.drawn for label in labels[:_MANY_PARTS] if (each := glance_at(label.path))]
        for first, second in combinations(maps, 2):
            shared += int((first & second).sum())
            smaller += int(min(first.sum(), second.sum()))
    return shared <= 0.3 * smaller


def _with_others_images(candidates: Sequence[CandidateLabels]) -> list[CandidateLabels]:
    """Candidates whose images all have different names are one. A copy in another folder has the same names."""
    names = [name for each in candidates for name in {(image.split, image.stem) for image in each.images}]
    return [united(candidates)] if len(set(names)) == len(names) else list(candidates)
