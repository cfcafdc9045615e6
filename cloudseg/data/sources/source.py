"""The Source: one split of a data set, opened. It gives the key of its stores at once, and its catalog on request."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.limits import enforce
from cloudseg.config.mask_values import BACKGROUND
from cloudseg.config.questions import about
from cloudseg.config.schema import TilesConfig
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.packed import unpack
from cloudseg.data.cases.problems import Problems
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.files.image_tables import read_groups
from cloudseg.data.finding.layout import Layout, claimed
from cloudseg.data.finding.other_files import report_the_rest
from cloudseg.data.finding.splits import Splits
from cloudseg.data.formats.reading import Reading
from cloudseg.data.images.base import ImageSet
from cloudseg.data.labels.base import LabelFormat, Labels
from cloudseg.data.labels.builder import build_catalog, catalog_of_images
from cloudseg.data.labels.paired import PairedFiles
from cloudseg.data.sources.limits import limits_of_formats
from cloudseg.geometry import rle
from cloudseg.kinds import all_kinds
from cloudseg.system.digests import digest_of
from cloudseg.system.errors import CloudsegError, unknown, warn

if TYPE_CHECKING:
    from cloudseg.kinds.base import Kind

_READING_KEYS = (
    *("id_column", "class_column", "rle_column", "group_column", "columns", "classes", "class_from", "rename"),
    *("order", "rle_base", "rle_relative", "rle_empty", "rle_form", "label_size", "unlisted", "skip_bad"),
    *("values", "ignore", "legend", "task", "objects", "fill_boxes", "line_width"),
    *("bands", "window", "orientation", "spacing", "voxel_size", "band_files", "band_frame", "mask_file", "valid_file"),
    *("image_array", "mask_array", "label_grid"),
)
"""The keys that change what is read from the same files."""


@dataclass(eq=False)
class Source:
    """Images at their own size, with or without labels."""

    data: DataConfig
    images: ImageSet
    labels: LabelFormat | None = None
    hashes: FileHashes = field(default_factory=lambda: FileHashes(None))
    test_ids: Sequence[str] = ()
    """The images that the sample submission names."""
    group_table: Path | None = None
    splits: Splits | None = None
    problems: Problems = field(default_factory=Problems)
    """What is wrong with the data, as found when the catalog is built."""

    def __post_init__(self) -> None:
        if self.labels:
            self.images.foreground, self.images.is_for_training = self._foreground, not self.data.is_recorded

    @property
    def place(self) -> object:
        """What messages call the data set."""
        return (self.labels or self.images).place

    @property
    def kind(self) -> "Kind":
        return self.images.kind

    def as_claimed(self, tiled: bool = False) -> "Source":
        """The same source, as the kind that claims it if one does."""
        return next((kind.opened(self) for kind in all_kinds() if kind.claims(self, tiled)), self)

    @cached_property
    def _for_tiles(self) -> "Source":
        return self.as_claimed(tiled=True)

    def for_training(self, tiles: TilesConfig) -> "Source":
        """The source as an arm trains on it. With tiles, a lone image can be divided into folds."""
        return self if tiles.mode == "none" else self._for_tiles

    @cached_property
    def left_out(self) -> list[str]:
        """The images of a split that is not read. Labels that are paired files have dropped theirs already."""
        if not self.splits or isinstance(self.labels, PairedFiles):
            return []
        named = set(self.test_ids)
        return [name for name in self.splits.left_out(self.images.ids) if name not in named]

    @cached_property
    def key(self) -> str:
        """A hash of all that is read, and of how. A store is found by it, with no parsing or decoding."""
        data = self.data
        settings = self.images.key_settings({name: getattr(data, name) for name in _READING_KEYS})
        if self.group_table:
            settings["groups"] = self.hashes.of([self.group_table])[self.group_table]
        if self.left_out:
            settings["left_out"] = self.left_out
        if self.labels:
            contents = self.labels.contents(self.images.whole, self.hashes, self.test_ids)
        else:
            contents = self.images.contents()
        return digest_of([(self.labels or self.images).key_name, contents, settings, data.frames > 1])

    @cached_property
    def _labels(self) -> Labels:
        assert self.labels
        labels = self.kind.read_labels(self.labels, self.images, self.problems)
        for name in self.left_out:
            labels.images.pop(name, None)
            labels.unreadable.add(name)
        return labels

    def _foreground(self, name: str) -> np.ndarray | None:
        labels = self._labels
        if name not in labels.images:
            return None
        masks = labels.images[name].masks.items()
        return rle.union([unpack(packed) for label, packed in masks if labels.classes[label] != BACKGROUND])

    @cached_property
    def catalog(self) -> Catalog:
        if not self.labels:
            return catalog_of_images(self.images, self.problems)
        with about(self.data):
            labels = self._labels
            if self.splits:
                labels.notes += report_the_rest(self.splits, self.problems)
            if self.group_table:
                labels.groups = read_groups(self.group_table, self.data, self.images.ids, list(labels.images))
            return build_catalog(self.images, labels, self.data, self.test_ids, self.place, self.problems)

    @property
    def has_been_read(self) -> bool:
        """Whether its catalog has been built."""
        return "catalog" in vars(self)

    def sample(self, count: int) -> "Source":
        """The same source, cut off after `count` labelled images. Its stores belong in a scratch folder."""
        labelled = [index for index, entry in enumerate(self.catalog.entries) if entry.labelled][:count]
        sample = copy.copy(self)
        sample.catalog = self.catalog.take(range(labelled[0], labelled[-1] + 1))
        return sample


def open_source(
    layout: Layout, split: str = "train", cache: Path | None = None, reading: Reading | None = None
) -> Source:
    """One split of a data set. Nothing is parsed or decoded yet.

    Args:
        split: "train" or "test".
        cache: the folder in which files' hashes are remembered.
        reading: how the run's training images are read, if these are test images or are added to those.
    """
    data = layout.data
    hashes = FileHashes(cache)
    if split == "test":
        return Source(data, layout.open_test_images(hashes, reading), hashes=hashes)
    if split != "train":
        raise unknown("split", split, ("train", "test"))
    labels = claimed(layout.labels, reading)
    with about(data):
        images = labels.open_images(hashes, reading)
    enforce(limits_of_formats(labels, images), data, prefix="data.")
    if data.group_column and not (layout.group_table or "group_column" in labels.settings):
        fault = f"data.group_column={data.group_column} needs a table, and there is none for {labels.place}"
        cure = "Name a table that has a column of images with data.labels=FILE, or use data.group_pattern."
        if not reading:
            raise CloudsegError(f"{fault}. {cure}")
        warn(f"{fault}, so its images have no groups.")  # Added data is never held out, so it can do without.
    test_ids = labels.named_by(layout.named_by_the_sample, images)
    return Source(data, images, labels, hashes, test_ids, layout.group_table, layout.splits).as_claimed()
