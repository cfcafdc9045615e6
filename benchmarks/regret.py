"""How far the plan that the trials choose is behind the best candidate, when each gets all the minutes and no trial."""

import json
import re
import tempfile

from benchmarks.attempts import Attempts
from benchmarks.sets import MINUTES, SETS
from cloudseg.overrides.presets import unplanned
from cloudseg.planning.auto import Planning
from cloudseg.planning.plan import overrides_of
from cloudseg.planning.schedule import scheduled
from cloudseg.system.console import table

NAMES = "tgs-salt", "nuclei-objects", "lanes", "membranes", "camvid", "dubai"


def candidates(attempts: Attempts, name: str) -> dict[str, list[str]]:
    """Each one's settings. They are kept, since the sizes follow the machine's speed at that moment."""
    path = attempts.file(f"{name} candidates", "json")
    if not path.exists():
        with tempfile.TemporaryDirectory() as cache:
            planning = Planning()
            given = [f"data.root={attempts.root(name)}", f"cache.dir={cache}", *SETS[name].settings.split()]
            config, settled, implied = unplanned([*given, f"trainer.max_minutes={MINUTES}"], planning.stores.discover)
            brief = planning.brief(config, settled)
        plans = {each.name: scheduled(each, brief.budget).choices for each in brief.candidates(brief.budget)}
        path.write_text(json.dumps({label: [*implied, *overrides_of(each)] for label, each in plans.items()}))
    return dict(json.loads(path.read_text()))


def _row(attempts: Attempts, name: str) -> list[str]:
    """The chosen one is not run again."""
    if not (chosen := attempts.today(name, MINUTES)):
        return [name, "failed", "", ""]
    found = candidates(attempts, name)
    plan = chosen.plan or next(iter(found))  # Without trials, the first one runs.
    others = {
        label: attempts.pasted(name, MINUTES, label, settings)
        for label, settings in found.items()
        if _but_for_its_size(label) != _but_for_its_size(plan)
    }
    best = max([chosen.score, *(each.score for each in others.values() if each)])
    rivals = "; ".join(f"{label}: {each or 'failed'}" for label, each in others.items())
    return [name, f"{plan}: {chosen}", rivals, f"{best - chosen.score:.3f}"]


def _but_for_its_size(label: str) -> str:
    return re.sub(r"\d+x\d+", "", label)


def regret(attempts: Attempts) -> str:
    return table(
        ["data", "chosen", "the others in full", "behind by"], [_row(attempts, name) for name in attempts.found(NAMES)]
    )
