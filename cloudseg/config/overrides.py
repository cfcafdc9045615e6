"""Writing settings as a user would type them, for Hydra and for advice that can be pasted into a shell."""

import json
import re
import shlex
from collections.abc import Iterable, Sequence

from cloudseg.system.digests import digest_of

_NOT_TEXT = {"true", "false", "null", "inf", "nan"}


def quote(text: str) -> str:
    """A value that Hydra reads as exactly this text."""
    escaped = re.sub(r"(\\*)('|\$\{|$)", lambda found: found[1] * 2 + (found[2] and "\\" + found[2]), text)
    return f"'{escaped}'"


def spelt(value: object) -> str:
    """Any value of a configuration, as Hydra reads it."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{name}:{spelt(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(spelt, value))}]"
    if not isinstance(value, str):
        return json.dumps(value)
    plain = (
        re.fullmatch(r"[A-Za-z/][A-Za-z0-9_./-]*|[0-9]+(x[0-9]+){1,2}|[0-9][0-9.x]*(x|[kcmun]?m)", value)
        and value.lower() not in _NOT_TEXT
    )
    return value if plain else quote(value)


def list_setting(key: str, values: Iterable[str]) -> str:
    """`key=[a,b]`, as one word of a shell command."""
    items = [int(each) if re.fullmatch("0|[1-9][0-9]*", each) else each for each in values]
    return shlex.quote(f"{key}={spelt(items)}")


def in_short(images: Sequence[object]) -> Sequence[object] | str:
    """A few images' names as they are, and more as their number and a hash."""
    return f"{len(images)}-images-{digest_of(sorted(map(str, images)))[:4]}" if len(images) > 2 else images


def key_of(override: str) -> str:
    """The key that a `KEY=VALUE` override sets."""
    return override.partition("=")[0].lstrip("+~")
