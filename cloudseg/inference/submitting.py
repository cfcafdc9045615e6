"""Predicting the test images with one run or a blend, and writing a checked submission."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from cloudseg.config.schema import Config
from cloudseg.data.file_hashes import FileHashes
from cloudseg.data.formats.rle_forms import form_of
from cloudseg.data.layout import Layout
from cloudseg.data.odd_images import warn_of_odd_values
from cloudseg.data.stores.shared import Stores
from cloudseg.data.stores.store import Store
from cloudseg.geometry.resize import show_size
from cloudseg.inference.from_saved import code_of, segmenter_of
from cloudseg.inference.segmenter import Segmenter
from cloudseg.runs.run import Run
from cloudseg.runs.saved import SavedModel
from cloudseg.runtime.hardware import memory_advice
from cloudseg.scoring.evidence import Evidence
from cloudseg.scoring.rule import Decision
from cloudseg.submission.check import check
from cloudseg.submission.rows import Encoded, SubmissionRows, encoded, is_placeholder, write_header_alone
from cloudseg.system.console import progress, say
from cloudseg.system.errors import CloudsegError, counted
from cloudseg.system.threads import few_cores, parallel_map


def write_submission(model: SavedModel, lead: Run, configs: Sequence[Config], stores: Stores, out: Path) -> None:
    """Predict the test images, write the file and check it.

    Args:
        lead: the run whose labels the rows follow.
        configs: for each member of the model, where its test images are.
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
    images = rows.images

    def rles_of(item: tuple[int, Evidence]) -> list[Encoded]:
        image, evidence = item
        measured = evidence.within(catalog.counted(image, evidence.maps.shape[1:]))
        return encoded(model.target, Decision(model.rule, measured), data.order_or(model.order))

    with memory_advice(configs[0].trainer):
        segmenter = segmenter_of(model, trust_code=lead.trust_code)
        _warn_of_odd_images(segmenter, tests[0], layout)
        evidence = segmenter.evidence([test.subset(images) for test in tests])
        masks = parallel_map(rles_of, zip(images, evidence), few_cores())
        rles = dict(zip(images, progress(masks, len(images), "Predicting")))
    count = rows.write(out, lambda image, label: rles[image][label], form_of(data))

    checked = "there is no sample to check it against"
    if layout.sample and not is_placeholder(layout.sample, data):
        check(out, layout.sample, data.scoring_size, data)
        checked = f"checked against {layout.sample.name}"
    filled = count - sum(image is None or not rles[image][label].parts for _, image, label in rows.lines)
    content = f"{counted(count, 'row')} at {show_size(data.scoring_size)} size, {filled:,} with a mask"
    say(f"Submission: {out} ({content}; {checked})")


def _warn_of_odd_images(segmenter: Segmenter, test: Store, layout: Layout) -> None:
    intake = segmenter.intakes[0]
    for entry in {entry.size: entry for entry in test.catalog.entries}.values():
        segmenter.oddities.tell(entry.id, intake.profile.odd_size(entry.size, intake.tier))
    images = partial(layout.open_test_images, FileHashes(None), intake.reading)
    warn_of_odd_values(test, images, intake.profile, intake.reading, segmenter.oddities)
