"""Writing settings as a user would type them, for Hydra and for advice that can be pasted into a shell."""

import re
import shlex
from collections.abc import Iterable

_NOT_TEXT = {"true", "false", "null", "inf", "nan"}


def quote(text: str) -> str:
    """A value that Hydra reads as exactly this text."""
    escaped = re.sub(r"(\\*)('|\$\{|$)", lambda found: found[1] * 2 + (found[2] and "\\" + found[2]), text)
    return f"'{escaped}'"


def list_setting(key: str, values: Iterable[str]) -> str:
    """`key=[a,b]`, as one word of a shell command."""
    items = (
        each
        if re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*|[1-9][0-9]*", each) and each.lower() not in _NOT_TEXT
        else quote(each)
        for each in values
    )
    return shlex.quote(f"{key}=[{','.join(items)}]")
