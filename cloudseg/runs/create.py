"""Finding the run folder of an experiment, or making it."""

import re
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from cloudseg.config.hashing import Hashes, hashes_of
from cloudseg.config.normalisation import hash_mark
from cloudseg.config.schema import Config
from cloudseg.data.catalog import Catalog
from cloudseg.data.stores.store import Store
from cloudseg.geometry.resize import show_size
from cloudseg.runs.corrections import name_superseded
from cloudseg.runs.own_code import UNHASHED_IN_VERSION_1, code_contents, has_this_code, keep_code
from cloudseg.runs.run import Identity, Run
from cloudseg.system.digests import digest_of, file_digest
from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import advising, csv_text, is_whole, locked, write_text
from cloudseg.system.plugins import is_import_path


def find_or_create(
    config: Config,
    store: Store,
    catalog: Catalog,
    folds: np.ndarray,
    added: dict[str, str],
    same_predictions: Callable[[Run], bool],
) -> Run:
    """The run of this experiment on this data: the one that exists, or a new one. Damaged records are written again.

    Args:
        added: the hashes of what `data.extra` and `data.pseudo` point to.
        same_predictions: says whether the model's code, as it is now, gives the predictions that a run has stored.
    """
    contents = _contents(config, store.channels) | _data_contents(config, catalog) | added
    split_hash = digest_of(folds.tolist())
    output = Path(config.output).expanduser()
    released = {name: value for name, value in contents.items() if name not in UNHASHED_IN_VERSION_1}
    if released != contents and (old := _whole_run(output, hashes_of(config, released, catalog.digest, split_hash))):
        contents = released if has_this_code(old, config, same_predictions) else contents
    hashes = hashes_of(config, contents, catalog.digest, split_hash)
    path = next(output.glob(f"*-{hashes.run[:10]}"), output / f"{_readable_name(config)}-{hashes.run[:10]}")
    with advising("Name it with output=FOLDER."), locked(path / "run"):
        new = not (path / "run.json").exists()
        found = None if new or not is_whole(lambda: Run(path)) else Run(path)  # A newer format is refused here.
        write_text(path / "config.yaml", yaml.safe_dump(config.to_dict(), sort_keys=False, allow_unicode=True))
        if not (found and _has_its_records(found)):
            catalog.save(path / "labels.jsonl")
            write_text(path / "folds.csv", csv_text([("image", "fold"), *zip(catalog.ids, folds.tolist())]))
            created = found.created if found else time.time()
            Identity(created, *hashes, catalog.digest, split_hash, contents, store.prepare_seconds).save(
                path / "run.json"
            )
            found = Run(path)
        keep_code(found, config)
    if new:
        name_superseded(found)
    return found


def _whole_run(output: Path, hashes: Hashes) -> Run | None:
    folders = (file.parent for file in output.glob(f"*-{hashes.run[:10]}/run.json"))
    return next((Run(folder) for folder in folders if is_whole(partial(Run, folder))), None)


def _has_its_records(run: Run) -> bool:
    return is_whole(lambda: (run.config, run.catalog, run.folds))


def _contents(config: Config, channels: int) -> dict[str, Any]:
    """What shapes the result beyond the hashed keys: the content behind a path or an import path, and lossy storage."""
    contents: dict[str, Any] = {}
    if config.fold == "full":
        contents["fold"] = "full"
    if mark := hash_mark(config, channels):
        contents["normalisation"] = mark
    if weights := config.backbone.weights:
        if not Path(weights).is_file():
            raise CloudsegError(f"backbone.weights: {weights} is not a file. Give a .safetensors or .pth file.")
        contents["backbone.weights"] = file_digest(Path(weights))[:10]
    if config.model.init_from:
        contents["model.init_from"] = Run(config.model.init_from).training_hash[:10]
    if config.trainer.epochs == "auto":
        contents["trainer.max_minutes"] = config.trainer.max_minutes
    if config.cache.codec == "jpeg":
        contents["cache.quality"] = config.cache.quality
    return contents | code_contents(config)


def _data_contents(config: Config, catalog: Catalog) -> dict[str, Any]:
    """What the data's hash leaves out, so that runs which differ only in this can be compared and blended."""
    contents = {}
    if choices := catalog.reading.choices:
        contents["reading"] = digest_of(choices)[:10]
    if any(entry.objects for entry in catalog.entries):  # Unless the task is to tell them apart, only scores need them.
        contents["objects" if catalog.target.separates_objects else "metric.objects"] = catalog.objects_digest[:10]
    return contents


def _readable_name(config: Config) -> str:
    backbone = config.backbone.name.removeprefix("tu-").partition(".")[0]
    method, architecture = (name.rpartition(".")[2] for name in (config.downsample, config.model.arch))
    parts = [config.data.name, show_size(config.tier.size), method, architecture]
    parts += [] if is_import_path(config.model.arch) else [backbone]
    name = "-".join(parts + [f"seed{config.seed}"] * bool(config.seed) + ["full"] * (config.fold == "full"))
    return re.sub(r"[^a-z0-9_-]", "_", name.lower())[:120]
