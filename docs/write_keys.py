"""`make docs`: write the tables of keys in configuration.md from the schema."""

import inspect
from pathlib import Path

from cloudseg.config.keys import settings
from cloudseg.config.overrides import spelt
from cloudseg.config.reference import SECTIONS, meanings
from cloudseg.overrides.compose import to_config

PAGE = Path(__file__).with_name("configuration.md")
_MARK = "<!-- `make docs` writes the rest of this page from cloudseg/config/. -->\n"
_BY_THEIR_RESULT = "data.", "folds", "cache.codec", "cache.quality"
"""The hash covers what these keys lead to."""


def written() -> str:
    keys = settings(to_config(["data=generic"]))

    def row(name: str, meaning: str) -> str:
        key = keys[name]
        is_a_table = isinstance(key.value, list) and any(isinstance(each, dict) for each in key.value)
        text = key.value if isinstance(key.value, str) else spelt(key.value)
        default = "" if key.value in (None, "", [], {}) or is_a_table else f"`{text}`"
        return f"| `{name}`{'' if key.hashed or name.startswith(_BY_THEIR_RESULT) else ' *'} | {default} | {meaning} |"

    lines = [PAGE.read_text("utf-8").partition(_MARK)[0] + _MARK]
    for section, kind in SECTIONS.items():
        lines += [f"### {section}", "", " ".join(str(inspect.getdoc(kind)).split()), ""] if section else []
        lines += ["| key | default | meaning |", "|---|---|---|"]
        lines += [*(row(*each) for each in meanings(section).items()), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(written(), "utf-8")
