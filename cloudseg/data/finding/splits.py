"""A data set's splits: which images are in each, and so which are read.

Training reads the training split, with the validation split pooled into it. It never reads the test split, unless
`data.validation` names that.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from cloudseg.config.data_schema import ALL_SPLITS, NO_TEST, DataConfig
from cloudseg.data.files import locate
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.files.split_names import (
    DECATHLON_ENDINGS,
    SPELLINGS,
    TEST,
    TRAIN,
    VAL,
    split_of_name,
    split_of_word,
    splits_of_ids,
    words_of,
)
from cloudseg.data.finding.choice import split_labels
from cloudseg.data.finding.search import Search
from cloudseg.data.finding.split_lists import described_splits, listed_splits
from cloudseg.data.labels.annotations.base import AnnotationFiles
from cloudseg.data.labels.base import LabelFormat
from cloudseg.data.labels.joined import TwoFormats
from cloudseg.data.labels.mask_files import MaskFiles
from cloudseg.data.labels.mask_folders import MaskFolders
from cloudseg.data.labels.paired import PairedFiles
from cloudseg.system.errors import CloudsegError
from cloudseg.system.names import find_path, folded


@dataclass(frozen=True)
class Splits:
    found: LabelFormat
    """The training labels as they were found. They may have other splits among them."""
    search: Search

    @property
    def data(self) -> DataConfig:
        return self.search.data

    @cached_property
    def open_search(self) -> Search:
        """A search of all the files, whatever the settings name."""
        unset = replace(self.data, images=None, masks=None, labels=None, places={}, format="auto")
        return self.search if unset == self.data else Search(unset)

    @cached_property
    def _listed(self) -> dict[str, str]:
        """The split of each image that a list or a table puts in val or test."""
        found = self.found
        if not self.data.root or self.data.source or self.search.root.is_file():
            return {}
        has_test_folder = bool(locate.find(self.data, "test_images"))
        listed = listed_splits(self.search.root, files, has_test_folder) if (files := found.listed_files) else {}
        return listed or described_splits(self.data, lambda: self._found_ids)

    @property
    def has_lists(self) -> bool:
        """Whether files that list the splits are followed."""
        return bool(self._listed)

    def members(self, name: str | None, ids: Sequence[str]) -> list[str]:
        """Those of some images that are in a split: below a folder of just that name, or else in any spelling of it."""
        if not name:
            return []
        split = split_of_name(name)
        below = [each for each in ids if folded(f"/{name.strip('/')}/") in folded(f"/{each}")]
        if below and split != TRAIN:
            return below
        splits = splits_of_ids(ids) | self._listed
        return [each for each in ids if splits.get(each, TRAIN) == split and len(words_of(name)) == 1]

    def left_out(self, ids: Sequence[str]) -> list[str]:
        """Those of some images that are not read."""
        data = self.data
        if data.split == ALL_SPLITS or (data.split and self._apart_from_training):
            return []
        if data.split:
            wanted = set(self.members(data.split, ids))
            return [each for each in ids if each not in wanted]
        held = [] if data.test == NO_TEST else [*self.members(TEST, ids), *self.members(data.test, ids)]
        held_out = set(self.members(data.named_validation, ids))
        return [] if len(set(held)) == len(ids) else [each for each in dict.fromkeys(held) if each not in held_out]

    @cached_property
    def _found_ids(self) -> list[str]:
        return ids_of(self.found)

    @cached_property
    def _apart_from_training(self) -> LabelFormat | None:
        """The labels of `data.split`, unless that is among the training labels."""
        name = self.data.split
        if not name or name == ALL_SPLITS or self.members(name, self._found_ids):
            return None
        return self.required(name)

    @cached_property
    def pooled(self) -> LabelFormat:
        """The training labels, with every split that is read beside them. Some of its images may be `left_out`."""
        data = self.data
        labels = self.found
        is_one_folder = data.images and not locate.is_pattern(data, "images")
        wanted = [data.named_validation, VAL if labels.is_found and not is_one_folder else None]
        wanted += [VAL, TEST] if data.split == ALL_SPLITS or data.test == NO_TEST else []
        for name in filter(None, wanted):
            other = None if self.members(name, ids_of(labels)) else self.apart(name)
            if other and (other.key_name == self.found.key_name or name == data.named_validation):
                split = split_of_word(folded(name)) or name.strip("/")
                labels = labels.plus(other, split) or TwoFormats(labels, other, split)
        return labels

    @cached_property
    def labels(self) -> LabelFormat:
        """The labels that are read."""
        labels = self._apart_from_training or (self.found if self.data.split not in (None, ALL_SPLITS) else self.pooled)
        if not isinstance(labels, PairedFiles):
            return labels
        pairs = labels.pairs
        names = list(dict.fromkeys([*pairs.images, *(each.image for each in pairs.orphans if each.image)]))
        unwanted = self.left_out(names)
        return labels.with_pairs(pairs.without(set(unwanted))) if unwanted else labels

    def apart(self, name: str) -> LabelFormat | None:
        """The labels of a split that has files of its own."""
        split = split_of_name(name)
        if not self.data.root or self.search.root.is_file():
            return None
        other: LabelFormat | None = None
        if split in (VAL, TEST) and len(words_of(name)) == 1 and isinstance(self.found, MaskFiles | AnnotationFiles):
            searches = [self.search, self.open_search] if self.search is not self.open_search else [self.search]
            other = split_labels(split, self.found, searches)
        other = other or next(filter(None, map(self._labels_under, self._settings_for(name))), None)
        return other if other and _files_of(other).isdisjoint(_files_of(self.found)) else None

    def check_exists(self, name: str) -> None:
        if not self.members(name, self._found_ids):
            self.required(name)

    def required(self, name: str) -> LabelFormat:
        if labels := self.apart(name):
            return labels
        known = [each for each in (VAL, TEST) if self.members(each, self._found_ids) or self.apart(each)]
        cure = f"It has {' and '.join(known)}." if known else "Give the split's own folder as the data."
        raise NoSuchSplit(f"{self.search.root} has no labelled split named {name}. {cure}")

    def _settings_for(self, name: str) -> list[DataConfig]:
        """Settings that may read just this split: its own folder, or folders and tables named like those of `train`."""
        data = replace(self.data, split=ALL_SPLITS, validation=None, test=None)
        root, split = self.search.root, split_of_word(folded(name)) or ""
        spellings = {folded(name), *SPELLINGS.get(split, ())}
        spellings |= {
            folded(each.name) for each in root.iterdir() if split and split_of_word(folded(each.name)) == split
        }
        in_own_folder = [
            replace(data, root=str(folder), **locate.carried_to(folder, data, locate.USUAL))
            for folder in sorted(root.iterdir())
            if folder.is_dir() and folded(folder.name) in spellings
        ]
        swaps = [("(?i)train", spelling) for spelling in sorted(spellings)]
        swaps += [("(?i)(?<=s)tr(?!a)", DECATHLON_ENDINGS[split])] if split in DECATHLON_ENDINGS else []
        named_alike = list(self._renamed(data, swaps))
        # Masks that were typed may be one of several kinds, and a search of the split's folder could take another.
        return named_alike + in_own_folder if data.masks else in_own_folder + named_alike

    def _renamed(self, data: DataConfig, swaps: Sequence[tuple[str, str]]) -> Iterator[DataConfig]:
        """The settings with one word of their paths swapped for another, wherever those paths exist."""
        root = self.search.root
        places = {part: locate.find(data, part) for part in ("images", "masks", "labels")}
        inside = {
            part: path.relative_to(root).as_posix()
            for part, path in places.items()
            if path and path.is_relative_to(root)
        }
        for old, new in swaps:
            swapped = {part: re.sub(old, lambda _: new, path) for part, path in inside.items()}  # noqa: B023
            renamed = {part: find_path(root, path) for part, path in swapped.items() if path != inside[part]}
            if renamed.keys() - {"images"} and all(renamed.values()):
                yield replace(data, **{part: str(path.absolute()) for part, path in renamed.items() if path})  # type: ignore[arg-type]

    def _labels_under(self, data: DataConfig) -> LabelFormat | None:
        labels = self.found.kind.labels_in(Search(data))
        return labels if labels and (not isinstance(labels, MaskFolders) or labels.is_whole) else None


class NoSuchSplit(CloudsegError):
    """A split was named that the data set does not have."""


def ids_of(labels: LabelFormat) -> list[str]:
    return labels.open_images(FileHashes(None), None).ids


def _files_of(labels: LabelFormat) -> set[Path]:
    """The files of the images, or of the labels where those are arrays."""
    images = labels.open_images(FileHashes(None), None)
    return {file for name in images.ids for file in images.files(name)} or set(labels.files)
