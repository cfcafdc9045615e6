"""Which files are volumes, which of those are labels, and which belong to one case. Their paths alone decide.

Words such as `imagesTr`, `seg` and `train` say what a file is for. The rest of a label's path names its case. An
image's path has the same words, and any further ones name its modality: `_0000` in nnU-Net's layout, or `t1` in BraTS.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.files.listing import natural, with_ids
from cloudseg.data.files.patterns import shared_start
from cloudseg.data.files.split_names import TRAIN, shared_by_all, split_of_folders, split_of_name, words_of
from cloudseg.data.finding.inventory import File
from cloudseg.data.finding.roles import OUTPUT, READER, is_named_as_a_label, is_role_word, says
from cloudseg.kinds.volume.formats.scan import Part, Scan, without_suffix
from cloudseg.kinds.volume.formats.series import Slices, series_among
from cloudseg.system.errors import CloudsegError
from cloudseg.system.names import folded

Words = tuple[str, ...]
_NO_PART_OF_A_NAME = re.compile(r"tr|ts|va|imaging|volumes?|vols?|scans?|nifti|nii|dicom")


class FoundVolume(NamedTuple):
    """A file that holds a volume, or a series of slices."""

    folders: tuple[str, ...]
    stem: str
    part: Part

    def __str__(self) -> str:
        return "/".join([*self.folders, self.part.name if isinstance(self.part, Path) else self.stem])

    @property
    def split(self) -> str:
        return split_of_folders(self.folders) or split_of_name(self.stem) or TRAIN

    @property
    def is_named_as_a_label(self) -> bool:
        is_among_images = bool(self.folders) and self.folders[-1].lower() in ("imagestr", "imagests", "imagesva")
        return not is_among_images and bool(is_named_as_a_label(self.folders, self.stem))

    @property
    def is_named_as_an_output(self) -> bool:
        return says(OUTPUT, (word for name in (*self.folders, self.stem) for word in words_of(name)))


class Case(NamedTuple):
    images: dict[str, FoundVolume]
    """By modality."""
    label: Path | None = None
    class_files: Mapping[str, Path] | None = None
    """By their classes, if each has a label file. `label` is then the first."""

    @property
    def labels(self) -> list[Path]:
        return list(self.class_files.values() if self.class_files else filter(None, [self.label]))


def as_volumes(files: Iterable[File]) -> list[FoundVolume]:
    return [FoundVolume(file.folders, without_suffix(file.name), file.path) for file in files]


def as_series(files: Iterable[File], id_pattern: str | None = None) -> list[FoundVolume]:
    series = series_among(with_ids({"/".join(file.parts): file.path for file in files}, id_pattern))
    return [
        FoundVolume(tuple(name.split("/")[:-1]), name.rpartition("/")[2], slices) for name, slices in series.items()
    ]


def _words(*names: str) -> Words:
    every = (word for name in names for word in words_of(name))
    return tuple(word for word in every if not (is_role_word(word) or _NO_PART_OF_A_NAME.fullmatch(word)))


def pair(
    images: Sequence[FoundVolume], labels: Sequence[FoundVolume]
) -> tuple[list[Case], list[FoundVolume], list[FoundVolume]]:
    """The labelled cases, the images without a label, and the labels without an image."""
    of_images = {word for each in images for word in _words(*each.folders, each.stem)}
    of_labels = [_words(*each.folders, each.stem) for each in labels]
    in_split = Counter(label.split for label in labels)
    marks = set[str]()  # The words that all of a split's labels have, such as `final` or `scribble`.
    for split in in_split:
        shared = shared_by_all(words for label, words in zip(labels, of_labels) if label.split == split) - of_images
        marks |= shared if in_split[split] > 1 or len(in_split) > 1 else set()
    known = set[str]().union(*of_labels)
    by_name = defaultdict(list)
    for label, words in zip(labels, of_labels):
        by_name[label.split, tuple(word for word in words if word not in marks)].append(label)
    cases: dict[tuple[str, Words], Case] = {}
    unlabelled = []
    for image in images:
        of_the_case = [folder for folder in image.folders if known.issuperset(_words(folder))]
        further = _words(*(folder for folder in image.folders if folder not in of_the_case))
        words = _words(*of_the_case, image.stem)
        keys = (
            (image.split, words[:length]) for length in range(len(words), -1 if in_split[image.split] == 1 else 0, -1)
        )
        key = next((each for each in keys if len(by_name.get(each, ())) == 1), None)
        modality = "_".join([*further, *words[len(key[1]) :]]) if key else ""
        if key in cases and (twin := cases[key].images.get(modality)):
            raise CloudsegError(
                f"{twin} and {image} could each be the image of {cases[key].label}. Choose with data.images=PATTERN."
            )
        if key:
            own: Any = by_name[key][0].part
            case = Case({}, own) if isinstance(own, Path) else Case({}, next(iter(own.values())), own)
            cases.setdefault(key, case).images[modality] = image
        else:
            unlabelled.append(image)
    for case in () if modalities_of(list(cases.values())) else cases.values():
        if "" in case.images:  # The others only start like its name, as ACDC's `_4d` does beside `_frame04`.
            unlabelled += [case.images.pop(name) for name in list(case.images) if name]
    orphans = [label for key, own in by_name.items() if key not in cases for label in own]
    return list(cases.values()), unlabelled, orphans


def by_class(images: Sequence[FoundVolume], labels: Sequence[FoundVolume]) -> list[FoundVolume]:
    """Labels that have a file for each class, joined by case. There are none if they seem to be several readers'.

    A class is one folder of a label's path, or the start or the end of its name. The rest has to name an image.
    """
    starts = set[Words]()
    for each in images:
        for words in (_words(*each.folders, each.stem), _words(each.stem)):
            starts.update(words[:length] for length in range(1, len(words) + 1))
    cases: dict[tuple[tuple[str, ...], str], Slices] = defaultdict(dict)
    for label in labels:
        folders, stem = label.folders, label.stem
        ways = [
            (folders, "", stem),
            *(((*folders[:at], *folders[at + 1 :]), stem, each) for at, each in enumerate(folders)),
        ]
        for cut in re.finditer(r"[\W_]+", stem):
            first, second = stem[: cut.start()], stem[cut.end() :]
            ways += [(folders, first, second), (folders, second, first)]
        fitting = [way for way in ways if _words(*way[0], way[1]) in starts and _words(way[2])]
        folders, stem, name = max(
            fitting, key=lambda way: (len(_words(*way[0], way[1])), len(way[2])), default=(folders, stem, "")
        )
        name = "_".join(word for word in re.split("_", name) if not is_role_word(folded(word)))
        cases[folders, stem][name] = cast(Path, label.part)
    names = {name for own in cases.values() for name in own if name}
    if not names or any(says(READER, words_of(name)) or "".join(_words(name)).isdecimal() for name in names):
        return []
    return [FoundVolume(*key, own.get("") or own) for key, own in cases.items()]


def of_another_kind(orphans: Sequence[FoundVolume], cases: Sequence[Case]) -> list[FoundVolume]:
    """Those labels without an image that share a word which no case's label has, as KiTS's `instances` do."""
    usual = {word for case in cases for word in words_of(str(case.label))}
    own = [{word for word in words_of(str(each)) if not word.isdigit()} - usual for each in orphans]
    counts = Counter(word for words in own for word in words)
    return [each for each, words in zip(orphans, own) if any(counts[word] > 1 for word in words)]


def modalities_of(cases: Sequence[Case]) -> list[str]:
    """Those that at least half of the cases have. There are none if a case usually is one file."""
    counts = Counter(name for case in cases for name in case.images)
    usual = sorted((name for name, count in counts.items() if 2 * count >= len(cases)), key=natural)
    return usual if len(usual) > 1 and 2 * sum(len(case.images) > 1 for case in cases) >= len(cases) else []


def by_modality(images: Sequence[FoundVolume], modalities: Sequence[str]) -> list[Case]:
    """The cases among images that have no labels. The modalities are those of training."""
    if not modalities:
        return [Case({"": each}) for each in images]
    cases: dict[object, Case] = defaultdict(lambda: Case({}))
    for image in images:
        folders, stem = _words(*image.folders), _words(image.stem)
        key: object = image.folders, image.stem  # A file that names no modality may hold them all.
        found = ""
        for modality in sorted(modalities, key=len, reverse=True):
            words = tuple(filter(None, modality.split("_")))
            if stem[len(stem) - len(words) :] == words:
                key, found = (image.split, folders, stem[: len(stem) - len(words)]), modality
                break
            if words in map(_words, image.folders):
                key, found = (
                    (image.split, _words(*(each for each in image.folders if _words(each) != words)), stem),
                    modality,
                )
                break
        cases[key].images[found] = image
    return list(cases.values())


def scans_of(cases: Sequence[Case], modalities: Sequence[str], data: DataConfig) -> list[Scan]:
    """A scan for each case. Its id is its path, less the folders that all share and less the modality."""
    firsts = [next(iter(case.images.values())) for case in cases]
    shared = shared_start(each.folders for each in firsts)
    depth = next((at for at, name in enumerate(shared) if split_of_name(name) not in (None, TRAIN)), len(shared))
    depth = len(shared) if all(case.label is None for case in cases) else depth
    scans = []
    for case, first in zip(cases, firsts):
        stems = [each.stem for each in case.images.values()]
        is_split_up = bool(modalities) and (len(stems) > 1 or next(iter(case.images)) in modalities)
        stem = _shared_words(stems) if len(stems) > 1 else first.stem
        stem = stem.removesuffix("_0000") if case.label and "" not in case.images else stem  # nnU-Net's one modality.
        folders = shared_start(each.folders for each in case.images.values())
        name = "/".join(filter(None, [*folders[depth:], stem])) or "/".join(folders[-1:]) or first.stem
        parts = [case.images[each].part for each in modalities if each in case.images] if is_split_up else [first.part]
        missing = [each for each in modalities if each not in case.images] if is_split_up else []
        scans.append(Scan(name, parts or [first.part], data, missing))
    return scans


def _shared_words(stems: Sequence[str]) -> str:
    return "".join(shared_start(re.findall(r"[^\W_]+|[\W_]+", each) for each in stems)).rstrip("_-. ")
