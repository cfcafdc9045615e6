import re

import numpy as np
import pytest

from cloudseg.config.schema import OBJECT_METRICS
from cloudseg.config.target import Target
from cloudseg.geometry import rle
from cloudseg.scoring.metrics import METRICS
from tests.helpers import PROJECT


@pytest.mark.parametrize(("task", "outputs"), [("multilabel", 2), ("multiclass", 2), ("instances", 3)])
def test_outputs_and_planes(task, outputs):
    target = Target.of(task, "ab", ignores=True)
    assert (target.task, target.outputs, target.planes) == (task, outputs, outputs + 1)


class Touching:
    """Two objects of the second class side by side, and nothing of the first."""

    def objects(self):
        return np.array([[[0, 0, 0, 0]], [[0, 5, 9, 9]]])

    def masks(self):
        return self.objects() > 0


@pytest.mark.parametrize(
    ("target", "rows", "images"),
    [
        (Target.of("multilabel"), ["2 3"], [[0, 0, 0, 0], [0, 255, 255, 255]]),
        (Target.of("multilabel", by_objects=True), ["2 1", "3 2"], [[0, 0, 0, 0], [0, 255, 255, 255]]),
        (Target.of("multiclass"), ["2 3"], [[255, 1, 1, 1]]),
        (Target.of("instances"), ["2 1", "3 2"], [[0, 0, 0, 0], [0, 1, 2, 2]]),
    ],
)
def test_encoding(target, rows, images):
    assert [list(map(rle.to_text, parts)) for parts in target.as_rles(Touching(), "columns")] == [[], rows]
    assert [image[0].tolist() for image in target.as_images(Touching())] == images


def test_the_schema_knows_which_metrics_count_objects():
    assert set(OBJECT_METRICS) == {name for name, metric in METRICS.items() if metric.by_objects}


def test_no_other_code_compares_a_tasks_name():
    comparison = re.compile(r"""[=!]= *["'](multilabel|multiclass|instances)["']|\.task *[=!]= """)
    files = [file for file in (PROJECT / "cloudseg").rglob("*.py") if comparison.search(file.read_text("utf-8"))]
    assert [file.name for file in files] == ["target.py"]
