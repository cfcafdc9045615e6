"""What each key means, from the docstrings in the schema."""

import ast
import inspect
import re
import sys
import textwrap
from dataclasses import fields, is_dataclass
from functools import cache
from itertools import pairwise
from typing import Any

from cloudseg.config.keys import settings
from cloudseg.config.schema import Config

SECTIONS: dict[str, Any] = {"": Config} | {each.name: each.type for each in fields(Config) if is_dataclass(each.type)}


@cache
def _classes_in(module: str) -> dict[str, ast.ClassDef]:
    nodes = ast.parse(inspect.getsource(sys.modules[module])).body
    return {node.name: node for node in nodes if isinstance(node, ast.ClassDef)}


def meanings(section: str) -> dict[str, str]:
    """The keys of one of `SECTIONS`, by their dotted names. The text is Markdown, with links into docs/."""
    kind, keys = SECTIONS[section], settings(Config())
    found = {
        f"{section}.{ast.unparse(field.target)}".lstrip("."): " ".join(ast.literal_eval(after.value).split())
        for field, after in pairwise(_classes_in(kind.__module__)[kind.__name__].body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }
    return {name: text for name, text in found.items() if name in keys}


def key_listing(indent: str) -> str:
    """Every key with its meaning, as plain text."""
    lines = [f"{indent}Keys:"]
    for name, text in (each for section in SECTIONS for each in meanings(section).items()):
        plain = re.sub(r"\[([^][]*)\]\(.*?\)", r"\1", text)
        lines += textwrap.wrap(f"{name}: {plain}", 116, initial_indent=indent * 2, subsequent_indent=indent * 3)
    return "\n".join(lines)
