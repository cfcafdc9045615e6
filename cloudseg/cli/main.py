"""The command line. It imports nothing heavy until it knows the command, so `--help` answers at once."""

import argparse
import gc
import itertools
import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from cloudseg.system.errors import CloudsegError

KEYS = """\
main keys (add --cfg to see all of them, with their values):
  data.root=FOLDER       the download; by default data/ or Kaggle's input folder, else drawn demo data
  resize=HxW             a tier (height x width), any other size, or native
  downsample=METHOD      stride nearest area linear cubic lanczos dct
  backbone= model= loss= augment= tiles= data= experiment=
                         presets; a wrong choice lists the right ones
  metric=NAME task=NAME  the competition's metric; multilabel, multiclass or instances
  folds=5 fold=0 seed=0  fold=all trains every fold; fold=full trains one model on every image
  data.extra=FOLDER      more labelled images, which are never held out
  data.pseudo=RUN        the test images too, with that run's predictions as labels
  trainer.epochs= trainer.batch_size= trainer.precision= trainer.devices= trainer.jobs=
  trainer.max_minutes=N  save and stop by then; with trainer.epochs=auto, finish by then
  cache.dir= cache.format= output=

examples:
  cloudseg train experiment=instant fold=all data.root=FOLDER
  cloudseg train -m experiment=instant fold=all downsample=stride,area,linear
"""

RANGES = """\
ranges, in quotes for the shell:
  'trainer.lr=tag(log,interval(1e-4,1e-2))'   'trainer.weight_decay=interval(0,0.2)'
  'trainer.epochs=range(2,9)'                 'loss=choice(bce,bce_dice)'

example:
  cloudseg tune experiment=instant data.root=FOLDER 'trainer.lr=tag(log,interval(1e-3,2e-2))' --trials 30
"""

CONFIGURED = {
    "train": "prepare if needed, train, score out of fold, and write the submission",
    "prepare": "build the store only; resize=all builds every tier from one decode",
    "inspect": "check the data, print what was understood, and draw a contact sheet",
    "bench": "say where an epoch's time goes on this machine, and what to change",
    "export": "write a resized copy of the data set to output=FOLDER",
}


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    top = argparse.ArgumentParser("cloudseg", description="From a segmentation download to a score and a submission.")
    top.add_argument("--version", action="store_true", help="print the version")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, job: str, epilog: str | None = None) -> argparse.ArgumentParser:
        formatter = argparse.RawDescriptionHelpFormatter
        return commands.add_parser(name, help=job, description=job, epilog=epilog, formatter_class=formatter)

    for name, job in CONFIGURED.items():
        command = add(name, job, KEYS)
        command.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
        command.add_argument("--cfg", nargs="?", const="job", help="print the configuration and stop")
        if name in ("train", "prepare"):
            command.add_argument("-m", "--multirun", action="store_true", help="sweep over comma-separated values")
    commands.choices["train"].add_argument(
        "--drop", action="store_true", help="in a sweep, go fold by fold and drop the arms that can no longer win"
    )

    command = add("tune", "search ranges of settings, and test the winner on folds that the search never saw", RANGES)
    command.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    command.add_argument("--trials", type=int, default=20, metavar="N", help="in all, with earlier ones (default: 20)")

    command = add("runs", "the leaderboard. Any RUN can be given by its name, or by the start of its hash")
    command.add_argument("folder", nargs="?", type=Path, default=Path("runs"), metavar="FOLDER")
    command.add_argument("--json", action="store_true", help="print JSON")

    command = add("errors", "where a run loses its score")
    command.add_argument("run", type=Path, metavar="RUN")
    command.add_argument("--against", type=Path, metavar="RUN", help="show what this other run fixed and broke")
    command.add_argument("--csv", type=Path, metavar="FILE", help="write a row for each held-out image and class")
    command.add_argument(
        "--every-fold", action="store_true", help="show the doubted labels to every fold's model; this needs the data"
    )

    command = add("compare", "compare the runs under these folders, and write report.html in the first")
    command.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    form = command.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("--csv", action="store_true", help="print CSV")
    command.add_argument("--baseline", help="a setting such as downsample=area, or a run (default: the oldest arm)")
    command.add_argument("--margin", type=float, help="the Dice within which arms are equivalent (default: 0.005)")

    command = add("submit", "predict the test images, blend, write a submission and check it")
    command.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="or a folder of runs to choose from")
    command.add_argument("--out", required=True, type=Path, metavar="FILE")
    command.add_argument(
        "--data", type=Path, metavar="ROOT", help="the folder with the test images (default: the run's)"
    )
    command.add_argument(
        "--presence", nargs="+", type=Path, default=[], metavar="RUN", help="runs that decide presence"
    )
    command.add_argument("--cache", type=Path, metavar="FOLDER", help="as cache.dir (default: the run's)")
    command.add_argument("--skip-bad", action="store_true", help="give unreadable test images empty masks")

    command = add("predict", "masks for any images: PNG files in a folder, or RLE in a .csv file")
    command.add_argument("models", nargs="+", type=Path, metavar="MODEL", help="a run or a pack; several are blended")
    command.add_argument("--images", required=True, nargs="+", metavar="PATH", help="files, a folder or a pattern")
    command.add_argument("--out", required=True, type=Path, metavar="PATH", help="a folder, or a .csv file")
    command.add_argument("--overlay", action="store_true", help="also draw the masks over the images")
    command.add_argument(
        "--size", metavar="HxW", help="or native (default: the submission's size for a .csv, and native for PNG files)"
    )
    command.add_argument("--sample", type=Path, metavar="FILE", help="write the rows of this sample submission")
    command.add_argument("--device", default="auto", help="cpu, cuda, cuda:1 or mps (default: the best there is)")
    command.add_argument("--skip-bad", action="store_true", help="exit with 0 even if some images are unreadable")

    command = add("pack", "write all that prediction needs, and nothing else, into one folder")
    command.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="or a folder of runs to choose from")
    command.add_argument("--out", required=True, type=Path, metavar="FOLDER")
    command.add_argument("--presence", nargs="+", type=Path, default=[], metavar="RUN", help="as for submit")
    command.add_argument("--onnx", action="store_true", help="predict with ONNX Runtime, and without torch")
    command.add_argument(
        "--images", nargs="+", default=[], metavar="PATH", help="compare ONNX with torch on these (default: the run's)"
    )
    command.add_argument(
        "--wheels", nargs="*", metavar="PYTHON", help="add wheels for an offline notebook, for these versions of Python"
    )
    for name in ("submit", "pack"):
        commands.choices[name].add_argument(
            "--fit-weights", action="store_true", help="weigh the runs by their out-of-fold predictions, not equally"
        )
    for name in ("submit", "predict", "pack", "errors"):
        commands.choices[name].add_argument(
            "--trust-code", action="store_true", help="run the copy of your own code that is stored with the model"
        )

    command = add("check", "would Kaggle accept this submission? Exits with 0 or 1")
    command.add_argument("file", type=Path, metavar="FILE")
    command.add_argument("--sample", required=True, type=Path, metavar="FILE")
    command.add_argument("--size", metavar="HxW", help="the masks' size (default: the competition's, if it is known)")

    command = add("score", "the score of a submission against a table of truth at the same size")
    command.add_argument("file", type=Path, metavar="FILE")
    command.add_argument("truth", type=Path, metavar="TRUTH")
    command.add_argument("--metric", default="dice", metavar="NAME", help="as the key metric (default: dice)")
    for name in ("check", "score"):
        commands.choices[name].add_argument(
            "--data", metavar="PRESET", help="the competition, or its YAML file (default: what the header shows)"
        )
    for name, column in itertools.product(("check", "score"), ("id", "class", "rle")):
        commands.choices[name].add_argument(f"--{column}-column", metavar="NAME", help=f"as data.{column}_column")
    return top, commands.choices


def execute(argv: list[str]) -> int:
    """Carry out a command, and return its exit status."""
    if argv[:1] == ["--version"]:
        from importlib.metadata import version

        print(f"cloudseg {version('cloudseg')}")
        return 0
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # Before it loads. Bad files get our messages, with names.
    top, parsers = _parsers()
    if not argv or argv[0] not in parsers:
        top.parse_args(argv or ["--help"])  # Prints the help or the error, and exits.
    # Intermixed, so that -m may stand anywhere among the overrides.
    arguments = parsers[argv[0]].parse_intermixed_args(argv[1:])
    try:
        from cloudseg.cli import commands

        return commands.dispatch(argv[0], arguments)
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
    sys.exit(execute([*([command] if command else []), *sys.argv[1:]]))
