"""Finding the class among the free properties that a shape has in VIA and in GeoJSON."""

from collections.abc import Mapping, Sequence
from typing import Any

from cloudseg.data.formats.tables import plain
from cloudseg.system.errors import CloudsegError, some

_USUAL = ("classification", "class", "classname", "classes", "label", "labels", "category", "classid")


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
    if usual or not any_single:
        return usual
    if len(keys) > 1:
        raise CloudsegError(f"its shapes have {some(keys.values(), 20)}; name the class's with data.class_column")
    return next(iter(keys.values()), None)


def text_of(value: Any) -> str:
    """A property's value as a class's name. QuPath nests the name, and VIA's check boxes are a mapping."""
    if isinstance(value, dict):
        names = value.get("names") or [name for name, is_ticked in value.items() if is_ticked is True]
        return str(value["name"]) if "name" in value else "+".join(map(str, names))
    return "" if value is None else value if isinstance(value, str) else str(value).removesuffix(".0")
