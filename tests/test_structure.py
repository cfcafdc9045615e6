"""Rules about the source that the import contracts cannot state."""

import ast
import re
import subprocess
import sys
from collections import Counter

import pytest

from tests.helpers import PROJECT

PACKAGE = PROJECT / "cloudseg"
SOURCES = {file.relative_to(PACKAGE).as_posix(): file.read_text("utf-8") for file in PACKAGE.rglob("*.py")}


@pytest.mark.parametrize(
    ("folder", "names"), [("kinds/", "image|volume|scene"), ("tasks/", "multilabel|multiclass|instances")]
)
def test_no_code_asks_for_a_kind_or_a_task_by_name(folder, names):
    asks = re.compile(rf"""[=!]= *["']({names})["']|_named\(["']({names})["']\)|\b(has|is|are)_({names})s?\b""")
    assert [name for name, text in SOURCES.items() if not name.startswith(folder) and asks.search(text)] == []


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name for text in SOURCES.values() for node in ast.parse(text).body if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_data_has_no_loose_files():
    assert [file.name for file in (PACKAGE / "data").glob("*.py")] == ["__init__.py"]


def test_no_command_loads_torch_before_it_needs_it():
    commands = [f"cloudseg.commands.{file.stem}" for file in (PACKAGE / "commands").glob("[a-z]*.py")]
    code = f"import sys, {', '.join(commands)}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
