"""Mask files under a usual name or a typed one: in a folder of their own, beside their images, or in a list file."""

import re
from functools import cached_property
from itertools import islice
from pathlib import Path

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.files import locate
from cloudseg.data.files.split_names import split_of_name
from cloudseg.data.formats.arrays import is_array_file
from cloudseg.data.formats.images import SUFFIXES
from cloudseg.data.labels.base import LabelFormat
from cloudseg.data.labels.mask_files import MaskFiles
from cloudseg.data.labels.masks.pairing import is_side_by_side, pair, training_images
from cloudseg.data.labels.pairs import Pairs
from cloudseg.data.labels.strays import stray_images, stray_labels
from cloudseg.system.errors import CloudsegError, warn


class MaskFolders(MaskFiles):
    @classmethod
    def detect(cls, root: Path, data: DataConfig) -> LabelFormat | None:
        if data.labels and not (data.masks or data.group_column):  # The user has said that the labels are elsewhere.
            return None
        if data.empty_images or any(locate.is_pattern(data, part) for part in ("images", "masks")):
            return None
        if masks := locate.find(data, "masks"):
            return cls(masks, data) if masks.is_dir() or masks.suffix.lower() not in locate.NOT_TABLES else None
        folder = locate.find(data, "images") or root
        return cls(folder, data) if is_side_by_side(folder) else None

    @cached_property
    def image_folder(self) -> Path:
        return training_images(self.data)

    @cached_property
    def pairs(self) -> Pairs:
        data = self.data
        pairs = self._without_strays(pair(self.image_folder, self.path, data))
        if other := locate.validation_split(data, self.image_folder, self.path):
            name, images, masks = other
            if data.images and not data.named_validation:
                if not (data.split or data.test):
                    warn(f"{images} is left out, since data.images names one folder.")
            else:
                pairs = pairs.plus(self._without_strays(pair(images, masks, data)), name)
                pairs.notes.append(f"The labelled images of {images} are read too, as {name}/NAME.")
        return pairs

    def _without_strays(self, pairs: Pairs) -> Pairs:
        has_class_folders = any(file.folder for files in pairs.files.values() for file in files)
        if self._excuses_gaps or has_class_folders:
            return pairs
        return pairs.without(stray_images(pairs) | stray_labels(pairs))

    @property
    def _excuses_gaps(self) -> bool:
        """Whether a setting says what becomes of an image without a mask, or of a mask without an image."""
        data = self.data
        return bool(
            data.unlisted != "auto" or data.skip_bad or data.known_bad or data.frames > 1 or locate.find(data, "sample")
        )

    @property
    def holds_arrays(self) -> bool:
        """Whether its first few files are all HDF5, MATLAB or NumPy files."""
        pictures = (each for each in self.path.rglob("[!.]*") if each.suffix.lower() in SUFFIXES)
        return {is_array_file(each) for each in islice(pictures, 20)} == {True}

    @property
    def is_spread(self) -> bool:
        """Whether it is one folder, in which the images and their masks lie in different subfolders."""
        pairs = self.pairs
        apart = (file.path.parent != pairs.images[name].parent for name, files in pairs.files.items() for file in files)
        return self.path == self.image_folder and any(apart)

    @property
    def is_whole(self) -> bool:
        """Whether every image has its mask and every mask its image, or else a setting excuses the gaps."""
        if self.path.is_file():
            return True
        try:
            pairs = self.pairs
        except CloudsegError:
            return False
        folders = {file.folder for files in pairs.files.values() for file in files if file.folder}
        if len(set(filter(None, map(split_of_name, folders)))) > 1:  # They are splits, and no classes.
            return False
        is_numbered = len(folders) > 1 and len({re.sub(r"\d+", "", name) for name in folders}) == 1
        if is_numbered and self.is_spread and len({path.parent for path in pairs.images.values()}) == len(folders):
            return False  # Each folder of images has its own of masks, as `Slide_01` has `GT_01`.
        has_class_folders = folders and not self.is_spread
        has_gaps = pairs.orphans or (len(pairs.files) < len(pairs.images) and not has_class_folders)
        return bool(pairs.files) and (self._excuses_gaps or not has_gaps)
