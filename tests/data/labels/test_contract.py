"""The contract of a label format: under every task, the same labels give the same catalog in every format."""

import itertools
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import cloudseg
from cloudseg import Annotation, CloudsegError, Reader
from cloudseg.config.data_schema import DataConfig
from cloudseg.data.finding.layout import discover
from cloudseg.data.labels.formats import FORMATS
from cloudseg.data.sources.source import open_source
from cloudseg.system.errors import CloudsegWarning
from tests.data.labels.boxes import Boxes
from tests.guarantees.test_written_scores import TASKS
from tests.helpers import PROJECT, TINY, box, noise, save, slow_encode

SIZE = (16, 24)
CLASSES = ["a", "b"]
# Each image's boxes, as (class, top, left, bottom, right). The first two of image 0 touch, and image 3 has none.
BOXES = [
    [(0, 1, 1, 7, 7), (0, 1, 7, 7, 13), (1, 9, 14, 15, 20)],
    [(0, 2, 2, 8, 9), (0, 10, 2, 15, 8)],
    [(1, 3, 3, 12, 12)],
    [],
]
PATIENTS = ["p", "q", "p", "q"]
IGNORED = box(SIZE, 0, 22, 16, 24)


def numbers(image):
    """(classes, H, W): each box's own number."""
    planes = np.zeros((len(CLASSES), *SIZE), np.uint8)
    for number, (label, *corners) in enumerate(BOXES[image], 1):
        planes[label] += number * box(SIZE, *corners)
    return planes


def indices(image, ignored):
    plane = np.tensordot([1, 2], numbers(image) > 0, 1)
    return np.where(IGNORED & ignored, 255, plane).astype(np.uint8)


def table(name, header, rows):
    Path(name).write_text("".join(",".join(map(str, row)) + "\n" for row in [header.split(), *rows]))


def patients():
    table("train.csv", "image patient", enumerate(PATIENTS))
    return {"group_column": "patient"}


# Each writer saves the labels of the first `count` images, and gives the settings that read them.


def rle_table(count, ignored):
    rows = [
        (image, CLASSES[label], slow_encode(box(SIZE, *corners)), PATIENTS[image])
        for image in range(count)
        for label, *corners in BOXES[image]
    ]
    empty = [(image, "a", "", PATIENTS[image]) for image in range(count) if not BOXES[image]]
    table("train.csv", "ImageId ClassId EncodedPixels patient", rows + empty)
    return {"group_column": "patient"}


def index_masks(count, ignored):
    for image in range(count):
        save(Path(f"masks/{image}.png"), indices(image, ignored))
    return patients() | {"values": {1: "a", 2: "b"}, "ignore": 255 if ignored else None}


def class_folders(count, ignored):
    for image, (label, name) in itertools.product(range(count), enumerate(CLASSES)):
        save(Path(f"masks/{name}/{image}.png"), np.uint8(255) * (numbers(image)[label] > 0))
    return patients()


def path_table(count, ignored):
    settings = index_masks(count, ignored)
    rows = [(f"images/{n}.png", f"masks/{n}.png" if n < count else "", name) for n, name in enumerate(PATIENTS)]
    table("train.csv", "image mask patient", rows)
    return settings


def arrays(count, ignored):
    np.save("images.npy", [noise(SIZE, image) for image in range(count)])
    np.save("masks.npy", [numbers(image) > 0 for image in range(count)])
    return patients() | {"images": "images.npy", "classes": CLASSES}


def band_folders(count, ignored):
    for image in range(count):
        Path(f"records/{image}").mkdir(parents=True, exist_ok=True)
        np.save(f"records/{image}/mask.npy", numbers(image).transpose(1, 2, 0) > 0)
        for name, band in zip("rgb", noise(SIZE, image).transpose(2, 0, 1)):
            np.save(f"records/{image}/{name}.npy", band)
    return patients() | {"images": "records", "band_files": list("rgb"), "window": [0, 255], "classes": CLASSES}


class Drawn(Reader):
    def __init__(self, root, split):
        self.ids = list("0123") if split == "train" else []
        self.classes = CLASSES
        self.files = [root / "ignored.npy"]

    def image(self, name):
        return noise(SIZE, int(name))

    def masks(self, name):
        return Annotation(objects=numbers(int(name)), ignored=np.load(self.files[0]), group=PATIENTS[int(name)])


def reader(count, ignored):
    np.save("ignored.npy", IGNORED & ignored)
    return {"source": f"{__name__}.Drawn"}


def boxes(count, ignored):
    lines = [(f"{image}.png", CLASSES[label], *corners) for image in range(count) for label, *corners in BOXES[image]]
    lines += [(f"{image}.png",) for image in range(count) if not BOXES[image]]
    Path("boxes.txt").write_text("".join(" ".join(map(str, line)) + "\n" for line in lines))
    return patients()


WRITERS = [rle_table, index_masks, class_folders, path_table, arrays, band_folders, reader, boxes]
WITH_OBJECTS = [rle_table, reader, boxes]
WITH_IGNORED_PIXELS = [index_masks, path_table, reader]
WITH_UNLISTED_IMAGES = [rle_table, index_masks, class_folders, path_table, boxes]


@pytest.fixture(autouse=True)
def _images_and_a_new_format(_in_own_folder, monkeypatch):
    for image in range(len(BOXES)):
        save(Path(f"images/{image}.png"), noise(SIZE, image))
    monkeypatch.setattr("cloudseg.data.labels.formats.FORMATS", [*FORMATS, Boxes])  # The one line that adds a format.


def prepared(writer, count=4, ignored=False, **settings):
    return cloudseg.prepare(".", cache_dir="cache", **writer(count, ignored), **settings)


def each(writers):
    return pytest.mark.parametrize("writer", writers, ids=lambda writer: writer.__name__)


every_task = pytest.mark.parametrize("task", TASKS)


def test_every_format_is_tried_here():
    found = set()
    for writer in WRITERS:
        for file in [*Path().glob("*.*"), *Path("masks").rglob("*.png")]:
            file.unlink()
        shutil.rmtree("masks", ignore_errors=True)
        found.add(type(discover(DataConfig(root=".", **writer(4, False))).labels))
    assert found == {*FORMATS, Boxes}


@each(WRITERS)
@every_task
def test_images_and_masks(writer, task):
    store = prepared(writer, task=task)
    assert store.classes == (["background", *CLASSES] if task == "multiclass" else CLASSES)
    for image, (pixels, masks) in enumerate(store):
        wanted = numbers(image) > 0
        assert np.array_equal(pixels, noise(SIZE, image)) and np.array_equal(masks[-2:], wanted)
        assert task != "multiclass" or np.array_equal(masks[0], ~wanted.any(axis=0))
    assert len(store) == 4 and store.target.task.name == task


@each(WRITERS)
@every_task
def test_groups(writer, task):
    assert [entry.group for entry in prepared(writer, task=task).catalog.entries] == PATIENTS


@each(WRITERS)
def test_objects_are_the_formats_own_or_else_the_connected_parts(writer):
    areas = [objects.areas.tolist() for objects in prepared(writer, task="instances").catalog.objects(0)]
    assert areas == [[36, 36] if writer in WITH_OBJECTS else [72], [36]]


@each(WITH_OBJECTS)
@pytest.mark.parametrize("task", ["multilabel", "multiclass"])
def test_objects_are_kept_only_where_a_metric_asks(writer, task):
    assert not prepared(writer, task=task).target.keeps_objects
    assert prepared(writer, task=task, objects=True).catalog.objects(0)[-2].areas.tolist() == [36, 36]


@each(WITH_IGNORED_PIXELS)
@every_task
def test_ignored_pixels_have_no_class(writer, task):
    store = prepared(writer, ignored=True, task=task)
    for image, (_, masks) in enumerate(store):
        assert np.array_equal(store.ignored(image), IGNORED) and not (masks & IGNORED).any()


@each(WITH_UNLISTED_IMAGES)
@every_task
@pytest.mark.parametrize("frames", [1, 3])
def test_unlisted_images_are_empty_or_left_out_as_asked(writer, task, frames):
    settings = writer(3, False) | {"task": task, "frames": frames, "group_column": None}
    assert len(cloudseg.prepare(".", unlisted="skip", **settings)) == 3
    store = cloudseg.prepare(".", unlisted="empty", **settings)
    assert len(store) == 4 and not store[3][1][-2:].any()


@each(WITH_UNLISTED_IMAGES)
def test_an_unlisted_image_that_the_sample_names_is_not_trained_on(writer):
    table("sample_submission.csv", "ImageId EncodedPixels", [("3.png", "")])
    assert len(prepared(writer, 3, unlisted="empty")) == 3


@each(WITH_UNLISTED_IMAGES)
def test_a_bad_image_is_named_and_can_be_skipped(writer):
    Path("images/1.png").write_bytes(b"not a picture")
    with pytest.raises(CloudsegError, match=r"1 problem.*\n.*1\.png: it is not an image"):
        prepared(writer)
    with pytest.warns(CloudsegWarning, match="Skipped 1 bad image"):
        assert len(prepared(writer, known_bad=["1"])) == 3


@each(WRITERS)
def test_a_window_of_an_image_is_that_part_of_the_whole(writer):
    images = open_source(discover(DataConfig(root=".", **writer(4, False)))).images
    name = images.ids[2]
    assert images.header(name).size == SIZE
    assert np.array_equal(images.read(name, np.s_[3:9, 5:20]), noise(SIZE, 2)[3:9, 5:20])


@each(WRITERS)
def test_the_store_is_built_again_only_when_the_labels_change(writer, monkeypatch):
    first = prepared(writer, resize=(8, 12))
    assert prepared(writer, resize=(8, 12)).path == first.path
    monkeypatch.setattr(sys.modules[__name__], "BOXES", [BOXES[0], BOXES[2], BOXES[1], BOXES[3]])
    assert prepared(writer, ignored=writer is reader, resize=(8, 12))[1][1].any(axis=(1, 2)).tolist() == [False, True]


def test_a_new_format_trains_and_is_inspected(command):
    boxes(4, False)
    settings = ["data.root=.", *TINY, "resize=native", "folds=2", "task=instances", "metric=object_ap"]
    assert "Objects: 6" in command("inspect", *settings)
    assert "Out-of-fold object AP" in command("train", *settings)


def test_the_docs_show_that_format():
    source = Path(__file__).with_name("boxes.py").read_text()
    assert source in (PROJECT / "docs" / "extending.md").read_text()


@pytest.mark.parametrize(
    ("annotation", "cause"),
    [
        (Annotation(), "must return masks or objects"),
        (Annotation(objects=numbers(0) / 2), "whole numbers"),
        (Annotation(numbers(0) > 0, ignored=IGNORED.T), "ignored pixels as 0/1"),
        (Annotation(numbers(1) > 0, numbers(0)), "cover different pixels"),
    ],
)
def test_a_readers_bad_annotation_is_refused(annotation, cause, monkeypatch):
    monkeypatch.setattr(Drawn, "masks", lambda self, name: annotation)
    with pytest.raises(CloudsegError, match=cause):
        prepared(reader)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (None, "needs a table"),
        ([(0, "p"), (1, "q"), (2, "p")], "3.png: it has no patient"),
        ([*enumerate(PATIENTS), (0, "q")], r"line 6 \(0.png\): it needs one patient"),
    ],
)
def test_groups_that_cannot_be_known_are_refused(rows, cause):
    settings = index_masks(4, False)
    table("train.csv", "image patient", rows) if rows else Path("train.csv").unlink()
    with pytest.raises(CloudsegError, match=cause):
        cloudseg.prepare(".", **settings)
