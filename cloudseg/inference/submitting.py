"""Predicting the test images with one run or a blend, and writing a checked submission."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

from cloudseg.config.schema import Config
from cloudseg.config.target import Target
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.entry import Entry
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.finding.layout import Layout
from cloudseg.data.formats.rle_forms import form_of
from cloudseg.data.inspection.odd_images import odd_values_in
from cloudseg.data.inspection.profile import Oddity
from cloudseg.data.stores.shared import Stores
from cloudseg.data.stores.store import Store
from cloudseg.geometry.resize import show_size
from cloudseg.inference.bands import Bands
from cloudseg.inference.cases import wanted_cases
from cloudseg.inference.from_saved import code_of, segmenter_of
from cloudseg.inference.segmenter import Segmenter
from cloudseg.runs.outputs import in_place_of_ours
from cloudseg.runs.run import Run
from cloudseg.runs.saved import SavedModel
from cloudseg.runtime.hardware import memory_advice
from cloudseg.scoring.evidence import Evidence
from cloudseg.scoring.rule import Decision
from cloudseg.submission.check import check
from cloudseg.submission.rows import Encoded, SubmissionRows, encoded, is_placeholder, title_for, write_header_alone
from cloudseg.system.archives import as_folder, is_zip
from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError, counted, warn
from cloudseg.system.progress import progress
from cloudseg.system.threads import few_cores, parallel_map

Watch = Callable[[Entry, Evidence], None]


def unwatched(entry: Entry, evidence: Evidence) -> None:
    """The `Watch` that does nothing."""


def write_submission(
    model: SavedModel,
    lead: Run,
    configs: Sequence[Config],
    stores: Stores,
    out: Path,
    masks: Path | None = None,
    watch: Watch = unwatched,
) -> None:
    """Predict the test images, write the file and check it.

    Args:
        lead: the run whose labels the rows follow.
        configs: for each member of the model, where its test images are.
        out: a table, or a zip file of label volumes.
        masks: a folder for mask files, which some kinds write too unless there is a sample.
        watch: it is shown each case that is predicted whole, from any thread.
    """
    data = configs[0].data
    layout = stores.layout(data)
    if not layout.has_test_images and write_header_alone(layout.sample, data, out):
        return
    model = replace(model, members=[replace(each, config=config) for each, config in zip(model.members, configs)])
    tests = []
    for member in model.members:
        with code_of(member, lead.trust_code):
            tests.append(stores(member.config, "test", member.reading))
    if any(test.ids != tests[0].ids for test in tests):
        raise CloudsegError("These runs were given different test images. Name one set with --data ROOT.")
    catalog = tests[0].catalog
    rows = SubmissionRows.of(layout.sample, data, catalog, lead.catalog)
    files = model.kind.case_files()
    if is_zip(out) and not files.writes_test_masks:
        raise CloudsegError(f"{out}: a submission of {files.noun}s is a .csv file. `cloudseg predict` zips mask files.")
    masks = masks if files.writes_test_masks and not layout.sample else None
    with memory_advice(configs[0].trainer):
        segmenter = segmenter_of(model, trust_code=lead.trust_code)
        if is_zip(out):
            with as_folder(out) as folder:
                _, refused = _of_files(segmenter, model, catalog, layout, rows, folder, watch)
            say(f"Submission: {out} ({counted(len(catalog) - len(refused), files.noun)})")
            return _warn_of(refused, catalog.noun)
        if model.kind.is_large or _has_unusual_images(segmenter, tests[0], layout):
            rles, refused = _of_files(segmenter, model, catalog, layout, rows, masks, watch)
            if masks:
                say(f"Predicted {counted(len(catalog) - len(refused), files.noun)}: {masks}")
        else:
            order = data.order_or(model.order)
            rles, refused = _of_images(segmenter, tests, rows.images, model.target, order, watch), []
    rles = defaultdict(lambda: [Encoded()] * len(model.classes), rles)
    count = rows.write(out, lambda image, label: rles[image][label], form_of(data))

    title = title_for(layout.sample, data)
    checked = "there is no sample to check it against" if title == "Submission" else "run-length encoded"
    if layout.sample and not is_placeholder(layout.sample, data):
        check(out, layout.sample, data.scoring_size, data)
        checked = f"checked against {layout.sample.name}"
    filled = count - sum(image is None or not rles[image][label].parts for _, image, label in rows.lines)
    content = f"{counted(count, 'row')} at {show_size(data.scoring_size)} size, {filled:,} with a mask"
    say(f"{title}: {out} ({content}; {checked})")
    _warn_of(refused, catalog.noun)


def _warn_of(refused: Sequence[str], noun: str) -> None:
    if refused:
        warn(f"{counted(len(refused), f'test {noun}')} got no masks:\n  " + "\n  ".join(refused))


def _of_images(
    segmenter: Segmenter, tests: Sequence[Store], images: list[int], target: Target, order: str, watch: Watch
) -> dict[int, list[Encoded]]:
    def rles_of(item: tuple[int, Evidence]) -> list[Encoded]:
        image, evidence = item
        measured = evidence.within(tests[0].catalog.counted(image, evidence.maps.shape[1:]))
        watch(tests[0].catalog.entries[image], measured)
        return encoded(target, Decision(segmenter.rule, measured), order)

    evidence = segmenter.evidence([test.subset(images) for test in tests])
    masks = parallel_map(rles_of, zip(images, evidence), few_cores())
    return dict(zip(images, progress(masks, len(images), "Predicting")))


def _of_files(
    segmenter: Segmenter,
    model: SavedModel,
    test: Catalog,
    layout: Layout,
    rows: SubmissionRows,
    masks: Path | None,
    watch: Watch,
) -> tuple[dict[int, list[Encoded]], list[str]]:
    """Large or unusual cases are read from their files, as `cloudseg predict` reads them. Also gives their faults."""
    images = layout.open_test_images(FileHashes(None), segmenter.intakes[0].reading)
    chosen = wanted_cases([len(entry.table_rows) for entry in test.entries], rows, model)
    ids, spans, files = [test.ids[at] for at in chosen], list(chosen.values()), model.kind.case_files()
    subjects = files.subjects(ids, map(images.to_predict, ids))
    writer = files.writer(masks, model, None, True, lambda: None) if masks else None
    order, refused = model.config.data.order_or(model.order), list[str]()
    entries = [test.entries[at] for at in chosen]

    def encode(position: int, found: Evidence | Bands) -> dict[int, list[Encoded]]:
        subject = subjects[position]
        if isinstance(found, Evidence):
            watch(entries[position], found)
        if writer and isinstance(found, Evidence):
            with ExitStack() as stack:
                for file in writer.files(subject):
                    stack.enter_context(in_place_of_ours(file))
                writer.write(subject, found)
        return dict(zip(spans[position], subject.encoded(model, found, order)))

    given, size = [each.given for each in subjects], segmenter.blend.scoring_size
    results = segmenter.stream(given, size, encode, lambda _, error: refused.append(str(error)), encode)
    rles = {row: own for each in progress(results, len(ids), "Predicting") for row, own in each.items()}
    if writer:
        writer.finish()
    return rles, refused


def _has_unusual_images(segmenter: Segmenter, test: Store, layout: Layout) -> bool:
    """Whether any test image needs another scale, or may be refused. Lesser oddities are only warned of."""
    intake = segmenter.intakes[0]
    kinds = {(entry.size, entry.spacing): entry.id for entry in test.catalog.entries}
    for (size, spacing), scale in product(kinds, filter(None, (each.scale for each in segmenter.intakes))):
        if any(scale.in_bands(size, way) for way in scale.ways(size, spacing)):
            return True
    images = partial(layout.open_test_images, FileHashes(None), intake.reading)
    odd = dict[object, list[Oddity]](odd_values_in(test, images, intake.profile, intake.reading))
    if any(each.is_refused for found in odd.values() for each in found):
        return True
    for name, found in (
        odd | {name: intake.profile.odd_shape(size, intake.tier) for (size, _), name in kinds.items()}
    ).items():
        segmenter.oddities.tell(name, found)
    return False
