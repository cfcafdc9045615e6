"""Predicting the test images with one run or a blend, and writing a checked submission."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from cloudseg.config.schema import Config
from cloudseg.config.target import Target
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.files.hashes import FileHashes
from cloudseg.data.finding.layout import Layout
from cloudseg.data.formats.rle_forms import form_of
from cloudseg.data.inspection.odd_images import odd_values_in
from cloudseg.data.inspection.profile import Oddity
from cloudseg.data.stores.shared import Stores
from cloudseg.data.stores.store import Store
from cloudseg.geometry.resize import show_size
from cloudseg.inference.band_objects import encoded_as_it_comes
from cloudseg.inference.bands import Bands
from cloudseg.inference.from_saved import code_of, segmenter_of
from cloudseg.inference.outputs.volumes import LabelWriter, encoded_slices
from cloudseg.inference.segmenter import Segmenter
from cloudseg.runs.outputs import in_place_of_ours
from cloudseg.runs.run import Run
from cloudseg.runs.saved import SavedModel
from cloudseg.runtime.hardware import memory_advice
from cloudseg.scoring.evidence import Evidence
from cloudseg.scoring.rule import Decision
from cloudseg.submission.check import check
from cloudseg.submission.rows import Encoded, SubmissionRows, encoded, is_placeholder, title_for, write_header_alone
from cloudseg.system.console import say
from cloudseg.system.errors import CloudsegError, counted, warn
from cloudseg.system.progress import progress
from cloudseg.system.threads import few_cores, parallel_map


def write_submission(
    model: SavedModel, lead: Run, configs: Sequence[Config], stores: Stores, out: Path, volumes: Path | None = None
) -> None:
    """Predict the test images, write the file and check it.

    Args:
        lead: the run whose labels the rows follow.
        configs: for each member of the model, where its test images are.
        volumes: a folder for the labels of test volumes, which are written too unless there is a sample.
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
    with memory_advice(configs[0].trainer):
        segmenter = segmenter_of(model, trust_code=lead.trust_code)
        order, refused = data.order_or(model.order), list[str]()
        if model.has_volumes:
            writer = LabelWriter(volumes, model) if volumes and not layout.sample else None
            rles = _of_slices(segmenter, catalog, layout, order, writer, refused)
        elif catalog.reading.by_window or _has_unusual_images(segmenter, tests[0], layout):
            rles = _of_files(segmenter, catalog, layout, rows.images, model.target, order, refused)
        else:
            rles = _of_images(segmenter, tests, rows.images, model.target, order)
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
    if refused:
        warn(f"{counted(len(refused), f'test {catalog.noun}')} got no masks:\n  " + "\n  ".join(refused))


def _of_images(
    segmenter: Segmenter, tests: Sequence[Store], images: list[int], target: Target, order: str
) -> dict[int, list[Encoded]]:
    def rles_of(item: tuple[int, Evidence]) -> list[Encoded]:
        image, evidence = item
        measured = evidence.within(tests[0].catalog.counted(image, evidence.maps.shape[1:]))
        return encoded(target, Decision(segmenter.rule, measured), order)

    evidence = segmenter.evidence([test.subset(images) for test in tests])
    masks = parallel_map(rles_of, zip(images, evidence), few_cores())
    return dict(zip(images, progress(masks, len(images), "Predicting")))


def _of_files(
    segmenter: Segmenter, test: Catalog, layout: Layout, rows: list[int], target: Target, order: str, refused: list[str]
) -> dict[int, list[Encoded]]:
    """Where some images are unusual, all are read from their files, as `cloudseg predict` reads them."""
    images = layout.open_test_images(FileHashes(None), segmenter.intakes[0].reading)

    def encode(position: int, found: Evidence | Bands) -> tuple[int, list[Encoded]]:
        return rows[position], encoded_as_it_comes(target, segmenter.rule, found, order)

    rows = list(range(len(test))) if segmenter.intakes[0].frames > 1 else rows  # A stack needs its neighbours.
    files = [images.to_predict(test.ids[row]) for row in rows]
    return dict(
        progress(
            segmenter.stream(
                files, segmenter.blend.scoring_size, encode, lambda _, error: refused.append(str(error)), encode
            ),
            len(rows),
            "Predicting",
        )
    )


def _of_slices(
    segmenter: Segmenter, test: Catalog, layout: Layout, order: str, writer: LabelWriter | None, refused: list[str]
) -> dict[int, list[Encoded]]:
    """Each slice's masks, by its position among the slices of all the volumes."""
    scans = list(map(layout.open_test_images(FileHashes(None), segmenter.intakes[0].reading).to_predict, test.ids))
    firsts = np.cumsum([0, *(entry.grid.stored_shape[0] for entry in test.entries if entry.grid)]).tolist()

    def encode(position: int, evidence: Evidence) -> dict[int, list[Encoded]]:
        scan, masks = scans[position], segmenter.rule.masks(evidence)
        if writer:
            with in_place_of_ours(writer.file(scan)):
                writer.write(scan, masks, evidence)
        return dict(enumerate(encoded_slices(masks, scan.grid, order), firsts[position]))

    found = segmenter.stream(scans, None, encode, lambda _, error: refused.append(str(error)))
    rles = {place: own for each in progress(found, len(scans), "Predicting") for place, own in each.items()}
    if writer:
        say(f"Predicted {counted(len(scans) - len(refused), 'volume')}: {writer.folder}\n{writer.legend}")
    return rles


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
