"""`cloudseg compare`: set runs side by side, with a verdict and a report."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError, warn


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("--csv", action="store_true", help="print CSV")
    parser.add_argument("--baseline", help="a setting such as downsample=area, or a run (default: the oldest arm)")
    parser.add_argument("--margin", type=float, help="the Dice within which arms are equivalent (default: 0.005)")


def run(arguments: Namespace) -> None:
    from cloudseg.comparison.analysis import MARGIN
    from cloudseg.comparison.comparison import compare

    pass
    from cloudseg.comparison.report import is_of_one_run
    from cloudseg.runs.names import resolved

    margin = MARGIN if arguments.margin is None else arguments.margin
    comparison = compare(*arguments.folders, baseline=arguments.baseline, margin=margin)
    folder = resolved(arguments.folders[0])
    has_own_report = (
        (folder / "run.json").exists() and len(arguments.folders) > 1 and is_of_one_run(folder / "report.html")
    )
    report = folder / ("comparison.html" if has_own_report else "report.html")
    if arguments.json:
        say(json.dumps(comparison.to_dict(), indent=2))
    else:
        say(comparison.to_csv().rstrip() if arguments.csv else str(comparison))
    for note in comparison.notes if arguments.csv else ():
        warn(note)
    try:
        comparison.write_report(report)
    except CloudsegError as error:  # Runs are often compared from a read-only copy.
        warn(f"No report was written. {error}")
    else:
        if not (arguments.json or arguments.csv):
            say(f"Report: {report}")
