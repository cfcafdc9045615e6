"""`cloudseg score`: score a submission against a table of truth, or a folder of masks against another."""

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
    parser.add_argument("--size", metavar="HxW", help="the masks' size, for a truth whose objects are connected parts")
    add_dialect(parser)


def run(arguments: Namespace) -> None:
    from cloudseg.scoring.metrics import metric_named
    from cloudseg.submission.score import score

    metric = metric_named(arguments.metric)
    if arguments.file.is_dir() != arguments.truth.is_dir() and arguments.file.exists() and arguments.truth.exists():
        raise CloudsegError("Give two tables, or two folders of masks. `cloudseg evaluate` scores a model on either.")
    if arguments.file.is_dir():
        from cloudseg.submission.score_folders import score_folders

        say(f"{score_folders(arguments.file, arguments.truth, metric, data_settings(arguments.settings)):.4f}")
        return
    if arguments.settings:
        raise CloudsegError(f"{arguments.settings[0]} is for folders of masks. For tables, use --data PRESET.")
    data = dialect_of(arguments, arguments.truth)
    size = parse_size(arguments.size, "--size") if arguments.size else data.scoring_size
    say(f"{score(arguments.file, arguments.truth, metric, data, size):.4f}")
