"""`cloudseg errors --labels`: print and draw the labels that look wrong, and the sweep that leaves them out."""

import json
import shlex
import textwrap
from collections.abc import Sequence
from pathlib import Path

from cloudseg.comparison.errors import Errors
from cloudseg.comparison.gallery import how_many
from cloudseg.comparison.labels.suspects import LIKELY, Suspect, suspects
from cloudseg.comparison.report import write_labels_report
from cloudseg.config.overrides import spelt
from cloudseg.overrides.spelling import overrides_of
from cloudseg.runs.outputs import in_place_of_ours
from cloudseg.runs.run import Run
from cloudseg.system.console import say, table
from cloudseg.system.errors import CloudsegError, counted, warn
from cloudseg.system.files import csv_text, write_text

_PRINTED = 20
_FEWEST_SHOWN = 5
_DRAWN_BEYOND = 24
"""The page goes on past the suspects, so that a reader sees where the mistakes end."""
_LONGEST_SETTING = 2000
"""Characters. A longer command is written to a file, and not printed."""


def show_suspects(run: Run, csv: Path | None, as_json: bool) -> None:
    errors = Errors.of(run)
    ranked = suspects(errors)
    rows = [
        {"image": each.image, "suspicion": round(each.suspicion, 4), "kind": each.kind, "detail": each.detail}
        | {"suspect": each.suspicion >= LIKELY}
        for each in ranked
    ]
    if csv:
        write_text(csv, csv_text([rows[0].keys(), *(row.values() for row in rows)]))
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    likely = [each for each in ranked if each.suspicion >= LIKELY]
    headline = _headline(errors, len(likely))
    shown = ranked[: min(len(likely), _PRINTED) or _FEWEST_SHOWN]
    say(textwrap.fill(headline, 100))
    say(f"\nThe {len(shown)} most suspect:" if len(shown) != len(likely) else "")
    cells = [[each.image, each.finding, f"{each.suspicion:.2f}"] for each in shown]
    say(table([errors.noun, "what looks wrong", "suspicion"], cells, 2) + "\n")
    if csv:
        say(f"Every {errors.noun}: {csv}")
    try:
        drawn = ranked[: min(len(likely) + _DRAWN_BEYOND, how_many(errors.scores.catalog))]
        write_labels_report(errors, headline, {each.place: each.card for each in drawn}, run.folder.labels_report)
        say(f"Pictures: {run.folder.labels_report}")
        if len(set(errors.scores.folds)) == 1:
            say(_of_one_fold(run))
        elif likely:
            _offer_the_sweep(run, likely)
    except CloudsegError as error:  # Runs are often read from a read-only copy.
        warn(f"No report was written. {error}")


def _headline(errors: Errors, count: int) -> str:
    held_out, total = len(errors.scores.catalog), len(errors.run.catalog)
    rest = f" The other {total - held_out:,} were not held out." if total > held_out else ""
    found = f"{count:,} {'has a label that looks' if count == 1 else 'have labels that look'} wrong"
    return f"Of {counted(held_out, f'held-out {errors.noun}')}, {found if count else 'none stands out'}.{rest}"


def _of_one_fold(run: Run) -> str:
    """Leaving its suspects out of training would change nothing."""
    settings = f"{'data.validation=null ' if run.config.data.validation else ''}fold=all"
    return (
        f"\nThe model may be the one that is wrong, so look first. These {run.catalog.noun}s are held out, so their "
        f"labels touch only the score.\nTo judge the labels that the model learns from, train with {settings}."
    )


def _offer_the_sweep(run: Run, likely: Sequence[Suspect]) -> None:
    before = run.config.trainer.exclude
    after = list(dict.fromkeys([*before, *(each.image for each in likely)]))
    setting = f"trainer.exclude={spelt(before)},{spelt(after)}"
    kept = [each for each in overrides_of(run, here=True) if not each.startswith("trainer.exclude=")]
    # Names are in single quotes, which are hard to edit within the shell's single quotes.
    quoted = shlex.quote(setting) if set(setting) & set('"$`\\!') else f'"{setting}"'
    command = f"{shlex.join(['cloudseg', 'train', '-m', *kept])} {quoted}"
    if len(setting) > _LONGEST_SETTING:
        with in_place_of_ours(script := run.path / "without-suspects.sh"):
            write_text(script, command + "\n")
        command = shlex.join(["sh", str(script)])
    say(
        "\nThe model may be the one that is wrong, so look first, and drop the sound ones from the list. This trains "
        f"without the rest,\nscores the same held-out {run.catalog.noun}s, and says whether that helped:\n  {command}"
    )
