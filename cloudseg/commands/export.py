"""`cloudseg export`: a resized copy of a data set, in Kaggle's layout."""

import shutil
from argparse import ArgumentParser, Namespace
from functools import lru_cache, partial
from pathlib import Path, PurePosixPath

from cloudseg.commands.flags import add_overrides, configs_of
from cloudseg.config.schema import Config, ExportConfig
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.packed import pack
from cloudseg.data.files.listing import stem
from cloudseg.data.finding.layout import discover
from cloudseg.data.formats.images import encode_image
from cloudseg.data.formats.rle_forms import RleForm
from cloudseg.data.formats.rle_tables import RleTable
from cloudseg.data.labels.rle_table import RleLabels
from cloudseg.data.sources.source import Source, open_source
from cloudseg.data.sources.unused_settings import name_added_data
from cloudseg.data.stores.placement import cache_for_test
from cloudseg.data.stores.prepare import stores_for
from cloudseg.data.stores.store import Store
from cloudseg.geometry import rle
from cloudseg.submission.rows import Encoded, Line, SubmissionRows
from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError, counted
from cloudseg.system.files import building, locked
from cloudseg.system.progress import progress
from cloudseg.system.threads import parallel_map

_SUFFIXES = {"png": ".png", "jpeg": ".jpg"}


def add_flags(parser: ArgumentParser) -> None:
    add_overrides(parser)


def run(arguments: Namespace) -> None:
    export(configs_of(arguments)[0])


def export(config: Config) -> None:
    data = config.data
    folder = Path(config.output).absolute()
    if config.output == Config.output:
        folder /= f"export-{config.tier}"
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise CloudsegError(f"{folder} exists and is not empty. Name a new folder with output=FOLDER.")
    name_added_data(data, "export")
    layout = discover(data)
    source = open_source(layout, "train", config.cache.folder)
    source.kind.check_command("export")
    store = stores_for(source, [config.tier], config.cache)[0]
    if store.target.ignores:
        raise CloudsegError(
            "An RLE table cannot mark ignored pixels or no-data, so this data cannot be exported. To keep a resized "
            "copy, use `cloudseg prepare`."
        )
    with locked(folder), building(folder) as temporary:
        names = _write_images(store, temporary / "train_images", config.export)

        rles_of = lru_cache(maxsize=1)(partial(_resized_rles, store, data.order_or(store.catalog.order)))
        rows = _label_rows(source, store.catalog, names)
        rows.write(temporary / "train.csv", lambda image, label: Encoded(rles_of(image)[label]), RleForm(data.dialect))
        if layout.has_test_images:
            images = open_source(layout, "test", config.cache.folder, store.catalog.reading)
            (test,) = stores_for(images, [config.tier], cache_for_test(images, [config.tier], config.cache, False))
            _write_images(test, temporary / "test_images", config.export)
            if sample := layout.sample:
                shutil.copyfile(sample, temporary / f"sample_submission.csv{sample.suffix.replace('.csv', '')}")
    say(f"Exported {counted(len(store), 'training image')} at {config.tier} to {folder}")


def _resized_rles(store: Store, order: str, index: int) -> list[list[bytes]]:
    """An image's labels at the store's size: for each class its mask, or each of its objects."""
    if not store.target.keeps_objects:
        return [[pack(rle.encode(mask != 0, order))] for mask in store[index][1]]
    size = store.sizes[index]
    by_class = store.catalog.objects(index, size, store.tier.method)
    return [[pack(rle.encode_pixels(pixels, size, order)) for pixels in objects.each] for objects in by_class]


def _write_images(store: Store, folder: Path, options: ExportConfig) -> list[str]:
    """Write every image, and give each one's name below `folder`."""
    if store.channels != 3:
        raise CloudsegError(f"Only RGB images can be exported; these have {store.channels} channels.")
    # A list file may name images anywhere. Their copies stay inside the folder.
    parts = ([part for part in PurePosixPath(name).parts if part not in ("/", "..")] for name in store.ids)
    names = [stem("/".join(each)) + _SUFFIXES[options.format] for each in parts]
    if len(set(names)) < len(names):
        raise CloudsegError("Two images differ only in their extension, so their copies would collide. Rename one.")

    def write(index: int) -> None:
        path = folder / names[index]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode_image(store.read(index).image, options.format, options.quality))

    for _ in progress(parallel_map(write, range(len(store))), len(store), "Exporting"):
        pass
    return names


def _label_rows(source: Source, catalog: Catalog, names: list[str]) -> SubmissionRows:
    """A row for each labelled image and class, under the header that the labels came with."""
    if isinstance(source.labels, RleLabels):
        rows = _under_header(source.labels.table, catalog, names, source.data.group_column)
    else:
        order = source.data.order_or(catalog.order)
        rows = SubmissionRows.for_all(names, catalog.classes, order, apart=True)  # A joined one names a preset.
        if column := source.data.group_column:
            groups = (catalog.entries[line.image or 0].group or "" for line in rows.lines)
            lines = [line._replace(cells=[*line.cells, group]) for line, group in zip(rows.lines, groups)]
            rows = SubmissionRows([*rows.header, column], rows.rle_at, lines)
    lines = [line for line in rows.lines if line.image is not None and catalog.entries[line.image].labelled]
    return SubmissionRows(rows.header, rows.rle_at, lines)


def _under_header(table: RleTable, catalog: Catalog, names: list[str], group: str | None) -> SubmissionRows:
    layout = table.layout
    column = table.table.column
    columns = sorted({*table.columns, *([column(group)] if group else [])})
    first_id = next(table.rows([])).image
    lines = []
    for index, entry in enumerate(catalog.entries):
        image = names[index] if stem(first_id) != first_id else stem(names[index])
        for label, name in enumerate(catalog.classes):
            cells = dict.fromkeys(columns, entry.group or "")
            if layout.class_column:
                cells[column(layout.class_column)] = name
            cells[column(layout.id_column)] = f"{image}_{name}" if layout.joined else image
            lines.append(Line(list(cells.values()), index, label))
    header = [table.table.header[each] for each in columns]
    return SubmissionRows(header, columns.index(column(layout.rle_column)), lines)
