"""What is found while a data set is read: problems, which may stop the work, and warnings, which never do.

A problem has a kind. Code looks at that, and only people read the text.
"""

from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from cloudseg.config.questions import Offer, offering
from cloudseg.system.errors import CloudsegError


class ProblemKind(Enum):
    LABEL = "label"
    """A fault in the labels. It always stops the work."""
    IMAGE = "image"
    """A missing or unreadable image or mask file. It stops the work unless the settings excuse that image."""
    DUPLICATE = "duplicate"
    """A repeated row. Training takes the union and warns, and `inspect` counts it as a problem."""


class Problem(NamedTuple):
    kind: ProblemKind
    image: str | None
    """The id of the image that it is about, as far as that is known."""
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass
class Problems:
    """What is wrong with a data set. Reading goes on past each problem, so that all are reported at once."""

    found: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """What may be a mistake, and does not stop the work."""

    offers: list[Offer] = field(default_factory=list)
    """The first few settings that may mend some of them."""

    def add(self, kind: ProblemKind, image: str | None, text: object) -> None:
        self.found.append(Problem(kind, image, str(text)))
        if isinstance(text, CloudsegError) and text.question:
            self.offers += [each for each in text.question.offers if each not in self.offers][: 4 - len(self.offers)]

    def add_unlisted(self, image: str, text: str) -> None:
        self.add(ProblemKind.IMAGE, image, offering(CloudsegError(text), {"unlisted": "skip"}, {"unlisted": "empty"}))

    def warn(self, *messages: str) -> None:
        self.warnings += [message for message in dict.fromkeys(messages) if message not in self.warnings]

    def of(self, kind: ProblemKind) -> list[Problem]:
        return [problem for problem in self.found if problem.kind is kind]
