"""A pack's model card: what it predicts, from what, how well, and how it was trained."""

import re
from collections.abc import Callable, Mapping

from cloudseg.blending.choice import ChosenBlend
from cloudseg.packs.onnx_description import beyond_the_program, input_shape
from cloudseg.runs.run import Run
from cloudseg.runs.saved import SavedModel
from cloudseg.system.console import byte_size
from cloudseg.system.errors import counted, printable, some
from cloudseg.system.threads import cores


def _literal(text: str, fence: int = 1) -> str:
    """Markdown that shows a user's text as it is."""
    ticks = "`" * max(fence, 1 + max(map(len, re.findall("`+", text)), default=0))
    text = printable(text)
    return f"{ticks}sh\n{text}\n{ticks}" if fence > 1 else f"{ticks} {' '.join(text.splitlines())} {ticks}"


def _score(choice: ChosenBlend) -> str:
    summary = choice.summary
    if not summary:
        return "none, since fold=full holds nothing out"
    score = (
        f"{_literal(summary.metric)} {summary.score:.4f} (standard error {summary.standard_error:.4f}), "
        f"{'on the validation split of' if choice.runs[0].config.data.validation else 'out of fold on'} "
        f"{counted(summary.images, choice.runs[0].catalog.noun)}, at {summary.scoring_size} size"
    )
    if summary.absent:
        score += f". It is partial, without {_literal(some(summary.absent))}"
    if summary.unrelated:
        score += ". Some of those images have relatives in training, so it is too high"
    score = ". ".join([score, *(each.rstrip(".") for each in choice.runs[0].caveats)])
    if choice.borrowing:
        return f"none, since fold=full holds nothing out. With the same experiment's folds in its place: {score}"
    return score


def _without_cloudseg(model: SavedModel) -> list[str]:
    lines = ["", "## Without cloudseg", ""]
    for member in model.members:
        file = member.graphs[0].file
        shape = ", ".join(str(length or name) for length, name in zip(input_shape(file), "NCHW"))
        tier = "its own size" if member.config.resize == "native" else member.config.resize
        cut = "" if member.config.tiles.mode == "none" else ", and cut into tiles"
        lines.append(
            f"- The graphs in `{file.parent.name}` take `images`: uint8 of the shape ({shape}), from 0 to 255 and not "
            f"normalised. Each image is first brought to {tier}{cut}."
        )
    lines += [
        "- They give `probabilities`, float32 at the input's size, with a plane for each class in the order above.",
        "- Each graph's metadata has `classes`, `input`, `rule` and `weights`, as JSON.",
        "",
    ]
    if lacking := beyond_the_program(model):
        return [*lines, f"Making that input needs {lacking}. `cloudseg predict` does that, and applies the rule."]
    if words := model.target.task.extra_words:
        lines += [words, ""]
    words = (
        "`predict.py` needs only `onnxruntime`, `numpy` and `opencv-python`, and `tifffile` for TIFF files. It holds "
        "each image whole in memory, and refuses one for which it would not give the masks of `cloudseg predict`. "
        "Once imported, `predict(list(open_pack(FOLDER)), ARRAY)` gives them."
    )
    return [*lines, words, "", _literal("python THIS_FOLDER/predict.py THIS_FOLDER IMAGE PREFIX", fence=3)]


def show_times(seconds: Mapping[str, float]) -> str:
    return ", and ".join(f"{1000 * each:,.0f} ms in {name}" for name, each in seconds.items())


def model_card(
    choice: ChosenBlend,
    model: SavedModel,
    command_of: Callable[[Run], str],
    size: int,
    seconds: Mapping[str, float] | None,
) -> str:
    """`size` is that of the model's files. `seconds` are those of one case, by precision, if they were measured."""
    lead, members = choice.runs[0], model.members
    config = lead.config
    trust = " --trust-code" if any(member.code_digests for member in members) else ""
    frames = f", in stacks of {config.data.frames} frames" if config.data.frames > 1 else ""
    files, cpu = lead.catalog.kind.case_files(), f"{counted(cores(), 'core')} of the CPU that packed it"
    lines = [
        "# A cloudseg model",
        "",
        f"- Classes: {', '.join(map(_literal, lead.catalog.classes))}",
        f"- Input: {members[0].reading}{frames}. `cloudseg predict` brings them to the model's size",
        f"- Score: {_score(choice)}",
        f"- Runs on: {'ONNX Runtime' if members[0].graphs else 'torch'}",
        f"- Size: {byte_size(size)}",
        *([f"- Time for one {files.noun}: {show_times(seconds)}, on {cpu}"] if seconds else []),
        "",
        _literal(f"cloudseg predict THIS_FOLDER --images FOLDER --out {files.usual_out}{trust}", fence=3),
        *(_without_cloudseg(model) if members[0].graphs else []),
        "",
        "## Training",
    ]
    total = sum(member.mask_weight for member in members)
    for run, member in zip(choice.runs, members):
        what = (
            f"The mean of {counted(len(run.finished_folds), 'fold')}" if run.holds_out else "One model of every image"
        )
        what += ", after a final stretch on every image," if run.folder.has_stretched else ""
        share = f", with {member.mask_weight / total:.0%} of the masks' weight" if len(members) > 1 else ""
        lines += ["", f"{what} at {run.config.resize}{share}, from:", "", _literal(command_of(run), fence=3)]
    return "\n".join(lines) + "\n"
