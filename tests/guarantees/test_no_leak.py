"""No scored image has a relative in training, by any evidence that the data gives, for any kind of data."""

import hashlib
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cloudseg
from cloudseg.data.groups.dealing import with_every_class
from cloudseg.loading.loader import Loader
from cloudseg.system.errors import CloudsegError, CloudsegWarning
from tests.guarantees.conftest import draw, scene, train, write
from tests.guarantees.kinds import KINDS, SETTINGS, add, case_of, draw_kind, picture
from tests.helpers import rows_of

ONE = "trainer.epochs=1", "predict.submit=false"
CASES = [
    *(
        (kind, evidence)
        for kind in ("masks", "table", "volumes", "scenes")
        for evidence in ("names", "column", "copies")
    ),
    ("dicom", "tag"),
    ("series", "tag"),
    ("masks", "pattern"),
]


def plain(*changes):
    """Train without `folds`, which would overrule the data's own split."""
    from tests.guarantees.conftest import settings

    return cloudseg.train(*(each for each in settings(*ONE, *changes) if not each.startswith("folds=")))


def relatives(kind, evidence, places):
    """Write a case for each (folder, owner) of `places`. Returns each case's owner, and the settings to train with."""
    owners, rows = {}, defaultdict(list)
    for number, (root, owner) in enumerate(places):
        name = {"names": f"Patient{owner}_v{number}", "pattern": f"{'abcdefghijklmnopqrstuvwxyz'[owner]}x{number}"}.get(
            evidence,
            "h" + hashlib.sha1(bytes([number])).hexdigest()[:8].translate(str.maketrans("0123456789", "ghjkmnqrwz")),
        )
        image, mask = picture(owner if evidence == "copies" else 100 + number)
        if evidence == "copies":
            image, mask = (np.rot90(each, number)[:, :: 1 - 2 * (number // 4 % 2)] for each in (image - number, mask))
        add(kind, root, name, image, mask, patient=f"person {owner}" if evidence == "tag" else None)
        owners[name] = owner
        rows[root.partition("/")[0]].append(f"{name};P-{owner}\n")
    for root, own in rows.items() if evidence == "column" else ():
        Path(root, "Meta.csv").write_text("".join(["Image;Patient ID\n", *own]))
    return owners, [*SETTINGS[kind], *(["data.group_pattern='([a-z])x\\d+'"] if evidence == "pattern" else [])]


@pytest.fixture
def loaded(monkeypatch):
    """The cases that each training loader is given."""
    seen, load = [], Loader.load

    def watched(loader, *arguments):
        if loader.drop_last:
            seen.append(set(map(case_of, loader.store.ids)))
        return load(loader, *arguments)

    monkeypatch.setattr(Loader, "load", watched)
    return seen


def scored(run):
    return set(map(case_of, run.oof))


@pytest.mark.parametrize(("kind", "evidence"), CASES)
@pytest.mark.sampled(2)
def test_folds_keep_relatives_together_from_two_groups_up(kind, evidence, loaded):
    random = np.random.default_rng(CASES.index((kind, evidence)))
    count = int(random.integers(2, 5))
    owners, settings = relatives(kind, evidence, [("set", int(each)) for each in random.permutation(3 * count) % count])
    run = plain(*settings)
    assert run.fold_count == count and len({owners[name] for name in scored(run)}) == 1
    assert {owners[name] for name in loaded[0]}.isdisjoint(owners[name] for name in scored(run))


@pytest.mark.parametrize(("kind", "evidence"), [each for each in CASES if each[0] != "table"])
@pytest.mark.sampled(2)
def test_training_gives_up_the_relatives_of_the_datas_own_split(kind, evidence, loaded):
    places = [*(("set/train", owner) for owner in [*range(9), 1]), ("set/val", 0), ("set/val", 20), ("set/val", 21)]
    owners, settings = relatives(kind, evidence, places)
    run = plain(*settings)
    assert run.config.data.validation == "val" and {owners[name] for name in scored(run)} == {0, 20, 21}
    listed = {owners[case_of(name)] for name, fold in rows_of(run.folder.folds_file) if fold == "1"}
    assert listed == set(range(1, 9)) >= {owners[name] for name in loaded[0]}


@pytest.mark.parametrize("experiment", [[], ["experiment=auto"]])
def test_a_split_that_would_cost_over_a_fifth_gives_way_to_folds_unless_it_is_typed(experiment):
    places = [
        *(("set/train", owner) for owner in [*range(5)] * 2),
        *(("set/val", owner) for owner in (0, 1, 2, 20, 21)),
    ]
    owners, _ = relatives("masks", "names", places)
    run = plain(*experiment)
    folds = defaultdict(set)
    for name, fold in rows_of(run.folder.folds_file):
        folds[owners[case_of(name)]].add(fold)
    assert run.config.data.validation is None and max(map(len, folds.values())) == 1
    typed = plain(*experiment, "data.validation=val")
    unrelated = typed.image_scores.score[[owners[case_of(name)] >= 20 for name in typed.image_scores.index]]
    assert typed.summary["images"] == 5 and typed.summary["unrelated"] == {
        "images": 2,
        "score": pytest.approx(unrelated.mean()),
    }


def test_a_users_folds_give_up_a_few_relatives_and_a_runs_folds_serve_again(loaded):
    owners, _ = relatives("masks", "names", [("set", owner) for owner in [*range(23), 5]])
    Path("folds.csv").write_text("image,fold\n" + "".join(f"{name},{row // 12}\n" for row, name in enumerate(owners)))
    run = plain("data.folds_file=folds.csv")
    assert {owners[name] for name in loaded[0]} == set(range(12, 23)) and len(scored(run)) == 12
    relatives("masks", "names", [*(("own/train", owner) for owner in range(9)), ("own/val", 0), ("own/val", 20)])
    first = plain("data.root=own")
    again = plain(
        "data.root=own", f"data.folds_file={first.folder.folds_file.absolute()}", f"model.init_from={first.path}"
    )
    assert np.array_equal(again.folds, first.folds)


@pytest.mark.parametrize(("kind", "evidence"), CASES)
@pytest.mark.sampled(4)
def test_one_check_serves_a_test_split_evaluate_a_pack_a_start_and_extra_data(kind, evidence, command, loaded):
    places = [*(("set", owner) for owner in [0, 1, 2, 3] * 2), *(("other", owner) for owner in (0, 1, 2, 3, 10, 11))]
    owners, settings = relatives(kind, evidence, places)
    run = train(*ONE, *settings, f"data.test={Path('other').absolute()}")
    unseen = {owners[name] for name in scored(run)} | {10, 11}
    command("pack", run.path, "--out", "pack")
    for model in (run, "pack") if evidence != "pattern" else (run,):
        result = cloudseg.evaluate(model, data="other")
        assert {owners[case_of(name)] for name in result.catalog.ids} == unseen
        assert result.score == pytest.approx(run.test_score)
    outside = train(*ONE, *settings, "data.root=other", "fold=full")
    with pytest.raises(CloudsegError, match="would leak"):
        train(*ONE, *settings, f"model.init_from={outside.path}")
    loaded.clear()
    train(*ONE, *settings, "data.extra=other")
    assert {owners[name] for name in loaded[0]} == {0, 1, 2, 3, 10, 11} - (unseen - {10, 11})


def test_a_start_that_saw_the_same_scene_in_other_blocks_is_refused():
    add("scenes", "set", "a", *picture(0, 128))
    first = train(*ONE, *SETTINGS["scenes"], "data.block=32")
    assert train(*ONE, *SETTINGS["scenes"], "data.block=32", f"model.init_from={first.path}").score is not None
    with pytest.raises(CloudsegError, match="would leak.*the same file"):
        train(*ONE, *SETTINGS["scenes"], "data.block=64", f"model.init_from={first.path}")


@pytest.mark.parametrize("kind", KINDS)
def test_unrelated_cases_stay_apart_and_two_are_enough(kind):
    draw_kind(kind, count=2)
    run = plain(*SETTINGS[kind])
    assert run.fold_count == 2 and len(scored(run)) == 1 and not run.caveats


def test_one_patient_is_held_out_in_unbroken_stretches():
    for number in range(15):
        add("masks", "set", f"patient7_slice{number}", *picture(number))
    run = plain()
    assert run.folds.tolist() == np.arange(5).repeat(3).tolist() and "one patient" in run.caveats[0]


def test_every_image_is_searched():
    for seed in range(520):
        add("masks", "set", f"{seed * 7919 % 10007}", *picture(seed, 32))
    for seed in range(0, 520, 40):
        add("masks", "set", f"{20000 + seed}", *map(np.fliplr, picture(seed, 32)))
    groups = plain("trainer.epoch_steps=1").catalog.members
    assert len(groups) == 520 and sum(len(rows) == 2 for rows in groups.values()) == 13


@pytest.mark.parametrize("form", ["paths", "beside masks", "runs", "json"])
def test_what_a_table_or_a_file_calls_test_is_never_trained_on(form, loaded):
    draw_kind("table" if form == "runs" else "masks", count=10)
    splits = dict(zip((f"s{seed}" for seed in range(10)), ["Test"] * 2 + ["valid"] * 3 + ["train"] * 5))
    if form == "paths":
        lines = (f"images/{name}.png,masks/{name}.png,{split}\n" for name, split in splits.items())
        Path("set/train.csv").write_text("".join(["image,mask,Split\n", *lines]))
    elif form == "json":
        Path("set/splits.json").write_text(
            json.dumps({each: [name for name in splits if splits[name] == each] for each in splits.values()})
        )
    else:
        Path("set/about.csv").write_text(
            "".join(["name,subset\n", *(f"{name},{split}\n" for name, split in splits.items())])
        )
    run = plain()
    assert scored(run) == {"s2", "s3", "s4"} and loaded[0] == {f"s{seed}" for seed in range(5, 10)}


@given(st.integers(0, 10**6), st.integers(2, 5))
def test_folds_hold_out_every_class_that_they_can_and_still_train_on_it(seed, count):
    random = np.random.default_rng(seed)
    presence = np.zeros((30, 4), bool)
    rows = iter(random.permutation(30))
    for label in range(4):
        presence[[next(rows) for _ in range(random.integers(1, 5))], label] = True
    folds = with_every_class(random.permutation(30) % count, np.arange(30), presence)
    held_out, totals = presence[folds == 0].sum(axis=0), presence.sum(axis=0)
    assert np.array_equal(held_out > 0, totals > 1) and (held_out < totals).all()
    assert np.bincount(folds).tolist() == np.bincount(np.arange(30) % count).tolist()


@pytest.mark.parametrize("changes", [[], ["task=multiclass", "metric=iou"]])
def test_a_class_that_cannot_be_held_out_earns_nothing(changes, capsys):
    draw(test=0, values=[0, 1])
    write("set/masks/3.png", scene(3, 2)[1])
    with pytest.warns(CloudsegWarning, match="partial.*tree"):
        run = train("data.classes=[car,tree]", *changes)
    summary = run.summary
    others = [own["score"] for name, own in summary["by_class"].items() if name != "tree"]
    assert not summary["by_class"]["tree"]["score"] and summary["absent"] == ["tree"]
    assert run.score == pytest.approx(np.mean(others)) and "partial, without tree" in capsys.readouterr().out
    assert summary["rule"]["classes"]["tree"]["gate"] == 0
    assert cloudseg.evaluate(run, data="set").to_dict()["absent"] == ["tree"]
