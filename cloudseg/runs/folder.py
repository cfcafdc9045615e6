"""The RunFolder: the files of one run, read as typed records and checked against the run's hashes."""

import csv
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import yaml

from cloudseg.config.hashing import hashed_settings
from cloudseg.config.schema import Config
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.groups.holdout import UNUSED, Holdout
from cloudseg.runs.fold import NOTHING_HELD_OUT, Fold
from cloudseg.runs.fold_folder import REMAKE, RESTORE, FoldFolder
from cloudseg.runs.migrations.records import upgraded_catalog, upgraded_counts, upgraded_examples, upgraded_summary
from cloudseg.runs.migrations.settings import hash_of_version_1, upgraded_settings
from cloudseg.runs.records import Examples, Identity, KeptRule, RunLabel
from cloudseg.scoring.counts import ThresholdCounts
from cloudseg.scoring.families import RuleFamily
from cloudseg.scoring.family_choice import family_for
from cloudseg.scoring.summary import Summary
from cloudseg.system.digests import digest_of, file_digest
from cloudseg.system.errors import CloudsegError
from cloudseg.system.files import (
    Damaged,
    csv_text,
    is_whole,
    read_json,
    read_versioned,
    reading,
    write_json,
    write_text,
    writing,
)

VERSION = 1
RUN_VERSION = 2
"""That of `run.json`, which `config.yaml` and `folds.csv` go by too."""
T = TypeVar("T")


def read_label(folder: Path) -> RunLabel:
    """A run's label. It is blank if the file is missing or damaged."""
    with suppress(CloudsegError):
        values = read_json(folder / "label.json", VERSION, "")
        return RunLabel(values.get("name"), values.get("dropped"), values.get("command"))
    return RunLabel()


def write_definition(path: Path, identity: Identity, catalog: Catalog, holdout: Holdout) -> None:
    """Write the files that make a folder a run. `run.json` comes last, since it is what marks a run."""
    catalog.save(path / "labels.jsonl")
    listed = [(name, fold) for name, fold in zip(catalog.ids, holdout.folds.tolist()) if fold != UNUSED]
    write_text(path / "folds.csv", csv_text([("image", "fold"), *listed]))
    if record := holdout.to_dict():
        write_json(path / "relatives.json", VERSION, record)
    write_json(path / "run.json", RUN_VERSION, identity.to_dict())


def write_settings(path: Path, values: dict[str, Any]) -> None:
    write_text(path / "config.yaml", yaml.safe_dump(values, sort_keys=False, allow_unicode=True))


def _epochs_in(schedule: dict[str, Any]) -> int:
    epochs = schedule["epochs"]
    if type(epochs) is not int or epochs < 1:
        raise ValueError(f"{epochs!r} is not a number of epochs")
    return epochs


class RunFolder:
    """The files of a run, as docs/runs.md lists them. A missing or damaged one raises `Damaged`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._version, self._record = read_versioned(path / "run.json", RUN_VERSION, REMAKE)
        with reading(path / "run.json", REMAKE):
            self.identity = Identity.from_dict({"settings": {}} | self._record if self._version == 1 else self._record)
        self.predictions = path / "predictions"
        """The labels of test volumes."""
        self.summary_file = path / "summary.json"
        self.rule_file = path / "rule.json" if self.identity.contents.full else self.summary_file
        """The file with the rule. It records the submission too, so that a new rule calls for a new submission."""
        self.report = path / "report.html"
        self.labels_report = path / "labels.html"
        self.counts_file = path / "tally.npz"
        self.folds_file = path / "folds.csv"
        self.test_scores = path / "test.json"
        self.code_folder = path / "code"

    @property
    def submission(self) -> Path:
        return self.path / f"submission.{'zip' if self.config.data.submission_zip else 'csv'}"

    def read_test_scores(self) -> dict[str, Any]:
        """What `data.test` scored. It is empty if that file is missing or damaged, since it can be made again."""
        try:
            return read_json(self.test_scores, VERSION, REMAKE)
        except Damaged:
            return {}

    def write_test_scores(self, content: dict[str, Any]) -> None:
        write_json(self.test_scores, VERSION, content | {"folds": list(map(str, self.finished))})

    def _read(self, name: str, record: Callable[[dict[str, Any]], T], cure: str = REMAKE) -> T:
        with reading(self.path / name, cure):
            return record(read_json(self.path / name, VERSION, cure))

    # What the run is.

    @cached_property
    def stored_settings(self) -> dict[str, Any]:
        """The content of `config.yaml`, in the keys of the release that wrote it."""
        with reading(self.path / "config.yaml", REMAKE):
            return dict(yaml.load((self.path / "config.yaml").read_bytes(), yaml.CSafeLoader))

    @cached_property
    def config(self) -> Config:
        stored, identity = self.stored_settings, self.identity
        with reading(self.path / "config.yaml", REMAKE):
            try:
                config = Config.from_dict(upgraded_settings(stored) if self._version == 1 else stored)
            except CloudsegError as error:
                raise ValueError(error) from error
            if self._version == 1:
                is_its_own = hash_of_version_1(stored, self._record) == identity.hash
            else:
                found = hashed_settings(config)
                is_its_own = digest_of(found | identity.settings) == digest_of(found)
            if not is_its_own:
                raise ValueError("these are not the settings that were trained with")
        return config

    @cached_property
    def catalog(self) -> Catalog:
        with reading(self.path / "labels.jsonl", REMAKE):
            catalog = Catalog.load(self.path / "labels.jsonl", REMAKE)
            if catalog.digest != self.identity.data_hash:
                raise ValueError("these are not the labels that were trained on")
            if not digest_of(catalog.reading.choices).startswith(self.identity.contents.reading or ""):
                raise ValueError("this is not how the training images were read")
        return upgraded_catalog(catalog, self.stored_settings) if self._version == 1 else catalog

    @cached_property
    def holdout(self) -> Holdout:
        relatives = self.path / "relatives.json"
        record = read_json(relatives, VERSION, REMAKE) if relatives.exists() else {}
        with (
            reading(self.folds_file, REMAKE),
            self.folds_file.open(encoding="utf-8", errors="replace", newline="") as file,
        ):
            holdout = Holdout.from_dict([int(row["fold"]) for row in csv.DictReader(file)], record)
            if holdout.digest != self.identity.split_hash:
                raise ValueError("these are not the folds that were trained on")
        return holdout

    @property
    def folds(self) -> np.ndarray:
        """The fold of each image in the catalog."""
        return self.holdout.folds

    @cached_property
    def family(self) -> RuleFamily:
        return family_for(self.catalog, self.config.rule, self.config.metric)

    @property
    def label(self) -> RunLabel:
        return read_label(self.path)

    def write_label(self, label: RunLabel) -> None:
        write_json(self.path / "label.json", VERSION, asdict(label))

    @property
    def code_digests(self) -> dict[str, str]:
        """The hash of the code that is kept in `code_folder`, by its import path."""
        path = self.path / "code.json"
        return read_json(path, VERSION, REMAKE) if path.exists() else {}

    def write_code_digests(self, digests: dict[str, str]) -> None:
        write_json(self.path / "code.json", VERSION, digests)

    @property
    def epochs(self) -> int | None:
        """The length of its schedule. With `trainer.epochs=auto`, it is None until one is chosen."""
        if isinstance(self.config.trainer.epochs, int):
            return self.config.trainer.epochs
        path = self.path / "schedule.json"
        chosen = path.exists() or any(self.path.glob("fold-*/*"))
        return self._read(path.name, _epochs_in, RESTORE) if chosen else None

    def write_schedule(self, epochs: int) -> None:
        write_json(self.path / "schedule.json", VERSION, {"epochs": epochs})

    # Its models.

    def fold(self, fold: Fold | int) -> FoldFolder:
        has_a_stretch = self.identity.contents.stretch and fold != NOTHING_HELD_OUT
        return FoldFolder(
            self.path / f"fold-{fold}", FoldFolder(self.path / f"stretch-{fold}") if has_a_stretch else None
        )

    def unseen_by(self, fold: Fold) -> Fold:
        """The fold whose images the final model of `fold` has not learned from."""
        folder = self.fold(fold)
        return fold if folder.final is folder else NOTHING_HELD_OUT

    @property
    def has_stretched(self) -> bool:
        """Whether a model that predicts has gone on to learn from the images that it was scored on."""
        return any(self.unseen_by(fold) != fold for fold in self.finished)

    @property
    def cuts(self) -> dict[str, tuple[int, int]]:
        """The steps done and planned of each model that a time limit cut short, by what its fold is called."""
        return {
            str(fold) if self.unseen_by(fold) == fold else f"{fold}'s final stretch": cut
            for fold in self.finished
            if (cut := self.fold(fold).final.cut)
        }

    @property
    def started(self) -> list[Fold]:
        """The folds that have a folder."""
        if self.identity.contents.full:
            return [NOTHING_HELD_OUT] if self.fold(NOTHING_HELD_OUT).path.is_dir() else []
        names = (path.name.removeprefix("fold-") for path in self.path.glob("fold-*/"))
        return list(map(Fold, sorted(int(name) for name in names if name.isdecimal())))

    @property
    def finished(self) -> list[Fold]:
        """The folds whose models are trained."""
        return [fold for fold in self.started if self.fold(fold).finished]

    def added(self, fold: Fold, number: int) -> Path:
        """The catalog of what a fold trains on, of one data set of `data.extra` or `data.pseudo`."""
        return self.path / "added" / f"fold-{fold}-{number}.jsonl"

    def seen(self, fold: Fold | None = None) -> Path:
        """The record of its own images, or of what else a fold's model and its ancestors have learned from."""
        return self.path / "seen" / ("own.npz" if fold is None else f"fold-{fold}.npz")

    def stored_weights(self, fold: Fold) -> Path | None:
        """The file with the weights of a fold's stored layers, if it has any. Folds that have the same share it."""
        if not self.config.backbone.stored:
            return None
        return self.path / Path(read_json(self.fold(fold).stored, VERSION, RESTORE)["weights"]).name

    def note_stored(self, fold: Fold, digest: str, seconds: float) -> Path:
        """Record which stored layers a fold follows, and how long their output took. Returns their weights' file."""
        name = f"stored-{digest[:10]}.safetensors"
        write_json(self.fold(fold).stored, VERSION, {"weights": name, "seconds": seconds})
        return self.path / name

    @property
    def feature_seconds(self) -> float:
        """How long the output of its stored layers took to compute."""
        records = [read_json(path, VERSION, RESTORE) for path in self.path.glob("fold-*/stored.json")]
        return sum({record["weights"]: record["seconds"] for record in records}.values())

    # Its results.

    def _write_with_rule(self, values: dict[str, Any]) -> None:
        """Write the file that has the rule, and then the rule's hash."""
        with writing(self.rule_file):
            (self.path / "hashes.json").unlink(missing_ok=True)
        write_json(self.rule_file, VERSION, values)
        write_json(self.path / "hashes.json", VERSION, {"rule": digest_of(values["rule"])})

    def _read_with_rule(self, record: Callable[[dict[str, Any]], T], cure: str = REMAKE) -> T:
        def checked(values: dict[str, Any]) -> T:
            hashes = self.path / "hashes.json"  # Runs of earlier releases have none.
            if hashes.exists() and read_json(hashes, VERSION, cure)["rule"] != digest_of(values["rule"]):
                raise ValueError("this is not the rule that was fitted")
            return record(values)

        return self._read(self.rule_file.name, checked, cure)

    @property
    def summary(self) -> Summary | None:
        """The scores and the fitted rule, once there are any."""
        if not self.summary_file.exists():
            return None
        return self._read_with_rule(lambda values: Summary.from_dict(upgraded_summary(values)))

    @property
    def counts(self) -> ThresholdCounts:
        """The counts of the held-out images of the scored folds."""
        return ThresholdCounts.load(self.counts_file, REMAKE, upgraded_counts)

    @property
    def examples(self) -> Examples:
        return self._read("examples.json", lambda values: Examples.from_dict(upgraded_examples(values)))

    def write_scores(self, counts: ThresholdCounts, examples: Examples, summary: Summary) -> None:
        counts.save(self.counts_file)
        write_json(self.path / "examples.json", VERSION, asdict(examples))
        self._write_with_rule(summary.to_dict())

    @property
    def scores_are_current(self) -> bool:
        """Whether its scores are whole, and cover every finished fold."""
        if not (is_whole(lambda: (self.counts, self.examples, self.summary)) and self.summary):
            return False
        return list(map(Fold, self.summary.folds)) == self.finished

    def forget_scores(self, fold: Fold) -> None:
        """Delete the summary if it covers `fold`, which is about to be trained again."""
        if (summary := self.summary) and fold.number in summary.folds:
            self.summary_file.unlink(missing_ok=True)

    @property
    def kept_rule(self) -> KeptRule | None:
        exists = (self.path / "rule.json").exists()
        return self._read_with_rule(KeptRule.from_dict, f"Delete it. {REMAKE}") if exists else None

    def keep_rule(self, kept: KeptRule) -> None:
        """Write `rule.json`. If it has this rule already, its record of the submission stays."""
        classes = self.catalog.classes
        if not self.kept_rule or self.kept_rule.to_dict(classes) != kept.to_dict(classes):
            self._write_with_rule(kept.to_dict(classes))

    def has_submission(self, inputs: str) -> bool:
        """Whether its submission is the file that was written for `inputs`, a hash of the test images and the rows."""
        if not (self.submission.exists() and self.rule_file.exists()):
            return False
        record = read_json(self.rule_file, VERSION, REMAKE)
        if not all((self.predictions / name).exists() for name in record.get("predictions", ())):
            return False
        return (record.get("submitted_for"), record.get("submission_hash")) == (inputs, file_digest(self.submission))

    def note_submission(self, inputs: str) -> None:
        record: dict[str, Any] = {"submitted_for": inputs, "submission_hash": file_digest(self.submission)}
        if files := sorted(each for each in self.predictions.rglob("[!.]*") if each.is_file()):
            record |= {"predictions": [each.relative_to(self.predictions).as_posix() for each in files]}
        write_json(self.rule_file, VERSION, read_json(self.rule_file, VERSION, REMAKE) | record)
