"""Finding the run folder of an experiment, or making it."""

import re
import time
from dataclasses import replace
from pathlib import Path

from cloudseg.config.contents import Contents
from cloudseg.config.hashing import hashed_settings, hashes_of
from cloudseg.config.own_code import code_contents
from cloudseg.config.schema import Config
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.groups.holdout import Holdout
from cloudseg.data.stores.store import Store
from cloudseg.runs.fold import NOTHING_HELD_OUT
from cloudseg.runs.fold_folder import REMAKE
from cloudseg.runs.folder import RunFolder, write_definition, write_settings
from cloudseg.runs.own_code import keep_code
from cloudseg.runs.records import Identity
from cloudseg.runs.run import Run
from cloudseg.system.digests import digest_of, file_digest
from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import advising, is_whole, locked


def find_or_create(config: Config, store: Store, catalog: Catalog, holdout: Holdout, added: Contents) -> Run:
    """The run of this experiment on this data: the one that exists, or a new one. Damaged records are written again.

    `added` has the hashes of what `data.extra` and `data.pseudo` point to.
    """
    contents = _contents(config, catalog, added)
    hashes = hashes_of(config, contents, catalog.digest, holdout.digest)
    output = Path(config.output).expanduser()
    path = next(output.glob(f"*-{hashes.run[:10]}"), output / f"{_readable_name(config, contents)}-{hashes.run[:10]}")
    with advising("Name it with output=FOLDER."), locked(path / "run"):
        found = RunFolder(path) if is_whole(lambda: RunFolder(path)) else None  # A newer format is refused here.
        write_settings(path, config.to_dict())
        if not (found and is_whole(lambda: (found.config, found.catalog, found.folds))):
            created = found.identity.created if found else time.time()
            identity = Identity(
                created,
                hashes.run,
                hashes.training,
                catalog.digest,
                holdout.digest,
                contents,
                store.prepare_seconds,
                hashed_settings(config),
            )
            write_definition(path, identity, catalog, holdout)
        run = Run(path)
        keep_code(run.folder, config)
    return run


def _contents(config: Config, catalog: Catalog, added: Contents) -> Contents:
    weights = config.backbone.weights
    if weights and not Path(weights).is_file():
        raise CloudsegError(f"backbone.weights: {weights} is not a file. Give a .safetensors or .pth file.")
    start = config.model.init_from
    # The reading and the objects stay out of the data's hash, so that runs which differ in them can be compared.
    choices = catalog.reading.choices
    objects = catalog.objects_digest[:10] if any(entry.objects for entry in catalog.entries) else None
    return replace(
        added,
        full=config.fold == str(NOTHING_HELD_OUT),
        backbone_weights=file_digest(Path(weights))[:10] if weights else None,
        init_from=_weights_hash(Run(start)) if start else None,
        max_minutes=config.trainer.max_minutes if config.trainer.epochs == "auto" else None,
        stretch=config.trainer.final_stretch or None,
        spacing=digest_of([entry.spacing for entry in catalog.entries])[:10] if config.tier.spacing else None,
        jpeg_quality=config.cache.quality if config.cache.codec == "jpeg" else None,
        code=code_contents(config),
        reading=digest_of(choices)[:10] if choices else None,
        objects=objects if catalog.target.task.learns_objects else None,
        metric_objects=None if catalog.target.task.learns_objects else objects,
    )


def check_same_sources(run: Run, config: Config, teacher: Run | None, extra: list[Catalog]) -> None:
    """Under `--resume`, a path may say where something has moved to. It must lead to what the run was made from."""
    was, now = run.identity.contents, _contents(config, run.catalog, Contents())
    recorded = [
        (Catalog.load(file, REMAKE), catalog)
        for number, catalog in enumerate(extra)
        for fold in run.folder.started[:1]
        if (file := run.folder.added(fold, number)).exists()
    ]
    is_same = {
        "backbone.weights": was.backbone_weights == now.backbone_weights,
        "model.init_from": was.init_from == now.init_from,
        "data.pseudo": (was.pseudo or "")[:10] == (teacher.identity.hash[:10] if teacher else ""),
        "data.extra": len(extra) == len(run.config.data.extra or ())
        and all(
            {each.digest for each in old.entries} <= {each.digest for each in new.entries} for old, new in recorded
        ),
    }
    if changed := [key for key in config.typed if not is_same.get(key, True)]:
        raise CloudsegError(f"{run.path} was not made from this {changed[0]}. Train with it without --resume.")


def _weights_hash(run: Run) -> str:
    weights, cuts = run.identity.training_hash, run.folder.cuts
    return (digest_of([weights, cuts]) if cuts else weights)[:10]


def _readable_name(config: Config, contents: Contents) -> str:
    backbone = config.backbone.name.removeprefix("tu-").partition(".")[0]
    method, architecture = (name.rpartition(".")[2] for name in (config.downsample, config.model.arch))
    parts = [config.tier.resize, method, architecture]
    if config.model.has_backbone:
        parts.append(backbone)
    if config.seed:
        parts.append(f"seed{config.seed}")
    if contents.full:
        parts.append("full")
    data = re.sub(r"[^\w-]+", "_", config.data.title.lower()).strip("_-")[:32] or config.data.name
    return f"{data}-{re.sub(r'[^a-z0-9_-]', '_', '-'.join(parts).lower())}"[:120]
