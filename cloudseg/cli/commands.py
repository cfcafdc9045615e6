"""What each command does. Each imports what it needs, so that torch loads only for those that run a network."""

import json
import shutil
from argparse import Namespace
from dataclasses import asdict, replace
from pathlib import Path

import yaml

from cloudseg.config.schema import Config, DataConfig
from cloudseg.geometry.resize import parse_size, show_size
from cloudseg.system.console import say, show_warnings_plainly
from cloudseg.system.errors import CloudsegError, counted, warn


def dispatch(name: str, arguments: Namespace) -> int:
    show_warnings_plainly()
    if getattr(arguments, "cfg", None):
        arguments.overrides += [arguments.cfg] if "=" in arguments.cfg else []
        say("---\n".join(yaml.safe_dump(config.to_dict(), sort_keys=False) for config in _configs(arguments)).rstrip())
        return 0
    return COMMANDS[name](arguments) or 0


def _configs(arguments: Namespace) -> list[Config]:
    from cloudseg.cli.compose import expand
    from cloudseg.cli.presets import configure

    return [configure(arm) for arm in expand(arguments.overrides, getattr(arguments, "multirun", False)).values()]


def train(arguments: Namespace) -> int:
    from cloudseg.cli.api import train_arms

    signal = train_arms(arguments.overrides, arguments.multirun, arguments.drop).signal
    return 128 + signal if signal else 0


def tune(arguments: Namespace) -> None:
    from cloudseg.cli.presets import configure
    from cloudseg.cli.search_space import split_overrides

    if arguments.trials < 1:
        raise CloudsegError(f"--trials must be at least 1; got {arguments.trials}.")
    fixed, space = split_overrides(arguments.overrides)
    from cloudseg.pipeline.tune import Search

    Search(fixed, space, configure).run(arguments.trials)


def runs(arguments: Namespace) -> None:
    from cloudseg.comparison.leaderboard import WIDEST, show, standings

    found = standings(arguments.folder)
    width = min(shutil.get_terminal_size((WIDEST, 0)).columns, WIDEST)
    say(json.dumps([asdict(each) for each in found], indent=2) if arguments.json else show(found, width))


def errors(arguments: Namespace) -> None:
    from cloudseg.pipeline.errors import show_errors
    from cloudseg.runs.run import Run

    run, against = (path and Run(path, trust_code=arguments.trust_code) for path in (arguments.run, arguments.against))
    show_errors(run, against, arguments.csv, arguments.every_fold)


def prepare(arguments: Namespace) -> None:
    from cloudseg.data.layout import discover
    from cloudseg.data.source import open_source
    from cloudseg.data.stores.placement import cache_for_test
    from cloudseg.data.stores.prepare import stores_for

    for config in _configs(arguments):
        tiers = [
            replace(config, resize=size).tier for size in (config.tiers if config.resize == "all" else [config.resize])
        ]
        if not tiers:
            raise CloudsegError(f"data={config.data.name} has no tiers. List some, as in tiers=[HxW,HxW].")
        layout = discover(config.data)
        for split in ("train", "test") if layout.has_test_images else ("train",):
            source = open_source(layout, split, config.cache.folder)
            cache = config.cache if split == "train" else cache_for_test(source, tiers, config.cache, read_again=True)
            for store in stores_for(source, tiers, cache):
                place = getattr(store, "path", "read in place, with no store")
                say(f"{split}: {counted(len(store), 'image')} at {store.tier}: {place}")


def inspect(arguments: Namespace) -> None:
    from cloudseg.pipeline.inspection import inspect

    config = _configs(arguments)[0]
    inspect(config.data, config.tier, config.cache, Path(config.output))


def bench(arguments: Namespace) -> None:
    config = _configs(arguments)[0]
    from cloudseg.pipeline.bench import bench

    bench(config)


def export(arguments: Namespace) -> None:
    from cloudseg.pipeline.export import export

    export(_configs(arguments)[0])


def compare(arguments: Namespace) -> None:
    from cloudseg.comparison.analysis import MARGIN
    from cloudseg.comparison.comparison import compare
    from cloudseg.runs.names import resolved

    margin = MARGIN if arguments.margin is None else arguments.margin
    comparison = compare(*arguments.folders, baseline=arguments.baseline, margin=margin)
    report = resolved(arguments.folders[0]) / "report.html"
    if arguments.json:
        say(json.dumps(comparison.to_dict(), indent=2))
    else:
        say(comparison.to_csv().rstrip() if arguments.csv else str(comparison))
    for note in comparison.notes if arguments.csv else ():
        warn(note)
    try:
        comparison.write_report(report)
    except CloudsegError as error:  # Runs are often compared from a read-only copy.
        warn(f"No report was written. {error}")
    else:
        if not (arguments.json or arguments.csv):
            say(f"Report: {report}")


def submit(arguments: Namespace) -> None:
    from cloudseg.pipeline.submit import Request, submit

    try:
        submit(Request(**vars(arguments)))
    except CloudsegError as error:  # The code below names settings, and this command takes flags.
        flags = {"data.skip_bad": "--skip-bad", "cache.dir": "--cache FOLDER", "data.test_images": "--data PATH"}
        raise error.with_flags(flags) from error


def predict(arguments: Namespace) -> None:
    from cloudseg.pipeline.predict import Request, predict

    predict(Request(**vars(arguments)))


def pack(arguments: Namespace) -> None:
    from cloudseg.cli.spelling import command_of
    from cloudseg.pipeline.packing import Request, pack

    pack(Request(**vars(arguments)), command_of)


def _dialect(arguments: Namespace, table: Path) -> DataConfig:
    from cloudseg.cli.presets import data_for_table

    columns = {name: value for name, value in vars(arguments).items() if name.endswith("_column") and value}
    return data_for_table(table, arguments.data, columns)


def check(arguments: Namespace) -> None:
    from cloudseg.submission.check import check

    data = _dialect(arguments, arguments.sample)
    size = parse_size(arguments.size, "--size") if arguments.size else data.scoring_size
    rows = check(arguments.file, arguments.sample, size, data)
    bounds = f" at {show_size(size)}" if size else "; give --size HxW to check that the runs stay inside the images"
    say(f"OK: {arguments.file} is a valid submission of {counted(rows, 'row')}{bounds}.")


def score(arguments: Namespace) -> None:
    from cloudseg.scoring.metrics import metric_named
    from cloudseg.submission.score import score

    metric = metric_named(arguments.metric)
    say(f"{score(arguments.file, arguments.truth, metric, _dialect(arguments, arguments.truth)):.4f}")


COMMANDS = {
    each.__name__: each
    for each in (
        train,
        tune,
        runs,
        errors,
        prepare,
        inspect,
        bench,
        export,
        compare,
        submit,
        predict,
        pack,
        check,
        score,
    )
}
