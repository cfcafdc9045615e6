"""The Plan: ordinary settings, each with its reason, and the file that keeps them."""

import shlex
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from textwrap import indent
from typing import Any, NamedTuple

from cloudseg.config.keys import settings
from cloudseg.config.overrides import key_of, spelt
from cloudseg.config.schema import Config
from cloudseg.system.files import read_json, reading, write_json

VERSION = 1
MINUTES = 5
"""The time limit, unless another is typed."""
_CURE = "Delete it, and a new plan is made."
_SAME_CHOICE = {
    "model": ("model.arch",),
    "model.args": ("model.arch",),
    "backbone": ("backbone.name", "backbone.weights"),
    "tiles": ("tiles.mode",),
    "tiles.mode": ("tiles",),
    "trainer.optimizer_args": ("trainer.optimizer",),
    "folds": ("data.validation", "data.folds_file"),
}
"""Keys by which a user may have made a choice under another name."""


class Choice(NamedTuple):
    settings: list[str]
    reason: str


@dataclass
class Plan:
    """Collects the planner's choices. One that the user has typed is left out, and `value` gives theirs."""

    given: Config
    """The configuration without a plan."""
    typed: Collection[str]
    choices: list[Choice] = field(default_factory=list)
    start: Config | None = None
    """The settings of the best of any earlier quick runs. It has settled the task, the folds and the family."""

    def is_typed(self, key: str) -> bool:
        """Whether the user has set this key, or has chosen the preset that it belongs to."""
        wholes = [key.rsplit(".", depth)[0] for depth in range(key.count(".") + 1)]
        is_left_open = wholes[-1] in ("data", "backbone", "tiles") or key.startswith("model.args.")  # By a preset.
        if is_left_open:
            wholes = wholes[:-1] or wholes
        names = {*wholes, *(name for whole in wholes for name in _SAME_CHOICE.get(whole, ()))}
        return not names.isdisjoint(self.typed)

    def value(self, key: str, planned: Any) -> Any:
        """What a key will be: as typed, or else as planned."""
        return settings(self.given)[key].value if self.is_typed(key) else planned

    def planned(self, key: str) -> str | None:
        """The value that has been chosen for a key, as text."""
        values = (each.partition("=")[2] for each in overrides_of(self.choices) if key_of(each) == key)
        return next((each.strip("'") for each in values), None)

    @property
    def tiles(self) -> str:
        """The way to cut tiles, where they are needed. Stored layers need the same ones in each epoch."""
        return "grid" if self.given.backbone.stored else "random"

    @property
    def typed_epochs(self) -> int | None:
        """The number of epochs, if the user has typed one."""
        epochs = self.value("trainer.epochs", None)
        return epochs if isinstance(epochs, int) else None

    def choose(self, reason: str, values: dict[str, Any]) -> None:
        if own := [f"{key}={spelt(value)}" for key, value in values.items() if not self.is_typed(key)]:
            self.choices.append(Choice(own, reason))

    def note(self, text: str) -> None:
        """Keep something that was found out, and that sets nothing."""
        self.choices.append(Choice([], text))

    def without(self, keys: Collection[str] = ()) -> "Plan":
        """A fork of the plan, in which these keys are open again."""
        kept = [Choice([each for each in own if key_of(each) not in keys], why) for own, why in self.choices]
        return replace(self, choices=[new for new, old in zip(kept, self.choices) if new.settings or not old.settings])

    def fork(self) -> "Plan":
        return self.without()


def overrides_of(choices: list[Choice]) -> list[str]:
    """Presets come first, as Hydra takes them."""
    return sorted((each for choice in choices for each in choice.settings), key=lambda each: "." in key_of(each))


def show_plan(choices: list[Choice], implied: list[str]) -> str:
    lines = [indent(f"{reason}\n    {shlex.join(own)}".rstrip(), "  ") for own, reason in choices]
    return "\n".join(
        [
            *lines,
            "To change it or sweep from it, type these in place of experiment=auto:",
            f"  {shlex.join([*implied, *overrides_of(choices)])}",
        ]
    )


def save_plan(path: Path, choices: list[Choice], rival: str | None) -> None:
    """`rival` is the backbone of the other family of models, unless trials have shown that it is worse."""
    write_json(path, VERSION, {"choices": [choice._asdict() for choice in choices], "rival": rival})


def load_rival(path: Path) -> str | None:
    return read_json(path, VERSION, _CURE).get("rival") if path.exists() else None


def load_plan(path: Path) -> list[Choice]:
    with reading(path, _CURE):
        return [
            Choice(list(map(str, each["settings"])), each["reason"])
            for each in read_json(path, VERSION, _CURE)["choices"]
        ]
