"""`cloudseg runs`: print the leaderboard."""

import json
import shutil
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from cloudseg.system.console import say


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path("runs"), metavar="FOLDER")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: Namespace) -> None:
    from cloudseg.comparison.leaderboard import WIDEST, show, standings

    found = standings(arguments.folder)
    width = min(shutil.get_terminal_size((WIDEST, 0)).columns, WIDEST)
    say(json.dumps([asdict(each) for each in found], indent=2) if arguments.json else show(found, width))
