"""Questions: errors about data that can be read in several ways, with the settings that may settle them.

Whoever asks only proposes those. `data/sources/advice.py` tries each on the files before the user sees it.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from typing import Any, NamedTuple

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.overrides import spelt
from cloudseg.system.errors import Advice, CloudsegError

Offer = Mapping[str, Any]
"""Values for keys of `data`, and for `task`."""


class Question(NamedTuple):
    data: DataConfig | None
    """A reader that does not know the settings leaves it to `about`."""
    cause: str
    offers: Sequence[Offer]
    """The most plausible come first."""
    otherwise: str = ""
    """What to do if none of them is right."""

    def error(self, results: Sequence[str] = (), kind: type[CloudsegError] = CloudsegError) -> CloudsegError:
        """The error that asks it. `results` says what each offer gives."""
        parts: list[str | Advice] = [self.cause]
        if self.offers:
            parts.append(" Add this:" if len(self.offers) == 1 else " Add one of these:")
        for offer, result in zip_longest(self.offers, results):
            parts += ["\n ", *(part for each in advice_for(offer) for part in (" ", each))]
            parts += [f"\n      {result}"] if result else []
        if self.otherwise:
            parts.append(f"\n{self.otherwise}" if self.offers else f" {self.otherwise}")
        error = kind(*parts)
        error.question = self
        return error


def ask(
    data: DataConfig | None, cause: str, *offers: Offer, otherwise: str = "", kind: type[CloudsegError] = CloudsegError
) -> CloudsegError:
    return Question(data, cause, offers, otherwise).error(kind=kind)


def advice_for(offer: Offer) -> list[Advice]:
    def text(value: Any) -> str:
        if isinstance(value, Mapping):
            return "{" + ",".join(f"{key}:{name}" for key, name in value.items()) + "}"
        return value if isinstance(value, str) else spelt(value)

    return [Advice(key if key == "task" else f"data.{key}", text(value)) for key, value in offer.items()]


@contextmanager
def about(data: DataConfig) -> Iterator[None]:
    """Say which data set any question that is asked meanwhile is about."""
    try:
        yield
    except CloudsegError as error:
        if error.question and not error.question.data:
            error.question = error.question._replace(data=data)
        raise


def offering(error: CloudsegError, *offers: Offer) -> CloudsegError:
    """One image's fault, with settings that may mend it. `Problems` gathers those, and they are offered once."""
    error.question = Question(None, str(error), offers)
    return error
