"""`cloudseg submit`: print the out-of-fold score of a run or a blend, and write its submission."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from cloudseg.blending.choice import resolve
from cloudseg.blending.printing import show_choice
from cloudseg.commands.flags import add_any_values, add_blend, add_overwrite
from cloudseg.config.schema import Config
from cloudseg.data.files import locate
from cloudseg.data.finding.layout import discover
from cloudseg.data.formats.images import SUFFIXES
from cloudseg.data.stores.shared import Stores
from cloudseg.runs.outputs import Destination, note_written
from cloudseg.runs.run import Run
from cloudseg.system.errors import CloudsegError

_FLAGS = {"data.skip_bad": "--skip-bad", "cache.dir": "--cache FOLDER", "data.test_images": "--data PATH"}
"""What to type here, for each key that an error may advise."""


def add_flags(parser: ArgumentParser) -> None:
    add_blend(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="FILE")
    parser.add_argument(
        "--data", type=Path, metavar="ROOT", help="the folder with the test images (default: the run's)"
    )
    parser.add_argument("--cache", type=Path, metavar="FOLDER", help="as cache.dir (default: the run's)")
    parser.add_argument("--skip-bad", action="store_true", help="give unreadable test images empty masks")
    add_any_values(parser)
    add_overwrite(parser)


def run(arguments: Namespace) -> None:
    from cloudseg.inference.submitting import write_submission

    try:
        choice = resolve(arguments.runs, arguments.presence, arguments.fit_weights, arguments.trust_code)
        configs = [_on_this_machine(each, arguments.data, arguments.cache) for each in choice.runs]
        for config in configs:
            config.data = replace(config.data, skip_bad=config.data.skip_bad or arguments.skip_bad)
        Destination(arguments.overwrite).check([arguments.out])
        show_choice(choice)
        write_submission(
            choice.model.as_asked(any_values=arguments.any_values), choice.runs[0], configs, Stores(), arguments.out
        )
        note_written(arguments.out)
    except CloudsegError as error:
        raise error.with_flags(_FLAGS) from error


def _on_this_machine(run: Run, root: Path | None, cache: Path | None) -> Config:
    """A run's configuration, less what was true only of the machine that trained it."""
    config = run.config
    data = config.data
    if root:
        data = replace(data, root=str(root), **locate.carried_to(root, data, ("images", "test_images", "sample")))
        if not data.source and root.is_dir() and not discover(data).has_test_images and _holds_images(root, run):
            data = replace(data, test_images=str(root.absolute()), pattern=None)
    elif data.root and not Path(data.root).exists():
        raise CloudsegError(f"{run.path} was trained on {data.root}, which is not here. Give --data ROOT.")
    kept_cache = config.cache.dir if config.cache.folder.exists() else None
    return replace(
        config,
        data=data,
        cache=replace(config.cache, dir=str(cache) if cache else kept_cache),
        trainer=config.trainer.on_any_machine(),
    )


def _holds_images(folder: Path, run: Run) -> bool:
    """Volumes and folders of arrays may lie at any depth, so they are looked for as they are read."""
    reading = run.catalog.reading
    return (
        not reading.kind.case_files().lie_side_by_side
        or bool(reading.band_files)
        or any(path.suffix.lower() in SUFFIXES for path in folder.iterdir())
    )
