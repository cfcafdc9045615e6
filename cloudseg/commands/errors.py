"""`cloudseg errors`: print where a run loses its score, and write the report with its pictures."""

import textwrap
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np

from cloudseg.blending.models import model_of_run
from cloudseg.commands.flags import add_overwrite, add_trust_code
from cloudseg.comparison.errors import FALSE_ALARM, SHOWN, Errors, ErrorSection, changes, paired
from cloudseg.comparison.pixels import from_files
from cloudseg.comparison.report import write_run_report
from cloudseg.data.stores.shared import Stores
from cloudseg.inference.from_saved import code_of, segmenter_of
from cloudseg.runs.outputs import Destination, note_written
from cloudseg.runs.run import Run
from cloudseg.system.console import say, table
from cloudseg.system.errors import CloudsegError, warn
from cloudseg.system.files import csv_text, write_text

_RECHECKED = 8 * SHOWN


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument("--against", type=Path, metavar="RUN", help="show what this other run fixed and broke")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write a row for each held-out image and class")
    parser.add_argument(
        "--every-fold", action="store_true", help="show the doubted labels to every fold's model; this needs the data"
    )
    parser.add_argument("--labels", action="store_true", help="rank and draw the labels that look wrong")
    parser.add_argument("--json", action="store_true", help="with --labels: print the whole ranking as JSON")
    add_overwrite(parser)
    add_trust_code(parser)


def run(arguments: Namespace) -> None:
    if arguments.labels and (arguments.against or arguments.every_fold):
        raise CloudsegError("--labels judges one run's held-out predictions. Remove --against and --every-fold.")
    if arguments.json and not arguments.labels:
        raise CloudsegError("--json prints the ranking of --labels. Add that, or write every mask with --csv FILE.")
    ours, theirs = (path and Run(path, trust_code=arguments.trust_code) for path in (arguments.run, arguments.against))
    if arguments.csv:
        Destination(arguments.overwrite).check([arguments.csv])
    if arguments.labels:
        from cloudseg.commands.suspect_labels import show_suspects

        show_suspects(ours, arguments.csv, arguments.json)
    else:
        show_errors(ours, theirs, arguments.csv, arguments.every_fold)
    if arguments.csv:
        note_written(arguments.csv)


def show_errors(run: Run, against: Run | None, csv: Path | None, every_fold: bool) -> None:
    errors = Errors.of(run)
    sections = errors.sections(_doubts_of_every_fold(errors) if every_fold else None)
    theirs = None
    if against:
        ours, theirs = paired(run, against)
        sections.insert(0, changes(ours, theirs))
    say(textwrap.fill(errors.headline, 80))
    for section in sections:
        say(f"\n{section.title}\n{table(section.header, section.rows, section.text_columns)}")
    say()
    if csv:
        _write_csv(csv, errors, theirs)
        say(f"Every mask: {csv}")
    pixels = from_files(run)
    try:
        if pixels or not run.folder.report.exists():  # Without the data, it would lose its pictures.
            write_run_report(errors, pixels, run.folder.report, sections)
    except CloudsegError as error:  # Runs are often read from a read-only copy.
        warn(f"No report was written. {error}")
    else:
        say(f"Pictures: {run.folder.report}")


def _write_csv(path: Path, errors: Errors, theirs: Errors | None) -> None:
    rows = errors.rows()
    if theirs:
        other = {(row["image"], row["class"]): row for row in theirs.rows()}
        for row in rows:
            found = other.get((row["image"], row["class"]), {})
            row |= {f"against_{name}": found.get(name) for name in ("kind", "score", "lost")}
    write_text(path, csv_text([rows[0].keys(), *(row.values() for row in rows)]))


def _doubts_of_every_fold(errors: Errors) -> ErrorSection:
    """The surest errors that the other folds' models make too, though they were trained on those very labels."""
    run = errors.run
    doubted = errors.doubted([errors])[:_RECHECKED]
    model = model_of_run(run).on_any_machine()
    (member,) = model.members
    with code_of(member, run.trust_code):
        store = Stores(recorded=run.catalog)(run.config)
    for weights in member.weights:
        if not doubted:
            break
        segmenter = segmenter_of(
            replace(model, members=[replace(member, weights=[weights])]), trust_code=run.trust_code
        )
        images = store.subset([int(errors.scores.counts.rows[row]) for row, *_ in doubted])
        drawn = [[mask.any() for mask in model.rule.masks(each)] for each in segmenter.evidence([images])]
        absent = np.array([errors.kinds[row, label] == FALSE_ALARM for row, label, _ in doubted])
        doubted = [each for each, found, is_absent in zip(doubted, drawn, absent) if found[each[1]] == is_absent]
    return errors.doubts(doubted, f"the model of each of {len(member.weights)} folds")
