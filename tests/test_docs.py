"""The examples in the docs and the notebooks run as written."""

import re
import shlex
from glob import glob
from pathlib import Path

import pytest

from tests.helpers import PROJECT

QUICKLY = ["model.arch=tests.plugins.Tiny", "trainer.epochs=1", "folds=2"]


EXAMPLE = re.compile(r"(?:`([\w/.]+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "added", "runs"),
    [
        ("data-loading.md", QUICKLY, 11),
        ("python.md", [], 4),
        ("predicting.md", [], 1),
        ("extending.md", ["trainer.epochs=1"], 9),
    ],
)
def test_examples(page, added, runs, cli):
    """A block that follows a file's name is saved as that file. The others are run."""
    names = {}
    for file, language, block in EXAMPLE.findall((PROJECT / "docs" / page).read_text()):
        if file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            Path(file).write_text(block)
        elif language == "python":
            exec(block, names)
        else:
            for _, command, *arguments in map(shlex.split, block.splitlines()):
                arguments = [each for word in arguments for each in (glob(word) if word.endswith("*/") else [word])]
                status, printed = cli(command, *arguments, *(added if command == "train" else []))
                assert status == 0, printed
    assert len(list(Path().glob("*/*/summary.json"))) == runs


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "result"),
    [("kaggle_quick_start", "submission.csv"), ("twelve_hours", "submission.csv"), ("downsample_study", "report.html")],
)
def test_notebooks(name, result, tmp_path):
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(PROJECT / "notebooks" / f"{name}.ipynb", as_version=4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    assert (tmp_path / result).stat().st_size > 1000


@pytest.mark.parametrize(
    "page", [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
