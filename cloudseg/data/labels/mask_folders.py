"""Mask files in a folder of their own, beside their images, or in a list file."""

from functools import cached_property
from pathlib import Path

from cloudseg.config.schema import DataConfig
from cloudseg.data import locate
from cloudseg.data.labels.base import LabelFormat
from cloudseg.data.labels.mask_files import MaskFiles
from cloudseg.data.labels.masks.pairing import Pairs, is_side_by_side, pair, training_images
from cloudseg.system.errors import warn


class MaskFolders(MaskFiles):
    @classmethod
    def detect(cls, root: Path, data: DataConfig) -> LabelFormat | None:
        if data.labels and not (data.masks or data.group_column):  # The user has said that the labels are in a table.
            return None
        if masks := locate.find(data, "masks"):
            return cls(masks, data)
        folder = locate.find(data, "images") or root
        return cls(folder, data) if is_side_by_side(folder) else None

    @cached_property
    def image_folder(self) -> Path:
        return training_images(self.data)

    @cached_property
    def pairs(self) -> Pairs:
        data = self.data
        pairs = pair(self.image_folder, self.path, data)
        if other := locate.validation_split(data, self.image_folder, self.path):
            name, images, masks = other
            if data.images and not data.validation:
                warn(f"{images} is left out, since data.images names one folder.")
            else:
                pairs.add(pair(images, masks, data), name)
                pairs.notes.append(f"The labelled images of {images} are read too, as {name}/NAME.")
        return pairs
