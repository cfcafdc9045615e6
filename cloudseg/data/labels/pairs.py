"""Pairs: which label files belong to which image."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from cloudseg.data.cases.problems import Problem


class LabelFile(NamedTuple):
    path: Path
    folder: str | None = None
    """Its class, where each class has a folder."""
    name: str | None = None
    """What it calls the image, if it describes several."""


@dataclass
class Pairs:
    images: dict[str, Path]
    files: dict[str, list[LabelFile]] = field(default_factory=dict)
    """By image. Several files give their union."""
    orphans: list[Problem] = field(default_factory=list)
    """The labels that have no image."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    groups: dict[str, str] = field(default_factory=dict)

    def plus(self, other: "Pairs", folder: str) -> "Pairs":
        """These pairs and those of another split, whose ids then start with its name."""
        return Pairs(
            self.images | {f"{folder}/{name}": path for name, path in other.images.items()},
            self.files | {f"{folder}/{name}": files for name, files in other.files.items()},
            self.orphans + [each._replace(image=f"{folder}/{each.image}") for each in other.orphans],
            list(dict.fromkeys(self.notes + other.notes)),
            self.warnings + other.warnings,
            self.groups | {f"{folder}/{name}": group for name, group in other.groups.items()},
        )

    def without(self, names: Collection[str]) -> "Pairs":
        """These pairs, less some images or orphans."""
        return replace(
            self,
            images={name: path for name, path in self.images.items() if name not in names},
            files={name: files for name, files in self.files.items() if name not in names},
            orphans=[each for each in self.orphans if each.image not in names],
        )
