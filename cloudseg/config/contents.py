"""The Contents: what shapes a run's result and is not the value of a hashed key."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from cloudseg.system.files import to_disk

CODE_KEYS = (
    "model.arch",
    "loss.custom",
    "augment.albumentations",
    "trainer.optimizer",
    "trainer.schedule",
    "trainer.callbacks",
    "downsample",
    "metric",
)
"""The keys that may name a user's own code."""
CODE_OWNERS = {f"{key}.code": key for key in CODE_KEYS}
"""For the name under which some code's hash is stored, the key that names that code."""

# Each field's name in `run.json`, in the hash and in tables. These are released: rename a field on the left only.
_ON_DISK = {
    "backbone_weights": "backbone.weights",
    "init_from": "model.init_from",
    "max_minutes": "trainer.max_minutes",
    "jpeg_quality": "cache.quality",
    "reading": "reading",
    "objects": "objects",
    "metric_objects": "metric.objects",
    "extra": "data.extra",
    "pseudo": "data.pseudo",
    "stretch": "trainer.final_stretch",
    "spacing": "spacing",
}


@dataclass(frozen=True)
class Contents:
    """Most fields are hashes of what a key only points to. A field that does not apply is None, and is not hashed."""

    full: bool = False
    """Whether the run is of `fold=full`."""
    backbone_weights: str | None = None
    init_from: str | None = None
    max_minutes: float | None = None
    """The time limit, where it chooses the epochs."""
    jpeg_quality: int | None = None
    """The quality of a lossy store."""
    code: dict[str, str] = field(default_factory=dict)
    """The hash of the user's own code, by its key in `CODE_KEYS`."""
    reading: str | None = None
    """The hash of the images' bands, window and orientation."""
    objects: str | None = None
    """The hash of how the masks divide into objects, if the network learns that."""
    metric_objects: str | None = None
    """The hash of how the masks divide into objects, if only the metric needs the objects."""
    extra: str | None = None
    pseudo: str | None = None
    stretch: float | None = None
    """`trainer.final_stretch`. It is repeated here, since it decides which files a finished fold has."""
    spacing: str | None = None
    """The hash of the images' pixel spacing, where that decides their sizes."""

    @property
    def for_training(self) -> "Contents":
        """The part that shapes the weights."""
        code = {key: digest for key, digest in self.code.items() if key != "metric"}
        return replace(self, code=code, metric_objects=None)

    def to_dict(self) -> dict[str, Any]:
        code = {name: self.code.get(key) for name, key in CODE_OWNERS.items()}
        values = {"fold": "full" if self.full else None} | to_disk(self, _ON_DISK) | code
        return {name: value for name, value in values.items() if value is not None}

    @staticmethod
    def from_dict(values: Mapping[str, Any]) -> "Contents":
        code = {key: values[name] for name, key in CODE_OWNERS.items() if name in values}
        return Contents("fold" in values, code=code, **{ours: values.get(name) for ours, name in _ON_DISK.items()})
