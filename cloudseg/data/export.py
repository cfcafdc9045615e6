"""`cloudseg export`: a resized copy of a data set, in Kaggle's layout."""

import shutil
from pathlib import Path, PurePosixPath

from cloudseg import rle
from cloudseg.config import Config
from cloudseg.console import progress, say
from cloudseg.data import locate
from cloudseg.data.catalog import Catalog
from cloudseg.data.images import encode_image
from cloudseg.data.layouts import RleTable
from cloudseg.data.prepare import stores_for
from cloudseg.data.sources import RleSource, Source, has_test_images, open_source
from cloudseg.data.stores.base import Store
from cloudseg.data.submission_rows import Line, SubmissionRows
from cloudseg.errors import CloudsegError, counted
from cloudseg.files import building, locked
from cloudseg.threads import parallel_map

_SUFFIXES = {"png": ".png", "jpeg": ".jpg"}


def export(config: Config) -> None:
    data, folder = config.data, Path(config.output).absolute()
    if config.output == Config.output:
        folder /= f"export-{config.tier}"
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise CloudsegError(f"{folder} exists and is not empty. Name a new folder with output=FOLDER.")
    source = open_source(data, "train", config.cache.folder)
    store = stores_for(source, [config.tier], config.cache)[0]
    with locked(folder), building(folder) as aside:
        names = _write_images(store, aside / "train_images", config)

        def runs_of(image: int, label: int) -> str:
            return rle.to_text(rle.encode(store[image][1][label] != 0, store.catalog.order))

        _label_rows(source, store.catalog, names).write(aside / "train.csv", runs_of)
        if has_test_images(data):
            test = stores_for(open_source(data, "test", config.cache.folder), [config.tier], config.cache)[0]
            _write_images(test, aside / "test_images", config)
            if sample := locate.find(data, "sample"):
                shutil.copyfile(sample, aside / f"sample_submission.csv{sample.suffix.replace('.csv', '')}")
    say(f"Exported {counted(len(store), 'training image')} at {config.tier} to {folder}")


def _write_images(store: Store, folder: Path, config: Config) -> list[str]:
    """Write every image, and give each one's name below `folder`."""
    if store.channels != 3:
        raise CloudsegError(f"Only RGB images can be exported; these have {store.channels} channels.")
    # A list file may name images anywhere. Their copies stay inside the folder.
    parts = ([part for part in PurePosixPath(name).parts if part not in ("/", "..")] for name in store.ids)
    names = [locate.stem("/".join(each)) + _SUFFIXES[config.export.format] for each in parts]
    if len(set(names)) < len(names):
        raise CloudsegError("Two images differ only in their extension, so their copies would collide. Rename one.")

    def write(index: int) -> None:
        path = folder / names[index]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode_image(store.read(index).image, config.export.format, config.export.quality))

    for _ in progress(parallel_map(write, range(len(store))), len(store), "Exporting"):
        pass
    return names


def _label_rows(source: Source, catalog: Catalog, names: list[str]) -> SubmissionRows:
    """A row for each labelled image and class, under the header that the labels came with."""
    if isinstance(source, RleSource):
        rows = _under_header(source.table, catalog, names, source.data.group_column)
    else:
        rows = SubmissionRows.for_all(names, catalog.classes, catalog.order, apart=True)  # Joined would mean Clouds.
    lines = [line for line in rows.lines if line.image is not None and catalog.entries[line.image].labelled]
    return SubmissionRows(rows.header, rows.rle_at, lines)


def _under_header(table: RleTable, catalog: Catalog, names: list[str], group: str | None) -> SubmissionRows:
    layout, column = table.layout, table.table.column
    columns = sorted({*table.columns, *([column(group)] if group else [])})
    first_id = next(table.rows([])).image
    lines = []
    for index, entry in enumerate(catalog.entries):
        image = names[index] if locate.stem(first_id) != first_id else locate.stem(names[index])
        for label, name in enumerate(catalog.classes):
            cells = dict.fromkeys(columns, entry.group or "")
            if layout.class_column:
                cells[column(layout.class_column)] = name
            cells[column(layout.id_column)] = f"{image}_{name}" if layout.joined else image
            lines.append(Line(list(cells.values()), index, label))
    header = [table.table.header[each] for each in columns]
    return SubmissionRows(header, columns.index(column(layout.rle_column)), lines)
