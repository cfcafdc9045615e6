"""`cloudseg inspect`: read everything, say what was understood, and list every problem."""

from collections import Counter
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from cloudseg.config.schema import CacheConfig, DataConfig
from cloudseg.data.catalog import Catalog, unpack
from cloudseg.data.pictures import colour, fitted, overlay
from cloudseg.data.sources import locate
from cloudseg.data.sources.base import Source
from cloudseg.data.sources.opening import has_test_images, open_source
from cloudseg.data.sources.rle_table import RleSource
from cloudseg.data.stores.live import LiveStore
from cloudseg.data.stores.placement import raw_bytes
from cloudseg.data.stores.prepare import decode_all
from cloudseg.data.stores.store import Store
from cloudseg.geometry import rle
from cloudseg.geometry.resize import Tier, show_size
from cloudseg.submission.rows import SubmissionRows
from cloudseg.system.console import byte_size, say, table
from cloudseg.system.errors import LISTED, CloudsegError, counted, printable, refuse, some, warn
from cloudseg.system.files import replacing, write_text

_SHEET = 12


def inspect(data: DataConfig, tier: Tier, cache: CacheConfig, output: Path) -> None:
    source = open_source(data, "train", cache.folder)
    catalog, problems = _read_all(source, cache)
    say(f"Training data: {source.place}")
    if isinstance(source, RleSource):
        layout = source.table.layout
        columns = f"ids in {layout.id_column}, classes in {layout.class_column or 'no column'}"
        say(f"  {source.table.path.name}: {columns}, runs in {layout.rle_column}, going along {catalog.order}")
    if catalog.entries:
        _describe(catalog)
        for message in catalog.warnings_at(tier.size):
            warn(message)
        say(f"Store at {tier}: {byte_size(raw_bytes(source, tier))}")
        say(f"Scores and submissions: at {show_size(data.scoring_size)} size")
        sheet = output / "inspect.png"
        _draw_sheet(LiveStore(source, catalog, tier), sheet)
        say(f"Contact sheet: {sheet}")
    if has_test_images(data):
        try:
            test, test_problems = _read_all(open_source(data, "test", cache.folder), cache)
            problems += test_problems
            rows = SubmissionRows.of(locate.find(data, "sample"), data, test, catalog)
            say(f"Test data: {counted(len(test), 'image')}, for a submission of {counted(len(rows.lines), 'row')}")
        except CloudsegError as error:
            problems.append(str(error))
    else:
        say("Test data: none, so no submission will be written")
    for message in source.problems.warnings:
        warn(message)
    cure = "Mend or replace them. data.skip_bad=true trains without the bad images."
    if len(problems) > LISTED:
        write_text(output / "problems.txt", printable("\n".join(problems)) + "\n")
        cure += f" All are listed in {output / 'problems.txt'}."
    refuse(problems, source.place, cure)
    say("No problems found.")


def _read_all(source: Source, cache: CacheConfig) -> tuple[Catalog, list[str]]:
    faults: list[str] = []
    catalog = source.catalog.take(index for index, _ in decode_all(source, [], cache, faults))
    found = source.problems
    return catalog, found.rows + found.images + faults + found.duplicates


def _describe(catalog: Catalog) -> None:
    sizes = Counter(entry.size for entry in catalog.entries).most_common()
    say(f"  {counted(len(catalog), 'image')}: {some(f'{show_size(size)} ({count:,})' for size, count in sizes)}")
    rows = []
    for label, name in enumerate(catalog.classes):
        holders = [entry for entry in catalog.entries if label in entry.rles]
        shares = [rle.area(unpack(entry.rles[label])) / np.prod(entry.label_size) for entry in holders]
        cover = f"{np.median(shares):.1%}" if shares else "-"
        rows.append([name, f"{len(holders):,}", f"{len(holders) / len(catalog):.0%}", cover])
    say(table(["class", "images", "share", "median area"], rows))
    say(f"Predicting nothing scores {1 - catalog.presence.mean():.4f}")
    for note in catalog.notes:
        say(note)


def _draw_sheet(store: Store, path: Path) -> None:
    """Draw a contact sheet: images as the model will see them, each under its own masks."""
    with_masks = np.flatnonzero(store.catalog.presence.any(axis=1))
    pool = with_masks if len(with_masks) else np.arange(len(store))
    chosen = pool[:: max(1, len(pool) // _SHEET)][:_SHEET]
    figure = Figure(figsize=(14, 2.7 * -(-len(chosen) // 4) + 0.5), layout="constrained")
    for place, index in enumerate(chosen, 1):
        image, masks = store[index]
        axes = figure.add_subplot(-(-len(chosen) // 4), 4, place)
        axes.imshow(overlay(image, masks, masks, fitted(store.sizes[index], 400)))
        axes.set_title(printable(store.ids[index][-36:]), fontsize=9, parse_math=False)
        axes.set_axis_off()
    classes = [printable(name) for name in store.classes[:16]]
    patches = [Patch(color=np.divide(colour(label), 255)) for label in range(len(classes))]  # type: ignore[arg-type]
    legend = figure.legend(patches, classes, loc="outside lower center", ncols=8, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    with replacing(path) as file:
        figure.savefig(file, format="png")
