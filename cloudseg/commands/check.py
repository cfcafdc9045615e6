"""`cloudseg check`: say whether Kaggle would accept a submission."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from cloudseg.commands.flags import add_dialect, dialect_of
from cloudseg.geometry.resize import parse_size, show_size
from cloudseg.system.console import say
from cloudseg.system.errors import counted


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--sample", required=True, type=Path, metavar="FILE")
    parser.add_argument("--size", metavar="HxW", help="the masks' size (default: the competition's, if it is known)")
    parser.add_argument("--objects", action="store_true", help="a mask may have a row for each of its objects")
    add_dialect(parser)


def run(arguments: Namespace) -> None:
    from cloudseg.submission.check import check

    data = dialect_of(arguments, arguments.sample)
    data = replace(data, objects=data.objects or arguments.objects)
    size = parse_size(arguments.size, "--size") if arguments.size else data.scoring_size
    rows = check(arguments.file, arguments.sample, size, data)
    bounds = f" at {show_size(size)}" if size else "; give --size HxW to check that the runs stay inside the images"
    say(f"OK: {arguments.file} is a valid submission of {counted(rows, 'row')}{bounds}.")
