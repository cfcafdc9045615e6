"""The Task: what a network learns from the labels, by which loss, and how its outputs become masks or objects.

The configuration names a task, so this file and each `task.py` import only types at the top.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    import numpy as np
    import torch

    from cloudseg.config.limits import Limit
    from cloudseg.config.schema import LossConfig
    from cloudseg.data.cases.catalog import Catalog
    from cloudseg.geometry.resize import Tier
    from cloudseg.inference.outputs.planes import MaskPlanes
    from cloudseg.models.losses import ExtraLoss, LossTerms
    from cloudseg.runs.saved import SavedModel
    from cloudseg.scoring.families import RuleFamily
    from cloudseg.scoring.steps import Step


@dataclass(frozen=True)
class Task(ABC):
    """The base class of tasks. A task has no state."""

    name: ClassVar[str]
    metric: ClassVar[str]
    """The metric that `experiment=auto` scores it by."""
    limits: ClassVar[Sequence["Limit"]] = ()
    """The settings that do not go with it."""

    # What it asks of the labels. Their readers follow these two.
    exclusive: ClassVar[bool] = False
    """Whether each pixel must have exactly one class."""
    learns_objects: ClassVar[bool] = False
    """Whether the labels' single objects shape the weights, and not their union alone."""

    has_thresholds: ClassVar[bool] = False
    """Whether each class is cut at a threshold of its own, which the steps of `rule` build on."""
    uses_a_watershed: ClassVar[bool] = False
    """Whether its objects are grown from cores."""
    extra_maps: ClassVar[int] = 0
    """How many maps a network gives after those of the classes."""
    has_directions: ClassVar[bool] = False
    """Whether the last eight of those are by direction, so that a flip changes their order."""
    extra_masks: ClassVar[int] = 0
    """How many masks a store holds after those of the classes. The `extra_maps` learn from them."""

    extra_words: ClassVar[str] = ""
    """What a pack's card says of the extra maps."""
    decoding_file: ClassVar[Path | None] = None
    """Code that an ONNX pack's program needs for this task. It is taken from after its import of NumPy."""

    def completed(self, catalog: "Catalog", place: object) -> "Catalog":
        """The labels of the data set at `place`, with whatever the task derives from them."""
        return catalog

    def extra_targets(self, catalog: "Catalog", index: int, tier: "Tier") -> list["np.ndarray"]:
        """The 0/1 `extra_masks` of one case at a tier."""
        return []

    def perfect_maps(self, catalog: "Catalog", index: int, tier: "Tier") -> "np.ndarray":
        """The uint8 maps that a network without any error would give for that case."""
        maps: np.ndarray = catalog.all_masks(index, tier)[: catalog.target.outputs] * 255
        return maps

    def loss_terms(self, config: "LossConfig", class_weights: "torch.Tensor | None") -> "LossTerms | None":
        """The terms of `loss`, unless they are the usual ones under a sigmoid."""
        return None

    def extra_loss(self) -> "ExtraLoss | None":
        """What judges the extra maps, unless they are judged as further classes."""
        return None

    def probabilities(self, logits: "torch.Tensor") -> "torch.Tensor":
        return logits.sigmoid()

    @abstractmethod
    def rule_family(self, catalog: "Catalog", steps: Sequence["Step"]) -> "RuleFamily":
        """What decodes its probabilities, with the steps that the keys of `rule` turn on."""

    @abstractmethod
    def stored_family(self, content: dict[str, Any]) -> "RuleFamily | None":
        """The inverse of `RuleFamily.to_dict`, if the family is one of this task's."""

    @abstractmethod
    def planes(self, model: "SavedModel") -> "MaskPlanes":
        """How a model's masks lie in an image file."""

    def soft_labels(self, probabilities: "np.ndarray", masks: "np.ndarray", noise: "np.ndarray") -> "np.ndarray":
        """Booleans whose density is the probability, given even `noise` from 0 to 1. An empty mask stays empty."""
        drawn = masks.reshape(len(masks), -1).any(axis=1).reshape(-1, *[1] * noise.ndim)
        labels: np.ndarray = probabilities * drawn > noise
        return labels
