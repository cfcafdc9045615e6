"""`experiment=auto` with more and more time. Its score should never fall by more than its noise."""

from itertools import pairwise

from benchmarks.attempts import Attempts
from cloudseg.system.console import table

_SETS = "kvasir", "camvid", "tgs-salt", "clouds-small"
_MINUTES = 1, 5, 15, 45


def climbing(attempts: Attempts) -> str:
    rows = []
    for name in attempts.found(_SETS):
        curve = [attempts.today(name, minutes) for minutes in _MINUTES]
        falls = any(before.score - after.score > after.error for before, after in pairwise(filter(None, curve)))
        rows.append([name, *(str(each or "failed") for each in curve), "yes" if falls else "no"])
    return table(["data", *(f"{minutes} min" for minutes in _MINUTES), "falls by over a standard error"], rows)
