"""Opening the JSON and XML that annotation files are written in."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar
from xml.etree.ElementTree import Element, fromstring

import yaml
from defusedxml import DefusedXmlException, ElementTree

from cloudseg.data.formats.tables import read_bytes, read_text
from cloudseg.geometry.resize import Size
from cloudseg.system.errors import CloudsegError

T = TypeVar("T")
_MOST_ALIASES = 16
"""Aliases of aliases multiply, so a few more could stand for gigabytes."""


def parse_json(content: str | bytes) -> Any:
    try:
        return json.loads(content)
    except UnicodeError as error:
        raise CloudsegError(f"it is not in the encoding UTF-8 ({error}); save it in that") from None
    except (ValueError, RecursionError) as error:
        raise CloudsegError(f"it is not whole JSON ({error})") from None


def read_json(path: Path) -> Any:
    return parse_json(read_bytes(path))


def read_xml(path: Path) -> Element:
    """A file's root element. Entities are never expanded, and nothing else is opened."""
    try:
        content = read_bytes(path).lstrip()
        # Entities can only be declared after a DOCTYPE. Without one, the standard parser is as safe and far faster.
        has_doctype = b"<!DOCTYPE" in content.replace(b"\0", b"")
        root: Element = (ElementTree.fromstring if has_doctype else fromstring)(content)
    except DefusedXmlException:
        raise CloudsegError("it declares XML entities, which cloudseg does not expand") from None
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise CloudsegError(f"it is not whole XML in UTF-8 or in the encoding that it declares ({error})") from None
    return root


def expecting(work: Callable[[], T]) -> T:
    """The result of some work on a document's content, with an error in words if that is not what the work expects."""
    try:
        return work()
    except KeyError as error:
        raise CloudsegError(f"it lacks {error}") from None
    except (ValueError, TypeError, IndexError, AttributeError, OverflowError, RecursionError) as error:
        raise CloudsegError(f"it is not as its format has it ({str(error)[:100]})") from None


def size_from(height: Any, width: Any) -> Size | None:
    """The size that a file gives for an image. Some tools write none, or zeros."""
    size = int(float(height or 0)), int(float(width or 0))
    return size if min(size) > 0 else None


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML file's mapping. Every value stays text, so that a class may be called `no` or `007`."""
    text = read_text(path)
    try:
        if sum(isinstance(each, yaml.AliasEvent) for each in yaml.parse(text, yaml.BaseLoader)) > _MOST_ALIASES:
            raise CloudsegError(f"{path} is over the limit of {_MOST_ALIASES} YAML aliases. Write their values out.")
        content = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise CloudsegError(f"{path} is not whole YAML ({' '.join(str(error).split())}). Mend it.") from None
    return content if isinstance(content, dict) else {}
