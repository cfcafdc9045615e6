"""The small files of a run folder, each as a typed record. `summary.json` has its own, in `scoring/summary.py`."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from cloudseg.config.contents import Contents
from cloudseg.scoring.rule import Rule
from cloudseg.system.files import from_disk, to_disk

# Each field's name in `run.json`. These are released: rename a field on the left only.
_IDENTITY_ON_DISK = {
    "created": "created",
    "hash": "key",
    "training_hash": "training_key",
    "data_hash": "data",
    "split_hash": "split",
    "contents": "extras",
    "prepare_seconds": "prepare_seconds",
    "settings": "settings",
}


@dataclass(frozen=True)
class Identity:
    """`run.json`: what is fixed when a run is made."""

    created: float
    hash: str
    """The hash of everything that shapes the result."""
    training_hash: str
    """The hash of everything that shapes the weights."""
    data_hash: str
    split_hash: str
    contents: Contents
    prepare_seconds: float
    settings: dict[str, Any]
    """The settings that the hash covers. With these, `config.yaml` can be checked whatever keys are added later."""

    def to_dict(self) -> dict[str, Any]:
        return to_disk(self, _IDENTITY_ON_DISK) | {"extras": self.contents.to_dict()}

    @staticmethod
    def from_dict(values: dict[str, Any]) -> "Identity":
        return Identity(**from_disk(values | {"extras": Contents.from_dict(values["extras"])}, _IDENTITY_ON_DISK))


@dataclass(frozen=True)
class RunLabel:
    """`label.json`: what has been said of a run, outside its hash."""

    name: str | None = None
    dropped: list[int] | None = None
    """The folds that it had finished when a sweep or a search gave it up."""
    command: list[str] | None = None
    """The overrides that it was last trained with, as they were typed."""


class KeptRule(NamedTuple):
    """`rule.json`: the rule of a run that has no scores of its own. With it, the run predicts alone after a move."""

    rule: Rule
    origin: str | None
    """The run and the folds that it was fitted on. Without an origin it is the plain rule."""
    by_objects: bool
    """Whether the metric counts objects."""

    def to_dict(self, classes: list[str]) -> dict[str, Any]:
        return self._asdict() | {"rule": self.rule.to_dict(classes)}

    @staticmethod
    def from_dict(values: dict[str, Any]) -> "KeptRule":
        return KeptRule(Rule.from_dict(values["rule"]), values["origin"], values["by_objects"])


@dataclass(frozen=True)
class Picture:
    id: str
    """The image that it shows."""
    picture: str
    """A data URI."""
    dice: float | None = None
    score: float | None = None


@dataclass(frozen=True)
class Examples:
    """`examples.json`: small pictures for the report, so that it needs no data."""

    best: list[Picture]
    worst: list[Picture]
    patch: Picture
    """A part of one image, as the store has it."""
    confusion: list[list[int]] | None = None
    """Where a pixel has one class: the counts of held-out pixels, by true class and then by predicted class."""

    @staticmethod
    def from_dict(values: dict[str, Any]) -> "Examples":
        best, worst = ([Picture(**each) for each in values[name]] for name in ("best", "worst"))
        return Examples(best, worst, Picture(**values["patch"]), values.get("confusion"))
