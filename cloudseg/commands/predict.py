"""`cloudseg predict`: masks for any images, as PNG files, RLE or polygons. The images are streamed."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TypeVar

from cloudseg.commands.flags import add_input_flags, add_overwrite, add_trust_code
from cloudseg.commands.predict_request import Request, check_out, report
from cloudseg.commands.predict_volumes import predict_volumes
from cloudseg.data.files.image_arguments import find_images
from cloudseg.data.files.listing import NoImages, with_ids
from cloudseg.data.images.base import BadImage
from cloudseg.data.images.files import first_too_large
from cloudseg.geometry.resize import MAX_PIXELS, Size, parse_tier
from cloudseg.inference.band_objects import encoded_as_it_comes
from cloudseg.inference.bands import Bands
from cloudseg.inference.from_saved import segmenter_of
from cloudseg.inference.outputs.base import MaskWriter, Subject, file_names
from cloudseg.inference.outputs.formats import OBJECT_WRITERS
from cloudseg.inference.outputs.geotiff import GeoTiffWriter
from cloudseg.inference.outputs.png import PngMasks, overlay_jpeg, overlay_size
from cloudseg.inference.outputs.volumes import VOLUME_FORMATS
from cloudseg.packs.load import open_models
from cloudseg.runs.outputs import Output, note_written
from cloudseg.runs.saved import SavedModel
from cloudseg.scoring.evidence import Evidence
from cloudseg.submission.rows import Encoded, write_header_alone
from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError, refuse
from cloudseg.system.files import write_bytes
from cloudseg.system.progress import progress

T = TypeVar("T")


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL", help="a run or a pack; several are blended")
    parser.add_argument("--images", required=True, nargs="+", metavar="PATH", help="files, a folder or a pattern")
    parser.add_argument(
        "--out", type=Path, metavar="PATH", help="for the masks: a folder, a .csv file, or COCO's .json"
    )
    parser.add_argument(
        "--table", type=Path, metavar="FILE", help="a .csv of each class's area, objects, confidence and uncertainty"
    )
    parser.add_argument("--objects", action="store_true", help="give that table a row for each object")
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=["png", "rle", "geotiff", *OBJECT_WRITERS, *VOLUME_FORMATS],
        help="(default: rle for .csv, coco for .json, geotiff for huge images, nifti or tiff for volumes, else png)",
    )
    parser.add_argument("--overlay", action="store_true", help="also draw the masks over the images")
    parser.add_argument(
        "--size", metavar="HxW", help="or native (default: the submission's size for a .csv, and native for PNG files)"
    )
    parser.add_argument(
        "--sample",
        type=Path,
        metavar="FILE",
        help="write the rows of this sample submission, or the ids of this COCO file",
    )
    parser.add_argument("--device", default="auto", help="cpu, cuda, cuda:1 or mps (default: the best there is)")
    parser.add_argument("--skip-bad", action="store_true", help="exit with 0 even if some images are unreadable")
    parser.add_argument(
        "--label-values",
        action=BooleanOptionalAction,
        help="write the labels' own values, colours and ids (the default), or else indices",
    )
    add_input_flags(parser)
    add_overwrite(parser)
    add_trust_code(parser)


def run(arguments: Namespace) -> None:
    predict(Request.of(vars(arguments)))


def predict(request: Request) -> None:
    check_out(request)
    model = open_models(request.models, request.trust_code)
    try:
        (predict_volumes if model.has_volumes else _predict_images)(request, model)
    except NoImages:
        request.output([]).check([request.out])
        if request.only_measures or not write_header_alone(request.sample, model.config.data, request.out):
            raise
        note_written(request.out)


def _predict_images(request: Request, model: SavedModel) -> None:
    if request.format in VOLUME_FORMATS:
        raise CloudsegError(
            f"--format {request.format} is for a model of volumes, and this one takes images. Remove it."
        )
    own = [request.overlays] if request.as_objects else [request.out, request.overlays]
    images = find_images(request.images, own, model.members[0].reading.band_files)
    size = model.config.data.scoring_size if request.as_table else None
    size = parse_tier(request.size, "--size") if request.size else size
    output = request.output(images.values())
    if request.only_measures:
        done, bad = _predict_each(request, model, images, size, output, lambda *_: None)
        report(request, len(done), bad, size)
    elif request.as_table:
        _predict_table(request, model, with_ids(images, model.config.data.id_pattern), size, output)
    else:
        _predict_files(request, model, images, size, output)


def _predict_files(
    request: Request, model: SavedModel, images: dict[str, Path], size: Size | None, output: Output
) -> None:
    writer = _writer_for(request, model, list(images.values()), size)
    subjects = list(map(Subject, images, file_names(list(images)), images.values()))
    files = [file for each in subjects for file in writer.files(each.name)]
    if clash := next((file for file in files if file.exists() and file.resolve() in output.inputs), None):
        raise CloudsegError(f"A mask would overwrite the image {clash}. Name another folder with --out.")
    output.check([*files, *writer.shared_files])
    writer.expect(subjects, request.sample)

    def write(position: int, found: Evidence | Bands) -> None:
        if isinstance(found, Bands):
            writer.write_bands(subjects[position], found)
        else:
            writer.write(subjects[position], found)
        for file in writer.files(subjects[position].name):
            note_written(file)

    done, bad = _predict_each(request, model, images, size, output, write)
    writer.finish()
    for file in writer.shared_files:
        note_written(file)
    report(request, len(done), bad, size)


def _writer_for(request: Request, model: SavedModel, paths: list[Path], size: Size | None) -> MaskWriter:
    kind: type[MaskWriter] | None = (
        GeoTiffWriter if request.format == "geotiff" else OBJECT_WRITERS.get(request.format or "")
    )
    large = None if size or (kind and kind.takes_bands) else first_too_large(paths, model.members[0].reading)
    if large and request.format:
        raise CloudsegError(
            f"{large} is over the limit of {MAX_PIXELS:,} pixels for --format {request.format}. "
            "Use --format geotiff, geojson or rle."
        )
    if large:
        say(f"{large} is too large for a PNG file, so the masks are written as tiled TIFF files.")
        kind = GeoTiffWriter
    return (kind or PngMasks)(request.out, model, request.label_values is not False)


def _predict_table(
    request: Request, model: SavedModel, images: dict[str, Path], size: Size | None, output: Output
) -> None:
    output.check([request.out])
    data = model.config.data
    ids = list(images)
    rows = request.rows(model, ids)
    # A stack needs its neighbours, whether the sample names them or not.
    chosen = rows.images if data.frames == 1 else list(range(len(ids)))

    def encode(position: int, found: Evidence | Bands) -> list[Encoded]:
        return encoded_as_it_comes(model.target, model.rule, found, data.order_or(model.order))

    done, bad = _predict_each(
        request, model, {ids[index]: images[ids[index]] for index in chosen}, size, output, encode
    )
    request.write_table(model, rows, {chosen[position]: parts for position, parts in done.items()}, bad, size)
    note_written(request.out)
    report(request, len(done), bad, size)


def _predict_each(
    request: Request,
    model: SavedModel,
    images: dict[str, Path],
    size: Size | None,
    output: Output,
    finish: Callable[[int, Evidence | Bands], T],
) -> tuple[dict[int, T], list[str]]:
    """What `finish` gives for each image that can be read, by its position, and the faults of the others."""
    ids, paths = list(images), list(images.values())
    overlays = [request.overlays / f"{name}.jpg" for name in file_names(list(images))] if request.overlay else []
    output.check(overlays)
    segmenter = segmenter_of(
        model.as_asked(request.backend, request.slide, request.any_values), request.device, request.trust_code
    )
    bad = list[str]()

    def finished(position: int, found: Evidence | Bands) -> tuple[int, T]:
        if overlays and isinstance(found, Bands):
            found.small_size = overlay_size(found.size)
        has_two_uses = table and not request.only_measures
        with found.again() if has_two_uses and isinstance(found, Bands) else nullcontext(found) as repeated:
            result = finish(position, found)
            if table:
                table.add_image(position, ids[position], paths[position], repeated)
        if overlays:
            evidence = found.small if isinstance(found, Bands) else found
            write_bytes(overlays[position], overlay_jpeg(segmenter, paths[position], evidence, model.colours))
            note_written(overlays[position])
        return position, result

    def skip(position: int, error: CloudsegError) -> None:
        is_named = isinstance(error, BadImage) and error.file == paths[position]
        bad.append(str(error) if is_named else f"{paths[position]}: {error}")

    with request.measuring(model, output) as table:
        done = dict(progress(segmenter.stream(paths, size, finished, skip, finished), len(paths), "Predicting"))
        if not done:
            refuse(bad or ["the sample names none of them"], "the images", "Nothing was written.")
    return done, bad
