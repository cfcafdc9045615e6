"""The flags that several commands share."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cloudseg.system.errors import CloudsegError

if TYPE_CHECKING:
    from cloudseg.config.data_schema import DataConfig
    from cloudseg.config.schema import Config

_KEYS = """\
main keys (add --cfg to see all of them, with their values):
  experiment=auto        plan the other keys from the data, for trainer.max_minutes (5 by default)
  data.root=FOLDER       the download; by default data/ or Kaggle's input folder, else drawn demo data
  resize=HxW             a size (height x width), native, a scale as 0.5x, or a pixel spacing as 0.8mm
  downsample=METHOD      stride nearest area linear cubic lanczos dct
  backbone= model= loss= augment= tiles= data= experiment=
                         presets; a wrong choice lists the right ones
  metric=NAME task=NAME  the competition's metric; multilabel, multiclass or instances
  folds=5 fold=0 seed=0  fold=all trains every fold; fold=full trains one model on every image
  data.extra=FOLDER      more labelled images, which are never held out
  data.pseudo=RUN        the test images too, with that run's predictions as labels
  trainer.epochs= trainer.batch_size= trainer.precision= trainer.devices= trainer.jobs=
  trainer.max_minutes=N  stop by then, with a scored model; trainer.epochs=auto fills the time
  cache.dir= cache.format= output=

examples:
  cloudseg train experiment=instant fold=all data.root=FOLDER
  cloudseg train -m experiment=instant fold=all downsample=stride,area,linear
"""


def add_overrides(parser: ArgumentParser, sweeps: bool = False) -> None:
    """The arguments of a command that takes a configuration."""
    parser.epilog = _KEYS
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--cfg", nargs="?", const="job", help="print the configuration and stop")
    if sweeps:
        parser.add_argument("-m", "--multirun", action="store_true", help="sweep over comma-separated values")


def configs_of(arguments: Namespace, keep_plan: bool = True) -> list["Config"]:
    """The configuration of each arm that the overrides give."""
    from cloudseg.overrides.compose import expand
    from cloudseg.pipeline import planned
    from cloudseg.planning.auto import Planning

    multirun = getattr(arguments, "multirun", False)
    planning = Planning(keeps=keep_plan, runs_trials=not multirun)
    return [planned(arm, planning) for arm in expand(arguments.overrides, multirun).values()]


def print_configs(arguments: Namespace) -> None:
    """What `--cfg` does in place of the command."""
    import yaml

    from cloudseg.system.console import say

    if "=" in arguments.cfg:  # The flag has taken the override that follows it.
        arguments.overrides.append(arguments.cfg)
    configs = configs_of(arguments, keep_plan=False)
    say("---\n".join(yaml.safe_dump(config.to_dict(), sort_keys=False) for config in configs).rstrip())


def add_trust_code(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--trust-code", action="store_true", help="run the copy of your own code that is stored with the model"
    )


def add_blend(parser: ArgumentParser) -> None:
    """The arguments that choose one run or a blend."""
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="or a folder of runs to choose from")
    parser.add_argument("--presence", nargs="+", type=Path, default=[], metavar="RUN", help="runs that decide presence")
    parser.add_argument(
        "--fit-weights", action="store_true", help="weigh the runs by their out-of-fold predictions, not equally"
    )
    add_trust_code(parser)


_COLUMNS = ("id", "class", "rle")


def add_dialect(parser: ArgumentParser) -> None:
    """The flags that say how to read a table."""
    parser.add_argument(
        "--data", metavar="PRESET", help="the competition, or its YAML file (default: what the header shows)"
    )
    for column in _COLUMNS:
        parser.add_argument(f"--{column}-column", metavar="NAME", help=f"as data.{column}_column")


def dialect_of(arguments: Namespace, table: Path) -> "DataConfig":
    from cloudseg.overrides.presets import data_for_table

    columns = {key: value for key in (f"{each}_column" for each in _COLUMNS) if (value := getattr(arguments, key))}
    return data_for_table(table, arguments.data, columns)


def add_backend(parser: ArgumentParser) -> None:
    what = "what runs a stored transformer on a CPU: auto, torch, onnx or int8 (default: as in training)"
    parser.add_argument("--backend", type=str.lower, metavar="NAME", help=what)


def add_any_values(parser: ArgumentParser) -> None:
    what = "also predict images whose values seem to be in another unit than the training images'"
    parser.add_argument("--any-values", action="store_true", help=what)


def add_input_flags(parser: ArgumentParser) -> None:
    """The flags that say how a model takes new images."""
    what = "slide the model over larger images at its training scale, or never (default: judged for each image)"
    parser.add_argument("--slide", action=BooleanOptionalAction, help=what)
    add_any_values(parser)
    add_backend(parser)


def add_overwrite(parser: ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="also replace files that cloudseg did not write")


def data_settings(words: Sequence[str]) -> dict[str, Any]:
    """The values of some overrides of the form `data.KEY=VALUE`, by their keys."""
    if not words:
        return {}
    from cloudseg.overrides.compose import expand, to_config

    keys = [word.partition("=")[0] for word in words]
    if strangers := [key for key in keys if not key.startswith("data.")]:
        raise CloudsegError(f"{strangers[0]} cannot be set here. Only keys of the form data.KEY can.")
    (overrides,) = expand(words, multirun=False).values()
    data = to_config(["data=generic", *overrides]).data
    return {name: getattr(data, name) for name in (key.removeprefix("data.") for key in keys)}
