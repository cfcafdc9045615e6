"""How a key of the configuration is declared, checked and listed."""

from dataclasses import dataclass, field, fields, is_dataclass
from enum import Enum
from typing import Any, TypeVar

from cloudseg.system.errors import CloudsegError, unknown

S = TypeVar("S")


class Form(Enum):
    """How a key's value is typed, where that is not plain Hydra."""

    TEXT = "text"
    """Any text, taken as typed. In a sweep, commas separate values."""
    PATTERN = "pattern"
    """A regular expression, in which a comma separates nothing."""
    ARGUMENTS = "arguments"
    """A mapping with keys of the user's choice."""


def key(default: Any, *, hashed: bool = True, path: bool = False, **limits: Any) -> Any:
    """A dataclass field for one key.

    Args:
        hashed: whether the key's value is part of a run's hash.
        path: whether it names a file or folder. Paths are never hashed.
        limits: any of `choices`, `least` and `most`; `word`, which may stand in place of a number; `derived`, for a
            field that follows from other keys and is not itself one; and the fields `after_training` and `form` of a
            Setting.
    """
    metadata = {"hashed": hashed and not path, "path": path, **limits}
    if callable(default):
        return field(default_factory=default, metadata=metadata)
    return field(default=default, metadata=metadata)


class Section:
    """The base class of the configuration's sections. It checks each key's limits when a section is made."""

    def __post_init__(self) -> None:
        section = type(self).__name__.removesuffix("Config").lower()
        for item in fields(self):  # type: ignore[arg-type]
            name = f"{section}.{item.name}".lstrip(".")
            value = getattr(self, item.name)
            limits = item.metadata
            if value is None or value == limits.get("word"):
                continue
            if "word" in limits and isinstance(value, str):
                if not value.isdecimal():
                    raise CloudsegError(f"{name} must be a whole number or '{limits['word']}'; got {value}.")
                value = int(value)
                setattr(self, item.name, value)
            if value not in limits.get("choices", [value]):
                raise unknown(name, value, limits["choices"])
            if "least" in limits and not value >= limits["least"]:
                raise CloudsegError(f"{name} must be at least {limits['least']}; got {value}.")
            if "most" in limits and not value <= limits["most"]:
                raise CloudsegError(f"{name} must be at most {limits['most']}; got {value}.")


def section_from(kind: type[S], values: dict[str, Any]) -> S:
    """A section from nested dicts. Keys that are left out take their defaults."""
    types: dict[str, Any] = {item.name: item.type for item in fields(kind)}  # type: ignore[arg-type]
    return kind(
        **{
            name: section_from(types[name], value) if is_dataclass(types[name]) else value
            for name, value in values.items()
        }
    )


@dataclass(frozen=True)
class Setting:
    """One key's value, with what its declaration says about it."""

    value: Any
    default: Any
    hashed: bool
    path: bool
    after_training: bool
    """Whether it acts only once the weights are trained, so that runs which differ in it can share them."""
    form: Form | None


def settings(section: Any, prefix: str = "") -> dict[str, Setting]:
    """Every key of a configuration, by its dotted name."""
    found = {}
    for item in fields(section):
        value = getattr(section, item.name)
        if isinstance(value, Section):
            found.update(settings(value, f"{prefix}{item.name}."))
        elif not item.metadata.get("derived"):
            default = item.default_factory() if callable(item.default_factory) else item.default
            declared = item.metadata.get
            flags = declared("hashed", True), declared("path", False), declared("after_training", False)
            found[prefix + item.name] = Setting(value, default, *flags, declared("form"))
    return found
