"""A run records what it and its ancestors saw, so a leak check needs none of their folders."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from cloudseg.system.errors import CloudsegError, CloudsegWarning
from tests.guarantees.conftest import draw, scene, train, write
from tests.helpers import noise

pytestmark = pytest.mark.filterwarnings(
    "ignore:data.pseudo.*no fold but", "ignore:.*has no fitted rule", "ignore:folds has no effect"
)
ONE = "trainer.epochs=1", "predict.submit=false"


def copies(root, seed):
    """The scenes of `set` in another format, under other names, and mirrored or turned."""
    for number in range(8):
        image, mask = (np.rot90(each, seed)[:, :: 1 - 2 * (seed % 2)] for each in scene(number))
        write(f"{root}/images/z{number}.bmp", image)
        write(f"{root}/masks/z{number}.png", mask * 255)


@pytest.mark.parametrize(
    ("seed", "generations"), [(0, []), (1, ["model.init_from"]), (2, ["data.pseudo", "model.init_from"])]
)
@pytest.mark.parametrize("through", ["data.root", "data.extra"])
@pytest.mark.sampled(3)
def test_copies_are_found_in_any_ancestor_after_its_folder_has_changed(through, seed, generations):
    draw()
    copies("old", seed)
    draw("base", first=100)
    origin = train(*ONE, "fold=full", "data.root=base", f"{through}=old")
    for number, key in enumerate(generations, 2):
        draw(f"between-{number}", first=100 * number)
        origin = train(*ONE, "fold=full", f"data.root=between-{number}", f"{key}={origin.path}")
    for folder in ("old", "base", "cache"):
        shutil.rmtree(folder)
    draw("old", first=500)
    for key in ("data.pseudo", "model.init_from"):
        with pytest.raises(CloudsegError, match="would leak.*are copies of one picture"):
            train(*ONE, f"{key}={origin.path}")
    draw("unrelated", first=600)
    assert train(*ONE, "data.root=unrelated", f"data.pseudo={origin.path}").finished_folds == [0]


def test_a_teacher_whose_extra_data_has_the_held_out_patients_is_refused():
    for patient in range(4):
        for root, view in [("set", 0), ("set", 1), ("extra", 2)]:
            image, mask = scene(3 * patient + view)
            write(f"{root}/images/p{patient}_{view}.png", image)
            write(f"{root}/masks/p{patient}_{view}.png", mask * 255)
    write("set/test_images/t_0.png", scene(50)[0])
    Path("set/f.csv").write_text("image,fold\n" + "".join(f"p{p}_{v}.png,{p % 2}\n" for p in range(4) for v in (0, 1)))
    teacher = train(*ONE, "data.folds_file=f.csv", "data.extra=extra", "data.groups=within")
    shutil.rmtree("extra")
    with pytest.raises(CloudsegError, match=r"would leak.*p0_0.*data\.extra"):
        train(*ONE, "data.folds_file=f.csv", f"data.pseudo={teacher.path}", r"data.group_pattern='(p\d+)_.*'")


def test_names_count_only_if_the_pictures_agree():
    draw()
    for number in range(8):
        image, mask = scene(number)
        write(f"brighter/images/{number}.png", image // 2 + 60)
        write(f"brighter/masks/{number}.png", mask * 255)
        write(f"unrelated/images/{number}.png", noise((32, 32), number + 50))
        write(f"unrelated/masks/{number}.png", mask * 255)
    unrelated, brighter = (train(*ONE, "fold=full", f"data.root={root}") for root in ("unrelated", "brighter"))
    assert train(*ONE, f"model.init_from={unrelated.path}").finished_folds == [0]
    with pytest.raises(CloudsegError, match="would leak"):
        train(*ONE, f"model.init_from={brighter.path}")


def test_a_run_without_records_is_doubted_once_its_folder_has_changed():
    draw()
    copies("old", 0)
    teacher = train(*ONE, "fold=full", "data.root=old")
    shutil.rmtree(teacher.path / "seen")
    with pytest.raises(CloudsegError, match="copies"):
        train(*ONE, f"data.pseudo={teacher.path}")
    shutil.rmtree("old")
    draw("old", first=500)
    with pytest.warns(CloudsegWarning, match="only names and exact copies"):
        train(*ONE, f"data.pseudo={teacher.path}")


def test_groups_that_only_share_their_numbers_or_are_unknown_are_refused_with_a_cure():
    for root, first in [("set", 0), ("unrelated", 100)]:
        draw(root, first=first)
        Path(root, "train.csv").write_text("image,patient\n" + "".join(f"{first + n}.png,{n // 2}\n" for n in range(8)))
    for changes, doubt in [
        (["data.group_column=patient"], "are in one group"),
        ([], "patient it did not record"),
    ]:
        if not changes:
            Path("unrelated/train.csv").unlink()
        start = train(*ONE, "data.root=unrelated", "fold=full", *changes, f"seed={len(changes)}")
        with pytest.raises(CloudsegError, match=f"{doubt}.*data.groups=within"):
            train(*ONE, "data.group_column=patient", f"model.init_from={start.path}")
        assert train(*ONE, "data.group_column=patient", f"model.init_from={start.path}", "data.groups=within").score
