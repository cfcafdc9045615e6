"""A pack's model card: what it predicts, from what, how well, and how it was trained."""

import re
from collections.abc import Callable, Sequence

from cloudseg.geometry.resize import show_size
from cloudseg.runs.ensemble import Ensemble
from cloudseg.runs.run import Run
from cloudseg.runs.saved import SavedMember
from cloudseg.scoring.summary import summarise
from cloudseg.system.errors import counted, printable


def _literal(text: str, fence: int = 1) -> str:
    """Markdown that shows a user's text as it is."""
    ticks = "`" * max(fence, 1 + max(map(len, re.findall("`+", text)), default=0))
    text = printable(text)
    return f"{ticks}sh\n{text}\n{ticks}" if fence > 1 else f"{ticks} {' '.join(text.splitlines())} {ticks}"


def model_card(ensemble: Ensemble, members: Sequence[SavedMember], command_of: Callable[[Run], str]) -> str:
    lead = ensemble.lead
    config = lead.config
    stored = lead.summary if ensemble.is_scored else None
    summary = stored or summarise(ensemble.scores, config.metric, config.data.scoring_size)
    trust = " --trust-code" * any(member.code_digests for member in members)
    frames = f", in stacks of {config.data.frames} frames" * (config.data.frames > 1)
    lines = [
        "# A cloudseg model",
        "",
        f"- Classes: {', '.join(map(_literal, lead.catalog.classes))}",
        f"- Input: {members[0].reading}{frames}, at any size",
        f"- Score: {_literal(config.metric)} {summary['score']:.4f} (standard error {summary['standard_error']:.4f}), "
        f"out of fold on {counted(summary['images'], 'image')}, at {show_size(config.data.scoring_size)} size",
        f"- Runs on: {'ONNX Runtime' if members[0].graphs else 'torch'}",
        "",
        _literal(f"cloudseg predict THIS_FOLDER --images FOLDER --out submission.csv{trust}", fence=3),
        "",
        "## Training",
    ]
    for run in ensemble.runs:
        folds = counted(len(run.finished_folds), "fold")
        lines += ["", f"The mean of {folds} at {run.config.resize}, from:", "", _literal(command_of(run), fence=3)]
    return "\n".join(lines) + "\n"
