"""`experiment=auto` beside that of the last release, and beside any hand-made preset for the same data."""

from benchmarks.attempts import Attempts
from benchmarks.releases import LAST_VERSION
from benchmarks.sets import AUTO_SETS, MINUTES, SETS
from cloudseg.system.console import table

PRESETS = {"clouds-small": "instant", "tgs-salt": "tgs_salt", "nuclei-objects": "dsb2018"}


def _row(attempts: Attempts, name: str) -> list[str]:
    preset = PRESETS.get(name)
    today, released = attempts.today(name, MINUTES), attempts.released(name, MINUTES)
    error = f"{today.error:.3f}" if today and today.error else ""  # One group has no spread.
    cells = [today.model.lower(), str(today), error] if today else ["", "failed", ""]
    given = [f"experiment={preset}", *attempts.same_folds(name)]
    by_hand = f"{attempts.pasted(name, MINUTES, preset, given) or 'failed'}, by {preset}" if preset else ""
    return [
        name,
        "test" if "data.test" in SETS[name].settings else "held out",
        *cells,
        str(released or "failed"),
        by_hand,
    ]


def auto(attempts: Attempts) -> str:
    header = ["data", "scored on", "model", "auto", "its standard error", LAST_VERSION, "by hand"]
    return table(header, [_row(attempts, name) for name in attempts.found(list(AUTO_SETS))])
