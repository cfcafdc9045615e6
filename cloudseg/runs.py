"""The run folder. This is the only code that knows its files; docs/runs.md describes them."""

import csv
import json
import os
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from cloudseg.config import Config, settings
from cloudseg.data.catalog import Catalog
from cloudseg.data.digests import digest_of, file_digest
from cloudseg.errors import CloudsegError
from cloudseg.files import csv_text, locked, read_json, reading, write_json, write_text
from cloudseg.resize import show_size

VERSION = 1
RESTORE = "Restore it from a copy, or delete the run folder and train again."
RESCORE = "Run its training command again: finished folds are kept, and only scored anew."

# These keys act after training, so runs that differ only in them can share their weights.
_AFTER_TRAINING = ("predict.", "rule.", "data.submission_size")


@dataclass(frozen=True)
class Fold:
    path: Path

    @property
    def model(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def checkpoints(self) -> tuple[Path, Path]:
        """The latest, and the one before it."""
        return self.path / "checkpoint.pt", self.path / "checkpoint.previous.pt"

    @property
    def predictions(self) -> Path:
        return self.path / "oof.zip"

    @property
    def tensorboard(self) -> Path:
        return self.path / "tensorboard"

    @property
    def finished(self) -> bool:
        return self.predictions.exists() and self.model.exists()

    def write_log(self, epochs: list[dict[str, Any]]) -> None:
        write_text(self.path / "log.csv", csv_text([epochs[0].keys(), *(epoch.values() for epoch in epochs)]))

    def read_log(self) -> list[dict[str, Any]]:
        with reading(self.path / "log.csv", RESTORE), (self.path / "log.csv").open(newline="") as file:
            return [{name: json.loads(cell or "null") for name, cell in row.items()} for row in csv.DictReader(file)]


class Run:
    """A run folder. `path` and `dice` are public."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        if not (self.path / "run.json").exists():
            cause = "is not a run folder (it has no run.json)" if self.path.exists() else "does not exist"
            raise CloudsegError(f"{self.path} {cause}. Give a folder that `cloudseg train` wrote.")
        self.facts = read_json(self.path / "run.json", VERSION, RESTORE)
        self.submission = self.path / "submission.csv"
        self.tally_file = self.path / "tally.npz"
        self.folds_file = self.path / "folds.csv"

    def __repr__(self) -> str:
        return f"<Run {self.path}, dice={self.dice}>"

    @staticmethod
    def create(config: Config, catalog: Catalog, folds: np.ndarray, prepare_seconds: float) -> "Run":
        """The folder of this experiment on this data: the one that exists, or a new one."""
        extras = _extras(config)
        experiment = {name: each.value for name, each in _hashed(config).items() if each.value != each.neutral}
        training = {name: value for name, value in experiment.items() if not name.startswith(_AFTER_TRAINING)}
        split = digest_of(folds.tolist())
        key, training_key = (digest_of([keys, extras, catalog.digest, split]) for keys in (experiment, training))
        output = Path(config.output).expanduser()
        path = next(output.glob(f"*-{key[:10]}"), output / f"{_readable_name(config)}-{key[:10]}")
        with locked(path / "run"):
            write_text(path / "config.yaml", yaml.safe_dump(config.to_dict(), sort_keys=False, allow_unicode=True))
            if not (path / "run.json").exists():
                catalog.save(path / "labels.jsonl")
                write_text(path / "folds.csv", csv_text([("image", "fold"), *zip(catalog.ids, folds.tolist())]))
                facts = {"created": time.time(), "key": key, "training_key": training_key, "data": catalog.digest}
                more = {"split": split, "extras": extras, "prepare_seconds": prepare_seconds}
                write_json(path / "run.json", VERSION, facts | more)
        return Run(path)

    @cached_property
    def config(self) -> Config:
        with reading(self.path / "config.yaml", RESTORE):
            return Config.from_dict(yaml.safe_load((self.path / "config.yaml").read_bytes()))

    @property
    def experiment(self) -> dict[str, Any]:
        """Every setting that shapes the result."""
        return {name: each.value for name, each in _hashed(self.config).items()} | self.facts["extras"]

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog.load(self.path / "labels.jsonl", RESTORE)

    @cached_property
    def folds(self) -> np.ndarray:
        """The fold of each image in the catalog."""
        with reading(self.folds_file, RESTORE), self.folds_file.open(encoding="utf-8") as file:
            folds = [int(row["fold"]) for row in csv.DictReader(file)]
            if digest_of(folds) != self.facts["split"]:
                raise ValueError("these are not the folds that were trained on")
        return np.array(folds)

    @property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1

    def fold(self, index: int) -> Fold:
        return Fold(self.path / f"fold-{index}")

    @property
    def finished_folds(self) -> list[int]:
        return [index for index in range(self.fold_count) if self.fold(index).finished]

    def twin(self, fold: int) -> "Run | None":
        """A run beside this one that has trained the same weights for `fold`."""
        for facts in sorted(self.path.parent.glob("*/run.json")):
            try:
                other = Run(facts.parent)
            except CloudsegError:
                continue
            if other.facts["training_key"] == self.facts["training_key"] and other.fold(fold).finished:
                return other
        return None

    @property
    def summary(self) -> dict[str, Any] | None:
        """The scores, once there are any."""
        path = self.path / "summary.json"
        return read_json(path, VERSION, f"Delete it. {RESCORE}") if path.exists() else None

    def write_summary(self, summary: dict[str, Any]) -> None:
        write_json(self.path / "summary.json", VERSION, summary)

    def forget_scores(self, fold: int) -> None:
        """A fold that was scored is about to be made again."""
        if fold in (self.summary or {}).get("folds", []):
            (self.path / "summary.json").unlink(missing_ok=True)

    @property
    def dice(self) -> float | None:
        """Out-of-fold Dice under the cross-fitted decision rule; None until a fold is scored."""
        return (self.summary or {}).get("dice")

    @property
    def examples(self) -> dict[str, Any]:
        return read_json(self.path / "examples.json", VERSION, RESCORE)

    def write_examples(self, examples: dict[str, Any]) -> None:
        write_json(self.path / "examples.json", VERSION, examples)

    @property
    def scores_are_current(self) -> bool:
        whole = self.tally_file.exists() and (self.path / "examples.json").exists()
        return whole and (self.summary or {}).get("folds") == self.finished_folds


def find_runs(folders: Iterable[str | os.PathLike[str]]) -> list[Run]:
    """The runs at or below each folder: folder by folder, and oldest first."""
    runs: dict[Path, Run] = {}
    for folder in map(Path, folders):
        found = [Run(facts.parent) for facts in sorted(folder.rglob("run.json"))]
        if not found:
            cause = "holds no runs" if folder.exists() else "does not exist"
            raise CloudsegError(f"{folder} {cause}. Give a folder that `cloudseg train` wrote to.")
        for run in sorted(found, key=lambda run: run.facts["created"]):
            runs.setdefault(run.path.resolve(), run)
    return list(runs.values())


def _hashed(config: Config) -> dict[str, Any]:
    return {name: each for name, each in settings(config).items() if each.hashed}


def _extras(config: Config) -> dict[str, Any]:
    """What shapes the result though its key is unhashed: the content behind a path, and lossy storage."""
    extras: dict[str, Any] = {}
    if weights := config.backbone.weights:
        if not Path(weights).is_file():
            raise CloudsegError(f"backbone.weights: {weights} is not a file. Give a .safetensors or .pth file.")
        extras["backbone.weights"] = file_digest(Path(weights))[:10]
    if config.model.init_from:
        extras["model.init_from"] = Run(config.model.init_from).facts["training_key"][:10]
    if config.cache.codec == "jpeg":
        extras["cache.quality"] = config.cache.quality
    return extras


def _readable_name(config: Config) -> str:
    backbone = config.backbone.name.removeprefix("tu-").partition(".")[0]
    parts = [config.data.name, show_size(config.tier.size), config.downsample, config.model.arch.rpartition(".")[2]]
    name = "-".join([*parts, backbone, *([f"seed{config.seed}"] if config.seed else [])])
    return re.sub(r"[^a-z0-9_-]", "_", name.lower())[:120]
