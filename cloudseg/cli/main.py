"""The command line. It imports nothing heavy until it knows the command, so `--help` answers at once."""

import argparse
import gc
import os
import signal
import sys
from importlib import import_module
from typing import NoReturn

from cloudseg import __version__
from cloudseg.commands import COMMANDS
from cloudseg.commands.flags import print_configs
from cloudseg.system.errors import CloudsegError


def _top_parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser("cloudseg", description="From a segmentation download to a score and a submission.")
    top.add_argument("--version", action="store_true", help="print the version")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, job in COMMANDS.items():
        commands.add_parser(name, help=job)
    return top


def _run(name: str, words: list[str]) -> int:
    command = import_module(f"cloudseg.commands.{name}")
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(f"cloudseg {name}", description=COMMANDS[name], formatter_class=formatter)
    command.add_flags(parser)
    arguments = parser.parse_intermixed_args(words)  # So that -m may stand anywhere among the overrides.

    from cloudseg.system.console import show_warnings_plainly

    show_warnings_plainly()
    if getattr(arguments, "cfg", None):
        print_configs(arguments)
        return 0
    try:
        return command.run(arguments) or 0
    except CloudsegError:
        from cloudseg.data.sources.advice import tried_advice

        with tried_advice():
            raise


def execute(argv: list[str]) -> int:
    """Carry out a command, and return its exit status."""
    if argv[:1] == ["--version"]:
        print(f"cloudseg {__version__}")
        return 0
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # Before it loads. Bad files get our messages, with names.
    if not argv or argv[0] not in COMMANDS:
        _top_parser().parse_args(argv or ["--help"])  # Prints the help or the error, and exits.
    try:
        return _run(argv[0], argv[1:])
    except CloudsegError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # As in `cloudseg runs | head`. Python would else complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt as interrupt:
        print("\nStopped. What was saved is kept: run the same command again to go on.", file=sys.stderr)
        return 128 + (interrupt.args[0] if interrupt.args else signal.SIGINT)


def _interrupt(number: int, frame: object) -> NoReturn:
    raise KeyboardInterrupt(number)


def main(command: str | None = None) -> NoReturn:
    gc.set_threshold(50_000)  # Searching torch's many objects for garbage as they load would take half a second.
    signal.signal(signal.SIGTERM, _interrupt)  # So that half-written files are cleared away.
    status = execute([*([command] if command else []), *sys.argv[1:]])
    gc.freeze()  # Python would search them all once more as it exits.
    sys.exit(status)
