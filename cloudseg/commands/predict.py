"""`cloudseg predict`: masks for any cases, as files, RLE or polygons. The cases are streamed."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cloudseg.commands.flags import add_input_flags, add_overwrite, add_trust_code
from cloudseg.commands.predict_request import Request, check_out, report
from cloudseg.data.files.listing import NoImages
from cloudseg.data.images.files import first_too_large
from cloudseg.data.labels.annotations.maps import crs_named
from cloudseg.geometry.resize import Size, parse_tier
from cloudseg.geometry.spacing import METRES, lengths_from
from cloudseg.inference.bands import Bands
from cloudseg.inference.cases import wanted_cases
from cloudseg.inference.from_saved import segmenter_of
from cloudseg.inference.outputs.subject import Subject, overlay_size
from cloudseg.kinds import all_kinds
from cloudseg.packs.load import open_models
from cloudseg.runs.outputs import Destination, note_written
from cloudseg.runs.saved import SavedModel
from cloudseg.scoring.evidence import Evidence
from cloudseg.submission.rows import write_header_alone
from cloudseg.system.archives import as_folder, is_zip
from cloudseg.system.errors import CloudsegError, refuse, result_or_error, some, warn
from cloudseg.system.files import write_bytes
from cloudseg.system.progress import progress
from cloudseg.system.sampling import spread

_LOOKED_AT = 100


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL", help="a run or a pack; several are blended")
    parser.add_argument("--images", required=True, nargs="+", metavar="PATH", help="files, a folder or a pattern")
    parser.add_argument(
        "--out", type=Path, metavar="PATH", help="for the masks: a folder, a .zip or .csv file, or COCO's .json"
    )
    parser.add_argument(
        "--table", type=Path, metavar="FILE", help="a .csv of each class's area, objects, confidence and uncertainty"
    )
    parser.add_argument("--objects", action="store_true", help="give that table a row for each object")
    parser.add_argument("--min-size", metavar="SIZE", help="leave smaller objects out of it: pixels, or as 20um2")
    parser.add_argument("--pixel-size", metavar="LENGTH", help="for images that give none, as 5nm or 0.5x0.25um")
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=["rle", *dict.fromkeys(form for kind in all_kinds() for form in kind.case_files().formats)],
        help="(default: rle for .csv, coco for .json, geotiff for huge images, nifti or tiff for volumes, else png)",
    )
    parser.add_argument("--crs", metavar="EPSG:N", help="for GeoJSON of maps (default: longitude and latitude)")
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
    if request.pixel_size:
        if not lengths_from(request.pixel_size, model.kind.axes):
            raise CloudsegError(
                f"--pixel-size is a length with its unit, as 5nm, or one for each of the {model.kind.axes} axes with x "
                f"between them; got {request.pixel_size}. The units are {', '.join(METRES)}."
            )
        model = model.with_spacing(request.pixel_size)
    try:
        _predict_cases(request, model)
    except NoImages:
        request.output([]).check([request.out])
        if request.only_measures or not write_header_alone(request.sample, model.config.data, request.out):
            raise
        note_written(request.out)


def _predict_cases(request: Request, model: SavedModel) -> None:
    files, data = model.kind.case_files(), model.config.data
    if request.format not in (None, "rle", *files.formats):
        raise CloudsegError(
            f"--format {request.format} is not for {files.noun}s, which this model takes. "
            f"Use {', '.join(files.formats)} or rle."
        )
    own = [request.overlays] if request.as_objects else [request.out, request.overlays]
    subjects = files.find(request.images, data, model.members[0].reading, own, request.as_table)
    if request.pixel_size:
        _warn_of_own_spacings(subjects, model)
    size = data.scoring_size if request.as_table else None
    size = parse_tier(request.size, "--size") if request.size else size
    job = _Job(request, model, size, request.output(file for each in subjects for file in each.files))
    if request.only_measures:
        done, bad = job.each(subjects, lambda *_: None)
    else:
        done, bad = (job.to_table if request.as_table else job.to_files)(subjects)
    report(request, len(done), list(bad.values()), size, files.noun)


def _warn_of_own_spacings(subjects: list[Subject], model: SavedModel) -> None:
    typed = sorted(model.config.data.typed_spacing(model.kind.axes) or ())
    found = {each.id: result_or_error(partial(each.spacing, model)) for each in spread(subjects, _LOOKED_AT)}
    if own := [
        name for name, each in found.items() if isinstance(each, list) and not np.allclose(sorted(each), typed, 1e-3, 0)
    ]:
        warn(f"--pixel-size is not used for files that give their own, such as {some(own, 3)}.")


Results = tuple[dict[int, Any], dict[int, str]]
"""By their positions: what was made of each case that could be read, and the fault of each other one."""


@dataclass
class _Job:
    request: Request
    model: SavedModel
    size: Size | None
    output: Destination

    def to_files(self, subjects: list[Subject]) -> Results:
        out = self.request.out
        self.output.check([out] if is_zip(out) else [])
        with as_folder(out) as folder:
            results = self._to_folder(subjects, folder)
        if is_zip(out):
            note_written(out)
        return results

    def _to_folder(self, subjects: list[Subject], folder: Path) -> Results:
        request, model = self.request, self.model

        def large() -> Path | None:
            return None if self.size else first_too_large([each.path for each in subjects], model.members[0].reading)

        noun = model.kind.case_files().noun
        writer = model.kind.case_files().writer(folder, model, request.format, request.label_values is not False, large)
        writer.crs = crs_named(request.crs) if request.crs else writer.crs
        files = [file for each in subjects for file in writer.files(each)]
        if clash := next((file for file in files if file.exists() and file.resolve() in self.output.inputs), None):
            raise CloudsegError(f"A mask would overwrite the {noun} {clash}. Name another folder with --out.")
        if twice := next((file for file, count in Counter(files).items() if count > 1), None):
            raise CloudsegError(f"Two {noun}s would both be written as {twice}. Predict them apart.")
        self.output.check([*files, *writer.shared_files])
        writer.expect(subjects, request.sample)

        def write(subject: Subject, found: Evidence | Bands) -> None:
            if isinstance(found, Bands):
                writer.write_bands(subject, found)
            else:
                writer.write(subject, found)
            for file in writer.files(subject):
                note_written(file)

        results = self.each(subjects, write)
        writer.finish()
        for file in writer.shared_files:
            note_written(file)
        return results

    def to_table(self, subjects: list[Subject]) -> Results:
        request, model = self.request, self.model
        self.output.check([request.out])
        ids = [each.rows for each in subjects]
        rows = request.rows(model, [name for own in ids for name in own])
        chosen = wanted_cases(list(map(len, ids)), rows, model)
        order = model.config.data.order_or(model.order)
        done, bad = self.each([subjects[at] for at in chosen], lambda each, found: each.encoded(model, found, order))
        spans = list(chosen.values())
        rles = {row: masks for at, own in done.items() for row, masks in zip(spans[at], own)}
        request.write_table(model, rows, rles, [fault for at, fault in bad.items() for _ in spans[at]], self.size)
        note_written(request.out)
        return done, bad

    def each(self, subjects: list[Subject], finish: Callable[[Subject, Evidence | Bands], object]) -> Results:
        """Predict each case, and `finish` it. Any overlays and measurements are made on the way."""
        request, model = self.request, self.model
        overlays = [request.overlays / f"{each.name}.jpg" for each in subjects] if request.overlay else []
        self.output.check(overlays)
        segmenter = segmenter_of(
            model.as_asked(request.backend, request.slide, request.any_values), request.device, request.trust_code
        )
        bad = dict[int, str]()

        def finished(position: int, found: Evidence | Bands) -> tuple[int, object]:
            subject = subjects[position]
            if overlays and isinstance(found, Bands):
                found.small_size = overlay_size(found.size)
            has_two_uses = table and not request.only_measures
            with found.again() if has_two_uses and isinstance(found, Bands) else nullcontext(found) as repeated:
                result = finish(subject, found)
                if table:
                    table.add(position, subject, repeated)
            if overlays:
                write_bytes(
                    overlays[position], subject.overlay(model, found.small if isinstance(found, Bands) else found)
                )
                note_written(overlays[position])
            return position, result

        def skip(position: int, error: CloudsegError) -> None:
            bad[position] = subjects[position].fault(error)

        with request.measuring(model, self.output) as table:
            results = segmenter.stream([each.given for each in subjects], self.size, finished, skip, finished)
            if not (done := dict(progress(results, len(subjects), "Predicting"))):
                faults = list(bad.values()) or ["the sample names none of them"]
                refuse(faults, f"the {model.kind.case_files().noun}s", "Nothing was written.")
        return done, bad
