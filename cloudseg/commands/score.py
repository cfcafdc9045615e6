"""`cloudseg score`: score a submission against a table of truth."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from cloudseg.commands.flags import add_dialect, dialect_of
from cloudseg.geometry.resize import parse_size
from cloudseg.system.console import say


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("truth", type=Path, metavar="TRUTH")
    parser.add_argument("--metric", default="dice", metavar="NAME", help="as the key metric (default: dice)")
    parser.add_argument("--size", metavar="HxW", help="the masks' size, for a truth whose objects are connected parts")
    add_dialect(parser)


def run(arguments: Namespace) -> None:
    from cloudseg.scoring.metrics import metric_named
    from cloudseg.submission.score import score

    metric = metric_named(arguments.metric)
    data = dialect_of(arguments, arguments.truth)
    size = parse_size(arguments.size, "--size") if arguments.size else data.scoring_size
    say(f"{score(arguments.file, arguments.truth, metric, data, size):.4f}")
