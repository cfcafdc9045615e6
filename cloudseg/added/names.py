"""Names for `data.extra` and `data.pseudo` in tables. A run's identity has only the hashes of what they point to."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cloudseg.runs.run import Run


class _Added(NamedTuple):
    digest: str
    typed: str
    """The last part of the path that the run was given."""


def added_data(run: Run) -> dict[str, _Added]:
    """The run's values of those keys. `name_added_data` turns them into text, once all the runs are known."""
    data = run.config.data
    contents = run.identity.contents
    found = {}
    if data.extra and contents.extra:
        found["data.extra"] = _Added(contents.extra, "+".join(Path(each).name for each in data.extra))
    if data.pseudo and (digest := contents.pseudo):
        teacher_hash, name = digest.partition("-")[0], Path(data.pseudo).name
        found["data.pseudo"] = _Added(digest, teacher_hash if name.rpartition("-")[2] == teacher_hash else name)
    return found


def name_added_data(experiments: Sequence[dict[str, Any]]) -> None:
    """Give the same data the same name in every experiment. Where one name meant different data, add the hashes."""
    for key in ("data.extra", "data.pseudo"):
        having = [each for each in experiments if each.get(key)]
        names = {each[key].digest: each[key].typed for each in reversed(having)}
        uses = Counter(names.values())
        for each in having:
            digest = each[key].digest
            each[key] = names[digest] if uses[names[digest]] == 1 else f"{names[digest]}@{digest}"
