"""The metrics for objects that overlap and have confidences, against pycocotools and by hand."""

import json
from pathlib import Path

import numpy as np
import pytest

from cloudseg.scoring.metrics import metric_named
from cloudseg.scoring.ranking import average_precision, points_by_image
from cloudseg.submission.score import score
from cloudseg.system.errors import CloudsegWarning
from tests.helpers import box
from tests.scoring.by_hand import coco_ap, coco_file, coco_mask, coco_object, matched_f1

SIZE = (20, 24)


def drawn(seed, crowds=0.0, most=6):
    """True boxes that overlap, and predictions near them. Few confidences are used, so that many tie."""
    random = np.random.default_rng(seed)
    true, predicted = [], []
    for image, label in np.ndindex(5, 2):
        for _ in range(random.integers(most)):
            corners = np.tile(random.integers(2, 9, 2), 2) + np.r_[0, 0, random.integers(5, 11, 2)]
            true.append(coco_object(image, label, box(SIZE, *corners), iscrowd=int(random.random() < crowds)))
            for _ in range(random.integers(3)):
                near = box(SIZE, *(corners + random.integers(-1, 2, 4)))
                predicted.append(coco_object(image, label, near, score=random.integers(1, 9) / 8))
    truth = coco_file(true, 5, 3, SIZE)
    Path("true.json").write_text(json.dumps(truth | {"images": truth["images"][::-1]}))
    Path("ours.json").write_text(json.dumps(predicted))
    return truth, predicted


def scored(name):
    return score(Path("ours.json"), Path("true.json"), metric_named(name))


@pytest.mark.parametrize(("crowds", "most"), [(0, 6), (0.2, 6), (0, 150)])
@pytest.mark.parametrize("seed", range(4))
def test_mask_ap_equals_pycocotools(seed, crowds, most):
    truth, predicted = drawn(seed, crowds, most)
    assert scored("mask_ap") == pytest.approx(coco_ap(truth, predicted), abs=1e-12)
    assert scored("mask_ap:0.6") == pytest.approx(coco_ap(truth, predicted, 0.6), abs=1e-12)


@pytest.mark.parametrize("seed", range(8))
def test_matched_f1_finds_the_best_pairing(seed):
    truth, predicted = drawn(seed)

    def sets(objects, *place):
        own = (each for each in objects if (each["image_id"], each["category_id"]) == place)
        return [set(np.flatnonzero(coco_mask.decode(each["segmentation"]))) for each in own]

    right = [matched_f1(sets(predicted, *place), sets(truth["annotations"], *place)) for place in np.ndindex(5, 2)]
    assert scored("matched_f1") == pytest.approx(np.mean(right))


def test_whole_files_are_matched_by_names_and_not_by_numbers(command):
    truth, predicted = drawn(0)
    ours = coco_file([each | {"image_id": 4 - each["image_id"]} for each in predicted], 5, 2, SIZE)
    ours["images"] = [each | {"file_name": f"val/{4 - each['id']}.png"} for each in ours["images"]]
    Path("ours.json").write_text(json.dumps(ours))
    assert command("score", "ours.json", "true.json", "--metric", "mask_ap") == f"{coco_ap(truth, predicted):.4f}\n"
    ours["images"][0]["file_name"] = "other.png"
    Path("ours.json").write_text(json.dumps(ours))
    assert "lacks 1 image of true.json: 4.png" in command("score", "ours.json", "true.json", status=1)
    with pytest.warns(CloudsegWarning, match="confidence"):
        assert command("score", "true.json", "true.json", "--metric", "mask_ap") == "1.0000\n"


def test_the_images_parts_give_the_spread_of_resampled_ap():
    random = np.random.default_rng(0)
    confidences = [np.sort(random.random(random.integers(8)))[::-1] for _ in range(200)]
    tables = [np.column_stack([each, random.random(len(each)) < each]) for each in confidences]
    true = np.array([table[:, 1].sum() + random.integers(2) for table in tables])
    parts = points_by_image(tables, true)

    def whole(rows):
        table = np.concatenate([tables[row] for row in rows])
        return average_precision(table[np.argsort(-table[:, 0])], true[rows].sum())

    draws = random.integers(200, size=(100, 200))
    errors = [parts[rows].sum() / true[rows].sum() - whole(rows) for rows in draws]
    assert np.std(errors) < 0.2 * np.std(list(map(whole, draws)))


def test_predictions_of_another_class_or_another_folder_earn_nothing(command):
    mask = box(SIZE, 2, 2, 9, 9)
    truth = coco_file([coco_object(image, 1, mask) for image in range(2)], 2, 2, SIZE)
    ours = coco_file([coco_object(image, 0, mask, score=1) for image in range(2)], 2, 1, SIZE)
    Path("true.json").write_text(json.dumps(truth))
    Path("ours.json").write_text(json.dumps(ours))
    assert scored("mask_ap") == 0
    for file, content, names in [
        ("true.json", truth, ["a/0.png", "b/0.png"]),
        ("ours.json", ours, ["a/0.png", "1.png"]),
    ]:
        images = [each | {"file_name": name} for each, name in zip(content["images"], names)]
        Path(file).write_text(json.dumps(content | {"images": images}))
    assert "lacks 1 image" in command("score", "ours.json", "true.json", status=1)
