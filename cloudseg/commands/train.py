"""`cloudseg train`: prepare, train, score and submit one arm, or a sweep of them."""

from argparse import ArgumentParser, Namespace

from cloudseg.commands.flags import add_overrides


def add_flags(parser: ArgumentParser) -> None:
    add_overrides(parser, sweeps=True)
    parser.add_argument("--resume", metavar="RUN", help="go on with a run, from its own settings")
    parser.add_argument(
        "--drop", action="store_true", help="in a sweep, go fold by fold and drop the arms that can no longer win"
    )


def run(arguments: Namespace) -> int:
    from cloudseg.pipeline import train

    signal = train(arguments.overrides, arguments.multirun, arguments.drop, arguments.resume).signal
    return 128 + signal if signal else 0
