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
    if arguments.file.is_dir():
        from cloudseg.submission.score_folders import score_folders
        from cloudseg.submission.score_volumes import holds_volumes, score_volume_folders

        settings = data_settings(arguments.settings)
        of_folders = score_volume_folders if holds_volumes(arguments.file, metric, settings) else score_folders
        say(f"{of_folders(arguments.file, arguments.truth, metric, settings):.4f}")
        return
    if arguments.settings:
        raise CloudsegError(f"{arguments.settings[0]} is for folders of masks. For tables, use --data PRESET.")
    if arguments.file.suffix.lower() == ".json":
        from cloudseg.submission.score_coco import score_coco

        say(f"{score_coco(arguments.file, arguments.truth, metric):.4f}")
        return
    data = dialect_of(arguments, arguments.truth)
    size = parse_size(arguments.size, "--size") if arguments.size else data.scoring_size
    say(f"{score(arguments.file, arguments.truth, metric, data, size):.4f}")
