"""A setting that an error offers works when it is pasted, and gives what the error said."""

import re
from pathlib import Path

import numpy as np
import pytest

import cloudseg
from cloudseg.system.errors import CloudsegError
from tests.guarantees.conftest import draw, scene, settings, write
from tests.helpers import offers
from tests.volumes.conftest import decathlon, nifti, volume


def masks(change, classes=2, folder="masks", count=8):
    for number in range(count):
        image, mask = scene(number, classes)
        write(f"set/images/{number}.png", image)
        write(f"set/{folder}/{number}.png", np.uint8(change(mask)))


def with_void(mask):
    return np.where(np.arange(32) > 28, 255, mask)


def two_readers_with_void():
    for folder in ("reader1", "reader2"):
        masks(with_void, folder=folder)


def lost_mask():
    masks(lambda mask: mask)
    Path("set/masks/3.png").unlink()


def scribbles():
    def scribbled(seed):
        image, labels = volume(seed)
        return image, np.where(np.indices(labels.shape).sum(axis=0) % 16 == 0, labels, 9).astype(np.uint8)

    decathlon(names=False, draw=scribbled)


def volumes_in_any_folder():
    for number in range(4):
        for folder, values in zip(("ct", "liver"), volume(number)):
            nifti(f"set/{folder}/{number}.nii.gz", values)


CASES = {
    "void": (lambda: masks(with_void), ["data.ignore=255"]),
    "two settings": (two_readers_with_void, ["data.masks=reader1", "data.ignore=255"]),
    "inverted": (lambda: masks(lambda mask: 255 - 255 * mask, 1), ["data.values={0:mask,255:background}"]),
    "small masks": (lambda: masks(lambda mask: mask[::2, ::2]), ["data.label_size=16x16"]),
    "lost mask": (lost_mask, ["data.unlisted=skip"]),
    "no zero": (lambda: masks(lambda mask: mask + 1), ["data.values={1:background,2:class1,3:class2}"]),
    "scribbles": (scribbles, ["data.ignore=9"]),
    "volumes": (volumes_in_any_folder, ["data.masks=liver"]),
}


@pytest.mark.parametrize("case", CASES)
def test_every_offer_reads_and_gives_what_it_said(case, command):
    make, best = CASES[case]
    make()
    printed = command("inspect", "data.root=set", status=1)
    assert "can be trained on" not in printed and offers(printed)[0] == best
    promises = re.findall(r"^      (\d+) class.* on ([\d.]+)% of", printed, re.MULTILINE)
    assert len(promises) == len(offers(printed))
    for offer, (classes, percent) in zip(offers(printed), promises):
        shares = re.findall(
            r"^\| (?!background).*\| +(\d+\.\d\d)% \|", command("inspect", "data.root=set", *offer), re.MULTILINE
        )
        assert len(shares) == int(classes) and sum(map(float, shares)) == pytest.approx(float(percent), rel=0.06)


@pytest.mark.parametrize(
    "call",
    [
        lambda: cloudseg.prepare("set"),
        lambda: cloudseg.train(*settings()),
        lambda: cloudseg.train("experiment=auto", "data.root=set"),
    ],
)
def test_python_gets_the_same_advice(call):
    two_readers_with_void()
    with pytest.raises(CloudsegError, match="2 classes .* of 8 images; 9.4% ignored") as error:
        call()
    assert offers(error.value)[0] == ["data.masks=reader1", "data.ignore=255"]


def test_what_leaves_nothing_labelled_is_not_offered(command):
    masks(lambda mask: 0 * mask, folder="reader1"), masks(lambda mask: mask, folder="reader2")
    assert offers(command("inspect", "data.root=set", status=1)) == [["data.masks=reader2"]]


def test_what_does_not_read_is_not_offered(command):
    draw(test=0)
    for file in Path("set/masks").iterdir():
        file.write_bytes(file.read_bytes()[:60])
    assert offers(command("inspect", "data.root=set", status=1)) == []


@pytest.mark.parametrize(("count", "values", "cause"), [(8, [0, 0], "Every mask is empty"), (1, None, "needs folds")])
def test_inspect_does_not_call_data_fit_that_is_not(count, values, cause, cli):
    draw(count=count, values=values)
    printed = cli("inspect", "data.root=set")[1]
    assert cause in printed and "can be trained on" not in printed and "No problems" not in printed


def test_a_packs_card_has_the_command_that_was_typed(command):
    draw()
    typed = ["experiment=auto", "model.arch=tests.plugins.Tiny", "trainer.epochs=1", "report=false"]
    run = cloudseg.train(*typed, f"data.root={Path('set').absolute()}", "cache.dir=cache")
    command("pack", run.path, "--out", "pack")
    assert f"cloudseg train {' '.join(typed)} data.root=FOLDER\n" in Path("pack/README.md").read_text()
