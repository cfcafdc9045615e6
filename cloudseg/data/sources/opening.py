"""Choosing the source that suits a data set's files."""

from pathlib import Path

from cloudseg.config.schema import DataConfig
from cloudseg.data.sources import locate
from cloudseg.data.sources.arrays import ArraySource, archive_holds
from cloudseg.data.sources.base import FileSource, Source
from cloudseg.data.sources.custom import CustomSource
from cloudseg.data.sources.mask_files import MaskFileSource
from cloudseg.data.sources.rle_table import RleSource
from cloudseg.system.errors import unknown


def open_source(data: DataConfig, split: str = "train", cache: Path | None = None) -> Source:
    """The source that `data` describes. Nothing is parsed or decoded yet."""
    if split not in ("train", "test"):
        raise unknown("split", split, ("train", "test"))
    if data.source:
        return CustomSource(data, split, cache)
    if split == "test":
        images = _test_images(data) or locate.require(data, "test_images")
        if _is_array(images):
            return ArraySource.from_files(images, None, data, cache, name="test_images")
        return FileSource(images, data, cache)
    images = locate.require(data, "images")
    if _is_array(images):
        in_archive = images.suffix == ".npz" and not data.masks
        return ArraySource.from_files(images, images if in_archive else locate.require(data, "masks"), data, cache)
    if table := label_table(data):
        return RleSource(images, table, data, cache)
    return MaskFileSource(images, locate.require(data, "masks"), data, cache)


def label_table(data: DataConfig) -> Path | None:
    """The RLE table, unless the labels are masks."""
    if data.source or data.masks or (not locate.find(data, "labels") and locate.find(data, "masks")):
        return None
    images = locate.find(data, "images")
    return None if images and _is_array(images) else locate.require(data, "labels")


def has_test_images(data: DataConfig) -> bool:
    if data.source:
        return bool(CustomSource(data, "test", None).ids)
    return _test_images(data) is not None


def _test_images(data: DataConfig) -> Path | None:
    if path := locate.find(data, "test_images"):
        return path if data.test_images or path.is_file() or any(path.iterdir()) else None
    images = locate.find(data, "images")
    return images if images and images.suffix == ".npz" and archive_holds(images, "test_images") else None


def _is_array(path: Path) -> bool:
    return path.suffix in (".npy", ".npz")
