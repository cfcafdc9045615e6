"""Naming the `data` settings that a user typed and that have no effect on this data set.

One that the result would be wrong without is refused, and any other gets a warning.
"""

import re
from collections.abc import Callable
from pathlib import Path

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.limits import Limit, enforce, no_effect
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.files import locate
from cloudseg.data.files.listing import stem
from cloudseg.data.files.patterns import is_within
from cloudseg.data.groups.folds import group_in
from cloudseg.data.images.spacing import TypedSpacing, listed_spacing
from cloudseg.data.labels.path_table import PathTable
from cloudseg.data.labels.rle_table import RleLabels
from cloudseg.data.sources.acceptance import names
from cloudseg.data.sources.source import Source
from cloudseg.system.errors import CloudsegError, counted, some, warn

_FOR_SOME_FORMATS = (
    *("labels", "masks", "images", "test_images", "classes", "trust_long_cells", "label_size", "unlisted"),
    *("orientation", "fill_boxes", "line_width", "rename", "image_array", "mask_array", "label_grid"),
)
_FOR_TABLES = ("id_column", "class_column", "rle_column", "columns")
"""These also say how a sample submission is read."""


def name_unused_data_settings(source: Source, catalog: Callable[[], Catalog]) -> None:
    data = source.data
    default = DataConfig()
    typed = [key for key in data.typed if getattr(data, key) != getattr(default, key)]
    if not (source.labels and typed):
        return
    followed = {*source.labels.settings, *source.images.settings}
    if source.group_table:
        followed |= {"labels", "id_column"}
    if data.spacing:
        followed.add("id_column")
    if locate.find(data, "sample"):
        followed.update(_FOR_TABLES)
    limits = [
        no_effect(f"data.{key}", f"on {source.place}, whose format has no use for it")
        for key in (*_FOR_SOME_FORMATS, *_FOR_TABLES)
        if key not in followed
    ]
    for key in typed:
        is_followed = key in followed or key not in (*_FOR_SOME_FORMATS, *_FOR_TABLES)
        if is_followed and key in _CHECKS and (why := _CHECKS[key](source, catalog())):
            limits.append(Limit(f"data.{key}", why))
    enforce(limits, data, [f"data.{key}" for key in typed], "data.")


def name_added_data(data: DataConfig, command: str) -> None:
    """For a command that takes `data.root` alone."""
    for key in ("extra", "pseudo"):
        if key in data.typed and getattr(data, key):
            warn(f"data.{key} has no effect on `cloudseg {command}`, which takes one data set: that of data.root.")


def _group_pattern(source: Source, catalog: Catalog) -> str | None:
    pattern = source.data.group_pattern or ""
    unmatched = [name for name in catalog.ids if not group_in(pattern, name)]
    if len(unmatched) == len(catalog):
        raise CloudsegError(
            f"data.group_pattern={pattern} matches no image, so the folds would not keep groups together. It has to "
            f"match a whole id without its extension, such as {stem(catalog.ids[0])}."
        )
    if all(entry.group for entry in catalog.entries):
        return "has no effect, since every image has a group already"
    if unmatched:
        return f"does not match {counted(len(unmatched), 'image')} ({some(unmatched, 3)}), which get no group"
    return None


def _files(source: Source, catalog: Catalog) -> list[Path]:
    return [file for name in catalog.ids for file in source.images.files(name)]


def _images(source: Source, catalog: Catalog) -> str | None:
    folder = locate.find(source.data, "images")
    listed_in_a_table = isinstance(source.labels, PathTable) and folder and folder.is_dir()
    if listed_in_a_table and not any(folder in file.parents for file in _files(source, catalog)):
        return "has no effect, since the table's paths lead elsewhere"
    return None


def _id_pattern(source: Source, catalog: Catalog) -> str | None:
    paths = (file.absolute().as_posix() for file in _files(source, catalog))
    return None if any(re.search(source.data.id_pattern or "", path) for path in paths) else "matches no image's path"


def _pattern(source: Source, catalog: Catalog) -> str | None:
    files = _files(source, catalog)
    if files and all(file.match(source.data.pattern or "") for file in files):
        return None
    return "has no effect, since it chooses among the files of a folder, and these images are listed otherwise"


def _known_bad(source: Source, catalog: Catalog) -> str | None:
    ids = [*catalog.ids, *catalog.bad_images]
    strangers = [each for each in source.data.known_bad if not any(names(each, name) for name in ids)]
    return f"names {some(strangers)}, which is no training image" if strangers else None


def _spacing(source: Source, catalog: Catalog) -> str | None:
    if why := source.images.idle_settings(catalog.ids).get("spacing"):
        return f"has no effect, since {why}"
    typed = TypedSpacing.of(source.data) if ":" in (source.data.spacing or "") else None
    if typed and not any(listed_spacing(file, typed) for file in _files(source, catalog)):
        return f"has no effect, since no CSV table in or above the images' folder gives any of them a {typed.column}"
    return None


def _voxel_size(source: Source, catalog: Catalog) -> str | None:
    why = source.images.idle_settings(catalog.ids).get("voxel_size")
    return why and f"has no effect, since {why}"


def _columns(source: Source, catalog: Catalog) -> str | None:
    labels = source.labels
    has_header = isinstance(labels, RleLabels) and labels.table.table.header_line > 0
    return "has no effect on the labels, since their table has a header" if has_header else None


def _empty_images(source: Source, catalog: Catalog) -> str | None:
    places = set(locate.typed_places(source.data, "empty_images"))
    return None if any(is_within(file, places) for file in _files(source, catalog)) else "names no image for training"


_CHECKS = {
    "empty_images": _empty_images,
    "images": _images,
    "group_pattern": _group_pattern,
    "id_pattern": _id_pattern,
    "pattern": _pattern,
    "known_bad": _known_bad,
    "columns": _columns,
    "spacing": _spacing,
    "voxel_size": _voxel_size,
}
"""For a key that its format follows: what says why it has no effect here all the same, or gives None."""
