"""`data.extra` and `data.pseudo`."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cloudseg
from cloudseg.added import pseudo_labels
from cloudseg.blending.models import model_of_run
from cloudseg.data.cases.catalog import Catalog
from cloudseg.data.groups.search import related_between
from cloudseg.data.groups.traces import Traces
from cloudseg.data.groups.views import view_of
from cloudseg.runs.fold import Fold
from cloudseg.runs.run import Run
from cloudseg.system.errors import CloudsegWarning
from cloudseg.tasks import task_named
from tests.helpers import box, finish, held_out_dice, noise, only_run, rows_of, same_weights, save, slow_encode, start

STORED = ["model=probe", "backbone.pretrained=false", "model.arch=Probe", "backbone.stored=all", "augment=flips"]


def added(run, fold, number=0):
    return Catalog.load(run.folder.added(Fold(fold), number), "")


def table(root, masks):
    lines = [f"{name}_{label},{slow_encode(mask)}" for (name, label), mask in masks.items()]
    (root / "train.csv").write_text("\n".join(["Image_Label,EncodedPixels", *lines]))


def smooth_noise(seed):
    return Image.fromarray(noise((40, 60), seed)).resize((210, 140), Image.BICUBIC)


@pytest.fixture(scope="module")
def teacher(tiny, tmp_path_factory):
    return cloudseg.train(*tiny, "trainer.epochs=10", "fold=all", f"output={tmp_path_factory.mktemp('teacher')}")


@pytest.fixture(scope="module")
def extra(teacher, scenes, tmp_path_factory):
    """Two new images, three kinds of copy of fold 0's images, and a copy of one of fold 1's."""
    root = tmp_path_factory.mktemp("extra")
    ids = np.array(teacher.catalog.ids)
    first, second, third = (scenes / "train_images" / name for name in ids[teacher.folds == 0][:3])
    save(root / "train_images" / "new.jpg", smooth_noise(0))
    save(root / "train_images" / first.name, smooth_noise(1))  # A name is no sign of a copy.
    shutil.copy(first, root / "train_images" / "same.jpg")
    save(root / "train_images" / "smaller.jpg", Image.open(second).resize((150, 100), Image.LANCZOS), quality=80)
    save(root / "train_images" / "mirrored.png", Image.open(third).transpose(Image.FLIP_LEFT_RIGHT))
    shutil.copy(scenes / "train_images" / ids[teacher.folds == 1][0], root / "train_images" / "other.jpg")
    sizes = {file.name: Image.open(file).size[::-1] for file in (root / "train_images").iterdir()}
    table(root, {(name, teacher.catalog.classes[2]): box(size, 0, 0, 70, 105) for name, size in sizes.items()})
    return root


def test_extra_data_is_trained_on_less_the_copies_of_what_is_held_out(tiny, teacher, extra, command):
    with pytest.warns(CloudsegWarning, match="has no masks of"):
        printed = command("train", *tiny, "fold=all", f"data.extra={extra}")
    run = Run(only_run("runs"))
    everything = {file.name for file in (extra / "train_images").iterdir()}
    left_out = [everything - set(added(run, fold).ids) for fold in range(3)]
    assert left_out == [{"same.jpg", "smaller.jpg", "mirrored.png"}, {"other.jpg"}, set()]
    assert "fold 0: training on 15 images, holding out 6" in printed and "left out 3 that are related" in printed
    assert added(run, 2).presence.tolist() == [[False, False, True, False]] * 6
    assert list(run.oof) == list(teacher.oof)
    assert "data.extra" in command("compare", run.path, teacher.path)
    command("submit", run.path, teacher.path, "--out", "blend.csv")

    moved = shutil.copytree(extra, "moved")
    assert cloudseg.train(*tiny, f"data.extra=[{moved}]").path == run.path
    table(Path(moved), {(name, "Unicorn"): box((4, 4), 0, 0, 2, 2) for name in everything})
    assert "Unicorn" in command("train", *tiny, f"data.extra={moved}", status=1)
    assert "data.extra" in command("train", *tiny, "data.extra=nowhere", status=1)


@pytest.mark.parametrize(
    "way", [[], STORED, ["tiles=grid", "tiles.size=32x32", *STORED]], ids=["pixels", "stored", "tiles"]
)
def test_added_images_train_exactly_as_the_runs_own_would(tiny, scenes, teacher, way):
    """The last images in order are moved to `data.extra`. They are in fold 2 either way, so fold 0 sees the same."""
    ids = teacher.catalog.ids
    folds = [(name, 2 if row >= 14 else row % 2) for row, name in enumerate(ids)]
    Path("folds.csv").write_text("image,fold\n" + "".join(f"{name},{fold}\n" for name, fold in folds))
    for root, names in (("own", ids[:14]), ("a", ids[14:16]), ("b", ids[16:])):
        Path(root, "train_images").mkdir(parents=True)
        for name in names:
            shutil.copy(scenes / "train_images" / name, Path(root, "train_images"))
        rows = [",".join(row) for row in rows_of(scenes / "train.csv") if row[0].rpartition("_")[0] in names]
        Path(root, "train.csv").write_text("\n".join(["Image_Label,EncodedPixels", *rows]))
    settings = [*tiny, *way, "data.folds_file=folds.csv", "augment.cutmix=0.5", "predict.submit=false"]
    whole = cloudseg.train(*settings)
    assert same_weights(whole, cloudseg.train(*settings, "data.root=own", "data.extra=[a,b]"))


def test_extra_mask_files_may_ignore_pixels_that_the_table_does_not(tiny):
    for number in range(6):
        save(Path(f"own/train_images/{number}.png"), smooth_noise(number))
        save(Path(f"more/images/{number}.png"), smooth_noise(10 + number))
        save(Path(f"more/masks/{number}.png"), box((140, 210), 0, 0, 70, 70) + 255 * box((140, 210), 99, 0, 140, 210))
        save(Path(f"own/masks/{number}.png"), box((140, 210), 0, 0, 70, 70))
    for way in ([], STORED):
        run = cloudseg.train(*tiny, *way, "data.root=own", "data.extra=more", "data.ignore=255")
        assert added(run, 0).target.ignores and not run.catalog.target.ignores
        assert run.score == pytest.approx(held_out_dice(run))


@pytest.mark.parametrize("kind", ["soft", pytest.param("confident", marks=pytest.mark.slow)])
def test_no_held_out_label_reaches_the_student(tiny, scenes, teacher, kind, monkeypatch):
    """FoldFolder 0's labels are changed. If any of that got through to fold 0's student, its weights would differ."""
    changed = Path(shutil.copytree(scenes, "changed"))
    held_out = {name for name, fold in zip(teacher.catalog.ids, teacher.folds) if fold == 0}
    rows = [
        (key, "1 29400" if key.rpartition("_")[0] in held_out else runs) for key, runs in rows_of(scenes / "train.csv")
    ]
    (changed / "train.csv").write_text("\n".join(["Image_Label,EncodedPixels", *map(",".join, rows)]))
    settings = [*tiny, f"data.folds_file={teacher.folder.folds_file}", "predict.submit=false"]

    # The other folds' models learn from fold 0, and the rule is fitted on their predictions, as in any cross-fitting.
    # So those predictions are kept as they were, and all else is trained on the changed labels.
    informed = cloudseg.train(*settings, "trainer.epochs=10", "fold=all", f"data.root={changed}", "output=informed")
    assert same_weights(teacher, informed, fold=0) and not same_weights(teacher, informed, fold=1)
    counts = informed.folder.counts
    for name, values in vars(counts).items():
        values[teacher.folds != 0] = getattr(teacher.folder.counts, name)[teacher.folds != 0]
    counts.save(informed.folder.counts_file)

    def students(output):
        student = [*settings, f"data.pseudo_labels={kind}", f"output={output}"]
        return [cloudseg.train(*student, f"data.root={root}", f"data.pseudo={run.path}") for root, run in pairs]

    pairs = (scenes, teacher), (changed, informed)
    honest = students("honest")
    assert same_weights(*honest) and not same_weights(honest[0], cloudseg.train(*settings))
    assert len(added(honest[0], 0)) == {"soft": 3, "confident": 2}[kind] and added(honest[0], 0).presence.any()

    # The same test does show each way of leaking: the mean of all folds, and the rule that was fitted on all.
    careful = pseudo_labels.teacher_for
    for leak in ("members", "rule"):
        monkeypatch.setattr(
            pseudo_labels,
            "teacher_for",
            lambda run, fold: replace(careful(run, fold), **{leak: getattr(model_of_run(run), leak)}),  # noqa: B023
        )
        assert not same_weights(*students(leak))


def test_pseudo_labels_are_one_folds_masks_under_the_other_folds_rule(tiny, scenes, teacher):
    student = cloudseg.train(
        *tiny, "fold=1", f"data.pseudo={teacher.path}", "data.pseudo_labels=confident", "data.pseudo_keep=1"
    )
    alone = cloudseg.train(*tiny, "trainer.epochs=10", "fold=1", "output=alone")
    rule = teacher.scores(range(3)).part_rules[1]
    model = replace(cloudseg.load(alone, device="cpu"), rule=rule)
    labels = added(student, 1)
    for row, name in enumerate(labels.ids):
        assert np.array_equal(labels.masks(row, (32, 48)), model.predict(scenes / "test_images" / name, (32, 48)))
    with pytest.warns(CloudsegWarning, match="no fold but 1"):
        early = cloudseg.train(*tiny, "fold=1", f"data.pseudo={alone.path}")
    cloudseg.train(*tiny, "trainer.epochs=10", "fold=0", "output=alone")
    assert cloudseg.train(*tiny, "fold=1", f"data.pseudo={alone.path}").path != early.path


def test_a_runs_name_is_looked_for_in_the_output_first(tiny, command):
    common = [*tiny, "trainer.epochs=1", "predict.submit=false"]
    other = cloudseg.train(*common, "name=first", "fold=all")
    student = cloudseg.train(*common, "data.pseudo=first", "output=mine")
    assert student.identity.contents.pseudo.startswith(other.identity.hash[:10])

    wanted = cloudseg.train(*common, "name=first", "seed=1", "fold=all", "output=mine")
    assert f"data.pseudo ({wanted.path.absolute()}) adds" in command(
        "train", *common, "data.pseudo=first", "output=mine"
    )
    started = cloudseg.train(*common, "model.init_from=first", "output=mine")
    assert started.identity.contents.init_from == wanted.identity.training_hash[:10]
    names = set(cloudseg.leaderboard("mine")["data.pseudo"].dropna())
    assert {name[:16] for name in names} == {f"first@{run.identity.hash[:10]}" for run in (other, wanted)}


@pytest.mark.filterwarnings("ignore:data.extra")
def test_a_comparison_calls_added_data_by_its_name(tiny, extra):
    common = [*tiny, "trainer.epochs=1", "predict.submit=false"]
    for seed, folder in enumerate(["more", "renamed"]):
        cloudseg.train(*common, f"seed={seed}")
        cloudseg.train(*common, f"seed={seed}", f"data.extra={shutil.copytree(extra, folder)}")
    assert cloudseg.compare("runs", baseline="data.extra=more").table.arm.tolist() == [
        "data.extra=more",
        "data.extra=null",
    ]


def test_mistakes_in_adding_data_name_their_cure(tiny, scenes, teacher, extra, command):
    for setting, cure in [
        (f"data.extra={extra / 'train_images'}", "holds both the images and their labels"),
        (f"data.extra={scenes / 'test_images'}", "use data.pseudo"),
        ("data.extra=typo", f"{Path('typo').absolute()} does not exist"),
        ("data.extra=one,two", "[A,B]"),
        ("data.pseudo=[one,two]", "one teacher"),
    ]:
        assert cure in command("train", *tiny, setting, status=1)
    with pytest.warns(CloudsegWarning, match="pseudo_labels has no effect without a teacher"):
        cloudseg.train(*tiny, "data.pseudo_labels=confident")
    with pytest.warns(CloudsegWarning, match="pseudo_keep has no effect on soft labels"):
        cloudseg.train(*tiny, f"data.pseudo={teacher.path}", "data.pseudo_keep=0.2")


def test_a_teacher_that_has_seen_the_held_out_images_is_refused(tiny, teacher, extra, command):
    assert "would leak" in command("train", *tiny, "folds=2", f"data.pseudo={teacher.path}", status=1)
    assert not Path("runs").exists()
    one = cloudseg.train(*tiny, f"data.extra={extra}")
    assert "has not finished fold 1" in command("train", *tiny, "fold=1", f"data.pseudo={one.path}", status=1)
    for number in range(6):  # One of these is in the teacher's extra data.
        save(Path(f"new/train_images/{number}.png"), smooth_noise(number))
    table(
        Path("new"),
        {(f"{number}.png", label): box((4, 4), 0, 0, 2, 2) for number in range(6) for label in one.catalog.classes},
    )
    assert "data.extra" in command("train", *tiny, "data.root=new", f"model.init_from={one.path}", status=1)
    shutil.rmtree(one.path / "seen")  # As in a run of a release that kept no records.
    assert "could leak" in command("train", *tiny, "data.root=new", f"model.init_from={one.path}", status=1)


@pytest.mark.parametrize("exclusive", [False, True])
def test_soft_labels_have_the_density_of_their_probabilities(exclusive):
    shares = np.array([0.0, 0.1, 0.25, 0.65])
    task, maps = (
        task_named("multiclass" if exclusive else "multilabel"),
        np.broadcast_to(shares[:, None, None], (4, 64, 64)),
    )
    masks = task.soft_labels(maps, maps > 0, pseudo_labels.even_noise((64, 64)))
    assert np.abs(masks.reshape(4, 4, 16, 4, 16).mean(axis=(2, 4)) - shares[:, None, None]).max() < 0.03
    assert not masks[0].any() and (masks.sum(axis=0) == 1).all() == exclusive


def test_the_confident_images_are_those_whose_probabilities_agree_with_their_masks():
    mask = box((20, 20), 0, 0, 10, 10)[None] > 0
    sure, unsure = (pseudo_labels.confidence(np.where(mask, high, 1 - high), mask) for high in (1, 0.6))
    assert sure == 1 and unsure == pytest.approx((2 * 60 + 4) / (180 + 100 + 4))


@pytest.mark.slow
def test_two_ranks_get_the_same_added_data(tiny, teacher, extra):
    settings = [*tiny, f"data.extra={extra}", f"data.pseudo={teacher.path}", "trainer.epochs=1"]
    assert "training on 18 images, holding out 6 images; 2 ranks" in finish(start(*settings, "trainer.devices=2"))


@pytest.mark.real_data
@pytest.mark.parametrize("name", ["clouds-fullsize", "tgs-salt", "nuclei-objects"])
def test_real_copies_are_found_and_other_images_are_not(real_data, name):
    files = sorted(path for path in (real_data / name).rglob("*.[jp][pn]g") if "mask" not in str(path))[:40]
    for number, file in enumerate(files):
        image = Image.open(file).convert("RGB")
        save(Path(f"own/test/{number}.png"), image.reduce(max(1, image.width // 500)))
        smaller = image.resize((min(image.width * 3 // 4, 300), min(image.height * 3 // 4, 200)), Image.LANCZOS)
        save(Path(f"added/test/{number}.jpg"), smaller.rotate(90 * number, expand=True), quality=85)
    stores = (cloudseg.prepare(root, split="test") for root in ("added", "own"))
    added, own = (Traces.of(store.catalog, [view_of(image) for image, _ in store]) for store in stores)
    for recorded in (own, own.for_a_pack()):
        found = related_between(added, recorded, Path("cache"), "within")
        assert all(rows.keys() <= {number} for number, rows in enumerate(found))
        assert np.mean(list(map(bool, found))) >= 0.9


def test_a_resized_copy_in_another_runs_data_refuses_a_teacher_and_a_start(tiny, teacher, scenes, command):
    held_out = scenes / "train_images" / teacher.catalog.ids[list(teacher.folds).index(0)]
    save(Path("other/train_images/a.jpg"), Image.open(held_out).resize((150, 100), Image.LANCZOS))
    for number in range(3):
        save(Path(f"other/train_images/{number}.jpg"), smooth_noise(number))
    names = [file.name for file in Path("other/train_images").iterdir()]
    table(
        Path("other"),
        {(name, label): box((100, 1), 0, 0, 50, 1) for name in names for label in teacher.catalog.classes},
    )
    outside = cloudseg.train(*tiny, "data.root=other", "fold=full")
    assert "a.jpg are copies" in command("train", *tiny, f"data.pseudo={outside.path}", status=1)
    command("train", *tiny, "fold=1", f"data.pseudo={outside.path}", f"model.init_from={outside.path}")
    assert "a.jpg are copies" in command("train", *tiny, f"model.init_from={outside.path}", status=1)


def test_a_held_out_group_is_left_out_though_the_folds_are_the_users(tiny, teacher):
    name = teacher.catalog.ids[0].replace(".", "-again.")
    for number, each in enumerate([name, "stranger.jpg"]):
        save(Path("more/train_images", each), smooth_noise(number))
    table(
        Path("more"), {(each, teacher.catalog.classes[0]): box((4, 4), 0, 0, 2, 2) for each in (name, "stranger.jpg")}
    )
    fold = teacher.folds[0]
    settings = [*tiny, f"data.folds_file={teacher.folder.folds_file}", "data.extra=more", f"fold={fold}"]
    assert len(added(cloudseg.train(*settings), fold)) == 2
    assert added(cloudseg.train(*settings, "data.group_pattern=([^-]+).*"), fold).ids == ["stranger.jpg"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "way",
    [
        ["task=multiclass"],
        ["task=instances", "data.pseudo_labels=confident", "metric=object_ap"],
        ["task=objects", "data.pseudo_labels=confident"],
        ["resize=native", "tiles=random", "tiles.size=32x32", "trainer.with_mask=0.5", "cache.format=none"],
        [*STORED, "trainer.devices=2", "fold=all"],
    ],
    ids=["multiclass", "instances", "objects", "crops", "stored on two workers"],
)
def test_both_kinds_of_added_data_work_with_every_way_of_training(tiny, way):
    for number in range(9):
        root = ["own", "own", "more"][number % 3]
        mask = box((40, 60), 0, 3 * number, 25, 30)
        save(Path(f"{root}/images/{number}.png"), noise((40, 60), number) // 4 + 150 * mask[..., None])
        save(Path(f"{root}/masks/{number}.png"), 255 * mask)
    for number in range(2):
        save(
            Path(f"own/test/{number}.png"),
            noise((40, 60), 20 + number) // 4 + 150 * box((40, 60), 20, 0, 40, 30)[..., None],
        )
    settings = [*tiny, "data.root=own", "trainer.epochs=12", *way]
    teacher = cloudseg.train(*settings, "fold=all", "folds=2")
    student = cloudseg.train(
        *settings, "folds=2", "data.extra=more", f"data.pseudo={teacher.path}", "augment.cutmix=0.5"
    )
    assert len(added(student, 0, 0)) == 3 and added(student, 0, 1).classes == student.catalog.classes
    assert student.dice == pytest.approx(held_out_dice(student))
    assert STORED[0] in way or added(student, 0, 1).presence[:, -1].all()
