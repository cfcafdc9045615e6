"""Predicting the test images with one run or a blend, and writing a checked submission."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cloudseg.blending.choice import Choice
from cloudseg.config.schema import Config
from cloudseg.data.stores.shared import Stores
from cloudseg.geometry.resize import show_size
from cloudseg.inference.from_saved import code_of, segmenter_of
from cloudseg.runtime.hardware import memory_advice
from cloudseg.scoring.rule import Decision
from cloudseg.submission.check import check
from cloudseg.submission.rows import SubmissionRows, encoded, is_placeholder
from cloudseg.system.console import progress, say
from cloudseg.system.errors import CloudsegError, counted
from cloudseg.system.threads import few_cores, parallel_map


def write_submission(choice: Choice, configs: Sequence[Config], stores: Stores, out: Path) -> None:
    """Predict the test images, write the file and check it. `configs` says where each run's test images are."""
    data = configs[0].data
    lead = choice.runs[0]
    trained = lead.catalog
    saved = choice.model
    saved = replace(saved, members=[replace(each, config=config) for each, config in zip(saved.members, configs)])
    tests = []
    for member in saved.members:
        with code_of(member, lead.trust_code):
            tests.append(stores(member.config, "test", member.reading))
    if any(test.ids != tests[0].ids for test in tests):
        raise CloudsegError("These runs were given different test images. Name one set with --data ROOT.")
    sample = stores.layout(data).sample
    rows = SubmissionRows.of(sample, data, tests[0].catalog, trained)
    images = rows.images

    with memory_advice(configs[0].trainer):
        segmenter = segmenter_of(saved, trust_code=lead.trust_code)
        evidence = segmenter.evidence([test.subset(images) for test in tests])
        masks = parallel_map(
            lambda each: encoded(saved.target, Decision(saved.rule, each), trained.order), evidence, few_cores()
        )
        rles = dict(zip(images, progress(masks, len(images), "Predicting")))
    count = rows.write(out, lambda image, label: rles[image][label], data.dialect)

    checked = "there is no sample to check it against"
    if sample and not is_placeholder(sample, data):
        check(out, sample, data.scoring_size, data)
        checked = f"checked against {sample.name}"
    filled = count - sum(image is None or not rles[image][label] for _, image, label in rows.lines)
    content = f"{counted(count, 'row')} at {show_size(data.scoring_size)} size, {filled:,} with a mask"
    say(f"Submission: {out} ({content}; {checked})")
