"""Related images are found from names and pixels, and pictures that merely look alike are not joined."""

import warnings
from collections import defaultdict

import cv2
import numpy as np
import pytest

import cloudseg
from cloudseg.data.catalog import Catalog
from cloudseg.data.related.copies import copies
from cloudseg.data.related.frames import frames
from cloudseg.data.stores.store import View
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
    return [View.of(image, image.shape[:2]) for image in images]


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
    assert {link[1:] for link in copies(views(images))} == {(row, 16 + row) for row in range(len(CHANGES))}
    assert not frames(views(images)) and not copies(views(images[:5]))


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
    ],
)
def test_groups_in_names(pattern, groups):
    ids = [pattern.format(n=n, k=n // 3, kind="abcdefghijkl"[n // 3]) for n in range(36)]
    found = {tuple(bond.rows) for keys, _ in groups_by_name(ids, 5) for bond in bonds_of(keys, "")}
    assert found == {(3 * k, 3 * k + 1, 3 * k + 2) for k in range(groups)}


def save_all(images, folder="set"):
    for number, image in enumerate(images):
        write(f"{folder}/images/{number}.png", np.ascontiguousarray(image))
        write(f"{folder}/masks/{number}.png", np.uint8(255) * (image[..., 0] > 150))


def test_a_leak_is_named_and_the_printed_setting_ends_it():
    save_all(change(texture(seed)) for change in (np.asarray, np.fliplr, CHANGES["turned"]) for seed in range(6))
    with pytest.warns(CloudsegWarning, match="leak.*show the same thing. data.groups=auto"):
        leaking = train("trainer.epochs=1", "folds=3")
    with warnings.catch_warnings():
        warnings.simplefilter("error", CloudsegWarning)
        run = train("trainer.epochs=1", "folds=3", "data.groups=auto")
        assert train("trainer.epochs=1", "folds=3", "data.groups=none").path == leaking.path != run.path
        other_tier = train("trainer.epochs=1", "folds=3", "data.groups=auto", "resize=48x48", "cache.dir=other")
    assert (run.folds.reshape(3, 6) == run.folds[:6]).all() and len(run.catalog.members) == 6
    assert np.array_equal(other_tier.folds, run.folds)


def test_one_video_is_cut_into_stretches(capsys):
    save_all(sum(texture(seed + step) // 4 for step in range(4)) for seed in range(30))
    run = train("trainer.epochs=1", "folds=3", "data.groups=auto")
    sizes = np.bincount(run.folds)
    assert np.count_nonzero(np.diff(run.folds)) <= 6 and len(sizes) == 3 and sizes.min() >= 4
    assert "were cut" in capsys.readouterr().out


def test_found_groups_keep_given_ones_whole():
    save_all([*map(texture, range(12)), *(texture(seed)[::-1] for seed in range(4))])
    run = train("trainer.epochs=1", "data.groups=auto", "data.group_pattern='(1)\\d'")
    groups = defaultdict(set)
    for entry in run.catalog.entries:
        groups[entry.group].add(int(entry.id[:-4]))
    assert {0, 1, 2, 3, 10, 11, 12, 13, 14, 15} in groups.values()


def test_copies_in_a_test_set_are_named():
    save_all(map(texture, range(8)))
    save_all([texture(20), *(texture(seed)[:, ::-1] for seed in range(8))], "other")
    with pytest.warns(CloudsegWarning, match="8 of 9 test images have related images in training"):
        run = train("trainer.epochs=1", "data.test=other")
    with pytest.warns(CloudsegWarning, match="copies of 4 of these 9"):
        cloudseg.evaluate(run, data="other")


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
