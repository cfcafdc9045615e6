"""Related images are found from names and pixels, and pictures that merely look alike are not joined."""

import warnings
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import pytest

import cloudseg
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.cases.entry import Entry
from cloudseg.data.groups.frames import frames
from cloudseg.data.groups.keys import bonds_by_keys
from cloudseg.data.groups.search import related_within
from cloudseg.data.groups.traces import Traces
from cloudseg.data.groups.views import view_of
from cloudseg.system.errors import CloudsegWarning
from tests.guarantees.conftest import train, write


def texture(seed, size=(128, 128)):
    random = np.random.default_rng(seed)
    fields = (cv2.GaussianBlur(random.normal(size=size), (0, 0), blur) * blur for blur in (1.5, 4))
    return (128 + 90 * sum(fields)).clip(0, 255).astype(np.uint8)[..., None].repeat(3, axis=2)


def retina(seed):
    """Every one has the same rim, bright spot and lettering."""
    image = texture(seed) // 3 + 80
    image[np.hypot(*(np.indices((128, 128)) - 64)) > 60] = 0
    cv2.circle(image, (40, 64), 9, (255, 255, 255), -1)
    return cv2.putText(image, "CAM 1", (2, 14), 0, 0.45, (255, 255, 255))


def views(images):
    return [view_of(image) for image in images]


def pairs_of(images):
    catalog = Catalog([Entry(f"{row}.png", (1, 1), f"{row:012}", (1, 1)) for row in range(len(images))])
    related = related_within(Traces.of(catalog, views(images)), Path("cache"))
    return {tuple(sorted(bond.rows)) for bond in (*related.groups, *related.pairs)}


CHANGES = {
    "mirrored": lambda image: image[:, ::-1],
    "quarter turn": np.rot90,
    "turned": lambda image: cv2.warpAffine(image, cv2.getRotationMatrix2D((64, 64), 20, 1.1), (128, 128)),
    "cropped": lambda image: image[12:, 5:-10],
    "shifted": lambda image: np.roll(image, (9, -14), (0, 1)),
    "other light": lambda image: ((image / 255) ** 0.6 * np.linspace(100, 255, 128)[:, None]).astype(np.uint8),
}


@pytest.mark.parametrize("picture", [texture, retina])
def test_copies_are_found_and_nothing_else(picture):
    images = list(map(picture, range(16)))
    images += [change(image) for image, change in zip(images, CHANGES.values())]
    assert pairs_of(images) == {(row, 16 + row) for row in range(len(CHANGES))}
    assert not frames(views(images), [False] * (len(images) - 1)) and not pairs_of(images[:5])


@pytest.mark.parametrize(
    ("pattern", "groups"),
    [
        ("p{k}_jpg.rf.{n:032x}.jpg", 12),
        ("patient{k:03}_frame{n}.png", 12),
        ("Tile {k}/images/part_{n}.png", 12),
        ("train/P{k}/day{n}/scan.png", 12),
        ("TCGA-AB-{k:04}-{n}x.tif", 12),
        ("slide_a{k}x_patch_{n}_0.png", 12),
        ("{k:x}f3a1_{n:02}.jpg", 12),
        ("img{k}_aug{n}.png", 12),
        ("img_{n:04}.png", 0),
        ("2007_{n:06}.jpg", 0),
        ("{kind}/{n}.png", 0),
        ("{kind}_{n}.png", 0),
        ("case{n}.png", 0),
        ("P{k:02}_view{n}.png", 12),
        ("{kind}{kind}_frame_{n}.png", 12),
        ("batch{half}/{n}.png", 0),
        ("{half}/{n}.png", 0),
        ("{split}/case{again}.png", 0),
        ("{split}/{again}.png", 0),
    ],
)
def test_groups_in_names(pattern, groups):
    ids = [
        pattern.format(
            n=n, k=n // 3, kind="abcdefghijkl"[n // 3], half=n // 18, split=["train", "val"][n // 18], again=n % 18
        )
        for n in range(36)
    ]
    catalog = Catalog([Entry(name, (1, 1), f"{row:012}", (1, 1)) for row, name in enumerate(ids)])
    found = {tuple(bond.rows) for bond in bonds_by_keys(Traces.of(catalog).keys)}
    assert found == {(3 * k, 3 * k + 1, 3 * k + 2) for k in range(groups)}


def save_all(images, folder="set"):
    for number, image in enumerate(images):
        write(f"{folder}/images/{number}.png", np.ascontiguousarray(image))
        write(f"{folder}/masks/{number}.png", np.uint8(255) * (image[..., 0] > 150))


def test_copies_share_a_fold_at_every_tier_unless_that_is_typed_off():
    save_all(change(texture(seed)) for change in (np.asarray, np.fliplr, CHANGES["turned"]) for seed in range(6))
    with warnings.catch_warnings():
        warnings.simplefilter("error", CloudsegWarning)
        run = train("trainer.epochs=1", "folds=3")
        assert len(train("trainer.epochs=1", "folds=3", "data.groups=none").catalog.members) == 18
        other_tier = train("trainer.epochs=1", "folds=3", "data.groups=auto", "resize=48x48", "cache.dir=other")
    assert (run.folds.reshape(3, 6) == run.folds[:6]).all() and len(run.catalog.members) == 6
    assert np.array_equal(other_tier.folds, run.folds)


def test_one_video_is_cut_into_stretches(capsys):
    save_all(sum(texture(seed + step) // 4 for step in range(4)) for seed in range(30))
    run = train("trainer.epochs=1", "folds=3", "data.groups=auto")
    assert run.folds.tolist() == [0] * 10 + [1] * 10 + [2] * 10
    assert {9, 20} <= set(run.folder.holdout.given_up[1]) and "one patient, stack or video" in capsys.readouterr().out


def test_found_groups_keep_given_ones_whole():
    save_all([*map(texture, range(12)), *(texture(seed)[::-1] for seed in range(4))])
    run = train("trainer.epochs=1", "data.groups=auto", "data.group_pattern='(1)\\d'")
    groups = defaultdict(set)
    for entry in run.catalog.entries:
        groups[entry.group].add(int(entry.id[:-4]))
    assert {0, 1, 2, 3, 10, 11, 12, 13, 14, 15} in groups.values()


def test_a_test_set_is_scored_without_the_copies_of_training_images():
    save_all(map(texture, range(8)))
    save_all([texture(20), *(texture(seed)[:, ::-1] for seed in range(8))], "other")
    run = train("trainer.epochs=1", "data.test=other")
    result = cloudseg.evaluate(run, data="other")
    assert result.catalog.ids == ["0.png", *(f"{row + 1}.png" for row in np.flatnonzero(run.folds == 0))]
    assert run.test_score == result.score


def test_extra_data_gives_no_fold_a_version_of_what_it_holds_out():
    for number in range(8):
        for folder, seed in (("set", number), ("more", number + 50)):
            name = f"p{number}_jpg.rf.{seed:032x}.png"
            write(f"{folder}/images/{name}", texture(seed))
            write(f"{folder}/masks/{name}", np.uint8(255) * (texture(seed)[..., 0] > 150))
    run = train("trainer.epochs=1", "data.groups=auto", "data.extra=more")
    added = {name[:2] for name in Catalog.load(run.path / "added/fold-0-0.jsonl", "").ids}
    assert added == {name[:2] for name, fold in zip(run.catalog.ids, run.folds) if fold}


def test_a_slow_pan_still_fills_every_fold():
    wide = texture(0, (128, 260))
    save_all(wide[:, left : left + 128] for left in range(0, 120, 4))
    assert len(set(train("trainer.epochs=1", "folds=6", "data.groups=auto").folds)) == 6
