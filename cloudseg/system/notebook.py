"""Showing results in a notebook. The HTML has no script and no style sheet, so it survives in any viewer."""

import base64
import sys
import tempfile
import webbrowser
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from rich.console import Console

from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError, printable


class Shown:
    """An object that draws itself as the last line of a cell."""

    def _repr_html_(self) -> str | None:
        raise NotImplementedError

    def show(self) -> None:
        """Draw it in the notebook. Elsewhere it is written to a temporary page, which a terminal opens in a browser."""
        if not (html := self._repr_html_()):
            raise CloudsegError("Only the masks that `predict` returned can be shown, and not a part or a copy.")
        if Console().is_jupyter:
            from IPython.display import display_html

            display_html(html, raw=True)
            return
        with tempfile.NamedTemporaryFile(
            "w", encoding="utf-8", prefix="cloudseg-", suffix=".html", delete=False
        ) as file:
            file.write(f'<!doctype html><meta charset="utf-8"><title>cloudseg</title>{html}')
        say(f"Shown in {file.name}")
        if sys.stdout.isatty():
            webbrowser.open(Path(file.name).as_uri())


def data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _text(value: object) -> str:
    # Jupyter would set what lies between two dollar signs as a formula, unless they are in different elements.
    return escape(printable(str(value))).replace("$", "<span>$</span>")


def heading(text: str) -> str:
    return f"<p><b>{_text(text)}</b></p>"


def paragraphs(lines: Iterable[str]) -> str:
    return "".join(f"<p>{_text(line)}</p>" for line in lines)


def html_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{_text(cell)}</{tag}>' for cell in cells)}</tr>"

    return (
        f"<table><thead>{line(header, 'th')}</thead><tbody>{''.join(line(row, 'td') for row in rows)}</tbody></table>"
    )


def colour_key(classes: Sequence[str], colours: Sequence[tuple[int, int, int]]) -> str:
    swatches = (f'<span style="color:rgb{tuple(map(int, each))}">&#9632;</span>' for each in colours)
    return f"<p>{' &ensp;'.join(f'{swatch}&nbsp;{_text(name)}' for swatch, name in zip(swatches, classes))}</p>"


def figures(pictures: Iterable[tuple[str, str]], width: int = 280) -> str:
    """Pictures side by side. Each is a data URI with its caption."""
    style = f"display:inline-block;vertical-align:top;margin:0 8px 8px 0;width:{width}px;max-width:100%"
    return "".join(
        f'<figure style="{style}"><img src="{uri}" alt="{escape(printable(caption))}" style="width:100%">'
        f'<figcaption style="overflow-wrap:anywhere">{_text(caption)}</figcaption></figure>'
        for uri, caption in pictures
    )
