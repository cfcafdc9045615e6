"""What `cloudseg predict` was asked for, the checks on that, and its closing lines."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cloudseg.config.data_schema import DataConfig
from cloudseg.data.formats.images import SUFFIXES, is_volume_file
from cloudseg.data.formats.rle_forms import form_of
from cloudseg.data.formats.rle_tables import RleTable
from cloudseg.geometry.resize import Size, parse_tier, show_size
from cloudseg.inference.outputs.formats import OBJECT_WRITERS
from cloudseg.inference.outputs.measurements import Measurements
from cloudseg.runs.outputs import Destination, note_written
from cloudseg.runs.saved import SavedModel
from cloudseg.submission.check import check
from cloudseg.submission.rows import Encoded, SubmissionRows
from cloudseg.system.archives import is_zip
from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError, counted, refuse, some, warn
from cloudseg.system.files import writing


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
    label_values: bool | None = None
    overwrite: bool = False
    format: str | None = None
    backend: str | None = None
    slide: bool | None = None
    any_values: bool = False
    table: Path | None = None
    objects: bool = False
    crs: str | None = None
    pixel_size: str | None = None
    min_size: str | None = None

    @staticmethod
    def of(arguments: dict[str, Any]) -> "Request":
        """Without `--out`, the measurements are the only output. A .json file is COCO's, unless a format is named."""
        if not (out := arguments["out"] or arguments["table"]):
            raise CloudsegError(
                "Say what to write: --out FOLDER for masks, --table FILE.csv for measurements, or both."
            )
        if arguments["out"] and arguments["table"] and out.resolve() == arguments["table"].resolve():
            raise CloudsegError(f"--out and --table are both {out}. Give each its own, or leave out --out.")
        is_json = out.suffix.lower() == ".json" and not out.is_dir() and bool(arguments["out"])
        request = Request(**arguments)
        return replace(request, out=out, format=request.format or ("coco" if is_json else None))

    @property
    def only_measures(self) -> bool:
        return self.out == self.table

    @property
    def as_table(self) -> bool:
        """Whether the masks are written as RLE."""
        return self.out.suffix.lower() == ".csv" and not self.only_measures

    @property
    def as_objects(self) -> bool:
        return self.format in OBJECT_WRITERS

    @property
    def is_one_file(self) -> bool:
        is_coco = self.format == "coco" and self.out.suffix.lower() == ".json" and not self.out.is_dir()
        return self.as_table or is_coco or is_zip(self.out) or self.only_measures

    @property
    def overlays(self) -> Path:
        return self.out.with_name(f"{self.out.stem}-overlays") if self.is_one_file else self.out / "overlays"

    def output(self, images: Iterable[Path]) -> Destination:
        named = [path for path in map(Path, self.images) if path.is_file()]  # A list of images is an input too.
        return Destination(self.overwrite, [*images, *named, *filter(None, [self.sample])])

    @contextmanager
    def measuring(self, model: SavedModel, output: Destination) -> Iterator[Measurements | None]:
        """Gives the table to fill, if one was asked for, and writes it afterwards."""
        if not self.table:
            yield None
            return
        output.check([self.table])
        yield (measurements := Measurements(model, self.objects, self.min_size))
        measurements.write(self.table)
        note_written(self.table)
        say(f"Measurements: {self.table}")
        if len(measurements.images) > 1:
            say(f"The model is least sure of {', '.join(measurements.most_uncertain(5))}.")

    def rows(self, model: SavedModel, ids: list[str]) -> SubmissionRows:
        """The rows of the table, for images with these ids."""
        data = model.config.data
        if not (sample := self.filled_sample(data)):
            return SubmissionRows.without_sample(ids, model.classes, model.order, data)
        rows = SubmissionRows.following(RleTable(sample, data), ids, model.classes, lenient=self.skip_bad)
        rows.name_the_absent(sample)
        return rows

    def filled_sample(self, data: DataConfig) -> Path | None:
        """Some competitions show a sample without rows until the notebook is scored."""
        return self.sample if self.sample and next(RleTable(self.sample, data).rows([]), None) else None

    def write_table(
        self, model: SavedModel, rows: SubmissionRows, rles: dict[int, list[Encoded]], bad: list[str], size: Size | None
    ) -> None:
        """`rles` has the masks of the images that could be read, by their positions among the ids."""
        data = model.config.data
        if sample := self.filled_sample(data):
            rows.name_the_absent(sample, bad)
        elif not self.sample:
            rows = replace(rows, lines=[line for line in rows.lines if line.image in rles])
        rows.write(self.out, lambda image, label: rles[image][label] if image in rles else Encoded(), form_of(data))
        if sample:
            check(self.out, sample, size, replace(data, objects=model.target.keeps_objects))


def report(request: Request, count: int, bad: list[str], size: Size | None, noun: str = "image") -> None:
    where = f"{show_size(size)}" if size else f"each {noun}'s own size"
    say(f"Predicted {counted(count, noun)} at {where}{'.' if request.only_measures else f': {request.out}'}")
    if request.overlay:
        say(f"Overlays: {request.overlays}")
    left = "have empty masks" if request.sample else "are left out"
    if bad and request.skip_bad:
        warn(f"Unreadable or refused {noun}s {left}: {some(bad, 30)}.")
    else:
        refuse(bad, f"the {noun}s", f"They {left}, and the rest are written. --skip-bad makes this a warning.")


def check_out(request: Request) -> None:
    out = request.out
    _check_table(request)
    if request.crs and request.format != "geojson":
        raise CloudsegError("--crs is for --format geojson. Other formats lie on each image's own grid.")
    if request.only_measures:
        return
    if request.sample and not (request.as_table or request.format == "coco"):
        raise CloudsegError(
            f"--sample gives the rows of a table, or COCO's ids. End --out with .csv or .json; got {out}."
        )
    if request.format and (request.format == "rle") != request.as_table:
        raise CloudsegError(
            f"--format rle writes a .csv file, and no other does; got --format {request.format} and {out}."
        )
    if request.format == "geotiff" and request.size and parse_tier(request.size, "--size"):
        raise CloudsegError("--format geotiff writes each mask on its image's own grid. Remove --size.")
    if request.as_objects:
        _check_for_objects(request)
    elif (
        out.is_dir()
        if request.as_table
        else (out.is_file() and not is_zip(out))
        or (out.suffix.lower() in (*SUFFIXES, None if request.format else ".geojson") and not out.is_dir())
        or (is_volume_file(out.name) and not out.is_dir())
    ):
        raise CloudsegError(
            f"--out is a folder for the masks' files, or a file that ends in .zip, .csv, or .json for COCO; got {out}."
        )
    if request.sample and out.exists() and request.sample.exists() and out.samefile(request.sample):
        raise CloudsegError(f"--out would overwrite the sample, {out}. Name another file.")
    if not (request.as_table or request.as_objects) and any(
        Path(each).is_dir() and out.is_dir() and out.samefile(each) for each in request.images
    ):
        raise CloudsegError(f"--out is the folder of the images, {out}. Name another folder.")
    with writing(out):
        (out.parent if request.is_one_file else out).mkdir(parents=True, exist_ok=True)


def _check_table(request: Request) -> None:
    table = request.table
    if request.objects and not table:
        raise CloudsegError("--objects gives the measurements a row for each object. Add --table FILE.csv.")
    if request.min_size and not table:
        raise CloudsegError("--min-size leaves small objects out of the measurements. Add --table FILE.csv.")
    if request.only_measures and (request.format or request.sample or request.label_values is not None):
        raise CloudsegError("--format, --sample and --label-values are about the masks. Add --out for those.")
    if table and (table.suffix.lower() != ".csv" or table.is_dir()):
        raise CloudsegError(f"--table is a file that ends in .csv; got {table}.")
    if table:
        with writing(table):
            table.parent.mkdir(parents=True, exist_ok=True)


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
