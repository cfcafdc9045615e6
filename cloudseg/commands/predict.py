"""`cloudseg predict`: masks for any images, as PNG files, RLE or polygons. The images are streamed."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from cloudseg.commands.flags import add_backend, add_overwrite, add_trust_code
from cloudseg.data.formats.images import SUFFIXES
from cloudseg.data.formats.rle_forms import form_of
from cloudseg.data.formats.rle_tables import RleTable
from cloudseg.data.image_arguments import find_images
from cloudseg.data.images.base import BadImage
from cloudseg.data.listing import NoImages, with_ids
from cloudseg.geometry.resize import Size, parse_tier, show_size
from cloudseg.inference.from_saved import segmenter_of
from cloudseg.inference.outputs.base import Subject, file_names
from cloudseg.inference.outputs.formats import OBJECT_WRITERS
from cloudseg.inference.outputs.png import PngMasks, overlay_jpeg
from cloudseg.packs.load import open_models
from cloudseg.runs.outputs import Output
from cloudseg.runs.saved import SavedModel
from cloudseg.scoring.evidence import Evidence
from cloudseg.scoring.rule import Decision
from cloudseg.submission.check import check
from cloudseg.submission.rows import Encoded, SubmissionRows, encoded, write_header_alone
from cloudseg.system.console import progress, say
from cloudseg.system.errors import CloudsegError, counted, refuse, some, warn
from cloudseg.system.files import write_bytes, writing

T = TypeVar("T")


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
    label_values: bool = False
    overwrite: bool = False
    format: str | None = None
    backend: str | None = None

    @property
    def as_table(self) -> bool:
        return self.out.suffix.lower() == ".csv"

    @property
    def as_objects(self) -> bool:
        return self.format in OBJECT_WRITERS

    @property
    def is_one_file(self) -> bool:
        return self.as_table or (self.format == "coco" and self.out.suffix.lower() == ".json" and not self.out.is_dir())

    @property
    def overlays(self) -> Path:
        return self.out.with_name(f"{self.out.stem}-overlays") if self.is_one_file else self.out / "overlays"


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL", help="a run or a pack; several are blended")
    parser.add_argument("--images", required=True, nargs="+", metavar="PATH", help="files, a folder or a pattern")
    parser.add_argument(
        "--out", required=True, type=Path, metavar="PATH", help="a folder, a .csv file, or COCO's .json file"
    )
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=["png", "rle", *OBJECT_WRITERS],
        help="(default: rle for a .csv, and else png)",
    )
    parser.add_argument("--overlay", action="store_true", help="also draw the masks over the images")
    parser.add_argument(
        "--size", metavar="HxW", help="or native (default: the submission's size for a .csv, and native for PNG files)"
    )
    parser.add_argument("--sample", type=Path, metavar="FILE", help="write the rows of this sample submission")
    parser.add_argument("--device", default="auto", help="cpu, cuda, cuda:1 or mps (default: the best there is)")
    parser.add_argument("--skip-bad", action="store_true", help="exit with 0 even if some images are unreadable")
    parser.add_argument("--label-values", action="store_true", help="write the values or colours of the training masks")
    add_backend(parser)
    add_overwrite(parser)
    add_trust_code(parser)


def run(arguments: Namespace) -> None:
    predict(Request(**vars(arguments)))


def predict(request: Request) -> None:
    _check_out(request)
    try:
        own = [request.overlays] if request.as_objects else [request.out, request.overlays]
        images = find_images(request.images, leave_out=own)
    except NoImages:
        model = open_models(request.models, request.trust_code)
        _output(request, model, []).check([request.out])
        if write_header_alone(request.sample, model.config.data, request.out):
            return
        raise
    model = open_models(request.models, request.trust_code)
    size = model.config.data.scoring_size if request.as_table else None
    size = parse_tier(request.size, "--size") if request.size else size
    output = _output(request, model, images.values())
    if request.as_table:
        _predict_table(request, model, with_ids(images, model.config.data.id_pattern), size, output)
    else:
        _predict_files(request, model, images, size, output)


def _output(request: Request, model: SavedModel, images: Iterable[Path]) -> Output:
    named = [path for path in map(Path, request.images) if path.is_file()]  # A list of images is an input too.
    data = [member.config.data for member in model.members]
    return Output(request.out, request.overwrite, data, [*images, *named])


def _predict_files(
    request: Request, model: SavedModel, images: dict[str, Path], size: Size | None, output: Output
) -> None:
    kind = OBJECT_WRITERS.get(request.format or "")
    writer = kind(request.out, model) if kind else PngMasks(request.out, model, request.label_values)
    subjects = list(map(Subject, images, file_names(list(images)), images.values()))
    files = [file for each in subjects for file in writer.files(each.name)]
    if clash := next((file for file in files if file.exists() and file.resolve() in output.inputs), None):
        raise CloudsegError(f"A mask would overwrite the image {clash}. Name another folder with --out.")
    output.check([*files, *writer.shared_files])

    def write(position: int, evidence: Evidence) -> None:
        writer.write(subjects[position], evidence)
        for file in writer.files(subjects[position].name):
            output.note(file)

    done, bad = _predict_each(request, model, images, size, output, write)
    writer.finish()
    for file in writer.shared_files:
        output.note(file)
    _report(request, len(done), bad, size)


def _predict_table(
    request: Request, model: SavedModel, images: dict[str, Path], size: Size | None, output: Output
) -> None:
    output.check([request.out])
    data = model.config.data
    ids = list(images)
    # Some competitions show a sample without rows until the notebook is scored.
    sample = request.sample if request.sample and next(RleTable(request.sample, data).rows([]), None) else None
    if sample:
        rows = SubmissionRows.following(RleTable(sample, data), ids, model.classes, lenient=request.skip_bad)
        rows.name_the_absent(sample)
    else:
        rows = SubmissionRows.without_sample(ids, model.classes, model.order, data)
    # A stack needs its neighbours, whether the sample names them or not.
    chosen = rows.images if data.frames == 1 else list(range(len(ids)))

    def encode(position: int, evidence: Evidence) -> list[Encoded]:
        return encoded(model.target, Decision(model.rule, evidence), data.order_or(model.order))

    done, bad = _predict_each(
        request, model, {ids[index]: images[ids[index]] for index in chosen}, size, output, encode
    )
    rles = {chosen[position]: parts for position, parts in done.items()}
    if sample:
        rows.name_the_absent(sample, bad)
    elif not request.sample:
        rows = replace(rows, lines=[line for line in rows.lines if line.image in rles])
    rows.write(request.out, lambda image, label: rles[image][label] if image in rles else Encoded(), form_of(data))
    output.note(request.out)
    if sample:
        check(request.out, sample, size, replace(data, objects=model.target.keeps_objects))
    _report(request, len(done), bad, size)


def _predict_each(
    request: Request,
    model: SavedModel,
    images: dict[str, Path],
    size: Size | None,
    output: Output,
    finish: Callable[[int, Evidence], T],
) -> tuple[dict[int, T], list[str]]:
    """What `finish` gives for each image that can be read, by its position, and the faults of the others."""
    paths = list(images.values())
    overlays = [request.overlays / f"{name}.jpg" for name in file_names(list(images))] if request.overlay else []
    output.check(overlays)
    segmenter = segmenter_of(model.on_backend(request.backend), request.device, request.trust_code)
    bad = list[str]()

    def finished(position: int, evidence: Evidence) -> tuple[int, T]:
        if overlays:
            write_bytes(overlays[position], overlay_jpeg(segmenter, paths[position], evidence))
            output.note(overlays[position])
        return position, finish(position, evidence)

    def skip(position: int, error: CloudsegError) -> None:
        is_named = isinstance(error, BadImage) and error.file == paths[position]
        bad.append(str(error) if is_named else f"{paths[position]}: {error}")

    done = dict(progress(segmenter.stream(paths, size, finished, skip), len(paths), "Predicting"))
    if not done:
        refuse(bad or ["the sample names none of them"], "the images", "Nothing was written.")
    return done, bad


def _report(request: Request, count: int, bad: list[str], size: Size | None) -> None:
    where = f"{show_size(size)}" if size else "each image's own size"
    say(f"Predicted {counted(count, 'image')} at {where}: {request.out}")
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
    if request.format and (request.format == "rle") != request.as_table:
        raise CloudsegError(
            f"--format rle writes a .csv file, and no other does; got --format {request.format} and {out}."
        )
    if request.label_values and (request.as_table or request.as_objects):
        raise CloudsegError(
            f"--label-values is for PNG files, and this writes {request.format or 'a table'}. Remove it."
        )
    if not request.format and out.suffix.lower() == ".json" and not out.is_dir():
        warn(f"{out} will be a folder of PNG masks. For a COCO file, add --format coco.")
    if request.as_objects:
        _check_for_objects(request)
    elif out.is_dir() if request.as_table else out.is_file() or (out.suffix.lower() in SUFFIXES and not out.is_dir()):
        raise CloudsegError(f"--out is a folder for PNG masks, or a file that ends in .csv; got {out}.")
    if request.sample and out.exists() and request.sample.exists() and out.samefile(request.sample):
        raise CloudsegError(f"--out would overwrite the sample, {out}. Name another file.")
    if not (request.as_table or request.as_objects) and any(
        Path(each).is_dir() and out.is_dir() and out.samefile(each) for each in request.images
    ):
        raise CloudsegError(f"--out is the folder of the images, {out}. Name another folder.")
    with writing(out):
        (out.parent if request.is_one_file else out).mkdir(parents=True, exist_ok=True)


def _check_for_objects(request: Request) -> None:
    out = request.out
    if request.size and parse_tier(request.size, "--size"):
        raise CloudsegError(f"--format {request.format} draws on each image at its own size. Remove --size.")
    is_a_file = out.is_file() or (out.suffix.lower() in (".json", ".geojson", ".txt") and not out.is_dir())
    if is_a_file and not request.is_one_file:
        wanted = (
            "a file that ends in .json, or a folder"
            if request.format == "coco"
            else "a folder, for a file for each image"
        )
        raise CloudsegError(f"With --format {request.format}, --out is {wanted}; got {out}.")
