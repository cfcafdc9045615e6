"""`cloudseg predict` for a model of volumes. One volume at a time is in memory."""

from contextlib import suppress

from cloudseg.commands.predict_request import Request, report
from cloudseg.data.cases.entry import slice_ids
from cloudseg.data.formats.volumes.scan import Scan
from cloudseg.data.volumes.unlabelled import find_scans
from cloudseg.geometry.resize import parse_tier
from cloudseg.inference.from_saved import segmenter_of
from cloudseg.inference.outputs.base import file_names
from cloudseg.inference.outputs.volumes import VOLUME_FORMATS, LabelWriter, encoded_slices, planes_jpeg
from cloudseg.runs.outputs import note_written
from cloudseg.runs.saved import SavedModel
from cloudseg.scoring.evidence import Evidence
from cloudseg.submission.rows import Encoded
from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError, refuse
from cloudseg.system.files import write_bytes
from cloudseg.system.progress import progress


def predict_volumes(request: Request, model: SavedModel) -> None:
    if request.format not in (None, "rle", *VOLUME_FORMATS):
        raise CloudsegError(
            f"--format {request.format} is for images, and this model takes volumes. Use nifti, tiff or rle."
        )
    data = model.config.data
    scans = find_scans(request.images, model.members[0].reading.modalities, data, [request.out, request.overlays])
    output = request.output(file for scan in scans for file in scan.files)
    writer = LabelWriter(request.out, model, request.format, request.label_values is not False)
    files = [request.out] if request.is_one_file else list(map(writer.file, scans))
    if clash := next((file for file in files if file.exists() and file.resolve() in output.inputs), None):
        raise CloudsegError(f"A prediction would overwrite the volume {clash}. Name another folder with --out.")
    if len(set(files)) < len(files):
        twice = next(file for file in files if files.count(file) > 1)
        raise CloudsegError(f"Two volumes would both be written as {twice}. Predict them apart.")
    names = file_names([scan.name for scan in scans]) if request.overlay else []
    overlays = [request.overlays / f"{name}.jpg" for name in names]
    output.check([*files, *overlays])
    ids = [_slice_ids(scan) if request.as_table else [] for scan in scans]
    rows = request.rows(model, [name for own in ids for name in own]) if request.as_table else None
    rles = dict[int, list[Encoded]]()

    def finish(position: int, evidence: Evidence) -> None:
        scan, masks = scans[position], model.rule.masks(evidence)
        if rows:
            rles.update(
                enumerate(encoded_slices(masks, scan.grid, data.order_or(model.order)), sum(map(len, ids[:position])))
            )
        elif not request.only_measures:
            writer.write(scan, masks, evidence)
            note_written(files[position])
        if table:
            table.add_volume(position, scan.name, scan.grid, evidence)
        if overlays:
            write_bytes(overlays[position], planes_jpeg(model, scan, masks))
            note_written(overlays[position])

    bad, lost = list[str](), list[str]()

    def skip(position: int, error: CloudsegError) -> None:
        bad.append(str(error))
        lost.extend(ids[position])

    segmenter = segmenter_of(
        model.as_asked(request.backend, request.slide, request.any_values), request.device, request.trust_code
    )
    stream = segmenter.stream(scans, parse_tier(request.size, "--size"), finish, skip)
    with request.measuring(model, output) as table:
        if not (done := len(list(progress(stream, len(scans), "Predicting")))):
            refuse(bad, "the volumes", "Nothing was written.")
    if rows:
        request.write_table(model, rows, rles, lost, None)
        note_written(request.out)
    elif not request.only_measures:
        say(writer.legend)
    report(request, done, bad, None, "volume")


def _slice_ids(scan: Scan) -> list[str]:
    """A volume that cannot be opened is reported as it is predicted. Its files still have their rows."""
    with suppress(CloudsegError):
        return slice_ids(scan.name, scan.grid)
    return [name for part in scan.parts if isinstance(part, dict) for name in part]
