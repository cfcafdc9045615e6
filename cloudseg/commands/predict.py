"""`cloudseg predict`: masks for any images, as PNG files or as RLE. It streams, so memory does not grow."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cloudseg.commands.flags import add_trust_code
from cloudseg.data.formats.images import SUFFIXES
from cloudseg.data.formats.rle_tables import RleTable
from cloudseg.data.image_arguments import find_images
from cloudseg.data.images.base import BadImage
from cloudseg.data.listing import with_ids
from cloudseg.geometry.resize import Size, parse_tier, show_size
from cloudseg.inference.from_saved import segmenter_of
from cloudseg.inference.mask_files import file_names, mask_writer, overlay_jpeg
from cloudseg.packs.load import open_models
from cloudseg.runs.saved import SavedModel
from cloudseg.scoring.evidence import Evidence
from cloudseg.scoring.rule import Decision
from cloudseg.submission.check import check
from cloudseg.submission.rows import SubmissionRows, encoded
from cloudseg.system.console import progress, say
from cloudseg.system.errors import CloudsegError, counted, refuse, some, warn
from cloudseg.system.files import write_bytes, writing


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


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL", help="a run or a pack; several are blended")
    parser.add_argument("--images", required=True, nargs="+", metavar="PATH", help="files, a folder or a pattern")
    parser.add_argument("--out", required=True, type=Path, metavar="PATH", help="a folder, or a .csv file")
    parser.add_argument("--overlay", action="store_true", help="also draw the masks over the images")
    parser.add_argument(
        "--size", metavar="HxW", help="or native (default: the submission's size for a .csv, and native for PNG files)"
    )
    parser.add_argument("--sample", type=Path, metavar="FILE", help="write the rows of this sample submission")
    parser.add_argument("--device", default="auto", help="cpu, cuda, cuda:1 or mps (default: the best there is)")
    parser.add_argument("--skip-bad", action="store_true", help="exit with 0 even if some images are unreadable")
    add_trust_code(parser)


def run(arguments: Namespace) -> None:
    predict(Request(**vars(arguments)))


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
    names = file_names([ids[index] for index in chosen])
    segmenter = segmenter_of(model, request.device, request.trust_code)
    write_masks = mask_writer(request.out, model, paths)

    def finish(position: int, evidence: Evidence) -> tuple[int, list[list[bytes]]]:
        if request.overlay:
            write_bytes(request.overlays / f"{names[position]}.jpg", overlay_jpeg(segmenter, paths[position], evidence))
        if not rows:
            write_masks(names[position], evidence)
        return chosen[position], encoded(model.target, Decision(model.rule, evidence), model.order) if rows else []

    bad = list[str]()

    def skip(position: int, error: CloudsegError) -> None:
        is_named = isinstance(error, BadImage) and error.file == paths[position]
        bad.append(str(error) if is_named else f"{paths[position]}: {error}")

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
