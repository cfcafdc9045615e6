"""Runs of `fold=full`. Such a run holds nothing out, so its decision rule comes from its cross-validated run."""

import shlex
from contextlib import suppress
from typing import NamedTuple

from cloudseg.config.hashing import hashes_of
from cloudseg.runs.fold import REMAKE
from cloudseg.runs.run import Run
from cloudseg.scoring.rule import Rule
from cloudseg.system.errors import CloudsegError, counted, warn
from cloudseg.system.files import read_json, reading, write_json

VERSION = 1


class KeptRule(NamedTuple):
    """The content of `rule.json`, which lets the run predict alone once it is moved."""

    rule: Rule
    origin: str | None
    """The run and the folds that it was fitted on. Without one it is the plain rule."""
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


def keep_rule(run: Run) -> KeptRule:
    """Copy the cross-validated run's rule into this one's folder. A rule that is there stays if that run is gone."""
    kept = rule_of(run)
    content = {"rule": kept.rule.to_dict(run.catalog.classes), "origin": kept.origin, "by_objects": kept.by_objects}
    stored = read_json(run.rule_file, VERSION, REMAKE) if run.rule_file.exists() else {}
    if any(stored.get(name) != value for name, value in content.items()):
        write_json(run.rule_file, VERSION, content)
    return kept


def rule_of(run: Run) -> KeptRule:
    """The cross-validated run's rule, or else the one that was kept, or else the plain one with a warning."""
    path = run.rule_file
    if path.exists():
        with reading(path, f"Delete it. {REMAKE}"):
            content = read_json(path, VERSION, f"Delete it. {REMAKE}")
            kept = KeptRule(Rule.from_dict(content["rule"]), content["origin"], content["by_objects"])
    else:
        kept = KeptRule(Rule.plain(len(run.catalog.classes), run.family), None, run.metric.by_objects)
    if (origin := cross_validated(run)) and origin.summary:
        folds = counted(len(origin.scored_folds), "fold")
        return kept._replace(rule=Rule.from_dict(origin.summary["rule"]), origin=f"{origin.path.name} ({folds})")
    if not kept.origin:
        plain = "the likeliest class" if run.catalog.target.exclusive else "a threshold of 0.5"
        warn(
            f"{run.path} has no fitted rule, so it uses {plain}, which can cost much of the score. Run the same "
            f"command with fold=all and {shlex.quote(f'output={run.path.parent}')}, and then with fold=full again."
        )
    return kept
