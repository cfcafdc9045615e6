"""`cloudseg.inspect`: read everything, say what was understood, and list every problem."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cloudseg.api.keywords import overrides_for
from cloudseg.config.data_schema import NO_TEST
from cloudseg.config.schema import CacheConfig, Config
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.packed import EMPTY_RLE, unpack
from cloudseg.data.cases.problems import Problem, ProblemKind
from cloudseg.data.finding.layout import discover
from cloudseg.data.finding.other_files import check_splits_are_followed, notes_on_splits
from cloudseg.data.groups.assignment import assign_folds
from cloudseg.data.groups.traces import traces_of
from cloudseg.data.inspection.contact_sheet import draw_sheet
from cloudseg.data.labels.plausibility import refuse_odd_labels
from cloudseg.data.sources.acceptance import refuse_problems, stopping_problems
from cloudseg.data.sources.advice import tried_advice
from cloudseg.data.sources.source import Source, open_source
from cloudseg.data.sources.unused_settings import name_added_data, name_unused_data_settings
from cloudseg.data.stores.decoding import decode_all
from cloudseg.data.stores.live import LiveStore
from cloudseg.data.stores.placement import raw_bytes
from cloudseg.data.stores.store import Store
from cloudseg.geometry import rle
from cloudseg.geometry.resize import show_size
from cloudseg.overrides.compose import expand
from cloudseg.overrides.presets import is_auto
from cloudseg.pipeline import planned
from cloudseg.planning.auto import Planning
from cloudseg.runs.outputs import in_place_of_ours
from cloudseg.submission.rows import SubmissionRows, title_for
from cloudseg.system.console import byte_size, say, table
from cloudseg.system.errors import LISTED, CloudsegError, counted, noting_warnings, printable, some, warn
from cloudseg.system.files import write_text
from cloudseg.system.notebook import Shown, data_uri, figures, heading, html_table

if TYPE_CHECKING:
    import pandas as pd

    from cloudseg.api.training import Data

_LOOKED_AT = 40
_HANDFUL = 8
_SHEET = "inspect.png"


@dataclass(frozen=True, repr=False)
class Dataset(Shown):
    """What `cloudseg.inspect` understood. It serves as the `data` of other functions, and draws itself in a notebook.

    `ids`, `classes`, `table` and `show` are public.
    """

    catalog: Catalog
    data_settings: dict[str, Any]
    sheet: bytes
    """The contact sheet, as a PNG file."""

    @property
    def ids(self) -> list[str]:
        return self.catalog.ids

    @property
    def classes(self) -> list[str]:
        return self.catalog.classes

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each image, by id: the share of its pixels that each class covers."""
        import pandas as pd

        return pd.DataFrame(_shares(self.catalog), pd.Index(self.ids, name="image"), self.classes)

    def __len__(self) -> int:
        return len(self.catalog)

    def __repr__(self) -> str:
        return f"<Dataset of {counted(len(self), self.catalog.noun)}, with the classes {self.classes}>"

    def _repr_html_(self) -> str:
        sheet = data_uri(self.sheet, "png"), f"Some {self.catalog.noun}s as the model will see them, under their labels"
        parts = heading(counted(len(self), self.catalog.noun)), html_table(*_class_table(self.catalog))
        return "".join([*parts, figures([sheet], 1100)])


@tried_advice()
def inspect(*overrides: "str | Data", data: "Data | None" = None, **settings: Any) -> Dataset | None:
    """Read a data set whole, print what was understood, and raise one error that lists every problem.

    With `experiment="auto"`, it prints the first guess at a plan instead, and returns nothing.

    Args:
        overrides: the data, and settings as on the command line.
        data, settings: as for `cloudseg.train`.
    """
    strings = list(overrides)
    if data is None and strings and not (isinstance(strings[0], str) and "=" in strings[0]):
        data = strings.pop(0)
    (typed,) = expand(overrides_for(strings, data, settings), multirun=False).values()
    with noting_warnings() as warned:
        config = planned(typed, Planning(keeps=False))
        if is_auto(typed):
            return None
        catalog, obstacle = _inspected(config)
    if obstacle:
        say(f"It can be read, but training needs folds, and they cannot be made: {obstacle}")
    else:
        say(f"It can be trained on, with {counted(len(warned), 'warning')} above." if warned else "No problems found.")
    own = {name: getattr(config.data, name) for name in ("root", *config.data.typed)}
    return Dataset(catalog, own, (Path(config.output) / _SHEET).read_bytes())


def _inspected(config: Config) -> tuple[Catalog, CloudsegError | None]:
    """The images, and why their folds cannot be made, if they cannot."""
    obstacle = None
    data, tier, cache, output = config.data, config.tier, config.cache, Path(config.output)
    name_added_data(data, "inspect")
    layout = discover(data)
    source = open_source(layout, "train", cache.folder).for_training(config.tiles)
    catalog, problems = _read_all(source, cache)
    say(f"Training data: {source.place}")
    if layout.labels.description:
        say(f"  {layout.labels.description}")
    if catalog.entries:
        name_unused_data_settings(source, lambda: catalog)
        _describe(catalog)
        for note in notes_on_splits(layout.splits):
            say(note)
        for message in catalog.warnings_at(tier.size):
            warn(message)
        say(f"Cached copy at {tier}: {byte_size(raw_bytes(source, tier))}")
        say(f"Scores and predictions: at {show_size(data.scoring_size)} size")
        if data.note and not data.target.keeps_objects:
            say(data.note)
        store = LiveStore(source, catalog, tier)
        if not catalog.kind.is_large:
            _warn_of_flat_images(store)
        try:
            traces = traces_of(catalog, source.images, data, cache.folder)
            for line in assign_folds(config, layout, catalog, traces).notes:
                say(line)
        except CloudsegError as error:
            obstacle = error
        sheet = output / _SHEET
        with in_place_of_ours(sheet):
            draw_sheet(store, sheet)
        say(f"Contact sheet: {sheet}")
    if data.test and data.test != NO_TEST and not (Path(data.test).is_dir() or (layout.root / data.test).is_dir()):
        layout.splits.check_exists(data.test)
    if layout.has_test_images:
        try:
            test, test_problems = _read_all(open_source(layout, "test", cache.folder, catalog.reading), cache)
            problems += test_problems
            rows = SubmissionRows.of(layout.sample, data, test, catalog)
            kind = "submission" if title_for(layout.sample, data) == "Submission" else "table"
            say(f"Test data: {counted(len(test), test.noun)}, for a {kind} of {counted(len(rows.lines), 'row')}")
        except CloudsegError as error:
            problems.append(str(error))
    else:
        say(f"Test data: none{', so no submission will be written' if layout.sample else ''}")
    for message in source.problems.warnings:
        warn(message)
    remarks = []
    if len(problems) > LISTED:
        with in_place_of_ours(output / "problems.txt"):
            write_text(output / "problems.txt", printable("\n".join(problems)) + "\n")
        remarks.append(f"All are listed in {output / 'problems.txt'}.")
    refuse_problems(source, problems, *remarks)
    if not catalog.entries:
        raise CloudsegError(f"No image of {source.place} is labelled. Check data.root, and the labels' names.")
    refuse_odd_labels(catalog, data)
    check_splits_are_followed(layout.splits)
    return catalog, obstacle


def _read_all(source: Source, cache: CacheConfig) -> tuple[Catalog, list[str]]:
    faults: list[Problem] = []
    catalog = source.catalog.take(index for index, _ in decode_all(source, [], cache, faults))
    of_kind = source.problems.of
    problems = stopping_problems(source, faults)
    if excused := sorted({*of_kind(ProblemKind.IMAGE), *faults} - set(problems), key=str):
        warn(f"Skipped {counted(len(excused), 'bad image')}: {some(excused, LISTED)}.")
    problems += of_kind(ProblemKind.DUPLICATE)
    return catalog, [problem.text for problem in problems]


def _shares(catalog: Catalog) -> np.ndarray:
    """(images, classes): the share of its pixels that each mask covers."""
    shares = np.zeros((len(catalog), len(catalog.classes)))
    for row, entry in zip(shares, catalog.entries):
        for label, packed in entry.rles.items():
            row[label] = rle.area(unpack(packed)) / np.prod(entry.label_size)
    return shares


def _class_table(catalog: Catalog) -> tuple[list[str], list[list[str]]]:
    rows = []
    for name, shares in zip(catalog.classes, _shares(catalog).T):
        held = shares[shares > 0]
        cover = f"{np.median(held):.1%}" if len(held) else "-"
        rows.append([name, f"{len(held):,}", f"{len(held) / len(catalog):.0%}", f"{shares.mean():.2%}", cover])
    noun, unit = f"{catalog.noun}s", f"{catalog.kind.pixel_noun}s"
    return ["class", noun, f"of {noun}", f"of {unit}", "median share"], rows


def _describe(catalog: Catalog) -> None:
    for line in catalog.kind.describe(catalog):
        say(f"  {line}")
    say(table(*_class_table(catalog)))
    if catalog.target.ignores:
        ignored = [rle.area(unpack(each.ignored or EMPTY_RLE)) / np.prod(each.label_size) for each in catalog.entries]
        say(f"Ignored: {np.mean(ignored):.2%} of pixels, in {counted(sum(map(bool, ignored)), catalog.noun)}")
    if objects := sum(len(parts) for entry in catalog.entries for parts in entry.objects.values()):
        say(f"Objects: {objects:,}")
    say(f"Predicting nothing scores {1 - catalog.whole_cases.presence.mean():.4f} in Dice")
    for note in catalog.notes:
        say(note)


def _warn_of_flat_images(store: Store) -> None:
    """Warn if many images reach the model with a handful of grey levels, as a wrong window or a mask would."""
    chosen = range(0, len(store), max(1, len(store) // _LOOKED_AT))
    levels = {store.ids[index]: np.count_nonzero(np.bincount(store.read(index).image.ravel())) for index in chosen}
    flat = [f"{name} has {count}" for name, count in levels.items() if count <= _HANDFUL]
    if len(flat) > len(levels) / 5:
        warn(
            f"{len(flat)} of {len(levels)} images that were looked at have a handful of grey levels ({some(flat, 3)}). "
            "If they have more than 8 bits, set data.window to the range that they use; else check they are not masks."
        )
