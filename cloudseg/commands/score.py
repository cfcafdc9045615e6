"""`cloudseg score`: score predictions against the truth: two tables, two COCO files or two folders of masks."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from cloudseg.commands.flags import add_dialect, data_settings, dialect_of
from cloudseg.geometry.resize import parse_size
from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("truth", type=Path, metavar="TRUTH")
    parser.add_argument("settings", nargs="*", metavar="data.KEY=VALUE", help="for folders: how to read the true masks")
    parser.add_argument("--metric", default="dice", metavar="NAME", help="as the key metric (default: dice)")
    parser.add_argument(
        "--size", metavar="HxW", help="the masks' size, for connected parts as objects and for distances"
    )
    add_dialect(parser)


def run(arguments: Namespace) -> None:
    from cloudseg.scoring.metrics import metric_named
    from cloudseg.submission.score import score

    metric = metric_named(arguments.metric)
    kinds = {
        (path.is_dir(), path.suffix.lower() == ".json") for path in (arguments.file, arguments.truth) if path.exists()
    }
    if len(kinds) > 1:
        raise CloudsegError(
            "Give two tables, two COCO files, or two folders of masks. `cloudseg evaluate` takes any labels."
        )
    if arguments.settings and not arguments.file.is_dir():
        raise CloudsegError(f"{arguments.settings[0]} is for folders of masks. For tables, use --data PRESET.")
    data = size = None
    if not (arguments.file.is_dir() or arguments.file.suffix.lower() == ".json"):
        data = dialect_of(arguments, arguments.truth)
        size = parse_size(arguments.size, "--size") if arguments.size else data.scoring_size
    settings = data_settings(arguments.settings) if arguments.settings else {}
    say(f"{score(arguments.file, arguments.truth, metric, data, size, settings):.4f}")
