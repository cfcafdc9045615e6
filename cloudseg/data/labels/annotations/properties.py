"""Finding the class among the free properties that a shape has in VIA and in GeoJSON."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from cloudseg.config.data_schema import DataConfig
from cloudseg.config.questions import ask
from cloudseg.data.cases.catalog import MAX_CLASSES
from cloudseg.data.formats.rle_tables import ONLY_CLASS
from cloudseg.data.formats.tables import plain
from cloudseg.system.errors import CloudsegError, some
from cloudseg.system.names import folded

_USUAL = ("classification", "class", "classname", "classes", "label", "labels", "category", "classid")
_OF_CODES = re.compile(r"class|code|type|kind|categ|cover|landuse|lulc|crop|species|^(dn|value)$")
_NO_CLASS = re.compile(r"objecttype|source|user|author|editor|colou?r|^(fill|stroke|file|image|tile)")
_YES_OR_NO = ("true", "false", "yes", "no", "none")


def class_property(shapes: Sequence[Mapping[str, Any]], typed: str | None, any_single: bool = False) -> str | None:
    """The name of the property that holds the class, if there is one.

    Args:
        typed: the value of `data.class_column`.
        any_single: whether the tool adds no properties of its own, so that any may be the class.
    """
    keys = {plain(key): key for each in shapes for key, value in each.items() if value not in (None, "", {})}
    if typed:
        if shapes and plain(typed) not in keys:
            raise CloudsegError(
                f"data.class_column is {typed}, and its shapes have {some(keys.values(), 20) or 'nothing'}"
            )
        return keys.get(plain(typed))
    usual = next((keys[name] for name in _USUAL if name in keys), None)
    return usual or (next(iter(keys.values())) if any_single and len(keys) == 1 else None)


class Properties:
    """The values of each property among the shapes that have no class."""

    def __init__(self) -> None:
        self.shapes = 0
        self.values: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, shapes: Sequence[Mapping[str, Any]]) -> None:
        self.shapes += len(shapes)
        for key, value in (item for each in shapes for item in each.items()):
            if len(self.values[key]) <= MAX_CLASSES and (text := text_of(value)):
                self.values[key][text] += 1

    def _may_be_the_class(self, key: str) -> bool:
        """Whether most shapes have it, with a few values that repeat: words, or codes under a name that says so."""
        values = self.values[key]
        is_common = 1 < len(values) <= min(MAX_CLASSES, values.total() / 2) and values.total() > self.shapes / 2
        are_words = all(
            re.fullmatch(r"[^\W\d][^\d]*\d{0,2}", each) and folded(each) not in _YES_OR_NO for each in values
        )
        are_codes = all(map(str.isalnum, values)) and _OF_CODES.search(plain(key))
        return bool(is_common and (are_words or are_codes) and not _NO_CLASS.search(plain(key)))

    def check_for_classes(self, data: DataConfig, place: object, has_own: bool) -> None:
        """Ask which property is the class, if any may be."""
        keys = [key for key, values in self.values.items() if values and (self._may_be_the_class(key) or not has_own)]
        if keys:
            held = "; ".join(f"{key} ({some(self.values[key], 4)})" for key in keys[:8])
            cause = f"The shapes in {place} have properties that may be their classes: {held}."
            raise ask(data, cause, *({"class_column": key} for key in keys[:8]), {"classes": [ONLY_CLASS]})


def text_of(value: Any) -> str:
    """A property's value as a class's name. QuPath nests the name, and VIA's check boxes are a mapping."""
    if isinstance(value, dict):
        names = value.get("names") or [name for name, is_ticked in value.items() if is_ticked is True]
        return str(value["name"]) if "name" in value else "+".join(map(str, names))
    return "" if value is None else value if isinstance(value, str) else str(value).removesuffix(".0")
