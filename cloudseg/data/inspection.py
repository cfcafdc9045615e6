"""`cloudseg inspect`: read everything, say what was understood, and list every problem."""

from collections import Counter
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from cloudseg import rle
from cloudseg.config import Config
from cloudseg.console import byte_size, say, table
from cloudseg.data import locate
from cloudseg.data.catalog import Catalog, unpack
from cloudseg.data.pictures import colour, fitted, overlay
from cloudseg.data.prepare import decode_all, raw_bytes
from cloudseg.data.sources import RleSource, Source, has_test_images, open_source
from cloudseg.data.stores.base import Store
from cloudseg.data.stores.live import LiveStore
from cloudseg.data.submission_rows import SubmissionRows
from cloudseg.errors import CloudsegError, counted, refuse, some, warn
from cloudseg.files import replacing
from cloudseg.resize import show_size

_SHEET = 12


def inspect(config: Config) -> None:
    data = config.data
    source = open_source(data, "train", config.cache.folder)
    catalog, problems = _read_all(source, config)
    say(f"Training data: {source.place}")
    if isinstance(source, RleSource):
        layout = source.table.layout
        columns = f"ids in {layout.id_column}, classes in {layout.class_column or 'no column'}"
        say(f"  {source.table.path.name}: {columns}, runs in {layout.rle_column}, going along {catalog.order}")
    if catalog.entries:
        _describe(catalog)
        for doubt in filter(None, [catalog.twins, catalog.turned(config.tier.size)]):
            warn(doubt)
        say(f"Store at {config.tier}: {byte_size(raw_bytes(source, config.tier))}")
        say(f"Scores and submissions: at {show_size(data.scoring_size)} size")
        sheet = Path(config.output) / "inspect.png"
        _draw_sheet(LiveStore(source, catalog, config.tier), sheet)
        say(f"Contact sheet: {sheet}")
    if has_test_images(data):
        try:
            test, test_problems = _read_all(open_source(data, "test", config.cache.folder), config)
            problems += test_problems
            rows = SubmissionRows.of(locate.find(data, "sample"), data, test, catalog.classes, catalog.order)
            say(f"Test data: {counted(len(test), 'image')}, for a submission of {counted(len(rows.lines), 'row')}")
        except CloudsegError as error:
            problems.append(str(error))
    else:
        say("Test data: none, so no submission will be written")
    for doubt in source.findings.doubts:
        warn(doubt)
    refuse(problems, source.place, "Mend or replace them. data.skip_bad=true trains without the bad images.")
    say("No problems found.")


def _read_all(source: Source, config: Config) -> tuple[Catalog, list[str]]:
    faults: list[str] = []
    catalog = source.catalog.take(index for index, _ in decode_all(source, [], config.cache, faults))
    found = source.findings
    return catalog, found.rows + found.images + faults + found.duplicates


def _describe(catalog: Catalog) -> None:
    sizes = Counter(entry.size for entry in catalog.entries).most_common()
    say(f"  {counted(len(catalog), 'image')}: {some(f'{show_size(size)} ({count:,})' for size, count in sizes)}")
    rows = []
    for label, name in enumerate(catalog.classes):
        holders = [entry for entry in catalog.entries if label in entry.runs]
        shares = [rle.area(unpack(entry.runs[label])) / np.prod(entry.label_size) for entry in holders]
        cover = f"{np.median(shares):.1%}" if shares else "-"
        rows.append([name, f"{len(holders):,}", f"{len(holders) / len(catalog):.0%}", cover])
    say(table(["class", "images", "share", "median area"], rows))
    say(f"Predicting nothing scores {1 - catalog.presence.mean():.4f}")
    for note in catalog.notes:
        say(note)


def _draw_sheet(store: Store, path: Path) -> None:
    """Images as the model will see them, each under its own masks."""
    with_masks = np.flatnonzero(store.catalog.presence.any(axis=1))
    pool = with_masks if len(with_masks) else np.arange(len(store))
    chosen = pool[:: max(1, len(pool) // _SHEET)][:_SHEET]
    figure = Figure(figsize=(14, 2.7 * -(-len(chosen) // 4) + 0.5), layout="constrained")
    for place, index in enumerate(chosen, 1):
        image, masks = store[index]
        axes = figure.add_subplot(-(-len(chosen) // 4), 4, place)
        axes.imshow(overlay(image, masks, masks, fitted(store.sizes[index], 400)))
        axes.set_title(store.ids[index][-36:], fontsize=9, parse_math=False)
        axes.set_axis_off()
    classes = store.classes[:16]
    patches = [Patch(color=np.divide(colour(label), 255)) for label in range(len(classes))]  # type: ignore[arg-type]
    legend = figure.legend(patches, classes, loc="outside lower center", ncols=8, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    with replacing(path) as file:
        figure.savefig(file, format="png")
