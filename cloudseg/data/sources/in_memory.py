"""The `data` of a Python call, as settings. Arrays and tables are written to the cache, and read from there."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import tifffile

from cloudseg.data.formats.images import is_volume_file
from cloudseg.data.formats.tables import plain
from cloudseg.data.images.base import pixel_digest
from cloudseg.data.labels.path_table import path_columns
from cloudseg.system.digests import digest_of
from cloudseg.system.errors import CloudsegError, some
from cloudseg.system.files import building, locked
from cloudseg.system.threads import batched_map

if TYPE_CHECKING:
    import pandas as pd

_TABLE = "train.csv"
_VOLUME_SUFFIX = re.compile(r"(?:\.seg)?\.\w+(?:\.gz)?$")
Files = dict[str, np.ndarray | Path]
"""What is to lie beside the table, by name: arrays, or links to the user's files."""
_MOST_CHANNELS = 4
"""An axis up to this long is taken for channels, and never for a volume's."""


def data_settings(given: Any, typed: Mapping[str, Any], cache: Path) -> dict[str, Any]:
    """The keys of `data` that stand for what was `given`, with those that were `typed` beside it."""
    if isinstance(given, str | os.PathLike):
        if "root" in typed:
            raise CloudsegError("data and root both name the folder. Remove one of them.")
        return {"root": os.fspath(given), **typed}
    if isinstance(own := getattr(given, "data_settings", None), Mapping):
        return {**own, **typed}
    if hasattr(given, "columns"):
        return _of_table(given, typed, cache)
    if isinstance(given, tuple | list) and len(given) == 2 and all(map(_is_several, given)):
        return _of_pair(given[0], given[1], typed, cache)
    raise CloudsegError(
        "data is a folder, a pair (images, masks) of arrays or lists, a DataFrame, or what cloudseg.inspect returned; "
        f"got {type(given).__name__}."
    )


def _is_several(values: Any) -> bool:
    return isinstance(values, Iterable) and hasattr(values, "__len__") and not isinstance(values, str | Mapping)


def _of_pair(images: Any, masks: Any, typed: Mapping[str, Any], cache: Path) -> dict[str, Any]:
    import pandas as pd

    if len(images) != len(masks) or not len(images):
        raise CloudsegError(f"data has {len(images):,} images and {len(masks):,} masks. Give each image one.")
    if not (isinstance(images, np.ndarray) and isinstance(masks, np.ndarray) and images.dtype == np.uint8):
        return _of_table(pd.DataFrame(zip(images, masks), columns=["image", "mask"], dtype=object), typed, cache)
    arranged = _arranged(images[0], masks[0], 0)
    if [each.shape for each in arranged] != [images.shape[1:], masks.shape[1:]] or _is_a_volume(*arranged):
        return _of_pair(list(images), list(masks), typed, cache)

    def write(folder: Path) -> None:  # One file is trained on in place, with no further copy.
        np.save(folder / "images.npy", images.reshape(*images.shape[:3], -1))
        np.save(folder / "masks.npy", masks)

    return {"root": str(_kept(cache, "arrays", [_key(images), _key(masks)], write)), **typed}


def _of_table(table: "pd.DataFrame", typed: Mapping[str, Any], cache: Path) -> dict[str, Any]:
    """Its rows are the data set, so images that it does not list are left out."""
    if not len(table):
        raise CloudsegError("data has no rows. Give a row for each image, or for each of its masks.")
    table = table.reset_index(drop=table.index.name is None or table.index.name in table.columns).rename(columns=str)
    names = {plain(name): name for name in table.columns}
    if columns := _columns_of_files(table):
        table = table.rename(columns=dict(zip(columns, ("image", "mask"))))
        places, files = (
            _of_paths(table, typed) if isinstance(table["image"][0], str | os.PathLike) else _of_arrays(table)
        )
    else:
        places, files = _of_rle(table, typed), {}
    text = table.to_csv(index=False, lineterminator="\n")

    def write(folder: Path) -> None:
        (folder / _TABLE).write_text(text, "utf-8")
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Path):
                (folder / name).symlink_to(content)
            elif name.endswith(".tif"):
                tifffile.imwrite(folder / name, content, photometric="minisblack")
            else:
                np.save(folder / name, content)

    folder = _kept(cache, "table", [text, list(batched_map(_key, [*files.values()]))], write)
    usual = {"root": str(folder)} | ({} if columns else {"unlisted": "skip"})
    if "mask" in table or not columns:
        places["labels"] = str(folder / _TABLE)
    if group := names.get("group") or names.get("groups"):
        usual["group_column"] = group
    if {"fold", "kfold", "foldid"} & set(names):
        usual["folds_file"] = str(folder / _TABLE)
    return usual | dict(typed) | places | ({"root": str(folder)} if files else {})


def _of_rle(table: "pd.DataFrame", typed: Mapping[str, Any]) -> dict[str, str]:
    """This and the next two change the table's cells to what its file needs, and give the settings that go with it."""
    if {"root", "images"} & set(typed):
        return {}
    ids = typed.get("id_column") or table.columns[0]
    with suppress(CloudsegError, KeyError):
        folder, table[ids] = _below_one_folder([_found(each, {}) for each in table[ids]])
        return {"images": folder}
    raise CloudsegError(
        f"data has the columns {some(table.columns, 8)}. It needs `image` and `mask`, with paths or arrays. A table of "
        "RLE needs paths in its first column, or the folder of its images, as images=FOLDER."
    )


def _of_paths(table: "pd.DataFrame", typed: Mapping[str, Any]) -> tuple[dict[str, str], Files]:
    images = [_found(each, typed) for each in table["image"]]
    folder, table["image"] = _below_one_folder(images)
    if not is_volume_file(images[0].name):
        table["mask"] = [None if _is_missing(each) else _found(each, typed) for each in table["mask"]]
        return {"images": folder}, {}
    masks = [_found(each, typed) for each in table["mask"]]
    return _as_volumes(table, images, masks, ["".join(_VOLUME_SUFFIX.findall(each.name)) for each in masks])


def _of_arrays(table: "pd.DataFrame") -> tuple[dict[str, str], Files]:
    images, masks = zip(*map(_arranged, table["image"], table["mask"], table.index))
    table["image"] = [f"{row}.npy" for row in table.index]
    if _is_a_volume(images[0], masks[0]):
        return _as_volumes(table, images, masks, [".npy"] * len(masks))
    table["mask"] = [f"masks/{row}.{'tif' if mask.ndim == 3 else 'npy'}" for row, mask in enumerate(masks)]
    return {}, dict(zip("images/" + table["image"], images)) | dict(zip(table["mask"], masks))


def _as_volumes(
    table: "pd.DataFrame", images: Sequence[Any], masks: Sequence[Any], suffixes: Sequence[str]
) -> tuple[dict[str, str], Files]:
    """Volumes are paired by their names, so each label gets its image's."""
    labels = [f"labels/{_VOLUME_SUFFIX.sub(suffix, name)}" for name, suffix in zip(table["image"], suffixes)]
    del table["mask"]
    return {"images": "images", "masks": "labels"}, dict(zip("images/" + table["image"], images)) | dict(
        zip(labels, masks)
    )


def _columns_of_files(table: "pd.DataFrame") -> list[str] | None:
    """The columns of the images and of their masks. There are none if the masks are RLE."""
    if not (places := path_columns([plain(name) for name in table.columns])):
        return None
    columns = [table.columns[at] for at in places]
    first = next((each for each in table[columns[1]] if not _is_missing(each)), "")
    return None if isinstance(first, str) and first and not Path(first[-100:]).suffix else columns


def _is_missing(cell: Any) -> bool:
    import pandas as pd

    return pd.api.types.is_scalar(cell) and (pd.isna(cell) or cell == "")


def _found(cell: Any, typed: Mapping[str, Any]) -> Path:
    """A path starts from `images`, `root` or the working folder."""
    if isinstance(cell, str | os.PathLike):
        root = Path(typed.get("root") or "").expanduser()
        for start in (root / typed.get("images", ""), root, Path()):
            if (path := start / Path(cell).expanduser()).exists():
                return Path(os.path.abspath(path))  # noqa: PTH100 - A link keeps its own name.
    raise CloudsegError(
        f"data lists {str(cell)[:200]!r}, which is no file. Give whole paths, or the folder that they start from, as "
        "root=FOLDER."
    )


def _below_one_folder(files: list[Path]) -> tuple[str, list[str]]:
    """The folder, and the paths from there. Those are the images' ids, so the folds are the same on any machine."""
    top = os.path.commonpath({file.parent for file in files})
    return top, [file.relative_to(top).as_posix() for file in files]


def _is_a_volume(image: np.ndarray, mask: np.ndarray) -> bool:
    return mask.ndim == 3 and mask.shape == image.shape[:3] and min(mask.shape) > _MOST_CHANNELS


def _arranged(image: Any, mask: Any, row: int) -> tuple[np.ndarray, np.ndarray]:
    """An image with any channels last, and its mask with any classes first. Their shapes tell which axis is which."""
    image, mask = np.asarray(image), np.asarray(mask)
    mask = mask.astype(np.uint8) if mask.dtype == bool else mask
    if image.dtype.kind in "iuf" and mask.dtype.kind in "biuf":
        if _is_a_volume(image, mask):
            return image, mask
        images = [image, np.moveaxis(image, 0, 2)] if image.ndim == 3 else [image] * (image.ndim == 2)
        masks = [mask, np.moveaxis(mask, 2, 0)] if mask.ndim == 3 else [mask] * (mask.ndim == 2)
        fitting = [(one, other) for one in images for other in masks if one.shape[:2] == other.shape[-2:]]
        if fitting:
            return max(fitting, key=lambda pair: pair[0].shape[0] * pair[0].shape[1])
    raise CloudsegError(
        f"Image {row} is {image.dtype} {image.shape}, and its mask {mask.dtype} {mask.shape}. An image is (H, W) or "
        "(H, W, channels), with a mask of (H, W) or (classes, H, W). A volume and its mask are (D, H, W)."
    )


def _key(content: np.ndarray | Path) -> object:
    return str(content) if isinstance(content, Path) else [content.shape, content.dtype.str, pixel_digest(content)]


def _kept(cache: Path, name: str, key: object, write: Callable[[Path], None]) -> Path:
    folder = cache.absolute() / "given-v1" / digest_of(key)[:16] / name
    with locked(folder):
        if not folder.exists():
            with building(folder) as temporary:
                write(temporary)
    return folder
