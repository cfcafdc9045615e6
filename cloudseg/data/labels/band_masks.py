"""The labels for `data.band_files`: a mask in each image's folder, which `data.mask_file` names."""

from functools import cached_property, partial
from pathlib import Path

import numpy as np

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.cases.packed import pack
from cloudseg.data.cases.problems import ProblemKind, Problems
from cloudseg.data.files import locate
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.formats.arrays import array_of, loaded_array
from cloudseg.data.formats.band_files import file_of, folders_with_bands, is_picture
from cloudseg.data.formats.images import open_raster
from cloudseg.data.formats.reading import Reading
from cloudseg.data.formats.rle_tables import ONLY_CLASS
from cloudseg.data.images.band_folders import BandFolders
from cloudseg.data.images.base import ImageSet
from cloudseg.data.labels.base import ImageLabels, LabelFormat, Labels, Unlisted
from cloudseg.geometry import rle
from cloudseg.geometry.resize import Size, show_size
from cloudseg.system.errors import CloudsegError, result_or_error


class BandMasks(LabelFormat):
    key_name = "BandMasks"
    name = "masks"
    settings = ("classes",)

    @classmethod
    def detect(cls, root: Path, data: DataConfig) -> LabelFormat | None:
        return cls(locate.require(data, "images") if data.images else root, data) if data.band_files else None

    @property
    def place(self) -> object:
        return self.path

    @cached_property
    def _folders(self) -> dict[str, Path]:
        return folders_with_bands(self.path, self.data.band_files or ())

    @cached_property
    def _masks(self) -> dict[str, Path]:
        files = {name: file_of(folder, self.data.mask_file) for name, folder in self._folders.items()}
        return {name: file for name, file in files.items() if file.exists()}

    @property
    def files(self) -> list[Path]:
        return list(self._masks.values())

    def open_images(self, hashes: FileHashes, scaled_like: Reading | None) -> ImageSet:
        return BandFolders(self.path, self._folders, self.data, hashes, scaled_like)

    def read(self, images: ImageSet, problems: Problems) -> Labels:
        file_name = file_of(Path(), self.data.mask_file).name
        if not self._masks:
            raise CloudsegError(f"No folder in {self.path} has {file_name}. Name the masks with data.mask_file.")
        labels = Labels(list(self.data.classes or [ONLY_CLASS]), {}, Unlisted.MISSING, file_name)
        for name, file in self._masks.items():
            size = self.size_of(images, name)
            found = result_or_error(partial(_encoded, file, len(labels.classes), size)) if size else ImageLabels((0, 0))
            if isinstance(found, CloudsegError):
                problems.add(ProblemKind.IMAGE, name, found)
                labels.unreadable.add(name)
            else:
                labels.images[name] = found
        return labels


def _masks_in(file: Path) -> np.ndarray:
    """(classes, H, W), from a file of (H, W) or (H, W, classes)."""
    return np.moveaxis(np.atleast_3d(loaded_array(file, array_of(file, None))), 2, 0)


def _from_picture(file: Path, classes: int, size: Size) -> ImageLabels:
    raster = open_raster(file)
    if raster.size != size or classes > 1:
        raise CloudsegError(f"{file}: it has to be the mask of one class, at {show_size(size)} like its bands")
    parts = []
    for band in raster.bands:
        values = raster.read(band)[..., 0]
        if not np.isin(values, (0, 1, 255)).all():
            raise CloudsegError(f"{file}: it has to hold 0 and 255, or 0 and 1; threshold it")
        parts.append(rle.encode_window(values > 0, band[0].start, 0, size))
    return ImageLabels(size, {0: pack(rle.union(parts))})


def _encoded(file: Path, classes: int, size: Size) -> ImageLabels:
    if is_picture(file.name):
        return _from_picture(file, classes, size)
    masks = _masks_in(file)
    if masks.shape != (classes, *size) or not np.isin(masks, (0, 1)).all():
        raise CloudsegError(
            f"{file}: it has to hold 0 and 1 in the shape {(*size, classes)}; data.classes names its planes"
        )
    return ImageLabels.from_arrays(size, masks)
