"""`data.pseudo`: a teacher's predictions for the test images, as labels.

Fold k's labels come from the teacher's model for fold k, under a rule that was fitted without fold k. The mean of all
its folds would be better labels, but four of those five models have learned the labels that the student holds out.
"""

import math
from dataclasses import replace

import numpy as np

from cloudseg.blending.ensemble import Ensemble
from cloudseg.blending.models import model_of_run
from cloudseg.config.schema import Config
from cloudseg.data.cases.catalog import Catalog, Entry
from cloudseg.data.cases.packed import pack
from cloudseg.data.stores.shared import Stores
from cloudseg.data.stores.store import Store
from cloudseg.geometry.resize import Size
from cloudseg.inference.from_saved import code_of, segmenter_of
from cloudseg.runs.fold import NOTHING_HELD_OUT, Fold
from cloudseg.runs.run import Run
from cloudseg.runs.saved import SavedMember, SavedModel
from cloudseg.runtime.hardware import memory_advice
from cloudseg.scoring.evidence import Evidence
from cloudseg.scoring.predictions import Prediction
from cloudseg.scoring.rule import Rule
from cloudseg.system.errors import CloudsegError, some, warn
from cloudseg.system.progress import progress
from cloudseg.system.threads import few_cores, parallel_map
from cloudseg.system.user_code import code_digest

_TEACHERS_KEYS = ("frames", "frame_target", "window", "spacing", "submission_size")
_SMOOTH = 0.01
"""The share of an image that counts as agreed in `confidence`, so that an empty mask can be a confident one."""


def check_teacher(teacher: Run, catalog: Catalog) -> None:
    ours, theirs = (f"{each.target.task.name} with {some(each.classes)}" for each in (catalog, teacher.catalog))
    if teacher.catalog.target.task != catalog.target.task or teacher.catalog.classes != catalog.classes:
        raise CloudsegError(f"data.pseudo: {teacher.path} is for {theirs}, and this data is {ours}. Name another run.")
    for path in teacher.folder.code_digests.keys() & {teacher.config.model.arch, teacher.config.downsample}:
        if code_digest(path) != teacher.folder.code_digests[path]:
            raise CloudsegError(
                f"data.pseudo: {path} is not as it was when {teacher.path} was trained. Put back the copy in "
                f"{teacher.folder.code_folder}, and give the student's version another name."
            )


def teacher_for(teacher: Run, fold: Fold) -> SavedModel:
    """The part of a teacher that knows nothing of `fold`."""
    # A teacher that holds nothing out has passed the check for leaks, so it is from other data.
    if fold == NOTHING_HELD_OUT or not teacher.holds_out:
        return model_of_run(teacher)
    ensemble = Ensemble([teacher])
    classes = teacher.catalog.classes
    if others := [each for each in teacher.finished_folds if each != fold.number]:
        rule = teacher.scores(others, ensemble.counts).final_rule
    else:
        cure = "" if teacher.config.data.validation else " Train it with fold=all for better labels."
        warn(f"data.pseudo: {teacher.path} has no fold but {fold} to fit a rule on, so its labels have none.{cure}")
        rule = Rule.plain(len(classes), teacher.folder.family)
    return SavedModel.of(teacher.catalog, [SavedMember.without(teacher.folder, fold)], rule, ensemble.by_objects)


def pseudo_labels(config: Config, teacher: Run, fold: Fold, test: Store, own: Catalog, stores: Stores) -> Catalog:
    """The test images that `fold` trains on, with their labels."""
    model = teacher_for(teacher, fold)
    (member,) = model.members
    theirs = member.config
    # The teacher sees the student's test images, at its own tier, and on this machine.
    data = replace(config.data, **{key: getattr(theirs.data, key) for key in _TEACHERS_KEYS})
    trainer = theirs.trainer.on_any_machine(config.trainer.precision)
    trainer = replace(trainer, devices="auto", accelerator=config.trainer.accelerator)
    here = replace(theirs, data=data, cache=config.cache, trainer=trainer)
    model = replace(model, members=[replace(member, config=here)])
    with code_of(member, trust_code=False):
        images = stores(here, "test", member.reading)

    with memory_advice(config.trainer):
        segmenter = segmenter_of(model)
        soft = config.data.pseudo_labels == "soft"

        def label(item: tuple[int, tuple[Prediction, ...]]) -> tuple[float, Entry]:
            index, predictions = item
            entry = test.catalog.entries[index]
            # The least size of an object was fitted in pixels, at the scoring size.
            size = None if own.target.task.learns_objects else entry.size_near(test.sizes[index])
            evidence = segmenter.blend.evidence(predictions, entry.size, size)
            counted = test.catalog.counted(index, evidence.maps.shape[1:])
            if counted is not None:
                entry = replace(entry, ignored=pack(entry.encoded(counted == 0, own.order)))
            return _labelled(entry, evidence.within(counted), model.rule, own, soft)

        results = parallel_map(label, enumerate(segmenter.predictions([images])), few_cores())
        confidences, entries = zip(*progress(results, len(test), f"Labelling for fold {fold}"))
    count = len(entries) if soft else max(1, round(config.data.pseudo_keep * len(entries)))
    kept = np.sort(np.argsort(np.negative(confidences), kind="stable")[:count])
    labelled = [entries[row] for row in kept]
    return Catalog(
        labelled, replace(own.target, ignores=any(each.ignored for each in labelled)), own.order, kind=test.catalog.kind
    )


def _labelled(entry: Entry, evidence: Evidence, rule: Rule, own: Catalog, soft: bool) -> tuple[float, Entry]:
    """How sure the teacher is of one image, and its entry with the labels."""
    masks = rule.masks(evidence)
    probabilities = evidence.allowed_maps[: len(masks)] / np.float32(255)
    sureness = confidence(probabilities, masks)
    if soft:
        masks = own.target.task.soft_labels(probabilities, masks, even_noise(masks.shape[1:]))
    rles = {label: pack(entry.encoded(mask, own.order)) for label, mask in enumerate(masks) if mask.any()}
    objects = {
        label: list(map(pack, found.encoded(own.order).values()))
        for label, found in enumerate(rule.objects(evidence) if own.target.task.learns_objects else ())
        if label in rles
    }
    return sureness, replace(entry, label_size=masks.shape[1:], rles=rles, objects=objects, labelled=True)


def confidence(probabilities: np.ndarray, masks: np.ndarray) -> float:
    """The Dice that a model expects for its own masks, were its probabilities true."""
    agreed = _SMOOTH * masks[0].size
    overlap, expected, drawn = (
        each.sum(axis=tuple(range(1, each.ndim))) for each in (probabilities * masks, probabilities, masks)
    )
    return float(np.mean((2 * overlap + agreed) / (expected + drawn + agreed)))


def even_noise(size: Size) -> np.ndarray:
    """Values from 0 to 1 that are even at every scale: the R2 sequence, along the rows of each slice in turn.

    Stores hold masks as bits, so a soft label is a halftone: true where the probability is over this noise.
    Cross-entropy and Dice sum over pixels, so they come out as they would for the probabilities themselves.
    """
    rows, columns = np.ogrid[: math.prod(size[:-1]), : size[-1]]
    return np.reshape((0.5 + 0.7548776662 * columns + 0.5698402910 * rows) % 1, size)
