"""No-data and ignored pixels count nowhere: not in the window, the loss, the score or the masks."""

import numpy as np
import pytest

import cloudseg
from cloudseg.data.cases.catalog import Catalog
from tests.guarantees.conftest import draw, scene, train, write
from tests.helpers import noise, rows_of, same_weights, slow_encode

MARKS = {
    "declared": ("uint16", 65535, {"extratags": [(42113, "s", 0, "65535")]}),
    "nan": ("float32", np.nan, {}),
    "-999": ("int16", -999, {}),
    "-99999": ("float32", -99999, {}),
    "least": ("int32", -(2**31), {}),
}


def with_gap(image, dtype, mark, columns=np.s_[24:]):
    """Dark squares on a bright ground, so that a gap read as black would look like one."""
    values = ((255 - image[..., :1].repeat(4, axis=2)).astype(np.int32) * 8).astype(dtype)
    values[:, columns] = mark
    return values


@pytest.mark.parametrize("kind", MARKS)
@pytest.mark.filterwarnings("ignore:data.pseudo")
@pytest.mark.sampled(2)
def test_no_data_stays_out_of_the_window_and_the_masks(kind, command):
    dtype, mark, options = MARKS[kind]
    draw(stored=lambda image: with_gap(image, dtype, mark), suffix="tif", test=0, **options)
    write("set/test_images/a.tif", with_gap(scene(20)[0], dtype, mark, np.s_[20:]), **options)
    run = train("trainer.epochs=8")
    assert all(0 < low < high < 2100 for low, high in run.catalog.reading.window)
    assert np.array_equal(run.catalog.ignored(0), np.tile(np.arange(32) >= 24, (32, 1)))

    model = cloudseg.load(run)
    mask = model.predict("set/test_images/a.tif")[0]
    assert mask.any() and not mask[:, 20:].any() and not model.probabilities("set/test_images/a.tif")[..., 20:].any()
    assert rows_of(run.submission) == [["a.tif", slow_encode(mask)]]
    student = train(f"data.pseudo={run.path}", "trainer.epochs=1")
    share = Catalog.load(student.path / "added/fold-0-0.jsonl", "")
    assert share.ignored(0)[:, 20:].all() and not share.masks(0)[..., 20:].any()


@pytest.mark.parametrize("seed", range(2))
def test_labels_under_no_data_change_neither_weights_nor_score(seed):
    runs = []
    for root in ("set", "scribbled"):
        draw(root, stored=lambda image: with_gap(image, "float32", np.nan), suffix="tif", test=0)
        for number in range(8 if root == "scribbled" else 0):
            mask = scene(number)[1] * 255
            mask[:, 24:] = 255 * (noise((32, 8), seed + number)[..., 0] > 128)
            write(f"{root}/masks/{number}.png", mask)
        runs.append(train(f"data.root={root}", f"output={root}-runs"))
    assert same_weights(*runs) and runs[0].score == runs[1].score


def test_wholly_ignored_images_count_in_no_score(capsys):
    draw(values=[0, 1], test=0)
    draw("more", values=[0, 1], test=0)
    draw("more", values=[255, 255], first=20, test=0)
    plain, more = train("fold=all"), train("fold=all", "data.root=more", "data.ignore=255")
    assert more.score == plain.score and more.summary["images"] == 8
    assert "8 images (20.png" in capsys.readouterr().out
