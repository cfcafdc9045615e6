"""`cloudseg evaluate`: score a model on labelled images, and write a table of the images and a report."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from cloudseg.commands.flags import add_input_flags, add_overwrite, add_trust_code, data_settings
from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError, warn


def add_flags(parser: ArgumentParser) -> None:
    parser.epilog = "Where these labels differ from those of training, add data.KEY=VALUE, as in data.ignore=255."
    parser.add_argument("words", nargs="+", metavar="MODEL", help="a run or a pack; several are blended")
    parser.add_argument("--data", required=True, type=Path, metavar="FOLDER", help="the images and their labels")
    parser.add_argument("--split", metavar="NAME", help="one split of it, such as val or test (default: all of it)")
    parser.add_argument(
        "--metric", metavar="NAME", help="as the key metric, or several with commas (default: the model's)"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--out", type=Path, default=Path("runs/evaluation"), metavar="FOLDER", help="(default: runs/evaluation)"
    )
    parser.add_argument("--device", default="auto", help="cpu, cuda, cuda:1 or mps (default: the best there is)")
    parser.add_argument("--include-seen", action="store_true", help="also score the images that it has learned from")
    add_input_flags(parser)
    add_overwrite(parser)
    add_trust_code(parser)


def run(arguments: Namespace) -> None:
    from cloudseg.comparison.report import evaluation_html
    from cloudseg.packs.evaluate import evaluate
    from cloudseg.runs.outputs import Destination, note_written
    from cloudseg.system.files import csv_text, write_text

    typed = [word for word in arguments.words if "=" in word and not Path(word).exists()]
    table, cases, report = files = [arguments.out / name for name in ("images.csv", "cases.csv", "report.html")]
    Destination(arguments.overwrite).check(files)
    options = {
        name: getattr(arguments, name)
        for name in (
            "data",
            "split",
            "metric",
            "device",
            "backend",
            "slide",
            "any_values",
            "trust_code",
            "include_seen",
        )
    }
    result = evaluate([word for word in arguments.words if word not in typed], **options, **data_settings(typed))
    say(json.dumps(result.to_dict(), indent=2) if arguments.json else str(result))
    try:
        for file, text in zip(files, (*map(csv_text, result.csv_tables), evaluation_html(result))):
            write_text(file, text)
            note_written(file)
    except CloudsegError as error:  # The score has been printed, and stands.
        warn(f"{error} --out names another folder.")
    else:
        if not arguments.json:
            say(f"Every image: {table}\nEvery case and class: {cases}\nPictures: {report}")
