"""`cloudseg score`: score a submission against a table of truth."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from cloudseg.commands.flags import add_dialect, dialect_of
from cloudseg.system.console import say


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("truth", type=Path, metavar="TRUTH")
    parser.add_argument("--metric", default="dice", metavar="NAME", help="as the key metric (default: dice)")
    add_dialect(parser)


def run(arguments: Namespace) -> None:
    from cloudseg.scoring.metrics import metric_named
    from cloudseg.submission.score import score

    metric = metric_named(arguments.metric)
    say(f"{score(arguments.file, arguments.truth, metric, dialect_of(arguments, arguments.truth)):.4f}")
