"""`experiment=auto` under metrics of objects, beside the last release."""

from benchmarks.attempts import Attempts
from benchmarks.releases import LAST_VERSION
from benchmarks.sets import MINUTES, NUCLEI_FOLDS
from cloudseg.system.console import table

_SETS = "carparts", "monuseg-objects", "pennfudan-objects", "potholes-objects", "facades-objects"
_LONG = 30
_PRESET = "dsb2018", 15


def object_scores(attempts: Attempts) -> str:
    """The nuclei's rival is the release's hand-made preset, with the time that it was made for."""
    rows = [[name, attempts.today(name, MINUTES), attempts.released(name, MINUTES)] for name in attempts.found(_SETS)]
    rows += [[name, attempts.today(name, _LONG), "not run"] for name in attempts.found(_SETS[:1])]
    preset, minutes = _PRESET
    for name in attempts.found(NUCLEI_FOLDS):
        rows.append([name, attempts.today(name, MINUTES), attempts.released(name, minutes, preset)])
    return table(["data", "auto", LAST_VERSION], [[str(each or "failed") for each in row] for row in rows])
