"""Choosing the source that suits a data set's files."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cloudseg.config.schema import DataConfig
from cloudseg.data.formats.reading import Reading
from cloudseg.data.formats.rle_tables import RleTable
from cloudseg.data.sources import locate
from cloudseg.data.sources.arrays import ArraySource, archive_holds
from cloudseg.data.sources.base import FileSource, Source
from cloudseg.data.sources.custom import CustomSource
from cloudseg.data.sources.mask_files import MaskFileSource
from cloudseg.data.sources.pairing import check_masks_are_listed, masks_among, pair, pair_rows, table_of_paths
from cloudseg.data.sources.rle_table import RleSource
from cloudseg.system.errors import CloudsegError, unknown, warn


def open_source(
    data: DataConfig, split: str = "train", cache: Path | None = None, reading: Reading | None = None
) -> Source:
    """The source that `data` describes. Nothing is parsed or decoded yet.

    Test images are read as the training images were. `reading` says how, if that is known already. For training
    images, it is that of the data set that they are added to.
    """
    if split not in ("train", "test"):
        raise unknown("split", split, ("train", "test"))
    source = CustomSource(data, split, cache) if data.source else _open(data, split, cache, reading)
    if split == "train":
        if isinstance(source, FileSource) and reading and (reading.bands or reading.window or reading.own_window):
            source.scaled_like = reading
        needs = {"values": MaskFileSource, "ignore": MaskFileSource, "bands": FileSource, "window": FileSource}
        for key, kind in needs.items():
            if getattr(data, key) and not isinstance(source, kind):
                files = "mask files" if kind is MaskFileSource else "image files"
                raise CloudsegError(f"data.{key} is for {files}, and {source.place} is not read from those. Remove it.")
    return source


def extra_data(data: DataConfig, folder: str) -> DataConfig:
    """The settings for one folder of `data.extra`. What was typed for `data.root` holds where it fits there too."""
    root = Path(folder)
    if not root.exists():
        several = " Several are written [A,B]." * ("," in root.name)
        raise CloudsegError(f"data.extra: {folder} does not exist. Give a folder of images and their labels.{several}")
    places = locate.carried_to(root, data, locate.USUAL)
    extra = replace(data.without_added(), root=folder, validation=None, **places)
    if not data.source and root.is_dir() and not _has_labels(extra):
        raise CloudsegError(
            f"data.extra: found no labels in {folder}. Give the folder that holds both the images and their labels, "
            "such as train_images with train.csv or train_masks. For images without labels, use data.pseudo."
        )
    # These two say what the values in mask files mean, and a table has none.
    return replace(extra, values=None, ignore=None) if (data.values or data.ignore) and label_table(extra) else extra


def _has_labels(data: DataConfig) -> bool:
    images = locate.find(data, "images")
    return bool(locate.find(data, "labels") or (images and _is_array(images)) or _has_mask_files(data, images))


def _has_mask_files(data: DataConfig, images: Path | None) -> bool:
    return bool(locate.find(data, "masks")) or _is_side_by_side(images or locate.root_of(data))


def _open(data: DataConfig, split: str, cache: Path | None, reading: Reading | None) -> Source:
    if split == "test":
        images = _test_images(data) or locate.require(data, "test_images")
        if _is_array(images):
            return ArraySource.from_files(images, None, data, cache, name="test_images")
        return FileSource(images, data, cache, reading=reading or _training_reading(data, cache))
    listing = locate.find(data, "masks") if data.masks else locate.find(data, "labels")
    if listing and listing.is_file() and not _is_array(listing) and (table := table_of_paths(listing)):
        folders = locate.find(data, "images"), None if data.masks else locate.find(data, "masks")
        return MaskFileSource(pair_rows(table, *folders, data), listing.parent, listing, data, cache)
    images = _images(data)
    if _is_array(images):
        in_archive = images.suffix == ".npz" and not data.masks
        return ArraySource.from_files(images, images if in_archive else locate.require(data, "masks"), data, cache)
    if labels := label_table(data):
        try:
            return RleSource(images, labels, data, cache)
        except CloudsegError:
            if not _has_runs(labels, data):
                check_masks_are_listed(labels)
            raise
    masks = locate.find(data, "masks") or images
    pairs = pair(images, masks, data)
    if other := locate.validation_split(data, images, masks):
        name, *folders_beside = other
        if data.images and not data.validation:
            warn(f"{folders_beside[0]} is left out, since data.images names one folder.")
        else:
            pairs.add(pair(folders_beside[0], folders_beside[1], data), name)
            pairs.notes.append(f"The labelled images of {folders_beside[0]} are read too, as {name}/NAME.")
    return MaskFileSource(pairs, images, masks, data, cache)


def _images(data: DataConfig) -> Path:
    """The training images. Where they lie side by side with their masks, that folder need not have a usual name."""
    folder = locate.find(data, "masks") or locate.root_of(data)
    return folder if not locate.find(data, "images") and _is_side_by_side(folder) else locate.require(data, "images")


def _is_side_by_side(folder: Path) -> bool:
    with suppress(CloudsegError):
        return folder.is_dir() and bool(masks_among(locate.list_images(folder)))
    return False


def _training_reading(data: DataConfig, cache: Path | None) -> Reading | None:
    with suppress(CloudsegError):  # A folder may hold test images alone.
        source = _open(data, "train", cache, None)
        return source.reading if isinstance(source, FileSource) else None
    return None


def label_table(data: DataConfig) -> Path | None:
    """The RLE table, unless the labels are masks."""
    images = None if data.source or data.masks else locate.find(data, "images")
    if data.source or data.masks or (images and _is_array(images)):
        return None
    table = locate.find(data, "labels")
    if table and (_has_runs(table, data) or (data.labels and not table_of_paths(table))):
        return table
    # A table without runs may list the masks, or just describe the images.
    if (table and table_of_paths(table)) or _has_mask_files(data, images):
        return None
    return locate.require(data, "labels")


def _has_runs(table: Path, data: DataConfig) -> bool:
    with suppress(CloudsegError):
        return bool(RleTable(table, data))
    return False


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
