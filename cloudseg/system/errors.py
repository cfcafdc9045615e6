"""The errors and warnings that users see, and helpers for their messages."""

import difflib
import re
import shlex
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
LISTED = 30
"""The most problems that one message lists."""

# What a terminal would act on: control characters, changes of writing direction, and bytes that are not text.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` with an escape, such as \\x1b, in place of each character that is not safe to print."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


class Advice(NamedTuple):
    """A setting that an error tells the user to make. A command that has a flag for it shows the flag instead."""

    key: str
    value: str

    def __str__(self) -> str:
        return shlex.quote(f"{self.key}={self.value}")


Message = Sequence[str | Advice]
"""The parts of an error's message."""


class CloudsegError(Exception):
    """A fault that the user can mend. The message names the cause and the cure.

    The arguments are the parts of the message, which are joined as they are.
    """

    question: Any = None
    """The `Question` that it asks, if settings may mend it."""

    def __str__(self) -> str:
        return printable("".join(map(str, self.args)))

    def with_flags(self, flags: Mapping[str, str]) -> "CloudsegError":
        """This error for a command that takes flags. `flags` says what to type in place of each key."""
        return CloudsegError(*(flags.get(part.key, part) if isinstance(part, Advice) else part for part in self.args))


class NotTheImagesFault(CloudsegError):
    """A fault that showed while one image was read, and that skipping the image would only hide."""


class Diverged(CloudsegError):
    """Training has led to numbers that are not finite."""


def result_or_error(work: Callable[[], T]) -> T | CloudsegError:
    """The result of some work on one image, or else the error that is the image's own fault."""
    try:
        return work()
    except NotTheImagesFault:
        raise
    except CloudsegError as error:
        return error.with_traceback(None)


class CloudsegWarning(UserWarning):
    """Something that may be a mistake, but need not stop the work."""


_listeners: list[set[str]] = []


@contextmanager
def noting_warnings() -> Iterator[set[str]]:
    """Collect the warnings that are given meanwhile. They are shown as ever."""
    _listeners.append(set())
    try:
        yield _listeners[-1]
    finally:
        _listeners.pop()


def warn(message: str) -> None:
    for heard in _listeners:
        heard.add(message)
    warnings.warn(printable(message), CloudsegWarning, stacklevel=1)  # From one place, so a repeat is shown once.


def explained(error: Exception) -> str:
    """The text to show for an error: its message if it is a CloudsegError, and else the whole traceback."""
    return str(error) if isinstance(error, CloudsegError) else "".join(traceback.format_exception(error)).rstrip()


def unknown(what: str, value: object, choices: Iterable[str]) -> CloudsegError:
    """The error for a misspelt name, with the nearest valid one and all the others."""
    valid = list(choices)
    nearest = difflib.get_close_matches(str(value), valid, n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    others = "" if hint and valid == nearest else f" Choose from: {', '.join(valid)}."
    return CloudsegError(f"Unknown {what} '{value}'.{hint}{others}")


def check_names(what: str, given: Iterable[str], valid: Iterable[str]) -> None:
    """Raise an error if a name in `given` is not in `valid`."""
    valid = list(valid)
    if misspelt := sorted(set(given) - set(valid)):
        raise unknown(what, misspelt[0], valid)


def listing(problems: Sequence[object], where: object) -> str:
    """The count of some problems, and the first few."""
    rest = [f"and {len(problems) - LISTED:,} more"] if len(problems) > LISTED else []
    return "\n  ".join([f"{counted(len(problems), 'problem')} in {where}:", *map(str, problems[:LISTED]), *rest])


def refuse(problems: Sequence[object], where: object, *cure: str | Advice) -> None:
    """Raise one error that lists the problems, if there is any."""
    if problems:
        raise CloudsegError(f"{listing(problems, where)}\n", *cure)


def counted(number: int, noun: str) -> str:
    """A number with its noun, as in "1 image" or "2,000 images"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few of `names`, for a message."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
