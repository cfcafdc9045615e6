"""Runs of `fold=full`. Such a run holds nothing out, so its decision rule comes from its cross-validated run."""

import shlex
from contextlib import suppress
from typing import NamedTuple

from cloudseg.config.hashing import hashes_of
from cloudseg.runs.fold import REMAKE
from cloudseg.runs.run import Run
from cloudseg.scoring.rule import Rule
from cloudseg.system.errors import CloudsegError, warn
from cloudseg.system.files import read_json, reading, write_json

VERSION = 1


class KeptRule(NamedTuple):
    """The content of `rule.json`, which lets the run predict alone once it is moved."""

    rule: Rule
    origin: str | None
    """The name of the run that it was fitted on. Without one it is the plain rule."""
    by_objects: bool
    """Whether the metric counts objects."""


def cross_validated(run: Run) -> Run | None:
    """The run whose out-of-fold predictions stand for this one's.

    That is the run itself. For `fold=full`, it is the scored run of the same experiment in the same folder.
    """
    if not run.is_full:
        return run
    contents = {name: value for name, value in run.contents.items() if name != "fold"}
    wanted = hashes_of(run.config, contents, run.data_hash, run.split_hash).run
    for file in sorted(run.path.absolute().parent.glob(f"*-{wanted[:10]}/run.json")):
        with suppress(CloudsegError):
            found = Run(file.parent, trust_code=run.trust_code)
            if found.hash == wanted and found.summary:
                return found
    return None


def keep_rule(run: Run) -> None:
    """Copy the cross-validated run's rule into this one's folder. A rule that is there stays if that run is gone."""
    origin = cross_validated(run)
    if origin and origin.summary:
        content = {"rule": origin.summary["rule"], "origin": origin.path.name}
    elif (run.path / "rule.json").exists():
        return
    else:
        content = {"rule": Rule.plain(len(run.catalog.classes), run.task).to_dict(run.catalog.classes), "origin": None}
    write_json(run.path / "rule.json", VERSION, content | {"by_objects": run.metric.by_objects})


def kept_rule(run: Run) -> KeptRule:
    """The rule in a run's folder, with a warning if it is the plain one."""
    path = run.path / "rule.json"
    if path.exists():
        with reading(path, f"Delete it. {REMAKE}"):
            content = read_json(path, VERSION, f"Delete it. {REMAKE}")
            kept = KeptRule(Rule.from_dict(content["rule"]), content["origin"], content["by_objects"])
    else:
        kept = KeptRule(Rule.plain(len(run.catalog.classes), run.task), None, run.metric.by_objects)
    if not kept.origin:
        plain = "the likeliest class" if run.catalog.exclusive else "a threshold of 0.5"
        warn(
            f"{run.path} has no fitted rule, so it uses {plain}, which can cost much of the score. Run the same "
            f"command with fold=all and {shlex.quote(f'output={run.path.parent}')}, and then with fold=full again."
        )
    return kept
