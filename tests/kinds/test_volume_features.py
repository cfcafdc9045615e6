"""Features that were made for images, on volumes."""

import numpy as np
import pytest

import cloudseg
from cloudseg.data.cases.catalog import Catalog
from cloudseg.runs.fold import Fold
from tests.helpers import rows_of
from tests.volumes.conftest import decathlon, train, volume


@pytest.mark.parametrize("labels", ["soft", "confident"])
def test_pseudo_labels(labels):
    decathlon(test=2)
    teacher = train("fold=all")
    student = train(f"data.pseudo={teacher.path}", f"data.pseudo_labels={labels}", "data.pseudo_keep=1", "resize=12x12")
    added = Catalog.load(student.folder.added(Fold(0), 0), "")
    for row, number in enumerate((4, 5)):
        true = volume(number)[1]
        assert (added.masks(row) != [true == 3, true == 7]).mean() < 0.002
    assert student.score > 0.5


def test_a_classification_head_gives_the_presence():
    decathlon()
    run = train("model.arch=tests.plugins.Tiny", "model.head=true", "model.args.head=true", "rule.gate=head")
    presence = run.folder.counts.presence
    assert presence.shape == (2, 2) and ((presence > 0) & (presence < 1)).all()
    assert cloudseg.load(run).predict("set/imagesTs/organ_004.nii.gz").shape == (2, 20, 16, 12)


def two_parts(seed):
    image, labels = volume(seed, values=(1,))
    image[-2:, -2:, -2:], labels[-2:, -2:, -2:] = 1000, 1
    return image, labels


@pytest.mark.parametrize(("steps", "objects"), [((), 2), (("rule.one_object=true", "rule.relative=true"), 1)])
def test_steps_of_the_rule(steps, objects, command):
    decathlon(names=False, draw=two_parts)
    run = train(*steps)
    command("predict", run.path, "--images", "set/imagesTs", "--table", "objects.csv", "--objects")
    assert all(("relative_threshold" in each) == bool(steps) for each in run.summary["rule"]["classes"].values())
    assert run.score == 1 and len(rows_of("objects.csv")) == objects
    assert np.max(cloudseg.load(run).objects("set/imagesTs/organ_004.nii.gz")) == objects
