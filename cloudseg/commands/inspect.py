"""`cloudseg inspect`: read everything, say what was understood, and list every problem."""

from argparse import ArgumentParser, Namespace

from cloudseg.commands.flags import add_overrides


def add_flags(parser: ArgumentParser) -> None:
    add_overrides(parser)


def run(arguments: Namespace) -> None:
    from cloudseg.api.inspection import inspect

    inspect(*arguments.overrides)
