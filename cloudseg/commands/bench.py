"""`cloudseg bench`: say where an epoch's time goes."""

from argparse import ArgumentParser, Namespace

from cloudseg.commands.flags import add_overrides, configs_of


def add_flags(parser: ArgumentParser) -> None:
    add_overrides(parser)


def run(arguments: Namespace) -> None:
    config = configs_of(arguments)[0]
    from cloudseg.experiments.bench import bench

    bench(config)
