"""`cloudseg predict`: masks for any images, as PNG files or as RLE. It streams, so memory does not grow."""

import glob
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cloudseg.data.formats.images import SUFFIXES, encode_image, encode_mask
from cloudseg.data.formats.rle_tables import RleTable, composed
from cloudseg.data.listing import list_images, natural, stem, with_ids
from cloudseg.data.pictures import fitted, overlay, with_legend
from cloudseg.geometry.resize import Size, parse_tier, show_size
from cloudseg.inference.intake import Decoder
from cloudseg.inference.load import open_models, segmenter_of
from cloudseg.inference.segmenter import Segmenter
from cloudseg.runs.saved import SavedModel
from cloudseg.scoring.evidence import Evidence
from cloudseg.scoring.rule import Decision
from cloudseg.submission.check import check
from cloudseg.submission.rows import SubmissionRows, encoded
from cloudseg.system.console import progress, say
from cloudseg.system.errors import CloudsegError, counted, refuse, some, warn
from cloudseg.system.files import replacing, writing

_OVERLAY_SIDE = (480, 1200)
"""The least and the most pixels along an overlay's longer side."""


@dataclass(frozen=True)
class Request:
    """The command's arguments."""

    models: Sequence[Path]
    images: Sequence[str]
    out: Path
    overlay: bool = False
    size: str | None = None
    sample: Path | None = None
    device: str = "auto"
    trust_code: bool = False
    skip_bad: bool = False

    @property
    def as_table(self) -> bool:
        return self.out.suffix.lower() == ".csv"

    @property
    def overlays(self) -> Path:
        return self.out.with_name(f"{self.out.stem}-overlays") if self.as_table else self.out / "overlays"


def find_images(places: Sequence[str], leave_out: Sequence[Path] = ()) -> dict[str, Path]:
    """The images that some files, folders, list files and patterns name, by their paths below a common folder."""
    files: list[Path] = []
    for place in places:
        path = Path(place).expanduser()
        if path.is_dir() or (path.is_file() and path.suffix.lower() in (".txt", ".lst")):
            found = list_images(path)
            if len(places) == 1:
                outputs = [each.resolve() for each in leave_out if each.resolve().is_relative_to(path.resolve())]
                return {name: file for name, file in found.items() if not _is_within(file, outputs)}
            files += found.values()
        elif path.exists():
            files.append(path)
        else:
            matches = [Path(each) for each in sorted(glob.glob(str(path), recursive=True), key=natural)]  # noqa: PTH207
            if not (matches := [each for each in matches if each.suffix.lower() in SUFFIXES]):
                raise CloudsegError(f"--images {place} names no image. Give a file, a folder, or a pattern in quotes.")
            files += matches
    files = [Path(os.path.abspath(file)) for file in files]  # noqa: PTH100
    top = os.path.commonpath([file.parent for file in files])
    return {composed(file.relative_to(top).as_posix()): file for file in files}


def _is_within(file: Path, folders: Sequence[Path]) -> bool:
    return any(file.parent.resolve().is_relative_to(folder) for folder in folders)


def predict(request: Request) -> None:
    _check_out(request)
    images = find_images(request.images, leave_out=[request.out, request.overlays])
    model = open_models(request.models, request.trust_code)
    images = with_ids(images, model.config.data.id_pattern) if request.as_table else images
    size = model.config.data.scoring_size if request.as_table else None
    size = parse_tier(request.size, "--size") if request.size else size
    ids = list(images)
    rows = _rows(request, model, ids) if request.as_table else None
    # A stack needs its neighbours, whether the sample names them or not.
    chosen = rows.images if rows and model.config.data.frames == 1 else list(range(len(ids)))
    paths = [images[ids[index]] for index in chosen]
    names = _file_names([ids[index] for index in chosen])
    segmenter = segmenter_of(model, request.device, request.trust_code)
    write_masks = _mask_writer(request.out, model, paths)

    def finish(position: int, evidence: Evidence) -> tuple[int, list[list[bytes]]]:
        if request.overlay:
            _write(request.overlays / f"{names[position]}.jpg", _overlay(segmenter, paths[position], evidence))
        if not rows:
            write_masks(names[position], evidence)
        return chosen[position], encoded(model.target, Decision(model.rule, evidence), model.order) if rows else []

    bad = list[str]()

    def skip(position: int, error: CloudsegError) -> None:
        bad.append(str(error) if str(paths[position]) in str(error) else f"{paths[position]}: {error}")

    rles = dict(progress(segmenter.stream(paths, size, finish, skip), len(paths), "Predicting"))
    if not rles:
        refuse(bad or ["the sample names none of them"], "the images", "Nothing was written.")
    if rows:
        _write_table(request, model, rows, rles, size)
    where = f"{show_size(size)}" if size else "each image's own size"
    say(f"Predicted {counted(len(rles), 'image')} at {where}: {request.out}")
    if request.overlay:
        say(f"Overlays: {request.overlays}")
    left = "have empty masks" if request.sample else "are left out"
    if bad and request.skip_bad:
        warn(f"Unreadable images {left}: {some(bad, 30)}.")
    else:
        refuse(bad, "the images", f"They {left}, and the rest are written. --skip-bad makes this a warning.")


def _check_out(request: Request) -> None:
    out = request.out
    if request.sample and not request.as_table:
        raise CloudsegError(f"--sample gives the rows of a table. End --out with .csv; got {out}.")
    if out.is_dir() if request.as_table else out.is_file() or (out.suffix.lower() in SUFFIXES and not out.is_dir()):
        raise CloudsegError(f"--out is a folder for PNG masks, or a file that ends in .csv; got {out}.")
    if request.sample and out.exists() and request.sample.exists() and out.samefile(request.sample):
        raise CloudsegError(f"--out would overwrite the sample, {out}. Name another file.")
    if not request.as_table and any(
        Path(each).is_dir() and out.is_dir() and out.samefile(each) for each in request.images
    ):
        raise CloudsegError(f"--out is the folder of the images, {out}. Name another folder.")
    with writing(out):
        (out.parent if request.as_table else out).mkdir(parents=True, exist_ok=True)


def _rows(request: Request, model: SavedModel, ids: list[str]) -> SubmissionRows:
    if request.sample:
        sample = RleTable(request.sample, model.config.data)
        if next(sample.rows([]), None):  # Some competitions show a sample without rows until the notebook is scored.
            return SubmissionRows.following(sample, ids, model.classes, lenient=request.skip_bad)
    return SubmissionRows.without_sample(ids, model.classes, model.order, model.config.data)


def _write_table(
    request: Request, model: SavedModel, rows: SubmissionRows, rles: dict[int, list[list[bytes]]], size: Size | None
) -> None:
    if not request.sample:
        rows = replace(rows, lines=[line for line in rows.lines if line.image in rles])
    rows.write(request.out, lambda image, label: rles[image][label] if image in rles else [], model.config.data.dialect)
    if request.sample and next(RleTable(request.sample, model.config.data).rows([]), None):
        check(request.out, request.sample, size, model.config.data)


def _file_names(ids: Sequence[str]) -> list[str]:
    """A name for each image's outputs, without an extension unless that alone tells two images apart."""
    inside = ["/".join(part for part in name.split("/") if part not in ("", ".", "..")) for name in ids]
    counts = Counter(stem(name).casefold() for name in inside)
    return [stem(name) if counts[stem(name).casefold()] == 1 else name for name in inside]


def _mask_writer(out: Path, model: SavedModel, images: Sequence[Path]) -> Callable[[str, Evidence], None]:
    """One class gives `NAME.png`, and several give `CLASS/NAME.png`. Either layout reads back as training masks.

    A multiclass model gives one image of class indices, and objects are numbered in 16 bits.
    """
    classes = model.classes
    folders = [re.sub(r'[\\/:*?"<>|\x00-\x1f]|^[. ]|[. ]$', "_", name) or "_" for name in classes]
    if len({name.casefold() for name in [*folders, "overlays"]}) <= len(folders):
        folders = [f"{number}-{name}" for number, name in enumerate(folders)]
    inputs = {image.resolve() for image in images}

    def write(name: str, evidence: Evidence) -> None:
        planes = model.target.as_images(Decision(model.rule, evidence))
        for folder, plane in zip(folders if len(planes) > 1 else [""], planes):
            file = out / folder / f"{name}.png"
            if file.resolve() in inputs:
                raise CloudsegError(f"A mask would overwrite the image {file}. Name another folder with --out.")
            _write(file, encode_mask(plane))

    return write


def _overlay(segmenter: Segmenter, path: Path, evidence: Evidence) -> bytes:
    masks = segmenter.rule.masks(evidence)
    pixels = Decoder.of(path).pixels(segmenter.intakes[0].reading, 1)
    size = fitted(pixels.shape[:2], int(np.clip(max(pixels.shape[:2]), *_OVERLAY_SIDE)))
    return encode_image(with_legend(overlay(pixels, masks, masks, size), segmenter.classes), "jpeg", 90)


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)
