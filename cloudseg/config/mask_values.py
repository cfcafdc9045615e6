"""Mask values as users write them in `data.values` and `data.ignore`, and as messages show them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from PIL import ImageColor

from cloudseg.system.errors import CloudsegError

Value = tuple[float, float, float]
"""A colour's red, green and blue, or a number three times."""


def number(value: float) -> Value:
    return value, value, value


ZERO = number(0)
CLEAR = number(-1e10)
"""A transparent pixel."""
NAN = number(-2e10)

OTHER = "other"
"""The key of `data.values` that stands for every value that it does not list."""
BACKGROUND = "background"
IGNORE = "ignore"

_WORDS = {"clear": CLEAR, "nan": NAN}
_QUOTED = r"""'[^']*'|"[^"]*\""""
_VALUE = rf"{_QUOTED}|(?:rgb)?\([^)]*\)|\[[^\]]*\]"
_ENTRY = re.compile(rf"\s*({_VALUE}|\d+,\d+,\d+|[^:,]+?)\s*:\s*({_QUOTED}|[^,:]*?)\s*(?:,|$)")


def is_number(value: Value) -> bool:
    return value[0] == value[1] == value[2] and value not in _WORDS.values()


def is_colour(text: str) -> bool:
    """Whether a value was written as a colour. In a palette mask, a number means the index."""
    return text not in (OTHER, *_WORDS) and not re.fullmatch(r"-?[\d.]+", text)


def parse_value(text: str, key: str = "data.values") -> Value:
    text = text.strip().lower()
    if text in _WORDS:
        return _WORDS[text]
    if re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", text):
        return number(float(text))
    if found := re.fullmatch(r"(?:rgb)?[(\[]?(\d+)[\s,/_-]+(\d+)[\s,/_-]+(\d+)[)\]]?", text):
        return float(found[1]), float(found[2]), float(found[3])
    with suppress(ValueError):
        red, green, blue = ImageColor.getrgb(f"#{text}" if re.fullmatch("[0-9a-f]{6}", text) else text)[:3]
        return red, green, blue
    raise CloudsegError(f"{key}: {text!r} is not a mask value. Write a number, or a colour as 255/0/0 or #ff0000.")


def show_value(value: Value) -> str:
    if words := [word for word, each in _WORDS.items() if each == value]:
        return words[0]
    return "/".join(f"{part:.10g}" for part in value[: 1 if is_number(value) else 3])


def _text(value: Any) -> str:
    text = str(int(value) if isinstance(value, bool) else value).strip()
    return text[1:-1] if re.fullmatch(_QUOTED, text) else text


def values_from(given: Any) -> dict[str, str]:
    """`data.values` in one form, from a mapping or from the text of one."""
    if isinstance(given, str):
        text = given.strip().removeprefix("{").removesuffix("}")
        pairs = _ENTRY.findall(text) if not _ENTRY.sub("", text).strip() else []
    else:
        pairs = list(given.items()) if isinstance(given, Mapping) else []
    if not pairs:
        raise CloudsegError(f"data.values maps mask values to classes, as in {{128:road,255:car}}; got {given}.")
    values = {}
    seen: dict[object, str] = {}
    for key, name in pairs:
        key, name = _text(key), _text(name)
        values[key] = BACKGROUND if name.lower() in ("", "0", "null", "none", BACKGROUND) else name
        if seen.setdefault(key if key == OTHER else parse_value(key), values[key]) != values[key]:
            raise CloudsegError(f"data.values gives {key} two classes. Name each value once.")
    return values


def ignored_from(given: Any) -> list[str]:
    """`data.ignore` in one form, from a value or a list of them. A tuple of three numbers is one colour."""
    if isinstance(given, str) and given.startswith("["):
        given = re.findall(rf"{_VALUE}|[^,\s]+", given[1:-1])
    several = isinstance(given, list) or (isinstance(given, tuple) and len(given) != 3)
    texts = [_text(each) for each in (given if several else [given])]
    for text in texts:
        parse_value(text, "data.ignore")
    return texts
