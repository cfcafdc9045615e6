"""The Run: the folder that holds one experiment's settings, folds, weights and scores."""

import csv
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import yaml

from cloudseg.config.hashing import hashed_settings, hashes_of
from cloudseg.config.schema import Config
from cloudseg.data.catalog import Catalog
from cloudseg.geometry.resize import Tier
from cloudseg.runs.fold import FULL, REMAKE, RESTORE, Fold, fold_name
from cloudseg.runs.held_out import OutOfFold, image_table
from cloudseg.runs.names import LABEL, label_of, not_a_run, resolved, run_folders
from cloudseg.runs.trust import own_code
from cloudseg.scoring.counts import ThresholdCounts
from cloudseg.scoring.families import RuleFamily, family_for
from cloudseg.scoring.metrics import Metric, metric_named
from cloudseg.scoring.scores import Scores
from cloudseg.scoring.summary import with_scores
from cloudseg.system.digests import digest_of, file_digest
from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import Damaged, from_disk, is_whole, read_json, reading, to_disk, write_json

if TYPE_CHECKING:
    import pandas as pd

VERSION = 1

# Each field's name in `run.json`. These are released: rename a field on the left only.
_ON_DISK = {
    "created": "created",
    "hash": "key",
    "training_hash": "training_key",
    "data_hash": "data",
    "split_hash": "split",
    "contents": "extras",
    "prepare_seconds": "prepare_seconds",
}


@dataclass(eq=False, repr=False)
class Identity:
    """What is fixed when a run is made. It is the content of `run.json`."""

    created: float
    hash: str
    """Of everything that shapes the result."""
    training_hash: str
    """Of everything that shapes the weights."""
    data_hash: str
    split_hash: str
    contents: dict[str, Any]
    """Hashes of what the settings only point to, such as a file of weights."""
    prepare_seconds: float

    def save(self, path: Path) -> None:
        write_json(path, VERSION, to_disk(self, _ON_DISK))


class Run(Identity):
    """A run folder. `path`, `config`, `score`, `dice`, `oof` and `image_scores` are public."""

    def __init__(self, path: str | os.PathLike[str], *, trust_code: bool = False) -> None:
        self.path = resolved(Path(path))
        self.trust_code = trust_code
        file = self.path / "run.json"
        if not file.exists() and not any(self.path.glob("fold-*")):
            raise not_a_run(self.path)
        with reading(file, REMAKE):
            super().__init__(**from_disk(read_json(file, VERSION, REMAKE), _ON_DISK))
        self.submission = self.path / "submission.csv"
        self.rule_file = self.path / ("rule.json" if self.is_full else "summary.json")
        """It also records the submission that was made under that rule, so a new rule calls for a new one."""
        self.counts_file = self.path / "tally.npz"
        self.folds_file = self.path / "folds.csv"
        self.code_folder = self.path / "code"

    def __repr__(self) -> str:
        return f"<Run {self.path}, dice={self.dice}>"

    @cached_property
    def config(self) -> Config:
        with reading(self.path / "config.yaml", REMAKE):
            try:
                config = Config.from_dict(yaml.load((self.path / "config.yaml").read_bytes(), yaml.CSafeLoader))
            except CloudsegError as error:
                raise ValueError(error) from error
            if hashes_of(config, self.contents, self.data_hash, self.split_hash).run != self.hash:
                raise ValueError("these are not the settings that were trained with")
        return config

    @property
    def name(self) -> str | None:
        """The label that `name=` gave it."""
        return label_of(self.path).get("name")

    @property
    def dropped(self) -> bool:
        """Whether a sweep or a search gave it up, and it has not been trained further since."""
        folds = label_of(self.path).get("dropped")
        return folds is not None and folds == self.scored_folds

    def write_label(self, **values: Any) -> None:
        write_json(self.path / LABEL, VERSION, label_of(self.path) | values)

    def is_called(self, text: str) -> bool:
        """Whether this is its folder, its name or the start of its hash."""
        return text == self.name or Path(text).name == self.path.name or (len(text) > 2 and self.hash.startswith(text))

    @property
    def experiment(self) -> dict[str, Any]:
        """Every setting that shapes the result."""
        return hashed_settings(self.config) | self.contents

    @property
    def data_marks(self) -> dict[str, str]:
        """What tells apart two runs that hold out the same images, and have other ones to train on."""
        return {"images": self.data_hash[:6]}

    @property
    def code_digests(self) -> dict[str, str]:
        """The hash of the code that is kept in `code_folder`, by its import path."""
        path = self.path / "code.json"
        return read_json(path, VERSION, REMAKE) if path.exists() else {}

    @cached_property
    def metric(self) -> Metric:
        name = self.config.metric.partition(":")[0]
        # Unless the stored one is trusted, the metric is the one that is here, so that an edit never hides a run.
        with own_code([name], self.code_folder, self.code_digests if self.trust_code else {}, self.trust_code):
            return metric_named(self.config.metric)

    @cached_property
    def family(self) -> RuleFamily:
        return family_for(self.catalog, self.config.rule.relative)

    @cached_property
    def tier(self) -> Tier:
        with own_code([self.config.downsample], self.code_folder, self.code_digests, self.trust_code):
            return self.config.tier

    @cached_property
    def catalog(self) -> Catalog:
        with reading(self.path / "labels.jsonl", REMAKE):
            catalog = Catalog.load(self.path / "labels.jsonl", REMAKE)
            if catalog.digest != self.data_hash:
                raise ValueError("these are not the labels that were trained on")
        return catalog

    @cached_property
    def folds(self) -> np.ndarray:
        """The fold of each image in the catalog."""
        with reading(self.folds_file, REMAKE), self.folds_file.open(encoding="utf-8", errors="replace") as file:
            folds = [int(row["fold"]) for row in csv.DictReader(file)]
            if digest_of(folds) != self.split_hash:
                raise ValueError("these are not the folds that were trained on")
        return np.array(folds)

    @property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1

    def held_out_rows(self, folds: Sequence[int]) -> np.ndarray:
        """The rows of the catalog that these folds hold out."""
        return np.flatnonzero(np.isin(self.folds, folds))

    def trained_on(self, fold: int) -> Catalog:
        """Those of its own images that a fold's model learns from."""
        return self.catalog.take(np.flatnonzero(self.folds != fold))

    def fold(self, index: int) -> Fold:
        return Fold(self.path / f"fold-{fold_name(index)}")

    @property
    def is_full(self) -> bool:
        """Whether it is from `fold=full`, and so has one model and no score."""
        return self.contents.get("fold") == "full"

    @property
    def finished_folds(self) -> list[int]:
        return [index for index in ([FULL] if self.is_full else range(self.fold_count)) if self.fold(index).finished]

    def added(self, fold: int, number: int) -> Path:
        """The catalog of what a fold trains on, of one data set of `data.extra` or `data.pseudo`."""
        return self.path / "added" / f"fold-{fold_name(fold)}-{number}.jsonl"

    def stored_weights(self, fold: int) -> Path | None:
        """The file with the weights of a fold's stored layers, if it has any. Folds that have the same share it."""
        if not self.config.backbone.stored:
            return None
        return self.path / Path(read_json(self.fold(fold).stored, VERSION, RESTORE)["weights"]).name

    def note_stored(self, fold: int, digest: str, seconds: float) -> Path:
        """Record which stored layers a fold follows, and how long their output took. Returns their weights' file."""
        name = f"stored-{digest[:10]}.safetensors"
        write_json(self.fold(fold).stored, VERSION, {"weights": name, "seconds": seconds})
        return self.path / name

    @property
    def feature_seconds(self) -> float:
        """How long the output of its stored layers took to compute."""
        records = [read_json(path, VERSION, RESTORE) for path in self.path.glob("fold-*/stored.json")]
        return sum({record["weights"]: record["seconds"] for record in records}.values())

    @property
    def epochs(self) -> int | None:
        """The length of its schedule. With `trainer.epochs=auto`, it is None until one is chosen."""
        if isinstance(self.config.trainer.epochs, int):
            return self.config.trainer.epochs
        path = self.path / "schedule.json"
        chosen = path.exists() or any(self.path.glob("fold-*/*"))
        return read_json(path, VERSION, RESTORE)["epochs"] if chosen else None

    def write_schedule(self, epochs: int) -> None:
        write_json(self.path / "schedule.json", VERSION, {"epochs": epochs})

    def twins(self) -> Iterator["Run"]:
        """The runs in the same folder that train the same weights, this one included."""
        for file in sorted(self.path.parent.glob("*/run.json")):
            try:
                other = Run(file.parent)
            except CloudsegError:
                continue
            if other.training_hash == self.training_hash:
                yield other

    def trained_alike(self, fold: int) -> "Run | None":
        """A run beside this one that has already trained the same weights for `fold`."""
        for run in self.twins():
            with suppress(Damaged):
                if run.fold(fold).finished and run.epochs == self.epochs:
                    run.fold(fold).verify_model()
                    return run
        return None

    @property
    def summary(self) -> dict[str, Any] | None:
        """The scores and the fitted rule, once there are any."""
        path = self.path / "summary.json"
        if not path.exists():
            return None
        with reading(path, REMAKE):
            return with_scores(read_json(path, VERSION, REMAKE))

    def write_summary(self, summary: dict[str, Any]) -> None:
        write_json(self.path / "summary.json", VERSION, summary)

    def has_submission(self, inputs: str) -> bool:
        """Whether its submission is the file that was written for `inputs`, a hash of the test images and the rows."""
        if not self.submission.exists():
            return False
        record = read_json(self.rule_file, VERSION, REMAKE)
        return (record.get("submitted_for"), record.get("submission_hash")) == (inputs, file_digest(self.submission))

    def note_submission(self, inputs: str) -> None:
        record = {"submitted_for": inputs, "submission_hash": file_digest(self.submission)}
        write_json(self.rule_file, VERSION, read_json(self.rule_file, VERSION, REMAKE) | record)

    @property
    def score(self) -> float | None:
        """The out-of-fold score under the cross-fitted decision rule. It is None until a fold is scored."""
        return (self.summary or {}).get("score")

    @property
    def dice(self) -> float | None:
        """The Dice of the same masks, whatever the run's metric."""
        return (self.summary or {}).get("dice")

    def scored(self) -> "Run":
        """This run, if it has a score. If not, an error says why."""
        if self.is_full:
            raise CloudsegError(f"{self.path} has no score: fold=full holds nothing out. Name its run with fold=all.")
        if not self.summary:
            raise CloudsegError(f"{self.path} has no score yet. Run its training command again to finish it.")
        return self

    @property
    def scored_folds(self) -> list[int]:
        return (self.summary or {}).get("folds", [])

    @property
    def scores_are_current(self) -> bool:
        whole = is_whole(lambda: (self.counts, self.examples, self.summary))
        return whole and self.summary is not None and self.scored_folds == self.finished_folds

    def forget_scores(self, fold: int) -> None:
        """Delete the summary if it covers `fold`, which is about to be trained again."""
        if fold in self.scored_folds:
            (self.path / "summary.json").unlink(missing_ok=True)

    @property
    def counts(self) -> ThresholdCounts:
        """The counts of the held-out images of the scored folds."""
        return ThresholdCounts.load(self.counts_file, REMAKE)

    def cross_fit(self, counts: ThresholdCounts, folds: Sequence[int]) -> Scores:
        """The scores of those of `counts` that are held out in `folds`. The rule is fitted on these alone."""
        counts = counts[np.isin(self.folds[counts.rows], folds)]
        held_out = self.catalog.take(counts.rows)
        return Scores(
            counts, held_out, self.folds[counts.rows], self.metric, self.config.rule.at_least_one, self.family
        )

    @cached_property
    def oof(self) -> OutOfFold:
        """Out-of-fold probabilities by image id: float32 (classes, H, W), at the size that the run is scored at."""
        files = {fold: self.fold(fold).predictions for fold in self.finished_folds}
        return OutOfFold(self.catalog, self.folds, files, self.tier.method, self.config.data.scoring_size)

    @property
    def image_scores(self) -> "pd.DataFrame":
        """A row for each held-out image, by id: its fold, and its scores under the cross-fitted rule."""
        return image_table(self.cross_fit(self.scored().counts, self.scored_folds))

    @property
    def examples(self) -> dict[str, Any]:
        """The pictures for the report."""
        return read_json(self.path / "examples.json", VERSION, REMAKE)

    def write_examples(self, examples: dict[str, Any]) -> None:
        write_json(self.path / "examples.json", VERSION, examples)


def find_runs(folders: Iterable[str | os.PathLike[str]]) -> list[Run]:
    """The runs at or below each folder: folder by folder, and oldest first."""
    runs: dict[Path, Run] = {}
    for folder in map(resolved, map(Path, folders)):
        found = [Run(path) for path in run_folders(folder)]
        if not found:
            cause = "holds no runs" if folder.exists() else "does not exist"
            raise CloudsegError(f"{folder} {cause}. Give a folder that `cloudseg train` wrote to.")
        for run in sorted(found, key=lambda run: run.created):
            runs.setdefault(run.path.resolve(), run)
    return list(runs.values())
