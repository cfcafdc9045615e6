"""`cloudseg tune`: search ranges of settings."""

from argparse import ArgumentParser, Namespace

from cloudseg.system.errors import CloudsegError

_RANGES = """\
ranges, in quotes for the shell:
  'trainer.lr=tag(log,interval(1e-4,1e-2))'   'trainer.weight_decay=interval(0,0.2)'
  'trainer.epochs=range(2,9)'                 'loss=choice(bce,bce_dice)'

example:
  cloudseg tune experiment=instant data.root=FOLDER 'trainer.lr=tag(log,interval(1e-3,2e-2))' --trials 30
"""


def add_flags(parser: ArgumentParser) -> None:
    parser.epilog = _RANGES
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--trials", type=int, default=20, metavar="N", help="in all, with earlier ones (default: 20)")


def run(arguments: Namespace) -> None:
    from cloudseg.overrides.search_space import split_overrides
    from cloudseg.pipeline import planned
    from cloudseg.planning.auto import Planning

    if arguments.trials < 1:
        raise CloudsegError(f"--trials must be at least 1; got {arguments.trials}.")
    fixed, space = split_overrides(arguments.overrides)
    from cloudseg.experiments.tune import Tuning

    Tuning(fixed, space, lambda overrides: planned(overrides, Planning(runs_trials=False))).run(arguments.trials)
