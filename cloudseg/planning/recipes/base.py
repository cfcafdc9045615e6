"""The Recipe, and the Candidates that it proposes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, Generic, TypeVar

from cloudseg.config.target import Target
from cloudseg.planning.budget import Budget
from cloudseg.planning.plan import Plan
from cloudseg.planning.views import Views
from cloudseg.runtime.speed import Speed

F = TypeVar("F")

_HEADS = ("Guided", "Hybrid", "Probe", "MultiProbe")


class Odds(IntEnum):
    """What the fingerprint says of a candidate's chances."""

    FAVOURITE = 0
    RIVAL = 1
    RESERVE = 2
    """It is tried only if no other learns."""


@dataclass(frozen=True)
class Candidate:
    """A plan but for its schedule and its flips, which follow from its trial."""

    name: str
    plan: Plan
    speed: Speed
    """As reckoned from arithmetic, until it has been measured."""
    batch: int
    items: float
    """How many images, crops or slices make one pass over the data."""
    enough: float
    """The steps after which further folds gain more than further steps."""
    views: Views
    odds: Odds = Odds.FAVOURITE
    cropped: float = 0
    """How many images or slices its random crops are cut from, if it has any."""
    lead: float = 0
    """How much more than a head on frozen features it gains after its trial, in log-odds of its skill."""
    passes_to_flip: float = 0
    """With fewer passes over the data, flips cost it more than they gain."""

    @property
    def backbone(self) -> str:
        return self.plan.planned("backbone") or self.plan.given.backbone.name

    def but(self, name: str, reason: str, changes: dict[str, Any], odds: Odds) -> list["Candidate"]:
        """The candidate with some other settings, unless the user has typed one of them."""
        if any(map(self.plan.is_typed, changes)):
            return []
        plan = self.plan.without(changes)
        plan.choose(reason, changes)
        return [replace(self, name=f"{self.name}, {name}", plan=plan, odds=max(odds, self.odds))]


class Recipe(ABC, Generic[F]):
    """One way to train. `F` is the fingerprint of its kind of data."""

    @abstractmethod
    def candidates(self, plan: Plan, data: F, target: Target, budget: Budget) -> list[Candidate]:
        """Each has its own fork of the plan, and the likelier come first. There are none if the recipe cannot apply."""


def is_dinov2(backbone: str) -> bool:
    """There are two families of models: those on DINOv2, and the CNNs."""
    return "dinov2" in backbone


def wants_a_transformer(plan: Plan) -> bool | None:
    """Whether the backbone or the model that the user has typed asks for DINOv2. None if they have typed neither."""
    if plan.is_typed("backbone"):
        return is_dinov2(plan.given.backbone.name)
    return plan.given.model.arch in _HEADS if plan.is_typed("model") else None


def plan_optimizer(plan: Plan, budget: Budget) -> None:
    """On a GPU, SOAP's many small products would take longer than the network does."""
    if not budget.machine.has_gpu:
        plan.choose("SOAP trains thin layers in fewer steps than AdamW does.", {"trainer.optimizer": "soap"})
